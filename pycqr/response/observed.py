"""A sample's responses, with what is known about them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pycqr.common.arrays import Flags, Floats, pinball
from pycqr.common.warp import Warp
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import UNBOUNDED, ResponseMap
from pycqr.response.rounding import Rounding


@dataclass(frozen=True, eq=False)
class Response:
    """Code that trains on responses, scores them or places them on curves asks this type."""

    values: Floats
    bounds: tuple[float, float] = UNBOUNDED

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Response":
        return replace(self, values=self.values[rows])

    @property
    def extremes(self) -> tuple[float, float]:
        return float(self.values.min()), float(self.values.max())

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
        return Rounding.learn(self.values, self.masses)

    @cached_property
    def in_large_mass(self) -> Flags:
        """The rows in a mass that is not a rounded value, such as zero spending."""
        masses = self.masses
        if self.rounding:
            masses = masses[self.rounding.half_width(masses) == 0]
        return np.isin(self.values, masses)

    @property
    def is_whole(self) -> bool:
        """Whole numbers, many of them tied."""
        return not (self.values % 1).any() and len(np.unique(self.values)) <= len(self) / 2

    def jittered(self, uniforms: Floats) -> "Response":
        """Without bounds, which a value that lay on one can now be past."""
        assert self.rounding is not None
        return Response(self.rounding.jittered(self.values, uniforms))

    def scale(self, warp: Warp | None = None) -> ResponseMap:
        return ResponseMap.learn(self.values, self.bounds, warp)

    def latent(self, mapping: ResponseMap, rng: np.random.Generator) -> Floats:
        """What a model is trained on."""
        return mapping.latent(self.values, rng)

    def latent_middles(self, mapping: ResponseMap) -> Floats:
        """The same, with a response in a point mass at the middle of its interval."""
        return np.mean(mapping.interval(self.values), axis=0)

    def score_range(self, curves: Curves) -> tuple[Floats, Floats]:
        """The least and the greatest normal score at which each row's curve meets its response."""
        return curves.score_range(self.values)

    def residuals(self, quantiles: Floats) -> Floats:
        """Rows by taus, as `quantiles` are."""
        return self.values[:, None] - quantiles

    def losses(self, quantiles: Floats, taus: Any) -> Floats:
        """The check loss: rows by taus."""
        return pinball(self.residuals(quantiles), taus)
