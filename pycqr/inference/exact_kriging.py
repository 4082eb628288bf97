"""Kriging from every row of a small sample: Gaussian process regression.

    mean = k' K^-1 z,    variance = k(x, x) - k' K^-1 k

The kernel maximises the marginal likelihood (Rasmussen and Williams, 2006, chapter 5).
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular
from scipy.optimize import minimize

from pycqr.common.arrays import Floats, chunks
from pycqr.inference.kernel import Kernel, distances

_LOG_BOUNDS = ((-3.0, 7.0), (-20.0, 3.0), (-3.0, 3.0), (-18.0, 1.0))  # of a, b, c and g
_ROWS_AT_ONCE = 512
_LENGTH_PRIOR = 0.3  # the precision of the log lengths about their mean
_EVALUATIONS = 25


def likeliest_kernel(start: Kernel, points: Floats, values: Floats) -> Kernel:
    """`values` have mean zero and a spread near one."""

    def objective(logs: Floats) -> tuple[float, Floats]:
        kernel = replace(start, logs=logs)
        covariance, carried = kernel.differentiable(kernel.scaled(points))
        root = _cholesky(covariance)
        inverse, log_determinant = (
            lapack.dpotri(root, lower=True)[0],
            2 * np.log(np.diag(root)).sum(),
        )
        inverse += np.tril(inverse, -1).T
        dual, gaps = inverse @ values, logs[:-4] - logs[:-4].mean()
        gradient = carried(inverse - np.outer(dual, dual)) / 2
        gradient[:-4] += _LENGTH_PRIOR * gaps
        loss = (dual @ values + log_determinant + _LENGTH_PRIOR * gaps @ gaps) / 2
        return loss / len(values), gradient / len(values)

    bounds = [*[(-9.0, 4.0)] * (len(start.logs) - 4), *_LOG_BOUNDS]
    options = {"maxfun": _EVALUATIONS, "ftol": 2e-3}
    best = minimize(
        objective, start.logs, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return replace(start, logs=best.x)


class Process:
    """The process given some rows' values."""

    def __init__(self, kernel: Kernel, points: Floats, values: Floats) -> None:
        self.kernel, self.scaled = kernel, kernel.scaled(points)
        self.root = _cholesky(kernel.among(self.scaled))
        self.whitened = self._whiten(values)

    def krige(self, points: Floats) -> Floats:
        """Each new row's mean and deviation."""
        answers, kernel = np.empty((2, len(points))), self.kernel
        for part in chunks(len(points), _ROWS_AT_ONCE):
            shared = self._whiten(kernel.at(distances(kernel.scaled(points[part]), self.scaled)).T)
            variance = np.maximum(kernel.signal - np.square(shared).sum(axis=0), 0)
            answers[:, part] = self.whitened @ shared, np.sqrt(variance + kernel.nugget)
        return answers

    def left_out_errors(self) -> Floats:
        """Of each row's value, when it is predicted from all the others."""
        inverse = lapack.dtrtri(self.root, lower=True)[0]
        return self.whitened @ inverse / np.square(inverse).sum(axis=0)

    def _whiten(self, values: Floats) -> Floats:
        return solve_triangular(self.root, values, lower=True, check_finite=False)


def _cholesky(matrix: Floats) -> Floats:
    """Rounding calls for more on the diagonal, and much more where rows repeat with no nugget."""
    for share in np.logspace(-10, 2, 7):
        root, failed = lapack.dpotrf(matrix.T, lower=True)
        if not failed:
            break
        matrix[np.diag_indices_from(matrix)] *= 1 + share
    return root
