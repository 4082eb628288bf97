"""Censored linear quantile regression (Portnoy, 2003), as `quantreg::crq` has it.

The lines are found level by level. A censored row that the line crossed at the level u keeps the
weight (tau - u) / (1 - u) where it was last seen, and the rest lies beyond all the responses.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats
from pycqr.inference.hazards import Baseline
from pycqr.linear.interior_point import gram
from pycqr.linear.problem import LinearProblem

_FINE_STEP, _COARSE_STEP, _MOST_FINE = 0.02, 0.04, 5_000  # between levels, and rows
_FAR, _LOST = 100.0, 10.0  # ranges of the response: where the rest lies, and where a line has left
_FEWEST_ABOVE = 10  # events
_LEAST_RISE = 1e-5  # in ranges
_MOST_LOST = 0.1  # of the rows; fewer are a rare level's, and the other coefficients stand


@dataclass(frozen=True)
class CensoredProblem(LinearProblem):
    is_censored: Flags
    side: int  # -1 for left censoring, which is right censoring of minus the response

    def solve(self, taus: Floats, weights: Floats | None = None) -> Floats:
        """Past the last level that is identified, the last line moves on as a normal law's would.

        Other `weights` change the fit at each level, but not where the rows were crossed.
        """
        lines = [self._path.line(x, weights) for x in self._levels(taus)]
        return self.side * np.column_stack(lines)

    def is_identified(self, taus: Floats, solution: Floats, directions: Floats) -> Flags:
        """Directions by taus, for these linear functions of the solution."""
        path = self._path.advanced(float(self._levels(taus).max()))
        is_lost = np.abs(self.x @ solution) > np.abs(self.y).max() + _LOST * path.range
        if not is_lost.any():
            return np.tile(self._levels(taus) <= path.last, (directions.shape[1], 1))
        moves = np.abs(directions.T @ self._least_squares(is_lost * 1.0))
        typical = np.linalg.norm(directions, axis=0)[:, None] * np.sqrt(is_lost.mean(axis=0))
        return (self._levels(taus) <= path.last) & (moves <= 1e-6 * typical)

    def signs(self, taus: Floats) -> Floats:
        """Rows by taus: each row's part in the estimating equation, with what it moves later.

        It is p(tau) times the integral of dM / p, over the levels u at which the lines cross the
        rows. M is the row's martingale and p(u) the share not yet crossed. That is exact if the
        chance of censoring at a level is the same in all rows (Peng and Huang, 2008).
        """
        levels = self._levels(taus)
        crossed, shares = (
            self._path.advanced(float(levels.max())).crossings,
            self.weights / self.weights.sum(),
        )
        order = np.argsort(crossed)
        ordered, later = crossed[order], np.r_[np.cumsum(shares[order][::-1])[::-1], 0]
        left = later[np.searchsorted(ordered, crossed)]
        jumps = ~self.is_censored / left
        drift = np.r_[0, np.cumsum((shares * jumps / left)[order])]
        until = np.searchsorted(ordered, np.minimum(crossed[:, None], levels), "right")
        martingales = (crossed[:, None] <= levels) * jumps[:, None] - drift[until]
        return -self.side * later[np.searchsorted(ordered, levels, "right")] * martingales

    def _levels(self, taus: Floats) -> Floats:
        return taus if self.side > 0 else 1 - taus

    def _least_squares(self, y: Floats) -> Floats:
        return np.linalg.solve(gram(self.x, np.ones(len(self.y))), self.x.T @ y)

    @cached_property
    def _path(self) -> "_Path":
        return _Path(self, self._least_squares(np.ones(len(self.y))))


class _Path:
    """The lines so far, and the level at which they crossed each row, or 1."""

    def __init__(self, problem: CensoredProblem, upwards: Floats) -> None:
        self.problem, self.upwards, self.y = problem, upwards, problem.side * problem.y
        self.range, self.crossings = float(np.ptp(self.y)) or 1.0, np.ones(len(self.y))
        # A line that rests on tied events has not yet crossed the rows that were censored there.
        self.slack = 1e-7 * self.range * np.where(problem.is_censored, -1, 1)
        self.step = _FINE_STEP if len(self.y) <= _MOST_FINE else _COARSE_STEP
        self.levels: list[float] = []
        self.lines: list[Floats] = []
        self.last = 1.0  # the highest level that is identified, as far as is known
        if problem.has_intercept and problem.x.shape[1] == 1:
            self._kaplan_meier()

    def advanced(self, level: float) -> "_Path":
        x = self.problem.x
        while self.last == 1 and (not self.levels or self.levels[-1] < level):
            now = self.levels[-1] + self.step if self.levels else self.step / 2
            # A row that this step crosses must stop pulling at the line, or it could run off.
            crossings = np.minimum(self.crossings, self.levels[-1] if self.levels else 0)
            line = self._solved(min(now, 0.999), self.problem.weights, crossings)
            after = self.y - x @ line
            if self._has_left(after) or self._is_spent(now, after):
                if not self.levels:  # nothing is identified, so every line lies past the responses
                    self.levels, self.lines = [1e-9], [self.upwards * self.y.max()]
                self.last = self.levels[-1]
                break
            is_new, crossed = (self.crossings == 1) & (after <= self.slack), 0.0
            if self.lines:
                before = (self.y - x @ self.lines[-1])[is_new]
                crossed = now + self.step * (
                    after[is_new] / (before - after[is_new] + 1e-300)
                ).clip(-1, 0)
            self.crossings[is_new] = np.minimum(crossed, 0.999)
            self.levels.append(now)
            self.lines.append(line)
        return self

    def line(self, level: float, weights: Floats | None) -> Floats:
        if level <= self.advanced(level).last:
            before = np.r_[0, self.levels][np.searchsorted(self.levels, level)]
            crossings = np.where(self.crossings < level, self.crossings, (before + level) / 2)
            line = self._solved(
                level, self.problem.weights if weights is None else weights, crossings
            )
            if not self._has_left(self.y - self.problem.x @ line):
                return line
        at = [0, max(int(np.searchsorted(self.levels, level)) - 1, 0)]
        low, high = (np.median(self.problem.x @ self.lines[k]) for k in at)
        scores = ndtri(np.array(self.levels)[at].clip(max=0.999))
        slope = (
            (high - low) / np.ptp(scores) if high - low > _LEAST_RISE * self.range else self.range
        )
        return self.lines[at[1]] + self.upwards * slope * (ndtri(level) - scores[1])

    def _has_left(self, residuals: Floats) -> bool:
        is_lost = np.abs(residuals) > _LOST * self.range
        return bool(np.average(is_lost, weights=self.problem.weights) > _MOST_LOST)

    def _is_spent(self, level: float, residuals: Floats) -> bool:
        """A line is erratic once a handful of events stand for many rows that were lost."""
        is_above = residuals > self.slack
        events = np.count_nonzero(is_above & ~self.problem.is_censored)
        return bool(events < _FEWEST_ABOVE and events < (1 - level) * len(residuals) / 2)

    def _solved(self, level: float, weights: Floats, crossings: Floats) -> Floats:
        problem, is_censored = self.problem, self.problem.is_censored
        moved = np.maximum(level - crossings, 0) / (1 - crossings)
        kept = np.where(is_censored, moved, 1)
        parts = problem.x, problem.x[is_censored]
        x = sparse.vstack(parts, format="csr") if sparse.issparse(problem.x) else np.vstack(parts)
        y = np.r_[self.y, np.full(is_censored.sum(), self.y.max() + _FAR * self.range)]
        both = np.r_[weights * kept, (weights * (1 - kept))[is_censored]]
        plain = LinearProblem(x, y, both, problem.transform, problem.aliased, problem.has_intercept)
        return plain.solve_from(self._near(level), np.array([level]), both)[:, 0]

    def _near(self, level: float) -> Floats | None:
        """Along the nearest two lines so far."""
        if len(self.lines) < 2:
            return None
        k = int(np.clip(np.searchsorted(self.levels, level), 1, len(self.lines) - 1))
        share = (level - self.levels[k]) / (self.levels[k] - self.levels[k - 1])
        return self.lines[k] + share * (self.lines[k] - self.lines[k - 1])

    def _kaplan_meier(self) -> None:
        """With no covariates the whole path is known at once."""
        problem, is_censored = self.problem, self.problem.is_censored
        baseline = Baseline.learn(
            self.y, is_censored, ~is_censored, problem.weights, np.ones(len(self.y))
        )
        self.crossings = -np.expm1(-baseline.through(self.y)).clip(-1 + 1e-9)
        self.levels = (-np.expm1(-baseline.hazards)).tolist()
        self.lines, self.last = (
            list(np.outer(baseline.times, self.upwards)),
            min(self.levels[-1], 1 - 1e-12),
        )
