"""The files behind `pycqr.datasets.load`."""
