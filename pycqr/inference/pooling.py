"""Shrink noisy readings of sites or periods towards each other.

    reading_s = x_s'g + u_s + noise_s

with known noise variances. For sites the u_s are independent, which is the model of Fay and Herriot
(1979). For periods a random walk and a damped trend are added to that. Predictions are the best
linear unbiased ones, at the posterior means of the variances.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import solve_triangular

from pycqr.common.arrays import Floats, summing

_DECAY = 0.15  # of a trend in one period, as a rate: 86% of it goes on
_LATEST = 48  # periods, from which the variances are learned
# The prior of a standard deviation s, in units of a usual one, has a density in log s that is
# proportional to s^a / (1 + s^2). Its a was chosen on the audit, and with sites shuffled.
_SITE_GRID, _PERIOD_GRID = np.geomspace(0.005, 10, 45), np.geomspace(0.01, 4, 9)
_PRIOR_POWER = -0.1
_TREND_UNIT = 0.3
_MOST_SURPRISE = 3.0  # standard errors; later readings farther out than this are pooled less
_VAGUE = 1e4  # times the largest variance: that of a level before any period is seen


@dataclass(frozen=True)
class Readings:
    places: Floats  # distinct, and in order
    values: Floats
    noise: Floats  # variances
    x: Floats  # a column of ones, then any others, which are zero at a new place

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Any) -> "Readings":
        return Readings(self.places[rows], self.values[rows], self.noise[rows], self.x[rows])

    def plus(self, values: Floats) -> "Readings":
        return replace(self, values=self.values + values)

    def joined(self, other: "Readings") -> "Readings":
        """Two readings of one place are averaged by their precision."""
        places, codes = np.unique(np.r_[self.places, other.places], return_inverse=True)
        precisions = 1 / np.r_[self.noise, other.noise]
        totals = np.bincount(codes, precisions)
        averaging = summing(codes, len(places)) @ sparse.diags_array(precisions / totals[codes])
        values, x = np.r_[self.values, other.values], np.vstack([self.x, other.x])
        return Readings(places, averaging @ values, 1 / totals, averaging @ x)


@dataclass(frozen=True, eq=False)
class Pooling:
    readings: Readings
    variances: Floats  # of each place's own part; for periods, also of a step and of the trend
    # What is known of g from elsewhere: a precision matrix, and that times the estimate.
    information: Floats
    pull: Floats
    outlying: dict[float, float] = field(default_factory=dict)  # more variance, by place

    @classmethod
    def learn(
        cls,
        readings: Readings,
        usual: float,
        is_ordered: bool,
        known: tuple[Floats, Floats] | None = None,
    ) -> "Pooling":
        """`usual` is the size of a large standard deviation between places.

        The likelihood is the restricted one. For periods it is the product of the densities with
        which each is predicted from those before it.
        """
        width = readings.x.shape[1]
        information, pull = known or (np.zeros((width, width)), np.zeros(width))
        sizes = (
            np.array(list(product(_PERIOD_GRID, repeat=3))) if is_ordered else _SITE_GRID[:, None]
        )
        grid = np.square(sizes * usual * [1, 1, _TREND_UNIT][: sizes.shape[1]])
        recent = readings[-_LATEST:] if is_ordered else readings
        columns, log_determinants = _whitened(recent, grid)
        products = columns.swapaxes(1, 2) @ columns
        precisions, pulls = products[:, :-1, :-1] + information, products[:, :-1, -1] + pull
        explained = np.vecdot(pulls, np.linalg.solve(precisions, pulls[..., None])[..., 0])
        logs = -(log_determinants + np.linalg.slogdet(precisions)[1]) / 2
        logs -= (products[:, -1, -1] - explained) / 2
        logs += (_PRIOR_POWER * np.log(sizes) - np.log1p(sizes**2)).sum(axis=1)
        weights = np.exp(logs - logs.max())
        return cls(readings, weights @ grid / weights.sum(), information, pull)

    @property
    def is_ordered(self) -> bool:
        return len(self.variances) > 1

    @cached_property
    def coefficients(self) -> Floats:
        return self._covariance @ (self._weighted_x.T @ self.readings.values + self.pull)

    def at(self, places: Floats) -> tuple[Floats, Floats]:
        """The mean and the variance of g_0 + u at some distinct places."""
        readings, cross = self.readings, self._between(places, self.readings.places)
        gains, lean = self._gains(cross)
        means = self.coefficients[0] + gains @ (readings.values - readings.x @ self.coefficients)
        prior = self._own(places) + _variogram(places, self.variances[None])[0]
        variances = prior - (gains * cross).sum(axis=1) + np.vecdot(lean @ self._covariance, lean)
        return means, np.maximum(variances, 0)

    def errors(self, places: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Places by draws of the error of `at`, which go together as they should."""
        readings = self.readings
        every, codes = np.unique(np.r_[places, readings.places], return_inverse=True)
        truths = self.prior_draws(every, count, rng)[codes]
        read = truths[len(places) :] + balanced_draws(np.sqrt(readings.noise), count, rng)
        gains, lean = self._gains(self._between(places, readings.places))
        common = _root(self._covariance) @ balanced_draws(np.ones(len(self.pull)), count, rng)
        return truths[: len(places)] - gains @ read + lean @ common

    def prior_draws(self, places: Floats, count: int, rng: np.random.Generator) -> Floats:
        own = balanced_draws(np.sqrt(self._own(places)), count, rng)
        if not self.is_ordered:
            return own
        root = _root(_drift(places, places, self.variances[None])[0])
        return own + root @ balanced_draws(np.ones(len(places)), count, rng)

    def held_out(self) -> tuple[Floats, Floats]:
        """As `at`, for each reading's place: from the other sites, or from the earlier periods.

        Nothing predicts the first period.
        """
        readings = self.readings
        values = readings.values - readings.x[:, 1:] @ self.coefficients[1:]
        if self.is_ordered:
            root = np.linalg.cholesky(self._total + _VAGUE * self._total.max())
            deviations = np.r_[np.nan, np.diag(root)[1:]]
            misses = solve_triangular(root, values, lower=True) * deviations
            return values - misses, deviations**2 - readings.noise
        weighted = self._weighted_x
        precisions = self._inverse.diagonal() - np.vecdot(weighted @ self._covariance, weighted)
        misses = self._inverse @ (readings.values - readings.x @ self.coefficients) / precisions
        return values - misses, 1 / precisions - readings.noise

    def updated(self, later: Readings) -> "Pooling":
        """With more readings. One that is unlike all before it is believed, as under a t prior."""
        means, variances = self.at(later.places)
        excess = np.square((later.values - means) / _MOST_SURPRISE) - variances - later.noise
        outlying = {p: x for p, x in zip(later.places.tolist(), excess, strict=True) if x > 0}
        later = replace(later, x=np.pad(later.x, [(0, 0), (0, len(self.pull) - 1)]))
        return replace(self, readings=self.readings.joined(later), outlying=outlying)

    def without(self, places: Floats, keeps_total: bool) -> "Pooling":
        """With no reading of these places. For sites, what they say together of g may stay."""
        is_dropped = np.isin(self.readings.places, places)
        dropped, rest = (
            self.readings[is_dropped],
            replace(self, readings=self.readings[~is_dropped]),
        )
        if not keeps_total:
            return rest
        prior = self._own(dropped.places) + _variogram(dropped.places, self.variances[None])[0]
        weighted = dropped.x.T / (prior + dropped.noise)
        return replace(
            rest,
            information=self.information + weighted @ dropped.x,
            pull=self.pull + weighted @ dropped.values,
        )

    def _own(self, places: Floats) -> Floats:
        more = pd.Series(self.outlying, dtype=float).reindex(places, fill_value=0.0)
        return self.variances[0] + more.to_numpy()

    def _between(self, places: Floats, others: Floats) -> Any:
        """The covariance of u, which is sparse for sites."""
        columns = pd.Index(others).get_indexer(pd.Index(places))
        rows = np.flatnonzero(columns >= 0)
        entries = self._own(places)[rows], (rows, columns[rows])
        own = sparse.csr_array(entries, shape=(len(places), len(others)))
        return own + _drift(places, others, self.variances[None])[0] if self.is_ordered else own

    def _gains(self, cross: Any) -> tuple[Any, Floats]:
        """The weights of the readings, and what is left to g."""
        gains = cross @ self._inverse
        return gains, np.eye(len(self.pull))[0] - gains @ self.readings.x

    @cached_property
    def _total(self) -> Any:
        places = self.readings.places
        return self._between(places, places) + sparse.diags_array(self.readings.noise)

    @cached_property
    def _inverse(self) -> Any:
        if self.is_ordered:
            return np.linalg.inv(self._total)
        return sparse.diags_array(1 / self._total.diagonal(), format="csr")

    @cached_property
    def _weighted_x(self) -> Floats:
        return self._inverse @ self.readings.x

    @cached_property
    def _covariance(self) -> Floats:
        return np.linalg.pinv(self.readings.x.T @ self._weighted_x + self.information)


def balanced_draws(deviations: Floats, count: int, rng: np.random.Generator) -> Floats:
    """A row of normal draws for each, in opposite pairs and with exactly that deviation."""
    draws = rng.standard_normal((len(deviations), count // 2))
    draws *= (deviations / np.sqrt(np.square(draws).mean(axis=1)))[:, None]
    return np.hstack([draws, -draws])


def _variogram(lags: Floats, grid: Floats) -> Floats:
    """For each row of variances, that of the change in the walk and the trend over these lags."""
    if grid.shape[1] == 1:
        return np.zeros((len(grid), *lags.shape))
    lags = np.abs(lags)
    of_trend = 2 * (_DECAY * lags + np.expm1(-_DECAY * lags)) / _DECAY**2
    return np.multiply.outer(grid[:, 1], lags) + np.multiply.outer(grid[:, 2], of_trend)


def _drift(places: Floats, others: Floats, grid: Floats) -> Floats:
    """The covariance of the walk and the trend, which are both zero in the last period."""
    left, right = _variogram(places[:, None], grid), _variogram(others[None], grid)
    return (left + right - _variogram(places[:, None] - others, grid)) / 2


def _whitened(readings: Readings, grid: Floats) -> tuple[Floats, Floats]:
    """For each row of variances: x and the values with unit covariance, and its log determinant."""
    columns, own = np.column_stack([readings.x, readings.values]), grid[:, :1] + readings.noise
    if grid.shape[1] == 1:
        return columns / np.sqrt(own)[..., None], np.log(own).sum(axis=1)
    drift = _drift(readings.places, readings.places, grid)
    roots = np.linalg.cholesky(drift + own[..., None] * np.eye(len(readings)))
    diagonals = np.diagonal(roots, axis1=1, axis2=2)
    return np.linalg.solve(roots, columns[None]), 2 * np.log(diagonals).sum(axis=1)


def _root(covariance: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(sizes, 0))
