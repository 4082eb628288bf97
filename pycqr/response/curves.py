"""Whole conditional distributions, read from each row's quantiles at a grid of levels."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from pycqr.common.arrays import Flags, Floats
from pycqr.response.latent_scale import ResponseMap

GRID = np.array([0.01, 0.025, 0.05, 0.1, 0.25, 0.375, 0.5, 0.625, 0.75, 0.9, 0.95, 0.975, 0.99])
_SLOPE_STEP = 0.35  # scores to either side


def with_grid(taus: Any) -> Floats:
    return np.union1d(GRID, taus)


@dataclass(frozen=True)
class Curves:
    """A *score* is the normal quantile of a level. Latent quantiles are linear in it between
    the grid's levels and beyond them, which is exact for normal noise."""

    scores: Floats
    latent: Floats  # rows by grid levels, in order along each row
    mapping: ResponseMap

    def __len__(self) -> int:
        return len(self.latent)

    def __getitem__(self, rows: Any) -> "Curves":
        return replace(self, latent=self.latent[rows])

    def quantiles(self, taus: Any) -> Floats:
        return self.at(ndtri(np.asarray(taus, dtype=float))[None, :])

    def at(self, scores: Floats) -> Floats:
        """The response at each score. `scores` has one row for all, or one for each row."""
        return self.response(self.latent_at(scores))

    def response(self, latent: Floats) -> Floats:
        """`latent` has a row for each curve."""
        return self.mapping.response(latent)

    def on_mass(self, scores: Floats) -> Flags:
        """Whether the quantile at each score lies on a point mass."""
        if not len(self.mapping.masses):
            return np.zeros((len(self), scores.shape[1]), dtype=bool)
        return np.isin(self.mapping.response(self.latent_at(scores)), self.mapping.masses)

    @property
    def unshifted(self) -> "Curves":
        """Of the response less any offset."""
        return Curves(self.scores, self.latent, self.mapping)

    @property
    def medians(self) -> Floats:
        """On the latent scale."""
        return self.latent[:, np.abs(self.scores).argmin()]

    def latent_at(self, scores: Floats) -> Floats:
        knots = self.scores
        left = (np.searchsorted(knots, scores, side="right") - 1).clip(0, len(knots) - 2)
        low, high = (self._columns(index) for index in (left, left + 1))
        inner = scores.clip(knots[0], knots[-1])
        share = (inner - knots[left]) / (knots[left + 1] - knots[left])
        latent = np.minimum(low + share * (high - low), high)
        if (inner != scores).any():
            down, up = self._tail_slopes()
            latent += (scores - inner) * np.where(scores < inner, down[:, None], up[:, None])
        return latent

    def score_range(self, y: Floats) -> tuple[Floats, Floats]:
        """The least and greatest score at which each row's quantile is `y`.

        They differ where `y` holds a point mass.
        """
        low, high = self.mapping.latent_range(y)
        return self.latent_score(low, np.less), self.latent_score(high)

    def cdf(self, y: Floats) -> Floats:
        return ndtr(self.latent_score(self.mapping.latent_range(y)[1]))

    def slopes(self, scores: Floats, beside_masses: bool = False) -> Floats:
        """Of the response in the score, from the quantiles to either side of each score.

        With `beside_masses`, a side that ends in a point mass does not flatten the other.
        """
        sides = [np.atleast_2d(scores) + step for step in (-_SLOPE_STEP, _SLOPE_STEP)]
        low, high = map(self.at, sides)
        rise = (high - low) / 2
        if beside_masses and (is_beside := self.on_mass(sides[0]) | self.on_mass(sides[1])).any():
            middle = self.at(np.atleast_2d(scores))
            steeper = np.maximum(high - middle, middle - low)
            rise = np.where(is_beside, steeper, rise)
        return rise / _SLOPE_STEP

    def _columns(self, index: Any) -> Floats:
        if len(index) == 1:
            return self.latent[:, index[0]].astype(float)
        return np.take_along_axis(self.latent, index, axis=1).astype(float)

    def _tail_slopes(self) -> tuple[Floats, Floats]:
        """Each tail's slope over its outer levels, and not far below the overall one."""
        knots, latent = self.scores, self.latent
        inner = np.searchsorted(knots, [knots[0] + 0.6, knots[-1] - 0.6]) - [0, 1]
        down, up, overall = (
            (latent[:, b].astype(float) - latent[:, a]) / (knots[b] - knots[a])
            for a, b in ((0, inner[0]), (inner[1], -1), (0, -1))
        )
        least = np.maximum(0.05 * overall, 1e-300)
        return np.maximum(down, least), np.maximum(up, least)

    def latent_score(self, latent: Floats, is_passed: np.ufunc = np.less_equal) -> Floats:
        """The inverse of each row's curve. `is_passed` picks the end of a flat stretch."""
        knots = self.scores
        passed = is_passed(self.latent, latent[:, None]).sum(axis=1)
        left = (passed - 1).clip(0, len(knots) - 2)
        rows = np.arange(len(latent))
        low, high = self.latent[rows, left].astype(float), self.latent[rows, left + 1].astype(float)
        down, up = self._tail_slopes()
        with np.errstate(all="ignore"):
            inside = knots[left] + (latent - low) / (high - low) * np.diff(knots)[left]
            below, above = knots[0] + (latent - low) / down, knots[-1] + (latent - high) / up
        scores = np.where(passed == 0, below, np.where(passed == len(knots), above, inside))
        # A curve that is flat throughout is a point mass, with nothing left in its tails.
        is_point = self.latent[:, 0] == self.latent[:, -1]
        return np.where(is_point, np.where(passed == 0, -np.inf, np.inf), scores)
