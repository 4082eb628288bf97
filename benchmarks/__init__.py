"""Benchmarks of pycqr. Run each from the repository root with `python -m benchmarks.NAME`."""
