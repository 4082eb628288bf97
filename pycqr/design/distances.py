"""Raw variables as points, so that rows can be called near or far."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints, robust_spread, thinned
from pycqr.design.schema import Table, is_missing

_MOST_LEVELS = 20  # of a factor; the rarer ones count as one
_FARTHEST = 5.0  # in standard deviations, so that no stray value decides


@dataclass(frozen=True)
class Metric:
    """Numbers are standardised. Two rows in different levels of a factor are 2 apart."""

    numbers: dict[str, tuple[float, float]]  # each one's centre and scale
    factors: dict[str, Ints]  # each one's commonest codes

    @classmethod
    def learn(cls, table: Table) -> "Metric":
        numbers, factors = {}, {}
        for name, values in sorted(table.items()):
            values = values[thinned(len(values), 2_000)]
            if isinstance(values, pd.Categorical):
                codes, first, counts = np.unique(values.codes, True, return_counts=True)
                factors[name] = codes[np.lexsort((first, -counts))[:_MOST_LEVELS]]
            elif len(present := values[~np.isnan(values)]):
                centre = float(np.median(present))
                numbers[name] = centre, robust_spread(present - centre)
        return cls(numbers, factors)

    @property
    def names(self) -> list[str]:
        """The variable behind each coordinate."""
        return [*self.numbers, *(name for name, codes in self.factors.items() for _ in codes)]

    def points(self, table: Table) -> tuple[Floats, Floats]:
        """Rows by coordinates, with 0 for missing; and 1 for each coordinate that is present."""
        columns: list[Floats] = []
        present = []
        for name, (centre, scale) in self.numbers.items():
            columns.append(((np.asarray(table[name]) - centre) / scale).clip(-_FARTHEST, _FARTHEST))
            present.append(~np.isnan(columns[-1]))
        for name, codes in self.factors.items():
            values = pd.Categorical(table[name])
            columns += [np.sqrt(2) * (values.codes == code) for code in codes]
            present += [~is_missing(values)] * len(codes)
        return np.nan_to_num(np.array(columns).T), np.array(present, dtype=float).T


def squared_distances(rows: Floats, others: Floats, counted: Floats | None = None) -> Floats:
    """Rows by others, over the coordinates that are `counted` for each row."""
    if counted is None:
        lengths = np.square(others).sum(axis=1)
    else:
        rows, lengths = rows * counted, counted @ np.square(others).T
    return np.maximum(np.square(rows).sum(axis=1)[:, None] - 2 * rows @ others.T + lengths, 0)
