"""Effects, intervals, diagnostics and comparisons: arrays in, arrays out."""
