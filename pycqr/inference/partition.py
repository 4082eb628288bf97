"""Find out whether groups are a function of the covariates, such as age bands within each sex.

A classification tree (Breiman et al., 1984) is grown until its leaves are pure. Groups that the
covariates only help to predict need nearly a leaf for each few rows, and are given up.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, Ints

_LEAVES_PER_GROUP = 6
_ROWS_PER_LEAF = 15  # on average; with fewer, chance alone could make the leaves pure


def carried_over(
    groups: Ints, known: Sequence[Floats], others: Sequence[Floats], is_factor: Sequence[bool]
) -> Ints | None:
    """The groups of the `others`, or `None` if the `known` columns do not determine `groups`.

    A row whose factor level says nothing of its group gets -1.
    """
    most = min(_LEAVES_PER_GROUP * (int(groups.max()) + 1), len(groups) // _ROWS_PER_LEAF)
    if not known or most <= groups.max():
        return None
    carried, leaves = np.full(len(others[0]), -1), 1
    nodes = [(np.arange(len(groups)), np.arange(len(carried)))]
    while nodes:
        rows, followers = nodes.pop()
        if not np.ptp(labels := groups[rows]):
            carried[followers] = labels[0]
            continue
        if (leaves := leaves + 1) > most:
            return None
        pairs = [
            _as_numbers(x[rows], y[followers], labels) if flag else (x[rows], y[followers])
            for x, y, flag in zip(known, others, is_factor, strict=True)
        ]
        splits = [_best_split(x, labels) for x, _ in pairs]
        best = int(np.argmax([purity for purity, _ in splits]))
        if np.isnan(cut := splits[best][1]):  # rows that agree in every column differ in group
            return None
        values, following = pairs[best]
        is_placed: Flags = ~(is_factor[best] & np.isnan(following))
        for side in (True, False):
            follows = ((following <= cut) == side) & is_placed
            nodes.append((rows[(values <= cut) == side], followers[follows]))
    return carried


def _as_numbers(codes: Floats, others: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """Each level as the mean of its rows' groups, which puts like levels side by side."""
    means = pd.Series(groups).groupby(codes).mean()
    return means.reindex(codes).to_numpy(), means.reindex(others).to_numpy()


def _best_split(values: Floats, groups: Ints) -> tuple[float, float]:
    """Gini's purity after the best cut, and that cut. Missing values go above it."""
    order = np.argsort(values, kind="stable")
    values, groups = values[order], groups[order]
    earlier = pd.Series(groups).groupby(groups).cumcount().to_numpy()
    later = np.bincount(groups)[groups] - 1 - earlier
    # Each is the sum of the groups' squared counts on one side of every cut.
    below, above = np.cumsum(2 * earlier + 1)[:-1], np.cumsum(2 * later[::-1] + 1)[-2::-1]
    sizes = np.arange(1, len(values))
    purity = below / sizes + above / sizes[::-1]
    purity[(values[1:] == values[:-1]) | np.isnan(values[:-1])] = -1
    best = int(purity.argmax())
    cut = np.nanmean(values[best : best + 2]) if purity[best] > 0 else np.nan
    return float(purity[best]), float(cut)
