"""Curves that were learned for the response less an offset, and are read with it put back."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr

from pycqr.common.arrays import Flags, Floats
from pycqr.response.curves import Curves


@dataclass(frozen=True)
class ShiftedCurves(Curves):
    """`latent` and `mapping` are the remainder's. `bounds` are the response's."""

    shifts: Floats  # one for each row
    bounds: tuple[float, float]

    @classmethod
    def of(cls, curves: Curves, shifts: Floats, bounds: tuple[float, float]) -> "ShiftedCurves":
        return cls(curves.scores, curves.latent, curves.mapping, shifts, bounds)

    def __getitem__(self, rows: Any) -> "ShiftedCurves":
        return replace(self, latent=self.latent[rows], shifts=self.shifts[rows])

    def response(self, latent: Floats) -> Floats:
        return (super().response(latent) + self.shifts[:, None]).clip(*self.bounds)

    def on_mass(self, scores: Floats) -> Flags:
        return super().on_mass(scores) | np.isin(self.at(scores), self.bounds)

    def score_range(self, y: Floats) -> tuple[Floats, Floats]:
        """What the shift carries past a bound is a point mass on it."""
        (low, high), (least, most) = super().score_range(y - self.shifts), self.bounds
        low, high = np.where(y <= least, -np.inf, low), np.where(y >= most, np.inf, high)
        return np.where(y > most, np.inf, low), np.where(y < least, -np.inf, high)

    def cdf(self, y: Floats) -> Floats:
        return ndtr(self.score_range(y)[1])
