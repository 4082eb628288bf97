"""The one measure of whether a sample reaches a quantile."""

from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pycqr.common.arrays import Floats, effective_size, weighted_quantile

_NORMAL_ROWS = 3  # in a tail, a normal law counts as this many rows


def rows_in_tail(effective_rows: Any, tau: Any) -> Any:
    """n min(tau, 1 - tau): the rows that are expected beyond the quantile, on its thinner side.

    Each use says how many it needs. It is rounded, so that ten rows have one beyond 0.9.
    """
    return np.round(effective_rows * np.minimum(tau, 1 - np.asarray(tau)), 9)


def error_quantiles(errors: Floats, taus: Floats, weights: Floats) -> Floats:
    """A sample's own, drawn towards those of a normal law in a tail that has few rows."""
    low, middle, high = weighted_quantile(errors, ndtr([-1, 0, 1]), weights)
    seen, normal = weighted_quantile(errors, taus, weights), middle + (high - low) / 2 * ndtri(taus)
    beyond = rows_in_tail(effective_size(weights), taus)
    return np.sort(seen + (normal - seen) * _NORMAL_ROWS / (beyond + _NORMAL_ROWS))
