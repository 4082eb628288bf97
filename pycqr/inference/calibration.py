"""Calibrate labelled rows' weights to a population's means, for the whole of it and its groups.

This is the regression estimator of `inference.moments`. It corrects what a ratio or a model has
left along the moments.
"""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Flags, Floats, Ints, effective_size
from pycqr.inference.moments import Moments
from pycqr.inference.sampling import SamplingDesign, hc3_factor

_RIDGE = 10.0  # times the squared moments per effective row: a few are matched, many only in part
# A row's weight is trimmed only past both: a quarter of a decile, and three times the group's mean.
_HEAVIEST_SHARE, _HEAVIEST_OVER_MEAN = 0.025, 3.0


@dataclass(frozen=True)
class Regression:
    """Of anything on the moments, among the rows that stand for some groups."""

    rows: Ints
    groups: Ints
    moments: Moments  # those that take part, under the rows' weights before the move
    columns: Ints  # which they are
    penalty: Floats

    @classmethod
    def learn(cls, rows: Ints, groups: Ints, weights: Floats, values: Floats) -> "Regression":
        shares, values = weights[rows] / weights[rows].sum(), values[rows]
        crowding = values.shape[1] / effective_size(shares)
        variances = shares @ np.square(values - shares @ values)
        # With more moments than rows, the ridge would leave the weights nearly as they are.
        columns = np.flatnonzero((variances > 1e-14) & (crowding < 1))
        penalty = _RIDGE * crowding**2 * variances[columns]
        return cls(rows, groups, Moments.of(values[:, columns], shares), columns, penalty)

    def moved(self, aims: Floats) -> Floats:
        """Rows by groups: the weights under which the moments have these means, nearly."""
        moments = self.moments
        tilts = moments.tilt((aims[:, self.columns] - moments.centre).T, self.penalty)
        return moments.shares[:, None] * (1 + moments.centred @ tilts)

    def residuals(self, values: Floats) -> tuple[Floats, Floats]:
        """Restored for each row's leverage, as in HC3; and the slopes on the moments."""
        shares, centred = self.moments.shares, self.moments.centred
        projection = centred @ self.moments.tilt(np.eye(len(self.columns)), self.penalty)
        slopes = projection.T @ (values * shares[:, None])
        residuals = values - shares @ values - centred @ slopes
        return residuals * hc3_factor(shares * np.vecdot(centred, projection))[:, None], slopes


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
            moved[np.ix_(x.rows, x.groups)] = x.moved(means[x.groups])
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
