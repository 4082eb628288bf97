"""The error of a network's curves, from the spread of members that each left a fold out.

A few members give a noisy variance, so it is pooled over levels and drawn towards that of a
typical row. Errors are in scores: a limit is the row's own curve at a level to either side, or
the whole curve moved by as much, whichever is farther. The constants were chosen on the designs of
`benchmarks/bands.py`.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, weighted_quantile
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import IDENTITY

POOLED_TAUS = np.array([0.1, 0.5, 0.9])
POOLED_DF = 30.0  # of the pooled variance
_PRIOR_DF = 1.5  # the weight of the typical variance, against the members' degrees of freedom
_DISAGREEMENT = 0.25  # the share of a row's variance between stacked fits that counts as error
# Members share their bias, and only families of networks that disagree in most rows can show it.
# The median row's variance between them counts once at this size, and in proportion up to a limit.
_TELLING_DISAGREEMENT, _MOST_DISAGREEMENT = 0.002, 6.0
# A fit shrinks a weak signal. The variance grows with the square of its ratio to the signal's.
_WEAK_SIGNAL, _MOST_SHRINKAGE = 0.075, 0.25
_STEEP_DAMPING = 0.35  # the power of a steep stretch's excess slope that the error does not follow
_TAIL_GROWTH = 0.1  # of the variance, times the score's fourth power


@dataclass(frozen=True)
class Typical:
    variance: float  # at the median, in scores
    spread: float  # of the curve, on the latent scale
    allows_for_bias: bool = False  # a file of format 2 keeps the bands that it had
    shared_bias: float = 0.0  # its square, in scores
    shrinkage: float = 0.0  # the squared bias, as a share of any row's variance


@dataclass(frozen=True)
class Jackknife:
    curves: Curves
    deviations: Floats  # rows by members by pooled taus; their mean square is the variance
    disagreement: Floats  # rows by pooled taus: the variance between the stacked fits
    members: int
    between_networks: Floats  # the part of `disagreement` between the families of networks
    unknown: Floats | float = 0.0  # a deviation of each curve that the members do not show

    def around(self, curves: Curves, unknown: Floats) -> "Jackknife":
        """For curves that were corrected from these, and err as much in their own scores."""
        ratios = replace(self, curves=curves)._slopes / self._slopes
        disagreement, between = (x * ratios**2 for x in (self.disagreement, self.between_networks))
        return Jackknife(
            curves, self.deviations * ratios[:, None], disagreement, self.members, between, unknown
        )

    def typical(self, weights: Floats) -> Typical:
        variance = np.minimum(self._variance, np.quantile(self._variance, 0.99))
        between = float(weighted_quantile(self._pooled(self.between_networks), 0.5, weights))
        bias = between * min(between / _TELLING_DISAGREEMENT, _MOST_DISAGREEMENT)
        spread = weighted_quantile(self._spread, 0.5, weights)
        usual = float(np.average(variance, weights=weights))
        weakness = usual * spread**2 / max(float(self.curves.medians.var()), 1e-300) / _WEAK_SIGNAL
        shrinkage = min(float(weakness), _MOST_SHRINKAGE**0.5) ** 2
        return Typical(usual, float(spread), True, bias, shrinkage)

    def errors(self, scores: Floats, typical: Typical | None) -> Floats:
        """Rows by scores."""
        variance = self._variance
        if typical:
            # A curve that is narrower than usual is not placed any more precisely.
            usual = typical.variance * np.maximum(typical.spread / self._spread, 1) ** 2
            variance = variance + (usual - variance) * _PRIOR_DF / (_PRIOR_DF + self.members - 1)
            variance = variance * (1 + typical.shrinkage) + typical.shared_bias
        return np.sqrt(variance[:, None] * _growth(scores))

    def limits(
        self, scores: Floats, margins: Floats, typical: Typical | None
    ) -> tuple[Floats, Floats]:
        """`margins` are rows by scores.

        Inside a narrow mode the curve is nearly flat, but the mode's place is no better known.
        """
        curves = self.curves
        if typical and not typical.allows_for_bias:
            return curves.at(scores - margins), curves.at(scores + margins)
        spread, centre = self._spread[:, None], curves.latent_at(scores[None])
        slopes = replace(curves.unshifted, mapping=IDENTITY).slopes(scores)
        along = margins * (spread / np.maximum(slopes, spread)) ** _STEEP_DAMPING
        low = np.minimum(curves.latent_at(scores - along), centre - margins * spread)
        high = np.maximum(curves.latent_at(scores + along), centre + margins * spread)
        return curves.response(low), curves.response(high)

    def directions(self, scores: Floats) -> Floats:
        """Members by rows by scores: how errors go together, each with a mean square of about 1."""
        pooled = ndtri(POOLED_TAUS)
        standard = self.deviations / (self._slopes * np.sqrt(_growth(pooled)))[:, None]
        between = np.array([np.interp(scores, pooled, x) for x in np.eye(len(pooled))])
        by_member = np.moveaxis(standard @ between, 1, 0)
        return by_member / (np.sqrt(np.square(by_member).mean(axis=0)) + 1e-12)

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
        pooled = self._pooled(
            squares / self.deviations.shape[1] + _DISAGREEMENT * self.disagreement
        )
        return pooled + np.square(self.unknown / self._spread)

    def _pooled(self, variances: Floats) -> Floats:
        """Over the pooled taus, in scores."""
        return (variances / self._slopes**2) @ (1 / len(POOLED_TAUS) / _growth(ndtri(POOLED_TAUS)))

    @property
    def _columns(self) -> Floats:
        return np.searchsorted(self.curves.scores, ndtri(POOLED_TAUS))


def _growth(scores: Floats) -> Floats:
    return 1 + _TAIL_GROWTH * scores**4
