"""The error of a network's curves, from the spread of members that each left a fold out.

A few members give a noisy variance, so it is pooled over levels and drawn towards that of a
typical row. Errors are in scores: a limit is the row's own curve at a level to either side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, weighted_quantile
from pycqr.inference.curves import Curves

POOLED_TAUS = np.array([0.1, 0.5, 0.9])
POOLED_DF = 30.0  # of the pooled variance
_PRIOR_DF = 1.5  # the weight of the typical variance, against the members' degrees of freedom
_DISAGREEMENT = 0.25  # the share of the variance between stacked fits that counts as error
_TAIL_GROWTH = 0.1  # of the variance, times the score's fourth power


@dataclass(frozen=True)
class Typical:
    variance: float  # at the median, in scores
    spread: float  # of the curve, on the latent scale


@dataclass(frozen=True)
class Jackknife:
    curves: Curves
    deviations: Floats  # rows by members by pooled taus; their mean square is the variance
    disagreement: Floats  # rows by pooled taus: the variance between the stacked fits
    members: int

    def typical(self, weights: Floats) -> Typical:
        variance = np.minimum(self._variance, np.quantile(self._variance, 0.99))
        spread = weighted_quantile(self._spread, 0.5, weights)
        return Typical(float(np.average(variance, weights=weights)), float(spread))

    def errors(self, scores: Floats, typical: Typical | None) -> Floats:
        """Rows by scores."""
        variance = self._variance
        if typical:
            # A curve that is narrower than usual is not placed any more precisely.
            usual = typical.variance * np.maximum(typical.spread / self._spread, 1) ** 2
            variance = variance + (usual - variance) * _PRIOR_DF / (_PRIOR_DF + self.members - 1)
        return np.sqrt(variance[:, None] * _growth(scores))

    def directions(self, scores: Floats) -> Floats:
        """Members by rows by scores: how errors go together, each with a mean square of about 1."""
        pooled = ndtri(POOLED_TAUS)
        standard = self.deviations / (self._slopes * np.sqrt(_growth(pooled)))[:, None]
        between = np.array([np.interp(scores, pooled, x) for x in np.eye(len(pooled))])
        found = np.moveaxis(standard @ between, 1, 0)
        return found / (np.sqrt(np.square(found).mean(axis=0)) + 1e-12)

    @cached_property
    def _spread(self) -> Floats:
        low, _, high = self._columns
        rise = self.curves.latent[:, high] - self.curves.latent[:, low]
        return np.maximum(rise / np.ptp(ndtri(POOLED_TAUS)), 1e-9)

    @cached_property
    def _slopes(self) -> Floats:
        latent, scores, at = self.curves.latent, self.curves.scores, self._columns
        slopes = (latent[:, at + 1] - latent[:, at - 1]) / (scores[at + 1] - scores[at - 1])
        return np.maximum(slopes, 0.1 * self._spread[:, None])

    @cached_property
    def _variance(self) -> Floats:
        squares = np.einsum("ikj,ikj->ij", self.deviations, self.deviations)
        variance = squares / self.deviations.shape[1] + _DISAGREEMENT * self.disagreement
        return (variance / self._slopes**2) @ (1 / len(POOLED_TAUS) / _growth(ndtri(POOLED_TAUS)))

    @property
    def _columns(self) -> Floats:
        return np.searchsorted(self.curves.scores, ndtri(POOLED_TAUS))


def _growth(scores: Floats) -> Floats:
    return 1 + _TAIL_GROWTH * scores**4
