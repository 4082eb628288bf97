"""Exact minimisation of the check loss: Frisch-Newton with Portnoy-Koenker preprocessing.

The method is that of Portnoy and Koenker (1997), Statistical Science 12(4). Rows arrive already
multiplied by their weights, and columns and response on a scale near one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from pycqr.common.arrays import Floats, Matrix, pinball
from pycqr.errors import ConvergenceWarning, warn

_MOST_ITERATIONS = 200
_EXACT = 1e-11
_MOST_DENSE_COLUMNS = 200


def minimise_check_loss(x: Matrix, y: Floats, tau: float, guess: Floats | None = None) -> Floats:
    """A `guess` at the residuals saves time, and does not change the least loss."""
    rows, columns = x.shape
    kept = int(((columns + 1) * rows) ** (2 / 3))
    if guess is not None and not sparse.issparse(x) and kept < rows / 2:
        distance = guess / _lengths(np.asarray(x))
        side = np.sign(distance) * (np.abs(distance) > np.partition(np.abs(distance), kept)[kept])
        if (solution := _solve_pooled(np.asarray(x), y, tau, side, kept)) is not None:
            return solution
    while not sparse.issparse(x) and rows > 5_000 and kept < rows / 2.5:
        if (solution := _solve_band(np.asarray(x), y, tau, kept)) is not None:
            return solution
        kept *= 2
    return _nearest_vertex(x, y, tau, frisch_newton(x, y, tau, _EXACT))


def scale_rows(x: Matrix, factors: Floats) -> Matrix:
    return sparse.diags_array(factors) @ x if sparse.issparse(x) else x * factors[:, None]


def gram(x: Matrix, weights: Floats) -> Floats:
    """X' diag(weights) X, as a dense matrix."""
    product: Any = x.T @ scale_rows(x, weights)
    return product.toarray() if sparse.issparse(product) else product


def _normal_equations(x: Matrix, weights: Floats) -> Callable[[Floats], Floats]:
    """A solver for X' diag(weights) X. With a large factor that matrix is nearly diagonal."""
    if sparse.issparse(x) and x.shape[1] > _MOST_DENSE_COLUMNS:
        product = sparse.csc_array(x.T @ scale_rows(x, weights))
        if product.nnz < 0.05 * x.shape[1] ** 2:
            diagonal = product.diagonal()
            product += sparse.diags_array(1e-13 * diagonal + 1e-16 * diagonal.max(), format="csc")
            options = {"diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
            return splu(product, permc_spec="MMD_AT_PLUS_A", **options).solve
    factor = _factor(gram(x, weights))
    return lambda right: linalg.lapack.dpotrs(factor, right, lower=True)[0]


def _factor(matrix: Floats) -> Any:
    """Cholesky's factor. Near the solution the matrix is singular when the optimum is a face."""
    diagonal = np.diag_indices_from(matrix)
    floor = 1e-16 * matrix[diagonal].max()
    for ridge in (1e-14, 1e-10, 1e-6):
        matrix[diagonal] += ridge * matrix[diagonal] + floor
        factor, failed = linalg.lapack.dpotrf(matrix, lower=True)
        if not failed:
            break
    return factor


def frisch_newton(x: Matrix, y: Floats, tau: float, tolerance: float) -> Floats:
    """Mehrotra's predictor-corrector on the dual: max y'a with X'a = (1 - tau) X'1, 0 <= a <= 1."""
    rows = len(y)
    beta = _normal_equations(x, np.ones(rows))(x.T @ np.clip(y, -20, 20))
    residual = y - x @ beta
    slack = 0.3 * np.median(np.abs(residual)) + 1e-3
    above, below = np.maximum(residual, 0) + slack, np.maximum(-residual, 0) + slack
    a, s = np.full(rows, 1 - tau), np.full(rows, tau)
    goal = x.T @ a
    for _ in range(_MOST_ITERATIONS):
        gap = a @ below + s @ above
        if gap < tolerance * rows * min(tau, 1 - tau):
            return beta
        per_a, per_s = 1 / a, 1 / s
        below_a, above_s = below * per_a, above * per_s
        q = 1 / (below_a + above_s)
        solve = _normal_equations(x, q)
        residual = above - below
        push_below = push_above = 0.0
        for is_corrector in (False, True):
            pulled = q * (residual + (push_below - push_above))
            d_beta = solve(x.T @ (pulled + a) - goal)
            d_a = pulled - q * (x @ d_beta)
            d_below = push_below - below - below_a * d_a
            d_above = push_above - above + above_s * d_a
            primal = 0.99995 / max(0.99995, -(d_a * per_a).min(), (d_a * per_s).max())
            dual = 0.99995 / max(0.99995, -(d_below / below).min(), -(d_above / above).min())
            if not is_corrector:
                moved = primal * d_a
                reached = (a + moved) @ (below + dual * d_below)
                reached += (s - moved) @ (above + dual * d_above)
                centre = (reached / gap) ** 3 * gap / (2 * rows)
                push_below = (centre - d_a * d_below) * per_a
                push_above = (centre + d_a * d_above) * per_s
        a, s = a + primal * d_a, s - primal * d_a
        below, above = below + dual * d_below, above + dual * d_above
        beta = beta + dual * d_beta
    warn(
        f"The linear solver stopped short of the optimum at tau = {tau:g}. "
        "Look for nearly collinear terms or extreme values.",
        ConvergenceWarning,
    )
    return beta


def _nearest_vertex(x: Matrix, y: Floats, tau: float, beta: Floats) -> Floats:
    """Pass exactly through the nearest rows, as a simplex solution does, if that is no worse."""
    if sparse.issparse(x):
        return beta
    residual = y - x @ beta
    columns = len(beta)
    nearest = np.argsort(np.abs(residual), kind="stable")[: 20 * columns]
    span = np.zeros((columns, columns))
    basis: list[int] = []
    for row in nearest:
        rest = x[row] - (span @ x[row]) @ span
        if (size := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(x[row]):
            span[len(basis)] = rest / size
            basis.append(row)
            if len(basis) == columns:
                try:
                    vertex = np.linalg.solve(x[basis], y[basis])
                except np.linalg.LinAlgError:  # nearly equal rows can pass for independent ones
                    return beta
                change = pinball(y - x @ vertex, tau) - pinball(residual, tau)
                return vertex if change.sum() <= _EXACT * len(y) * min(tau, 1 - tau) else beta
    return beta


def _solve_band(x: Floats, y: Floats, tau: float, kept: int) -> Floats | None:
    """Pool the rows that a rough fit puts surely above or below, solve, and verify their signs."""
    rows = len(y)
    sample = np.sort(np.random.default_rng(kept).choice(rows, kept // 2, replace=False))
    rough = frisch_newton(_rows(x, sample), y[sample], tau, 1e-3)
    distance = (y - x @ rough) / _lengths(x)
    share = 0.35 * kept / rows
    low, high = np.quantile(distance, [max(tau - share, 0), min(tau + share, 1)])
    return _solve_pooled(x, y, tau, (distance > high).astype(float) - (distance < low), kept)


def _lengths(x: Floats) -> Floats:
    """The columns are orthonormal, so a row's length measures the doubt in its fitted value."""
    return np.sqrt(np.einsum("ij,ij->i", x, x)) + 1e-300


def _solve_pooled(x: Floats, y: Floats, tau: float, side: Floats, kept: int) -> Floats | None:
    for _ in range(5):
        free = np.flatnonzero(side == 0)
        pools = np.array([side == sign for sign in (-1, 1)], dtype=float)
        small_x, small_y = _rows(x, free, pools @ x), np.concatenate([y[free], pools @ y])
        beta = _nearest_vertex(small_x, small_y, tau, frisch_newton(small_x, small_y, tau, _EXACT))
        wrong = side * (y - x @ beta) < -_EXACT
        if not wrong.any():
            return beta
        if wrong.sum() > 0.2 * kept:
            break
        side[wrong] = 0
    return None


def _rows(x: Floats, rows: Any, *extra: Floats) -> Floats:
    """Column-major, in which the solver's products run fastest."""
    return np.concatenate([x.T.take(rows, axis=1), *(block.T for block in extra)], axis=1).T
