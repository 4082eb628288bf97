"""Move between the vertices of the check loss, for questions that need its dual.

The dual is: maximise y'a subject to X'a = goal and 0 <= a <= 1. The level tau has the goal
(1 - tau) X'1. Moving the goal along X'1 traces the quantile process, and moving it along a
contrast inverts the rank test (Koenker and d'Orey, 1987 and 1994).
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import linalg, sparse

from pycqr.common.arrays import Floats, require_memory
from pycqr.linear.interior_point import scale_rows
from pycqr.linear.problem import LinearProblem

_TOLERANCE = 1e-9


def weighted_rows(problem: LinearProblem) -> tuple[Floats, Floats]:
    """The design, dense, and the response, with each row multiplied by its weight."""
    require_memory(problem.x.shape[0], problem.x.shape[1], 8)
    x: Any = scale_rows(problem.x, problem.weights)
    return x.toarray() if sparse.issparse(x) else x, problem.y * problem.weights


class Vertex:
    """A fit that passes through as many rows as it has columns. Rows are already weighted."""

    def __init__(self, x: Floats, y: Floats, near: Floats) -> None:
        self._x, self._origin, self._y = x, near, y - x @ near
        size = np.abs(self._y)
        scale = np.quantile(size, 0.75) or size.max() or 1.0
        # Tied rows could make the pivots cycle. The nudge decides only which of them goes first.
        self._nudged = self._y + _TOLERANCE * scale * np.random.default_rng(0).random(len(y))
        closeness = 1 / (size / scale + 1e-6)
        self._basis = linalg.qr(x.T * closeness, mode="r", pivoting=True)[1][: x.shape[1]]
        self._refresh()

    @property
    def solution(self) -> Floats:
        return self._origin + self._inverse @ self._y[self._basis]

    def dual(self, goal: Floats) -> Floats:
        """The regression rank scores: 1 above the fit, 0 below it, and between for rows on it."""
        scores = (self._residuals > 0).astype(float)
        scores[self._basis] = self._basic_dual(goal)
        return scores

    def optimise(self, goal: Floats) -> bool:
        """Descend to the optimum. False means that the loss has no minimum at this goal."""
        while True:
            dual = self._basic_dual(goal)
            excess = np.maximum(-dual, dual - 1)
            worst = int(excess.argmax())
            if excess[worst] <= _TOLERANCE:
                return True
            if not self._release(worst, np.sign(dual[worst]), excess[worst]):
                return False

    def walk(self, goal: Floats, direction: Floats) -> Iterator[float]:
        """From the optimum at `goal`, visit each optimum of `goal + t * direction` as t grows.

        At each one, yield the t at which it stops being optimal.
        """
        while True:
            dual, rate = self._basic_dual(goal), direction @ self._inverse
            is_moving = np.abs(rate) > 1e-12 * np.abs(rate).max()
            ends = np.divide((rate > 0) - dual, rate, np.full(len(rate), np.inf), where=is_moving)
            first = int(ends.argmin())
            yield float(ends[first])
            if not self._release(first, np.sign(rate[first]), 0.0):
                return

    def _basic_dual(self, goal: Floats) -> Floats:
        return (goal - self._above) @ self._inverse

    def _refresh(self) -> None:
        self._inverse = np.linalg.inv(self._x[self._basis])
        self._residuals = self._nudged - self._x @ (self._inverse @ self._nudged[self._basis])
        self._residuals[self._basis] = 0
        self._above = (self._residuals > 0) @ self._x

    def _release(self, position: int, side: float, gain: float) -> bool:
        """Let one row leave the fit to this side, until the rows crossed have used up `gain`."""
        speed = side * (self._x @ self._inverse[:, position])
        crossing = np.flatnonzero((self._residuals * speed < 0) & (np.abs(speed) > _TOLERANCE))
        if not len(crossing):
            return False
        times = -self._residuals[crossing] / speed[crossing]
        crossing = crossing[np.argsort(times) if gain else [times.argmin()]]
        last = np.searchsorted(np.abs(speed[crossing]).cumsum(), gain - _TOLERANCE / 2)
        if last == len(crossing):
            return False
        self._basis = self._basis.copy()  # a shallow copy of a vertex moves on its own
        self._basis[position] = crossing[last]
        self._refresh()
        return True


def median_fit(x: Floats, y: Floats) -> Floats:
    """Median regression by Barrodale and Roberts' (1973) path from zero.

    Where many fits have the least loss, this is the one that quantreg reports.
    """
    solution, free = np.zeros(x.shape[1]), np.eye(x.shape[1])
    while free.shape[1]:
        residuals, speeds = y - x @ solution, x @ free
        signs = np.where(residuals < 0, -1, 1)
        gains = signs @ speeds
        best = int(np.abs(gains).argmax())
        side = -1 if gains[best] < 0 else 1
        speed = side * speeds[:, best]
        crossing = np.flatnonzero(signs * speed > _TOLERANCE)
        crossing = crossing[np.argsort(residuals[crossing] / speed[crossing], kind="stable")]
        spent = 2 * np.abs(speed[crossing]).cumsum()
        row = crossing[np.searchsorted(spent, abs(gains[best]) - _TOLERANCE)]
        solution += side * free[:, best] * residuals[row] / speed[row]
        # The remaining directions keep this row on the fit.
        free = np.delete(free - np.outer(free[:, best], speeds[row] / speeds[row, best]), best, 1)
    vertex = Vertex(x, y, solution)
    vertex.optimise(x.sum(axis=0) / 2)
    return vertex.solution
