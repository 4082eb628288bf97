"""Quantiles of the response over the whole target, by a doubly robust distribution function.

F(t) is the target mean of the model's F(t | x), plus the weighted mean over labelled rows of
1{y <= t} - F(t | x). It is right if either the model or the weights are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from pycqr.common.arrays import Flags, Floats, Ints, effective_size
from pycqr.inference.curves import Curves
from pycqr.inference.estimates import Influence, mean_influence

_ROWS_IN_TAIL = 10


@dataclass(frozen=True)
class Draws:
    """A stratified sample from each row's modelled distribution, with the rows' design."""

    values: Floats  # rows by draws
    weights: Floats
    clusters: Ints | None

    @classmethod
    def take(
        cls,
        curves: Curves,
        weights: Floats,
        clusters: Ints | None,
        count: int,
        rng: np.random.Generator,
    ) -> "Draws":
        taus = (np.arange(count) + rng.random((len(curves), 1))) / max(count, 1)
        values = curves.at(ndtri(taus.clip(1e-9, 1 - 1e-9)))
        return cls(values, weights / weights.sum(), clusters)

    @property
    def masses(self) -> Floats:
        count = self.values.shape[1]
        return np.repeat(self.weights / max(count, 1), count)

    def share_below(self, thresholds: Floats) -> Floats:
        count = max(self.values.shape[1], 1)
        return np.column_stack([(self.values <= x).sum(axis=1) / count for x in thresholds])


@dataclass(frozen=True)
class Distribution:
    """F at each of `values`. With no target there are no draws, and F is the weighted sample's."""

    values: Floats
    cdf: Floats
    unknown: Floats  # the part of F that is a guess for unsupported rows
    y: Floats
    labelled: Draws
    target: Draws | None

    @classmethod
    def estimate(
        cls, y: Floats, labelled: Draws, target: Draws | None, unsupported: Flags | None
    ) -> "Distribution":
        points, masses = [y], [labelled.weights]
        if target is not None:
            points += [labelled.values.ravel(), target.values.ravel()]
            masses += [-labelled.masses, target.masses]
        values, position = np.unique(np.concatenate(points), return_inverse=True)
        cdf = np.cumsum(np.bincount(position, np.concatenate(masses)), dtype=float)
        unknown = np.zeros(len(values))
        if target is not None and unsupported is not None:
            guessed = masses[-1] * np.repeat(unsupported, target.values.shape[1])
            unknown = np.bincount(position[-len(guessed) :], guessed, len(values)).cumsum()
        return cls(values, cdf, unknown, y, labelled, target)

    def quantiles(self, taus: Floats) -> Floats:
        return _invert(self.cdf, self.values, taus)

    def influence(self, thresholds: Floats) -> dict[str, Floats]:
        """Of F at each threshold: for each sample, units by thresholds."""
        residuals = (self.y[:, None] <= thresholds) - self.labelled.share_below(thresholds)
        parts = {"source": (residuals, self.labelled)}
        if self.target is not None:
            parts["target"] = self.target.share_below(thresholds), self.target
        return {name: mean_influence(x, d.weights, d.clusters)[1] for name, (x, d) in parts.items()}

    def inference(
        self, taus: Floats, confidence: float, df: float
    ) -> tuple[Floats, Influence, Floats, Floats]:
        """Quantiles, their influence values, and limits that invert F, after Woodruff (1952)."""
        estimates = self.quantiles(taus)
        of_cdf = self.influence(estimates)
        error = np.sqrt(sum(np.square(x).sum(axis=0) for x in of_cdf.values()))
        # With few rows beyond a quantile, their variance says little, and can be zero.
        size = effective_size(self.labelled.weights)
        is_thin = size * np.minimum(taus, 1 - taus) < _ROWS_IN_TAIL
        least = np.sqrt(taus * (1 - taus) / size) * is_thin
        if (is_floored := error < least).any():
            of_cdf["floor"] = np.sqrt(np.diag(np.where(is_floored, least**2 - error**2, 0)))
        error = np.maximum(error, least)
        margin = stdtrit(df, (1 + confidence) / 2) * error + is_thin / (2 * size)
        down, up = taus - margin, taus + margin
        rise = self.quantiles(up) - self.quantiles(down)
        sparsity = np.divide(rise, 2 * margin, out=np.zeros(len(taus)), where=margin > 0)
        with np.errstate(invalid="ignore"):  # an open limit makes the error infinite
            samples = {
                name: list(np.where(x == 0, 0, -x * sparsity).T[:, :, None])
                for name, x in of_cdf.items()
            }
        # Unsupported rows could have any response, so the limits allow for either extreme.
        known, share = self.cdf - self.unknown, self.unknown[-1]
        low = np.where(down > share, _invert(known + share, self.values, down), -np.inf)
        high = np.where(up < 1 - share, _invert(known, self.values, up), np.inf)
        return estimates, Influence(samples), low, high


def _invert(cdf: Floats, values: Floats, chances: Floats) -> Floats:
    # The correction can make F dip, so take the middle of its two monotone envelopes.
    cdf = (np.maximum.accumulate(cdf) + np.minimum.accumulate(cdf[::-1])[::-1]) / 2
    found = values[np.searchsorted(cdf, chances - 1e-12).clip(max=len(values) - 1)]
    return np.where(chances <= 0, -np.inf, np.where(chances >= 1, np.inf, found))
