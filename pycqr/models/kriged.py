"""Two ways to predict from the rows: correct a blend's residuals nearby, or krige the response."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.common.memo import memoised
from pycqr.inference.exact_kriging import Process
from pycqr.inference.kernel import Kernel
from pycqr.inference.local_kriging import Search
from pycqr.models.pool import Pool


@dataclass(frozen=True, eq=False)
class Kriged:
    """Each row's centre and deviation on the latent scale, and the part of that which is signal."""

    centres: Floats
    deviations: Floats
    uncertainties: Floats


@dataclass(frozen=True, eq=False)
class LocalKriging:
    """The blend's residual at a row, from those at its nearest rows."""

    logs: Floats  # a kernel that was learned without each fold, and last the one for new rows
    # Quantiles of the distance to the nearest row, for held-out rows and for the target's. They are
    # kept only if the target lies farther off.
    gaps: Floats

    def at(
        self, pool: Pool, points: Floats, latent: Floats, fold: int | None, is_source: bool
    ) -> Kriged:
        search, radii = _search(pool, self, fold), None
        if is_source and self.gaps.size:
            radii = np.interp(search.distance(points), *self.gaps)
        others = pool.others(fold)
        means, deviations = search.krige(points, lambda x: pool.residuals(fold, others[x]), radii)
        medians, spreads = pool.medians_and_spreads(latent)
        signal = _without_nugget(deviations, search.kernel)
        return Kriged(medians + spreads * means, spreads * deviations, spreads * signal)


@dataclass(frozen=True, eq=False)
class ExactKriging:
    """The latent response itself, from every row. It finds what is too smooth for networks."""

    logs: Floats  # as in `LocalKriging`

    def at(
        self, pool: Pool, points: Floats, latent: Floats, fold: int | None, is_source: bool
    ) -> Kriged:
        centre, scale = centre_and_scale(pool)
        # A member's is used seldom, and is too large to keep.
        process = _whole_process(pool, self) if fold is None else _process(pool, self, fold)
        means, deviations = process.krige(points.astype(float))
        signal = _without_nugget(deviations, process.kernel)
        return Kriged(centre + scale * means, scale * deviations, scale * signal)


def centre_and_scale(pool: Pool) -> tuple[float, float]:
    return float(pool.responses.mean()), float(pool.responses.std()) or 1.0


def _kernel(pool: Pool, logs: Floats, fold: int | None) -> Kernel:
    return Kernel(logs[-1 if fold is None else fold], pool.owners)


@memoised
def _search(pool: Pool, kriging: LocalKriging, fold: int | None) -> Search:
    return Search(_kernel(pool, kriging.logs, fold), pool.points[pool.others(fold)])


def _process(pool: Pool, kriging: ExactKriging, fold: int | None) -> Process:
    (centre, scale), rows = centre_and_scale(pool), pool.others(fold)
    values = (pool.responses[rows] - centre) / scale
    return Process(_kernel(pool, kriging.logs, fold), pool.points[rows].astype(float), values)


@memoised
def _whole_process(pool: Pool, kriging: ExactKriging) -> Process:
    return _process(pool, kriging, None)


def _without_nugget(deviations: Floats, kernel: Kernel) -> Floats:
    return np.sqrt(np.maximum(np.square(deviations) - kernel.nugget, 0))
