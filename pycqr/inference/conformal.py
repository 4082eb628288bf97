"""Prediction intervals: how far along its own curve each row must go to hold a confidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, weighted_quantile
from pycqr.inference.tails import rows_in_tail
from pycqr.response.curves import GRID

# Scores are counted in fixed bins, 0.5% apart wherever a reasonable model puts them. Format 2
# saves the counts alone, so the bins must not change.
_POSITIVE = np.r_[np.geomspace(0.01, 20, 1_525), np.geomspace(21, 1e12, 500), np.inf]
BINS = np.r_[-_POSITIVE[::-1], 0, _POSITIVE]
# A weight says where its row's covariates lie, and a score where its response does. So that the
# two cannot be paired, neighbouring bins share their weight in pools of at least this many rows.
_FEWEST_POOLED = 4
_ROWS_BEYOND_KNOT = 5  # of a recalibration


@dataclass(frozen=True)
class ScoreDistribution:
    """Sorted scores and their cumulative weight, which is 1 for an average row."""

    values: Floats
    mass: Floats

    @classmethod
    def count(cls, scores: Floats, weights: Floats) -> "ScoreDistribution":
        """A summary whose size is the same for any number of rows."""
        edges = ((BINS[1:] + BINS[:-1]) / 2).clip(-2e12, 2e12)
        bins = np.searchsorted(edges, scores)
        rows, weight = (np.r_[0, np.bincount(bins, x, len(BINS)).cumsum()] for x in (None, weights))
        ends = _pool_ends(rows)
        # Rounded to whole rows, or two histograms' exact totals could differ by one row's weight.
        unit = float(weights.mean())
        mass = np.interp(rows[1:], rows[ends], np.round(weight[ends] / unit) * unit)
        return cls(BINS, mass.astype(np.float32).astype(float))  # as precise as it is saved

    def binned(self) -> "ScoreDistribution":
        is_binned = np.array_equal(self.values, BINS)
        return self if is_binned else self.count(self.values, np.diff(self.mass, prepend=0))

    @property
    def total(self) -> float:
        return float(self.mass[-1])

    def at(self, mass: Floats | float) -> Floats:
        """The least score with this much weight at or under it; infinite if there is less."""
        return np.append(self.values, np.inf)[np.searchsorted(self.mass, mass * (1 - 1e-12))]


@dataclass(frozen=True)
class Calibration:
    """Weighted conformal prediction (Tibshirani et al., 2019) on held-out source rows."""

    both: ScoreDistribution  # of the least s whose quantiles at -s and s enclose the response
    lower: ScoreDistribution  # of the least s whose quantile at -s is at most the response
    upper: ScoreDistribution
    typical: float  # the weight of an average target row

    @classmethod
    def learn(
        cls, low: Floats, high: Floats, weights: Floats, disagreement: float
    ) -> "Calibration":
        """`low` and `high` are the range of scores at which each row's curve meets its response.

        Those curves are single members', whose mean squared error exceeds the ensemble's by
        exactly their variance about it. `disagreement` is that variance, in scores.
        """
        both = np.maximum(np.maximum(low, -high), 0)
        variance = float(weighted_quantile(both, 0.9, weights) / ndtri(0.95)) ** 2
        shrinkage = np.sqrt(max(1 - disagreement / max(variance, 1e-12), 0.75))
        both, lower, upper = (_rounded_up(x * shrinkage) for x in (both, -high, low))
        count, typical = ScoreDistribution.count, float(np.average(weights, weights=weights))
        return cls(count(both, weights), count(lower, weights), count(upper, weights), typical)

    def ends(self, confidence: float, side: str, weights: Floats) -> Floats:
        """Each row's two scores: infinite if its own weight is too large a share of the whole."""
        scores = {"both": self.both, "lower": self.lower, "upper": self.upper}[side]
        half_width = scores.at(confidence * (scores.total + weights))
        if side == "both":  # the middle bin holds scores up to half of the next one's
            half_width = np.maximum(half_width, _POSITIVE[0] / 2)
        return np.column_stack([-half_width, half_width])


@dataclass(frozen=True)
class Recalibration:
    """Where labelled target responses fell on their curves."""

    lows: ScoreDistribution
    highs: ScoreDistribution
    nominal: Floats  # knots of the map from a tau's score to the score that attains it
    attained: Floats

    @classmethod
    def learn(cls, low: Floats, high: Floats, drawn: Floats, weights: Floats) -> "Recalibration":
        """`drawn` is a score drawn from within each row's range."""
        # They then add up to the effective sample size, and a typical new row weighs 1.
        weights = weights * (weights.sum() / np.square(weights).sum())
        taus = GRID[rows_in_tail(weights.sum(), GRID) >= _ROWS_BEYOND_KNOT]
        order = np.argsort(drawn)
        ranks = np.cumsum(weights[order]) + (1 - weights[order]) / 2
        attained = np.interp(taus * (weights.sum() + 1), ranks, drawn[order].clip(-1e6, 1e6))
        lows, highs = (ScoreDistribution.count(x, weights) for x in (low, high))
        return cls(lows, highs, ndtri(taus), attained)

    def adjust(self, scores: Floats) -> Floats:
        return _through(scores, self.nominal, self.attained)

    def undo(self, scores: Floats) -> Floats:
        return _through(scores, self.attained, self.nominal)

    def ends(self, confidence: float, side: str) -> tuple[float, float]:
        """Split-conformal order statistics. Two sides share the misses between their tails."""
        misses = int((self.lows.total + 1) * (1 - confidence) + 1e-9)
        below, above = (misses // 2, misses - misses // 2) if side == "both" else (misses, misses)
        if not below:
            return -np.inf, np.inf
        low, high = float(self.highs.at(below)), float(self.lows.at(self.lows.total + 1 - above))
        return (min(low, high), max(low, high)) if side == "both" else (low, high)


def _rounded_up(scores: Floats) -> Floats:
    """To a bin. A point mass gives many rows one score, and the nearest bin could leave all out."""
    return BINS[np.searchsorted(BINS, scores).clip(max=len(BINS) - 1)]


def _pool_ends(rows: Floats) -> list[int]:
    """Positions in the cumulative counts, from the first to the last."""
    ends = [0]
    while True:
        end = int(np.searchsorted(rows, rows[ends[-1]] + _FEWEST_POOLED))
        if end == len(rows) or rows[-1] - rows[end] < _FEWEST_POOLED:
            return [*ends, len(rows) - 1]
        ends.append(end)


def _through(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolate, and go on at the overall slope outside the knots."""
    slope = max(values[-1] - values[0], 1e-9) / max(knots[-1] - knots[0], 1e-9)
    return np.interp(x, knots, values) + (x - x.clip(knots[0], knots[-1])) * slope
