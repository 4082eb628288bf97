"""How far the target lies from the source."""

import numpy as np

from pycqr.common.arrays import Floats


def area_under_curve(
    source: Floats, source_weights: Floats, target: Floats, target_weights: Floats
) -> float:
    """The chance that a target row scores above a source row, with ties counting half."""
    order = np.argsort(source)
    mass = np.r_[0, np.cumsum(source_weights[order])] / source_weights.sum()
    under = mass[np.searchsorted(source[order], target, "left")]
    through = mass[np.searchsorted(source[order], target, "right")]
    return float(np.average((under + through) / 2, weights=target_weights))


def moments(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean and variance of the values that are present."""
    present = ~np.isnan(values)
    if not present.all():
        values, weights = values[present], weights[present]
    if not weights.any():
        return np.nan, np.nan
    mean = values[0] + np.average(values - values[0], weights=weights)
    return float(mean), float(np.average(np.square(values - mean), weights=weights))
