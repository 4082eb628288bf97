"""Calibration region by region, from the normal scores of held-out responses on their curves."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from pycqr.common.arrays import Covariates, Floats, Ints, robust_spread, weighted_quantile
from pycqr.inference.additive import Additive, Candidates
from pycqr.response.curves import Curves
from pycqr.response.observed import Response

# Log Bayes factors. A false move costs a quantile accuracy, but an interval only a little width.
_EVIDENCE_FOR_CURVES, _EVIDENCE_FOR_INTERVALS = 2.0, -1.0
_FARTHEST_SCORE = 2.5  # beyond it a response counts as no farther, so that no outlier decides
_CONFIDENCE = 0.9  # at which the intervals' misses are evened out
_KERNEL = 0.1  # the logistic kernel that smooths a miss, in logs of the score
_FEWEST_MISSES = 0.01  # on one side; with fewer, as at a point mass, that side is left alone
_STRETCHES = 0.6, 10.0  # the least and the greatest factor on an interval
# A model errs most among the outermost rows of a number, which are too few to show it. Intervals
# there are wider by a share that grows with the variance that the model explains.
# Chosen on the audit.
_EXCESS_IN_NOISE, _EXCESS_IN_SIGNAL = 0.12, 0.35
_ROWS_AT_END, _ROWS_TO_FADE = 10, 40


@dataclass(frozen=True)
class Correction:
    """A row's quantile at the normal score z becomes its old one at shift(x) + scale(x) z.

    The scale below the median and that above it share one part, and may differ by a skew.
    """

    shift: Additive
    log_scale: Additive
    skew: Additive  # added to the logarithm of the scale above the median, and taken off below

    @classmethod
    def learn(
        cls, candidates: Candidates, x: Covariates, curves: Curves, scores: Floats
    ) -> "Correction | None":
        def of_location(shift: Floats) -> tuple[Floats, float]:
            return _with_information((scores - shift).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE))

        shift = candidates.fit(of_location, _EVIDENCE_FOR_CURVES)
        centred = scores - shift.at(x, curves.medians, candidates.folds)

        def excess_spread(log_scale: Floats) -> Floats:
            squares = np.minimum(np.abs(centred) / np.exp(log_scale), _FARTHEST_SCORE) ** 2
            return (squares / (squares.mean() + 1e-12) - 1) / 2

        log_scale = candidates.fit(
            lambda x: _with_information(excess_spread(x)), _EVIDENCE_FOR_CURVES
        )
        logs, sides = log_scale.at(x, curves.medians, candidates.folds), np.sign(centred)
        skew = candidates.fit(
            lambda x: _with_information(sides * excess_spread(logs + sides * x)),
            _EVIDENCE_FOR_CURVES,
        )
        return cls(shift, log_scale, skew) if shift or log_scale or skew else None

    def corrected(self, curves: Curves, x: Covariates, folds: Ints | None) -> Floats:
        """The latent quantiles."""
        parts, scores = (self.shift, self.log_scale, self.skew), curves.scores
        shift, logs, skew = (f.at(x, curves.medians, folds)[:, None] for f in parts)
        return curves.latent_at(shift + np.exp(logs + np.sign(scores) * skew) * scores)


@dataclass(frozen=True)
class Stretch:
    """The factors on an interval's two scores that make it miss equally often in every region.

    They are quantile regressions of the conformal scores on the covariates, as in Gibbs, Cherian
    and Candès (2023), followed by the usual weighted calibration.
    """

    log_down: Additive = Additive()  # noqa: RUF009
    log_up: Additive = Additive()  # noqa: RUF009
    ends: tuple[Floats, ...] = ()  # of each number and the median: outer, inner, inner, outer
    excess: float = 0.0  # of the width at the outer ends

    @classmethod
    def learn(
        cls, candidates: Candidates, x: Covariates, curves: Curves, response: Response
    ) -> "Stretch":
        medians, scores = curves.medians, np.column_stack(response.score_range(curves))
        signal = robust_spread(medians - np.median(medians)) * (np.ptp(medians) > 0)
        noise = np.median(np.diff(curves.latent_at(np.array([[-0.5, 0.5]]))))
        explained = np.sin(np.arctan2(signal, noise)) ** 2
        thin = cls(
            ends=tuple(_ends(values) for values in (*x.numeric, medians)),
            excess=float(_EXCESS_IN_NOISE + explained * (_EXCESS_IN_SIGNAL - _EXCESS_IN_NOISE)),
        )
        low, high = thin.narrowed(scores, x, medians, candidates.folds).T
        usual = weighted_quantile(np.maximum(low, -high), _CONFIDENCE, candidates.weights)
        if not 0 < usual < np.inf:
            return thin
        down, up = (_evened(candidates, needed / usual) for needed in (-high, low))
        return cls(down, up, thin.ends, thin.excess)

    def widened(self, scores: Floats, x: Covariates, medians: Floats) -> Floats:
        """From calibrated scores to those on each new row's own curve."""
        return scores * self._factors(scores, x, medians, None)

    def narrowed(self, scores: Floats, x: Covariates, medians: Floats, folds: Ints) -> Floats:
        """The reverse, at held-out rows."""
        return scores / self._factors(scores, x, medians, folds)

    def _factors(
        self, scores: Floats, x: Covariates, medians: Floats, folds: Ints | None
    ) -> Floats:
        down, up = (side.at(x, medians, folds)[:, None] for side in (self.log_down, self.log_up))
        thinness = np.zeros(len(x))
        for values, ends in zip((*x.numeric, medians), self.ends, strict=False):
            if len(ends):
                heights = [ends[0] < ends[1], 0, 0, ends[2] < ends[3]]  # a heap is not thin
                np.fmax(thinness, np.interp(values, ends, heights), out=thinness)
        factors = np.where(scores < 0, np.exp(down), np.exp(up)).clip(*_STRETCHES)
        return factors * (1 + self.excess * thinness[:, None])


def _ends(values: Floats) -> Floats:
    """Each is the mean of several rows. There are none if the two ends would meet."""
    ordered = np.sort(values[np.isfinite(values)]).astype(float)
    if len(ordered) < 2 * _ROWS_TO_FADE:
        return np.empty(0)
    outer, inner = slice(_ROWS_AT_END), slice(_ROWS_TO_FADE - _ROWS_AT_END, _ROWS_TO_FADE)
    parts = ordered[outer], ordered[inner], ordered[::-1][inner], ordered[::-1][outer]
    return np.mean(parts, axis=1)


def _evened(candidates: Candidates, needed: Floats) -> Additive:
    """`needed` is the factor at which each response would just be held on this side."""
    logs = np.log(np.maximum(needed, 1e-9))
    misses = expit(logs / _KERNEL)
    if np.mean(needed > 1) < _FEWEST_MISSES:
        return Additive()
    slope = max(float(np.mean(misses * (1 - misses))) / _KERNEL, float(misses.mean()))

    def residuals(log_factors: Floats) -> tuple[Floats, float]:
        return _with_information(expit((logs - log_factors) / _KERNEL) / slope)

    return candidates.fit(residuals, _EVIDENCE_FOR_INTERVALS)


def _with_information(gaps: Floats) -> tuple[Floats, float]:
    return gaps, 1 / max(float(gaps.var()), 1e-6)
