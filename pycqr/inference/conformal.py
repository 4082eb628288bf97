"""Prediction intervals: how far along its own curve each row must reach to hold the level."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pycqr.arrays import Floats, weighted_quantile
from pycqr.estimation.curves import GRID


@dataclass(frozen=True)
class Calibration:
    """Weighted conformal prediction (Tibshirani et al., 2019) on held-out source rows."""

    scores: Floats  # sorted: the least s for which the quantiles at -s and s enclose the response
    mass: Floats  # the cumulative weight
    typical: float  # the weight of an average target row

    @classmethod
    def learn(
        cls, low: Floats, high: Floats, weights: Floats, disagreement: float
    ) -> "Calibration":
        """`low` and `high` are the range of scores at which each row's curve meets its response.

        Those curves are single members', whose mean squared error exceeds the ensemble's by
        exactly their variance about it. `disagreement` is that variance, in scores.
        """
        scores = np.maximum(np.maximum(low, -high), 0)
        variance = float(weighted_quantile(scores, 0.9, weights) / ndtri(0.95)) ** 2
        scores *= np.sqrt(max(1 - disagreement / max(variance, 1e-12), 0.75))
        order = np.argsort(scores, kind="stable")
        typical = float(np.average(weights, weights=weights))
        return cls(scores[order], np.cumsum(weights[order]), typical)

    def reach(self, level: float, weights: Floats) -> Floats:
        """Infinite for a row whose own weight is too large a share of all the weight."""
        found = np.searchsorted(self.mass, level * (self.mass[-1] + weights) * (1 - 1e-12))
        return np.append(self.scores, np.inf)[found]


@dataclass(frozen=True)
class Recalibration:
    """Where labelled target responses fell on their curves."""

    lows: Floats  # each sorted
    highs: Floats
    nominal: Floats  # knots of the map from a level's score to the score that attains it
    attained: Floats

    @classmethod
    def learn(cls, low: Floats, high: Floats, drawn: Floats) -> "Recalibration":
        """`drawn` is a score drawn from within each row's range."""
        # A knot needs some rows beyond it.
        levels = GRID[(np.minimum(GRID, 1 - GRID) * len(drawn) >= 5 - 1e-9)]
        attained = np.quantile(drawn.clip(-1e6, 1e6), levels, method="weibull")
        return cls(np.sort(low), np.sort(high), ndtri(levels), attained)

    def adjust(self, scores: Floats) -> Floats:
        return _through(scores, self.nominal, self.attained)

    def undo(self, scores: Floats) -> Floats:
        return _through(scores, self.attained, self.nominal)

    def ends(self, level: float) -> tuple[float, float]:
        """Split-conformal order statistics, which share the misses between the two tails."""
        misses = int((len(self.lows) + 1) * (1 - level) + 1e-9)
        below, above = misses // 2, misses - misses // 2
        if not below:
            return -np.inf, np.inf
        low, high = self.highs[below - 1], self.lows[-above]
        return float(min(low, high)), float(max(low, high))


def _through(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolate, and go on at the overall slope outside the knots."""
    slope = max(values[-1] - values[0], 1e-9) / max(knots[-1] - knots[0], 1e-9)
    return np.interp(x, knots, values) + (x - x.clip(knots[0], knots[-1])) * slope
