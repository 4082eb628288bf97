"""How far the target lies from the source."""

import numpy as np

from pycqr.common.arrays import Floats, thinned


def supported_range(values: Floats) -> tuple[float, float]:
    """The source's range, widened by about what another sample of it might add."""
    sample = values[thinned(len(values), 50_000)]
    sample = np.sort(sample[~np.isnan(sample)])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if len(sample) < 2:
        return low, high
    inner = min(3, len(sample) - 1)
    least = 0.03 * float(np.diff(np.quantile(sample, [0.01, 0.99]))[0]) + 1e-12 * abs(
        sample[len(sample) // 2]
    )
    below, above = sample[inner] - sample[0], sample[-1] - sample[-1 - inner]
    return low - max(below, least), high + max(above, least)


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
