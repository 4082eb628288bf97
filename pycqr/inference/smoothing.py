"""A density from a set of quantiles."""

import numpy as np

from pycqr.common.arrays import Floats, weighted_quantile

_POINTS = 300
_REACH = 10  # standard deviations on each side of the mean


def quantile_density(
    levels: Floats, quantiles: Floats, width: float | None = None, power: float = 0.5
) -> tuple[Floats, Floats]:
    """A grid, and Silverman's (1986) adaptive kernel estimate on it.

    Each quantile carries the probability since the level before it, so the density's area is
    the span of the levels. A kernel is wider where a first estimate is low, by this
    `power`. The masses are not rescaled, which is quantreg's convention.
    """
    points, masses = np.sort(quantiles[1:]), np.diff(levels)
    mean = masses @ points
    deviation = np.sqrt(masses @ np.square(points - mean))
    if width is None:
        quarter = 0.25 / masses.sum()
        low = weighted_quantile(points, quarter, masses)
        high = -weighted_quantile(-points[::-1], quarter, masses[::-1])
        spread = np.sqrt(masses @ np.square(points) - mean**2)
        width = 0.9 * (min(spread, (high - low) / 1.34) or spread) / len(points) ** 0.2

    def estimate(at: Floats, widths: Floats) -> Floats:
        kernels = np.exp(-np.square((at[:, None] - points) / widths) / 2)
        return kernels @ (masses / widths) / np.sqrt(2 * np.pi)

    pilot = np.log(estimate(points, np.full(len(points), width)))
    widths = width * np.exp(power * (masses @ pilot - pilot))
    grid = mean + deviation * np.linspace(-_REACH, _REACH, _POINTS)
    return grid, estimate(grid, widths)
