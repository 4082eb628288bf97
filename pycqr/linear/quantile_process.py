"""The linear quantile process: every level at which the solution changes."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.linear.simplex import Vertex

_EDGE = 1e-9  # at the levels 0 and 1, any line beyond all the rows is a solution


@dataclass(frozen=True)
class Process:
    """Column k of `solutions` holds from `levels[k]` to the next; the last one is repeated."""

    levels: Floats
    solutions: Floats
    duals: Floats  # the rows' rank scores at each level, if they were asked for

    def at(self, levels: Floats) -> Floats:
        return self.solutions[:, np.maximum(np.searchsorted(self.levels, levels) - 1, 0)]


def trace(
    x: Floats, y: Floats, near: Floats, low: float = 0, high: float = 1, *, duals: bool = False
) -> Process:
    """From the level `low` to `high`. Rows are weighted, and `near` is any rough solution."""
    totals, start = x.sum(axis=0), max(low, _EDGE)
    vertex = Vertex(x, y, near)
    vertex.optimise((1 - start) * totals)
    levels, solutions, scores = [low], [], []
    for end in vertex.walk(totals, -totals):
        if end < levels[-1] + _EDGE:
            continue
        solutions.append(vertex.solution)
        if duals:
            scores.append(vertex.dual((1 - levels[-1]) * totals))
        if end > high - _EDGE:
            break
        levels.append(end)
    if duals:
        scores.append(vertex.dual((1 - high) * totals))
    return Process(
        np.array([*levels[: len(solutions)], high]),
        np.column_stack([*solutions, solutions[-1]]),
        np.array(scores).T.clip(0, 1),
    )
