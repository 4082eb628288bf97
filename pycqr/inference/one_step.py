"""Correct average quantile effects for a model's shrinkage, with its held-out residuals.

    effect = mean of the model's differences + sum_i a(x_i) s(x_i) (tau - 1{y_i <= q(x_i)})

a is the effect's Riesz representer, and s the sparsity: one over the response's density at the
quantile. This is the one-step estimator for an average derivative of quantiles (Chaudhuri, Doksum
and Samarov, 1997). Rows count by their sparsity, as they do in the effect itself, so the error is
right when a skewed response spreads far more in some rows than in others.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import ndtr, ndtri, owens_t

from pycqr.common.arrays import Flags, Floats, Ints, effective_size, weighted_quantile
from pycqr.inference.sampling import SamplingDesign
from pycqr.response.curves import Curves
from pycqr.response.observed import Response

_SMOOTHING = 0.35  # in scores; it makes effects smooth in tau
_STRETCH = np.hypot(1, _SMOOTHING)
_POINTS_IN_MASS = 5  # at which a response in a point mass is spread over its range of scores
_SPARSITY_CAP = 0.995  # of the rows; a member can extrapolate wildly to the few beyond
_FARTHEST_SCORE = 8.0


@dataclass(frozen=True)
class Residuals:
    """Held-out responses against their quantiles, in the response's units: rows by taus."""

    values: Floats
    variances: Floats  # of each, if the model is right

    def __getitem__(self, rows: Ints) -> "Residuals":
        return Residuals(self.values[rows], self.variances[rows])

    def corrections(
        self, representer: Floats, sampling: SamplingDesign
    ) -> tuple[Floats, list[Floats]]:
        """Terms by taus, and for each tau their influence values: rows or clusters by terms."""
        squares = np.square(representer).T
        expected, observed = squares @ self.variances, squares @ np.square(self.values)
        # A few rows can all fall on one side of their quantile and so show no variance.
        floors = np.divide(expected, observed, out=np.ones_like(observed), where=observed > 0)
        influence = [
            sampling.totals(representer * values[:, None]) * np.sqrt(np.maximum(floor, 1))
            for values, floor in zip(self.values.T, floors.T, strict=True)
        ]
        return representer.T @ self.values, influence


@dataclass(frozen=True)
class Placement:
    """Where each tau lies on the curves of some rows, and how densely their responses lie there.

    Both are as the model says, unless these rows differ from that by more than chance, as those of
    a group outside the formula can.
    """

    scores: Floats
    errors: Floats  # of those scores
    densities: Floats  # of the smoothed scores

    @classmethod
    def learn(cls, points: Floats, weights: Floats, taus: Floats) -> "Placement":
        """`points` is rows by the scores at which their curves meet their responses."""
        nominal, size = ndtri(taus), effective_size(weights)
        attained = weighted_quantile(points.ravel(), taus, np.repeat(weights, points.shape[1]))
        errors = np.sqrt(taus * (1 - taus) / size) / _normal_density(nominal)
        scores = nominal + _beyond_chance(attained - nominal, errors)
        usual = _normal_density(nominal / _STRETCH) / _STRETCH
        seen = [weights @ _normal_density((x - points) / _SMOOTHING).mean(axis=1) for x in scores]
        logs = np.log(np.maximum(np.array(seen) / weights.sum() / _SMOOTHING / usual, 0.1))
        of_logs = np.sqrt(np.maximum(1 / (2 * np.sqrt(np.pi) * _SMOOTHING * usual) - 1, 0) / size)
        return cls(scores, errors, usual * np.exp(_beyond_chance(logs, of_logs)))


def score_points(curves: Curves, response: Response) -> Floats:
    """Rows by one score, or by several evenly through its range if any response is in a mass."""
    low, high = (x[:, None] for x in response.score_range(curves))
    if (low < high).any():
        steps = (np.arange(_POINTS_IN_MASS) + 0.5) / _POINTS_IN_MASS
        low = ndtri(ndtr(low) + steps * (ndtr(high) - ndtr(low))).clip(low, high)
    return low.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)


def residuals(
    curves: Curves,
    points: Floats,
    taus: Floats,
    scores: Floats,
    densities: Floats,
    masses: Floats | None = None,
) -> Residuals:
    """The signs are averaged over nearby taus. `scores` and `densities` are rows by taus.

    The points of a censored sample have signed `masses`.
    """
    nominal = ndtri(taus) / _STRETCH
    means, tilt = ndtr(nominal), _SMOOTHING / np.sqrt(2 + _SMOOTHING**2)
    variances = means * (1 - means) - 2 * owens_t(nominal, tilt)
    signs = np.empty(scores.shape)
    for a, mean in enumerate(means):
        below = ndtr((scores[:, [a]] - points) / _SMOOTHING)
        signs[:, a] = mean - (below.mean(axis=1) if masses is None else np.vecdot(below, masses))
        if masses is None:
            variances[a] -= below.var(axis=1).mean()  # what a mass hides is no longer noise
    slopes = curves.slopes(scores, beside_masses=True)
    sparsity = np.minimum(slopes, np.quantile(slopes, _SPARSITY_CAP, axis=0)) / densities
    return Residuals(sparsity * signs, sparsity**2 * np.maximum(variances, 0))


def _beyond_chance(gaps: Floats, errors: Floats) -> Floats:
    """Breiman's (1995) garrote: zero within two errors, and nearly the whole gap far beyond."""
    return gaps * np.maximum(1 - np.square(2 * errors) / np.maximum(np.square(gaps), 1e-300), 0)


def _normal_density(scores: Floats) -> Floats:
    return np.exp(-np.square(scores) / 2) / np.sqrt(2 * np.pi)


def aliased(columns: Floats) -> Flags:
    """The columns that are constant or take part in an exact linear relation."""
    centred = columns - columns[0]
    centred -= centred.mean(axis=0)
    size = np.linalg.norm(centred, axis=0)
    centred /= np.where(size > 0, size, 1)
    if centred.shape[1] > 2 * len(centred):
        return np.ones(centred.shape[1], dtype=bool)
    products = centred.T @ centred
    factor, failed = linalg.lapack.dpotrf(products)
    if not failed and np.diag(factor).min() > 1e-3:  # far quicker than finding the relations
        return np.zeros(len(products), dtype=bool)
    variances, directions = np.linalg.eigh(products)
    return np.linalg.norm(directions[:, variances < 1e-11], axis=1) > 1e-4
