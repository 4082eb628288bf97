"""A sample's responses, with what is known about them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pycqr.common.arrays import Flags, Floats, pinball
from pycqr.common.warp import Warp
from pycqr.response.censoring import Censoring
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import UNBOUNDED, ResponseMap
from pycqr.response.rounding import Rounding


@dataclass(frozen=True, eq=False)
class Response:
    """Code that trains on responses, scores them or places them on curves asks this type."""

    values: Floats
    bounds: tuple[float, float] = UNBOUNDED
    censoring: Censoring | None = None  # `None` if no row of the sample is censored

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Response":
        return Response(self.values[rows], self.bounds, self.censoring and self.censoring[rows])

    def plus(self, shifts: Floats) -> "Response":
        """Without bounds, which need not hold after that."""
        return Response(
            self.values + shifts, censoring=self.censoring and self.censoring.plus(shifts)
        )

    @property
    def completed(self) -> Floats:
        """For the parts of a model that cannot learn from a censored row as it is."""
        return self.censoring.completed if self.censoring else self.values

    @property
    def nearest(self) -> Floats:
        """The values, with each censored one at the nearest that its response can be."""
        if not (censoring := self.censoring):
            return self.values
        return np.where(
            censoring.rows, np.nextafter(self.values, censoring.side * np.inf), self.values
        )

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.nearest.min()), float(self.nearest.max())

    @cached_property
    def masses(self) -> Floats:
        """The values that are so frequent that a quantile can sit on them."""
        return self.scale().masses

    @cached_property
    def attained_bounds(self) -> tuple[float, float]:
        """A mass at either end, such as a full year's 52 weeks, is one that no response passes."""
        mapping, (low, high) = self.scale(), self.extremes
        return low if mapping.has_floor else -np.inf, high if mapping.has_ceiling else np.inf

    @cached_property
    def rounding(self) -> Rounding | None:
        """`None` unless some of the masses are only rounded values."""
        return Rounding.learn(self.completed, self.masses)

    @cached_property
    def in_large_mass(self) -> Flags:
        """The rows in a mass that is not a rounded value, such as zero spending."""
        masses = self.masses
        if self.rounding:
            masses = masses[self.rounding.half_width(masses) == 0]
        return np.isin(self.nearest, masses)

    @property
    def is_whole(self) -> bool:
        """Whole numbers, many of them tied."""
        return not (self.values % 1).any() and len(np.unique(self.values)) <= len(self) / 2

    def jittered(self, uniforms: Floats) -> "Response":
        """Without bounds, which a value that lay on one can now be past."""
        assert self.rounding is not None
        values = self.rounding.jittered(self.completed, uniforms)
        if not (censoring := self.censoring):
            return Response(values)
        return Response(
            np.where(censoring.rows, self._edges, values),
            censoring=replace(censoring, completed=values),
        )

    @property
    def _edges(self) -> Floats:
        """A censored count is past the whole of its cell."""
        if not (self.censoring and self.rounding):
            return self.values
        return self.values + self.censoring.side * self.censoring.rows * self.rounding.half_width(
            self.values
        )

    def scale(self, warp: Warp | None = None) -> ResponseMap:
        return ResponseMap.learn(self.completed, self.bounds, warp)

    def latent(self, mapping: ResponseMap, rng: np.random.Generator) -> Floats:
        """What a model is trained on."""
        return mapping.latent(self.completed, rng)

    def latent_middles(self, mapping: ResponseMap) -> Floats:
        """The same, with a response in a point mass at the middle of its interval."""
        return np.mean(mapping.interval(self.completed), axis=0)

    def score_range(self, curves: Curves) -> tuple[Floats, Floats]:
        """The least and the greatest normal score at which each row's curve meets its response."""
        if not (censoring := self.censoring):
            return curves.score_range(self.values)
        low, high = curves.score_range(self._edges)
        ends = (high, np.inf) if censoring.side > 0 else (-np.inf, low)
        return np.where(censoring.rows, ends[0], low), np.where(censoring.rows, ends[1], high)

    def residuals(self, quantiles: Floats) -> Floats:
        """Rows by taus, as `quantiles` are.

        Censored ones are w (min(y, h) - min(q, h)), with the weights and horizons of `Censoring`.
        Their check loss has the mean that it would have if every row were followed up to h.
        """
        if not (censoring := self.censoring):
            return self.values[:, None] - quantiles
        nearer, horizons = (
            np.minimum if censoring.side > 0 else np.maximum,
            censoring.horizons[:, None],
        )
        gaps = nearer(self.values[:, None], horizons) - nearer(quantiles, horizons)
        return gaps * censoring.weights[:, None]

    def losses(self, quantiles: Floats, taus: Any) -> Floats:
        """The check loss: rows by taus."""
        return pinball(self.residuals(quantiles), taus)
