"""The default's last stage: a correction from the source's own rows, if held-out rows gain by it.

    q(tau | x) = q0 + sum_k s_k (m_k(x) + d_k(x) e_k(tau | x) - q0)

q0 is the blend's quantile, and m and d are a kriged centre and deviation. The shape e is that of
held-out errors, or the blend's own. The shares s minimise the held-out loss.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np

from pycqr.common.arrays import Floats, Ints
from pycqr.design.population import Population
from pycqr.models.kriged import ExactKriging, Kriged, LocalKriging
from pycqr.models.pool import Pool
from pycqr.nets.scaling import Scaling
from pycqr.response.curves import Curves


@dataclass(frozen=True, eq=False)
class Adjustment:
    kriging: LocalKriging | ExactKriging
    # The least deviation, in the blend's spreads. Held-out rows bear out none that is smaller, as a
    # kernel would claim for the twin of a source row.
    least: float
    shape: Floats  # the held-out errors' quantiles, in deviations
    width: float  # their mean size over that of the blend's errors in its spreads
    shares: Floats  # of the curves with that shape, and with the blend's

    def curves(self, pool: Pool, kriged: Kriged, latent: Floats) -> list[Floats]:
        medians, spreads = pool.medians_and_spreads(latent)
        blends = self.width * (latent - medians[:, None]) / spreads[:, None]
        deviations = np.maximum(kriged.deviations, self.least * spreads)
        return [kriged.centres[:, None] + deviations[:, None] * x for x in (self.shape, blends)]


@dataclass(frozen=True, eq=False)
class Neighbours:
    """All that is needed besides the rows, which are not held here."""

    scaling: Scaling
    positions: Ints  # of the pool, among the source's rows
    adjustments: tuple[Adjustment, ...]
    gain: float  # the share of the held-out loss that they save

    def corrected(
        self,
        pool: Pool,
        rows: Population,
        curves: Curves,
        folds: Ints | None = None,
        is_source: bool = False,
    ) -> tuple[Curves, Floats]:
        """The curves, and the standard deviation of what the neighbours leave unknown of them.

        With `folds`, each row's curve is a member's, and its neighbours are that member's rows.
        """
        points, latent = pool.points_of(rows), curves.latent
        moved, unknown = latent.astype(float), np.zeros(len(rows))
        for adjustment in self.adjustments:
            kriged = kriged_by(adjustment.kriging, pool, points, latent, folds, is_source)
            for share, candidate in zip(
                adjustment.shares, adjustment.curves(pool, kriged, latent), strict=True
            ):
                moved += share * (candidate - latent)
            unknown += adjustment.shares.sum() * kriged.uncertainties
        return replace(curves, latent=np.sort(moved)), unknown


def kriged_by(
    kriging: LocalKriging | ExactKriging,
    pool: Pool,
    points: Floats,
    latent: Floats,
    folds: Ints | None,
    is_source: bool,
) -> Kriged:
    if folds is None:
        return kriging.at(pool, points, latent, None, is_source)
    parts = np.empty((3, len(points)))
    for fold in np.unique(folds).tolist():
        rows = folds == fold
        parts[:, rows] = astuple(kriging.at(pool, points[rows], latent[rows], fold, is_source))
    return Kriged(*parts)
