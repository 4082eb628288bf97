"""Quantile regression under covariate shift."""

from pycqr.errors import ConvergenceWarning, DataWarning, InputError, OverlapWarning

__all__ = ["ConvergenceWarning", "DataWarning", "InputError", "OverlapWarning"]
