"""The `Fit`: how it gets its target, its arms and groups, and what it keeps in a file."""
