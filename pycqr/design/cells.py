"""Levels, and combinations of levels, whose rows are so few that a fit gives them away."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Ints
from pycqr.design.schema import Table, Values, is_missing

FEWEST_IN_CELL = 4
MISSING, USUAL, OTHER = -1, 0, 1  # the codes of a number; a factor's are those of its levels


@dataclass(frozen=True)
class Cells:
    """Some cells of one column or of several crossed. Being missing is a level, and a number that
    is nearly always the same, or has two values, has the levels `USUAL` and `OTHER`."""

    usual: dict[str, float]  # for each column; NaN unless it is such a number
    codes: tuple[tuple[int, ...], ...]  # for each cell, a code for each column

    @classmethod
    def thin(cls, table: Table, names: list[str]) -> "Cells":
        """Those that have rows, but under `FEWEST_IN_CELL`."""
        usual = {name: usual_value(table[name]) for name in names}
        counts = pd.DataFrame({k: _codes(table[k], x) for k, x in usual.items()}).value_counts()
        cells = counts[counts < FEWEST_IN_CELL].sort_index().index.to_frame().to_numpy()
        if len(names) > 1:  # a missing value has one flag, whatever it is crossed with
            cells = cells[(cells != MISSING).all(axis=1)]
        return cls(usual, tuple(map(tuple, cells.tolist())))

    def hold(self, table: Table) -> Flags:
        codes = [_codes(table[name], usual) for name, usual in self.usual.items()]
        if len(codes) == 1:
            return np.isin(codes[0], self.codes)
        return np.asarray(pd.MultiIndex.from_arrays(codes).isin(self.codes))


def usual_value(values: Values) -> float:
    if isinstance(values, pd.Categorical) or values.ndim > 1:
        return np.nan
    if len(pd.unique(values[:100])) > FEWEST_IN_CELL + 1:  # as nearly any other number shows soon
        return np.nan
    counts = pd.Series(values).value_counts()
    has_levels = len(counts) == 2 or counts.iloc[1:].sum() < FEWEST_IN_CELL
    return float(counts.index[0]) if has_levels and len(counts) else np.nan


def _codes(values: Values, usual: float) -> Ints:
    if isinstance(values, pd.Categorical):
        return np.asarray(values.codes)
    return np.where(is_missing(values), MISSING, USUAL if np.isnan(usual) else values != usual)
