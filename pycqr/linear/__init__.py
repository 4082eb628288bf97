"""The exact linear solver, and a linear fit's errors and tests. Arrays in, arrays out."""
