"""Ridge regression with a member for each fold, and shrunken effects for factors of many levels.

    minimise  sum_i w_i (y_i - x_i'b - sum_f u_f[level])^2 + b' P b + sum_f p_f |u_f|^2

Each member leaves one fold out, and the penalties minimise the held-out squared error. The level
effects are the predictions of a mixed model (Henderson, 1975), found by backfitting.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import lapack

from pycqr.common.arrays import Floats, Ints

# For a row of weight one. Bends get their own, so that a straight truth pays little for them.
_LINEAR_PENALTIES = (1e-3, 3.0, 30.0, 300.0)
_BEND_PENALTIES = (0.003, 0.03, 0.3, 2.0, 10.0, 60.0, 1e4)
_LEVEL_PENALTIES = (0.03, 0.15, 0.5, 1.5, 5.0, 20.0, 100.0, 1e9)
_SWEEPS = 3


@dataclass(frozen=True)
class Ridge:
    coefficients: Floats  # members by columns
    effects: tuple[Floats, ...] = ()  # for each large factor, members by levels

    def at(self, x: Floats, codes: Ints) -> Floats:
        """Rows by members. `codes` has a column for each large factor."""
        values = x @ self.coefficients.T
        for effects, of_factor in zip(self.effects, codes.T, strict=False):
            values += effects.T[of_factor]
        return values


class RidgeProblem:
    """Columns and weights, with each fold's cross products. The first column is the constant."""

    def __init__(self, x: Floats, linear: int, weights: Floats, folds: Ints) -> None:
        """The columns after the first `linear` are bends."""
        self.x, self.linear, self.weights, self.folds = x, linear, weights / weights.mean(), folds
        self.is_trained = folds[:, None] != np.arange(int(folds.max()) + 1)
        rooted = x * np.sqrt(self.weights)[:, None]
        self.of_folds = np.array([(part := rooted[~rows]).T @ part for rows in self.is_trained.T])
        self.of_members = self.of_folds.sum(axis=0) - self.of_folds
        self.penalties = 1, 3  # positions in the two grids

    def fit(self, y: Floats, codes: Ints, sizes: Sequence[int] = ()) -> Ridge:
        """`codes` and `sizes` are those of the large factors."""
        effects = [np.zeros((self.is_trained.shape[1], size)) for size in sizes]
        left = np.tile(y[:, None], self.is_trained.shape[1])  # for each member
        coefficients = self._solve(left)
        for _ in range(_SWEEPS if sizes else 0):
            line = self.x @ coefficients.T
            for j, (of_factor, size) in enumerate(zip(codes.T, sizes, strict=True)):
                left += effects[j].T[of_factor]
                effects[j] = self._level_effects(left - line, of_factor, size)
                left -= effects[j].T[of_factor]
            coefficients = self._solve(left)
        return Ridge(coefficients, tuple(effects))

    def held_out(self, values: Floats) -> Floats:
        """From rows by members, each row's value for the member that left it out."""
        return values[~self.is_trained]

    def _solve(self, y: Floats) -> Floats:
        """The penalties move one step at a time, while the held-out error falls."""
        weighted = y * self.weights[:, None]
        trained, held = (
            (weighted * self.is_trained).T @ self.x,
            (weighted * ~self.is_trained).T @ self.x,
        )

        @cache
        def tried(of_linear: int, of_bends: int) -> tuple[float, Floats]:
            penalty = np.full(self.x.shape[1], _BEND_PENALTIES[of_bends])
            penalty[: self.linear], penalty[0] = _LINEAR_PENALTIES[of_linear], 1e-6
            b = np.array(
                [
                    lapack.dposv(gram + np.diag(penalty), right)[1]
                    for gram, right in zip(self.of_members, trained, strict=True)
                ]
            )
            return float(np.vdot(b, (self.of_folds @ b[..., None])[..., 0] - 2 * held)), b

        while True:
            i, j = self.penalties
            near = [(i, j), (i - 1, j), (i + 1, j), (i, j - 1), (i, j + 1)]
            allowed = [
                (a, b)
                for a, b in near
                if 0 <= a < len(_LINEAR_PENALTIES) and 0 <= b < len(_BEND_PENALTIES)
            ]
            self.penalties = min(allowed, key=lambda at: tried(*at)[0])
            if self.penalties == (i, j):
                return tried(i, j)[1]

    def _level_effects(self, residuals: Floats, codes: Ints, size: int) -> Floats:
        weights = self.weights[:, None] * self.is_trained
        totals, masses = (
            np.array([np.bincount(codes, x, size) for x in part.T])
            for part in (weights * residuals, weights)
        )
        held = self.held_out(residuals)
        at = self.folds, codes
        errors = [
            self.weights @ np.square(held - totals[at] / (masses[at] + x)) for x in _LEVEL_PENALTIES
        ]
        return totals / (masses + _LEVEL_PENALTIES[int(np.argmin(errors))])
