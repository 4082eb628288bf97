"""Move labelled rows' weights until they give a population's means of some moments.

    w_i (1 + h_i' S^-1 (population's mean of h - weighted mean of h))

with h centred and S its weighted covariance. This is the regression estimator (Deville and
Särndal, 1992). It corrects what a ratio or a model has left along the moments.
"""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Flags, Floats, Ints, effective_size
from pycqr.inference.sampling import SamplingDesign, leverage_factor, whitening

_RIDGE = 10.0  # times the squared moments per effective row: a few are matched, many only in part
# A row's weight is trimmed only past both: a quarter of a decile, and three times the group's mean.
_HEAVIEST_SHARE, _HEAVIEST_OVER_MEAN = 0.025, 3.0


@dataclass(frozen=True)
class Regression:
    """Of anything on the moments, among the rows that stand for some groups."""

    rows: Ints
    groups: Ints
    shares: Floats  # of those rows, before the move
    centre: Floats
    transform: Floats
    whitened: Floats

    @classmethod
    def learn(cls, rows: Ints, groups: Ints, weights: Floats, moments: Floats) -> "Regression":
        shares, moments = weights[rows] / weights[rows].sum(), moments[rows]
        centre, crowding = shares @ moments, moments.shape[1] / effective_size(shares)
        transform: Floats = np.empty((len(centre), 0))
        if crowding < 1:  # past that, the ridge would leave the weights nearly as they are
            transform = whitening(moments - centre, shares, _RIDGE * crowding**2)
        return cls(rows, groups, shares, centre, transform, (moments - centre) @ transform)

    def residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Restored for each row's leverage, and the slopes on the moments."""
        slopes = (self.whitened * self.shares[:, None]).T @ values
        residuals = values - self.shares @ values - self.whitened @ slopes
        return residuals * leverage_factor(self.whitened, self.shares)[
            :, None
        ], self.transform @ slopes


@dataclass(frozen=True)
class Calibrated:
    weights: Floats  # labelled rows by groups; each column adds up to one
    shares: Floats  # the weights for the whole population, before the move
    regressions: list[Regression]
    population_moments: Floats

    @classmethod
    def learn(
        cls,
        weights: Floats,
        members: Flags,
        moments: Floats,
        aims: Floats,
        population: SamplingDesign,
    ) -> "Calibrated":
        """`members` is rows by groups, and `aims` the moments of the population's rows.

        No weight reaches a row outside a group's members, whose responses may be unlike theirs.
        """
        members = members & (weights > 0)[:, None]
        has_all = members.sum(axis=0) == np.count_nonzero(weights)
        sets = [np.flatnonzero(has_all), *np.flatnonzero(~has_all)[:, None]]
        regressions = [
            Regression.learn(np.flatnonzero(members[:, groups[0]]), groups, weights, moments)
            for groups in sets
            if len(groups)
        ]
        moved, means = np.zeros(members.shape), population.matrix @ aims
        for x in regressions:
            tilt = x.whitened @ ((means[x.groups] - x.centre) @ x.transform).T
            moved[np.ix_(x.rows, x.groups)] = x.shares[:, None] * (1 + tilt)
        return cls(moved, weights / weights.sum(), regressions, aims)

    def trimmed(self) -> Floats:
        """For estimates, not limits: in a group's own rows, one heavy row cannot set a quantile."""
        trimmed = self.weights.copy()
        for x in self.regressions:
            if len(x.rows) < np.count_nonzero(self.shares):
                cap = max(_HEAVIEST_SHARE, _HEAVIEST_OVER_MEAN / len(x.rows))
                capped = self.weights[x.rows, x.groups].clip(-cap, cap)
                trimmed[x.rows, x.groups] = capped + (1 - capped.sum()) / len(capped)
        return trimmed
