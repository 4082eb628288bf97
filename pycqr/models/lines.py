"""Linear quantile fits as a part of the default stack, with a member for each fold."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats, Ints, Matrix, robust_spread, thinned
from pycqr.design.population import Population
from pycqr.linear.interior_point import frisch_newton
from pycqr.linear.problem import LinearProblem
from pycqr.nets.scaling import Scaling
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import IDENTITY, ResponseMap

MOST_COLUMNS = 200  # beyond these, a line would cost more than the networks
_TAUS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])  # others are interpolated, as in any curve
MOST_ROWS = 20_000
_MOST_TRIED = 3_000
# Over the root of the rows: a line with this much more error may still add to a stack.
_MARGIN = 2.0
# Stopped this far short, the solver gives the middle of the optimum where that is not a point.
_TOLERANCE = 3e-3


@dataclass(frozen=True)
class Lines:
    """On the formula's own columns, or with a `scaling` on the networks' inputs."""

    scaling: Scaling | None
    mapping: ResponseMap
    taus: Floats
    coefficients: Floats  # members by columns by taus

    @classmethod
    def fit(
        cls,
        rows: Population,
        folds: Ints,
        weights: Floats,
        scaling: Scaling | None,
        mapping: ResponseMap,
        taus: Floats,
        rng: np.random.Generator,
    ) -> "Lines":
        members = int(folds.max()) + 1
        problem = LinearProblem.prepare(
            columns(rows, scaling), rows.response.latent(mapping, rng), weights
        )
        solutions = [_solve(problem, _TAUS, folds == member) for member in range(members)]
        return cls(scaling, mapping, taus, problem.transform @ np.array(solutions))

    @property
    def members(self) -> int:
        return len(self.coefficients)

    def latent(self, rows: Population, members: Ints | None = None) -> Floats:
        x = columns(rows, self.scaling)
        if members is None:
            quantiles = x @ self.coefficients.mean(axis=0)
        else:
            quantiles = np.empty((len(rows), len(_TAUS)))
            for member, coefficients in enumerate(self.coefficients):
                quantiles[members == member] = x[members == member] @ coefficients
        return Curves(ndtri(_TAUS), np.sort(quantiles), IDENTITY).quantiles(self.taus)

    def latent_with_members(self, rows: Population, chosen: list[int]) -> Floats:
        """`latent`, followed by each member's values at the chosen taus."""
        x, mean = columns(rows, self.scaling), self.coefficients.mean(axis=0)
        latent = Curves(ndtri(_TAUS), np.sort(x @ mean), IDENTITY).quantiles(self.taus)
        between = [np.interp(ndtri(self.taus[chosen]), ndtri(_TAUS), k) for k in np.eye(len(_TAUS))]
        deviations = x @ np.hstack((self.coefficients - mean) @ between)
        return np.hstack([latent, np.tile(latent[:, chosen], self.members) + deviations])


def could_gain(
    rows: Population,
    rival: Floats,
    scaling: Scaling | None,
    mapping: ResponseMap,
    rng: np.random.Generator,
) -> bool:
    """Whether a median line, on its own training rows, comes near these held-out medians."""
    chosen = thinned(len(rows), _MOST_TRIED)
    rows, rival = rows[chosen], rival[chosen]
    problem = LinearProblem.prepare(
        columns(rows, scaling), rows.response.latent(mapping, rng), rows.weights
    )
    line = mapping.response(problem.x @ _solve(problem, [0.5], np.zeros(len(rows), bool))[:, 0])
    line_loss, rival_loss = (
        rows.weights @ np.abs(rows.response.residuals(x[:, None])[:, 0]) for x in (line, rival)
    )
    return bool(line_loss <= rival_loss * (1 + _MARGIN / np.sqrt(len(rows))))


def _solve(problem: LinearProblem, taus: Iterable[float], is_held: Flags) -> Floats:
    """Held rows stay in, faint and with no response, to pin down a column that only they have."""
    centre = np.median(problem.y) if problem.has_intercept else 0.0
    scale = robust_spread(problem.y - centre)
    shares = problem.weights / problem.weights.mean() * np.where(is_held, 1e-3, 1)
    x, y = problem.x * shares[:, None], ~is_held * (problem.y - centre) / scale * shares
    solution = scale * np.column_stack([frisch_newton(x, y, tau, _TOLERANCE) for tau in taus])
    solution[0] += centre / problem.x[0, 0] if problem.has_intercept else 0
    return solution


def columns(rows: Population, scaling: Scaling | None) -> Floats:
    if scaling is None:
        matrix: Matrix = rows.design.matrix(rows.encoded)
        return matrix.toarray() if sparse.issparse(matrix) else matrix
    inputs = scaling.apply(rows.x)
    levels = [inputs.codes[:, [j]] == np.arange(1, n) for j, n in enumerate(scaling.factor_sizes)]
    return np.hstack([np.ones((len(rows), 1)), inputs.dense, *levels], dtype=float)
