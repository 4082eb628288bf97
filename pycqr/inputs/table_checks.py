"""Refuse the rows of a printed table that are not cells: totals, and labels left blank."""

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats
from pycqr.design.column_checks import folded
from pycqr.design.frames import listing
from pycqr.design.schema import factorize
from pycqr.design.specification import Design
from pycqr.errors import InputError

_WORDS_FOR_TOTAL = {"total", "totals", "subtotal", "sum", "all", "overall", "both"}
_ROUNDING = 0.005  # the share by which a printed total may miss the sum of its rounded cells


def require_cells(frame: pd.DataFrame, counts: Floats, design: Design) -> None:
    """Columns outside the formula count too, since their subtotals would double every cell."""
    others = [x for x, dtype in frame.dtypes.items() if dtype.kind == "O"]
    names = dict.fromkeys([*design.variables, *others])
    unique = frame.columns.drop_duplicates(keep=False)
    codes, blank, unknown, worded = (pd.DataFrame(index=range(len(frame))) for _ in range(4))
    for name in (x for x in names if x in unique and x != design.treatment):
        codes[name], labels = factorize(name, frame[name])
        levels = set(design.variables[name].levels if name in design.variables else ())
        is_new = np.array([*(x is not None and x not in levels for x in labels), False])
        says_total = np.array([*map(_says_total, labels), False]) & is_new
        blank[name] = np.array([*(x is None for x in labels), True])[codes[name]]
        unknown[name] = is_new[codes[name]] & bool(levels)
        # A column that says "All ages" throughout only describes the table.
        worded[name] = says_total[codes[name]] & ~says_total[codes[name]].all()
    is_total = _sums_of_others(codes, blank | unknown | worded, counts)
    is_total |= (worded & unknown).any(axis=1).to_numpy()  # even if some cells are suppressed
    _refuse_totals(frame, is_total, list(codes))
    for name in blank.columns.intersection(list(design.variables)):
        # Merged cells print each label once, above a run of blanks.
        is_merged = codes.shape[1] > 1 and codes[name][~blank[name]].is_unique
        if blank[name].any() and (is_merged or not _was_missing(name, design)):
            raise InputError(
                f"{name!r} is blank in the rows {listing(frame.index[blank[name]])} of the "
                "`target` table. If its cells were merged, repeat the label in each row. If the "
                "value is unknown, drop those rows, or give it a label here and in the source."
            )


def refuse_grand_total(frame: pd.DataFrame, weights: Floats, is_incomplete: Flags) -> None:
    """Among sampled rows only a total of them all can be told from a row with gaps."""
    is_sum = np.isclose(weights, weights.sum() - weights, _ROUNDING, 0)
    _refuse_totals(frame, is_incomplete & is_sum & (len(frame) > 2), list(frame.columns))


def _refuse_totals(frame: pd.DataFrame, is_total: Flags, names: list[str]) -> None:
    if is_total.any():
        labels = listing(frame[names].iloc[is_total.argmax()])
        raise InputError(
            f"The rows {listing(frame.index[is_total])} of `target` look like totals of other "
            f"rows: the first has {labels}. Drop them, so that nobody is counted twice."
        )


def _says_total(label: object) -> bool:
    return isinstance(label, str) and not _WORDS_FOR_TOTAL.isdisjoint(
        folded(label).strip(":").removeprefix("grand ").split()[:1]
    )


def _sums_of_others(codes: pd.DataFrame, is_odd: pd.DataFrame, counts: Floats) -> Flags:
    """Rows with odd labels whose count is that of all the cells that share their other labels."""
    is_cell, is_sum = ~is_odd.any(axis=1).to_numpy(), np.zeros(len(counts), dtype=bool)
    for pattern in is_odd[~is_cell].drop_duplicates().to_numpy():
        shared = list(codes.columns[~pattern])
        groups = codes.groupby(shared).ngroup().to_numpy() if shared else np.zeros(len(counts), int)
        sums, cells = (np.bincount(groups, x)[groups] for x in (counts * is_cell, is_cell))
        has_pattern = (is_odd == pattern).all(axis=1).to_numpy()
        is_sum |= has_pattern & (cells > 1) & np.isclose(counts, sums, _ROUNDING, 0)
    return is_sum


def _was_missing(name: str, design: Design) -> bool:
    return all(
        design.blocks[x].has_missing for x, used in design.formula.uses.items() if name in used
    )
