"""Weighted linear quantile regression, in any units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from pycqr.common.arrays import Flags, Floats, Ints, Matrix, thinned
from pycqr.linear.interior_point import gram, minimise_check_loss, scale_rows

_ALIASED = 1e-12  # the share of a column's variance below which earlier columns explain it


@dataclass(frozen=True)
class LinearProblem:
    """A design in well-conditioned coordinates: `x` is the design times `transform`."""

    x: Matrix
    y: Floats
    weights: Floats
    transform: Floats
    aliased: Flags
    has_intercept: bool

    @classmethod
    def prepare(cls, matrix: Matrix, y: Floats, weights: Floats) -> "LinearProblem":
        rows, columns = matrix.shape
        has_intercept = bool((matrix[:, [0]] == 1).sum() == rows)
        transform = np.eye(1, columns)
        if has_intercept:
            matrix, transform[0, 1:] = _centred(matrix)
        products = gram(matrix, np.ones(rows)) if sparse.issparse(matrix) else matrix.T @ matrix
        size = np.sqrt(np.diag(products))
        size[size == 0] = 1
        factor, aliased = _independent_columns(products / np.outer(size, size))
        step = np.eye(columns)[:, ~aliased] * (np.sqrt(rows) / size)[:, None]
        if sparse.issparse(matrix):
            x = matrix @ sparse.csr_array(step)
        else:
            step = linalg.solve_triangular(factor, step.T, lower=True).T
            x = (step.T @ matrix.T).T
        # The intercept takes up what centring moved.
        step[0] = transform[0] @ step
        return cls(x, y, weights, step, aliased, has_intercept)

    def solve(self, taus: Floats, weights: Floats | None = None) -> Floats:
        """Coefficients of `x`, a column for each level. Rows of weight zero are left out."""
        return self.solve_from(None, taus, self.weights if weights is None else weights)

    def solve_from(self, near: Floats | None, taus: Floats, weights: Floats) -> Floats:
        """The same, and sooner if `near` is close to the solution."""
        x, y = self.x, self.y
        if not x.shape[1]:
            return np.zeros((0, len(taus)))
        if not weights.all():
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        sample = y[thinned(len(y), 20_000)]
        centre = np.median(sample) if self.has_intercept else 0.0
        deviations = np.abs(sample - centre)
        scale = np.median(deviations[deviations > 0]) if deviations.any() else 1.0
        guess = None if near is None else (y - x @ near) * weights
        y = (y - centre) / scale
        if np.ptp(weights) > 0:
            weights = weights / weights.mean()
            x, y = scale_rows(x, weights), y * weights
        solution = np.column_stack([minimise_check_loss(x, y, tau, guess) for tau in taus]) * scale
        if self.has_intercept:
            solution[0] += centre / self.x[0, 0]
        return solution

    def without_folds(self, taus: Floats, folds: Ints, solver: "Solver | None" = None) -> Floats:
        """Folds by coefficients by taus: the solutions that leave each fold out."""
        solver = solver or type(self).solve
        return np.array(
            [solver(self, taus, self.weights * (folds != k)) for k in range(folds.max() + 1)]
        )

    def held_out(self, taus: Floats, folds: Ints, solver: "Solver | None" = None) -> Floats:
        """Each row's quantiles from the fit that left its fold out."""
        return by_fold(self.x, self.without_folds(taus, folds, solver), folds)


Solver = Callable[[LinearProblem, Floats, Floats], Floats]


def by_fold(x: Matrix, solutions: Floats, folds: Ints) -> Floats:
    """Each row's quantiles under the solution of the fold that is named for it."""
    quantiles = np.empty((len(folds), solutions.shape[2]))
    for fold, solution in enumerate(solutions):
        quantiles[folds == fold] = x[folds == fold] @ solution
    return quantiles


def _centred(matrix: Matrix) -> tuple[Matrix, Floats]:
    """Move each column but the intercept to a typical value of its own, and say by how much."""
    sample = matrix[thinned(matrix.shape[0], 101)]
    centre = np.quantile(
        sample.toarray() if sparse.issparse(sample) else sample, 0.5, axis=0, method="lower"
    )
    centre[0] = 0
    if sparse.issparse(matrix):
        ones = sparse.csr_array(np.ones((matrix.shape[0], 1)))
        return matrix - ones @ sparse.csr_array(centre[None]), -centre[1:]
    return matrix - centre, -centre[1:]


def _independent_columns(correlation: Floats) -> tuple[Floats, Flags]:
    """Cholesky's factor of the columns that earlier ones do not explain, and which those drop."""
    count = len(correlation)
    factor, failed = linalg.lapack.dpotrf(correlation, lower=True)
    if not failed and np.diag(factor).min() ** 2 > _ALIASED:
        return factor, np.zeros(count, dtype=bool)
    factor = np.zeros((count, count))
    aliased = np.zeros(count, dtype=bool)
    for j in range(count):
        rest = correlation[j:, j] - factor[j:, :j] @ factor[j, :j]
        aliased[j] = rest[0] <= _ALIASED
        if not aliased[j]:
            factor[j:, j] = rest / np.sqrt(rest[0])
    return factor[np.ix_(~aliased, ~aliased)], aliased
