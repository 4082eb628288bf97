"""Which responses are censored, and how far their follow-up lets an answer go."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycqr.common.arrays import Flags, Floats

SIDES = {"right": 1, "left": -1}  # times a response, each makes its censoring right censoring


@dataclass(frozen=True, eq=False)
class Censoring:
    """A censored response lies past its value, towards `side`. Each array has an entry a row."""

    side: int
    rows: Flags
    completed: Floats  # the responses, with a draw in place of each censored one
    # A loss looks no farther than a row's horizon. Those seen that far, or to their end, weigh one
    # over the chance of it, and the others nothing.
    horizons: Floats
    weights: Floats

    def __getitem__(self, rows: Any) -> "Censoring":
        parts = self.rows, self.completed, self.horizons, self.weights
        return Censoring(self.side, *(x[rows] for x in parts))

    def plus(self, shifts: Floats) -> "Censoring":
        return replace(self, completed=self.completed + shifts, horizons=self.horizons + shifts)


@dataclass(frozen=True, eq=False)
class Reach:
    """The farthest value that the data identify, for each row or group. Its methods take as many
    rows of values."""

    side: int
    values: Floats

    def __getitem__(self, rows: Any) -> "Reach":
        return replace(self, values=self.values[rows])

    def is_past(self, values: Floats) -> Flags:
        return self.side * values > self.side * self.values[:, None]

    def limit(self, values: Floats, direction: float) -> Floats:
        """Upper limits if `direction` is positive. All that is known past it is that it is past."""
        known = self.side * np.inf if direction * self.side > 0 else self.values[:, None]
        return np.where(self.is_past(values), known, values)

    def estimate(self, values: Floats) -> Floats:
        return self.limit(values, self.side)
