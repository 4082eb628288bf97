"""Exact linear quantile regression, on arrays."""
