"""Spread a counted or rounded response over the cells that its values stand for.

Its quantiles then move smoothly with the covariates, and have standard errors (Machado and Santos
Silva, 2005). A true large mass, such as zero spending, stands for no cell and stays as it is.
"""

from dataclasses import dataclass, fields

import numpy as np

from pycqr.common.arrays import Floats, thinned
from pycqr.response.latent_scale import ResponseMap

_LARGE_SHARE = 0.6  # of the rows; such a mass is not a rounded value
_LARGE_OVER_NEIGHBOURS = 10  # nor is one this many times as frequent as the next values


@dataclass(frozen=True)
class Rounding:
    values: Floats
    half_widths: Floats

    @classmethod
    def learn(cls, y: Floats, masses: Floats) -> "Rounding | None":
        """`None` unless some point mass of the response is only a rounded value."""
        values, counts = np.unique(y[thinned(len(y), 100_000)], return_counts=True)
        if not len(masses) or len(values) < 2:
            return None
        gaps, padded = np.r_[np.inf, np.diff(values), np.inf], np.r_[0, counts, 0]
        is_large = counts > _LARGE_OVER_NEIGHBOURS * np.maximum(padded[:-2], padded[2:])
        is_large |= counts > _LARGE_SHARE * counts.sum()
        cells = cls(values, np.minimum(gaps[:-1], gaps[1:]) / 2 * ~is_large)
        return cells if cells.half_width(masses).any() else None

    def half_width(self, y: Floats) -> Floats:
        nearest = np.searchsorted(self.values, y).clip(max=len(self.values) - 1)
        return self.half_widths[nearest] * (self.values[nearest] == y)

    def jittered(self, y: Floats, uniforms: Floats) -> Floats:
        return y + self.half_width(y) * (2 * uniforms - 1)

    def smoothed(self, mapping: ResponseMap) -> ResponseMap:
        parts = {field.name: getattr(mapping, field.name) for field in fields(mapping)}
        return _Smoothed(**parts, half_widths=self.half_width(mapping.masses))


@dataclass(frozen=True, kw_only=True)
class _Smoothed(ResponseMap):
    """Gives the jittered response: each mass's latent interval is laid over its cell."""

    half_widths: Floats

    def response(self, latent: Floats) -> Floats:
        if not len(self.masses):
            return super().response(latent)
        knots = np.column_stack([self.starts, self.stops]).ravel()
        moves = np.column_stack([-self.half_widths, self.half_widths]).ravel()
        return super().response(latent) + np.interp(latent, knots, moves)
