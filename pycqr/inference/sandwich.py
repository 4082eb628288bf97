"""Covariances of linear quantile regression's coefficients, in the solver's coordinates."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtri

from pycqr.arrays import Floats, Ints, Matrix, effective_size, weighted_quantile
from pycqr.estimation.interior_point import gram, scale_rows
from pycqr.estimation.linear import LinearProblem
from pycqr.inference.estimates import Covariance, cluster_sums

BOOTSTRAP_DRAWS = 200


@dataclass(frozen=True)
class Matching:
    """Weights that were estimated, so as to match the means of these target rows."""

    x: Matrix
    weights: Floats
    clusters: Ints | None
    temper: float
    is_active: bool  # false when stage 1 found no shift and left the weights even

    @cached_property
    def shares(self) -> Floats:
        return self.weights / self.weights.sum()

    @cached_property
    def mean(self) -> Floats:
        return self.x.T @ self.shares

    def covariance_of_mean(self) -> Floats:
        sums = cluster_sums(scale_rows(self.x, self.shares), self.clusters)
        mass = cluster_sums(self.shares, self.clusters)
        mixed = np.outer(sums.T @ mass, self.mean)
        return _cross(sums, sums) - mixed - mixed.T + mass @ mass * np.outer(self.mean, self.mean)


def sandwich(
    problem: LinearProblem,
    levels: Floats,
    solution: Floats,
    contrasts: Floats,
    kind: str,
    clusters: Ints | None,
    matching: Matching | None,
    is_robust: bool,
) -> Covariance:
    """Of `contrasts.T @ solution`.

    Unless `is_robust`, the middle is tau (1 - tau) X'W^2X, as in quantreg. The robust middle uses
    the residuals' signs, so it holds when the line is only an approximation, and with clusters.
    """
    x, weights = problem.x, problem.weights
    residuals = problem.y[:, None] - x @ solution
    if kind == "nid":
        densities = [_local_density(problem, tau) for tau in levels]
    else:
        densities = [
            _kernel_density(r, weights, tau) for r, tau in zip(residuals.T, levels, strict=True)
        ]
    breads = [_solve(gram(x, weights * density), contrasts) for density in densities]
    if not is_robust:
        middle = gram(x, weights**2)
        return lambda a, b: (
            (min(levels[[a, b]]) - levels[a] * levels[b]) * breads[a].T @ middle @ breads[b]
        )

    # A row that the line passes through counts as below it with the chance tau.
    on_line = np.abs(residuals) <= 1e-9 * np.median(np.abs(residuals), axis=0)
    signs = np.where(on_line, 0, levels - (residuals < 0))
    inflation = len(weights) / max(len(weights) - x.shape[1], 1)

    @cache
    def scores(a: int) -> Any:
        return cluster_sums(scale_rows(x, weights * signs[:, a]), clusters)

    if matching is not None:
        totals = cluster_sums(scale_rows(x, weights), clusters)
        moments, of_mean = gram(x, weights), matching.covariance_of_mean() * weights.sum() ** 2
        slopes = [
            matching.temper * _solve(moments, gram(x, weights * signs[:, a]) @ bread)
            for a, bread in enumerate(breads)
        ]

    def covariance(a: int, b: int) -> Floats:
        both = (on_line[:, a] & on_line[:, b]) * (min(levels[[a, b]]) - levels[a] * levels[b])
        middle = _cross(scores(a), scores(b)) + gram(x, weights**2 * both)
        block = breads[a].T @ middle @ breads[b]
        if matching is not None:
            # The part of the score that is linear in x moves with the target's means, and no
            # longer with the source's.
            block += slopes[a].T @ of_mean @ slopes[b]
            if matching.is_active:
                block += slopes[a].T @ _cross(totals, totals) @ slopes[b]
                block -= breads[a].T @ _cross(scores(a), totals) @ slopes[b]
                block -= slopes[a].T @ _cross(totals, scores(b)) @ breads[b]
        return block * inflation

    return covariance


def resample(
    problem: LinearProblem,
    levels: Floats,
    clusters: Ints | None,
    matching: Matching | None,
    rng: np.random.Generator,
) -> Floats:
    """Refit under random multipliers for each cluster, on any joblib back end."""
    from joblib import Parallel, delayed

    groups = np.array_split(rng.integers(2**63, size=BOOTSTRAP_DRAWS), 8)
    task = delayed(_replicates)
    found = Parallel()(task(problem, levels, clusters, matching, seeds) for seeds in groups)
    return np.concatenate(found)


def bootstrap(solutions: Floats, contrasts: Floats) -> Covariance:
    draws = contrasts.T @ solutions
    draws -= draws.mean(axis=0)
    return lambda a, b: draws[:, :, a].T @ draws[:, :, b] / (len(draws) - 1)


def least_squares(problem: LinearProblem, clusters: Ints | None) -> tuple[Floats, Floats]:
    """The mean regression's coefficients and their robust covariance."""
    x, weights = problem.x, problem.weights
    bread = _solve(gram(x, weights), np.eye(x.shape[1]))
    solution = bread @ (x.T @ (weights * problem.y))
    scores = cluster_sums(scale_rows(x, weights * (problem.y - x @ solution)), clusters)
    return solution, bread @ _cross(scores, scores) @ bread


def _replicates(
    problem: LinearProblem,
    levels: Floats,
    clusters: Ints | None,
    matching: Matching | None,
    seeds: Ints,
) -> Floats:
    x, solutions = problem.x, []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        weights = problem.weights * _multipliers(len(problem.y), clusters, rng)
        if matching is not None:
            # One Newton step of re-estimating the ratio: tilt the weights after the means.
            shares = matching.shares * _multipliers(len(matching.shares), matching.clusters, rng)
            moved = matching.x.T @ (shares / shares.sum()) - matching.mean
            if matching.is_active:
                moved -= x.T @ (weights / weights.sum() - problem.weights / problem.weights.sum())
            tilt = x @ _solve(gram(x, weights / weights.sum()), moved)
            weights *= np.exp(np.clip(matching.temper * tilt, -2, 2))
        solutions.append(problem.solve(levels, weights))
    return np.array(solutions)


def _multipliers(rows: int, clusters: Ints | None, rng: np.random.Generator) -> Floats:
    if clusters is None:
        return rng.exponential(size=rows)
    return rng.exponential(size=clusters.max() + 1)[clusters]


def _bandwidth(tau: float, rows: float) -> float:
    """Hall and Sheather's (1988), in levels, halved until it fits inside (0, 1)."""
    z = ndtri(tau)
    shape = 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1)
    width = float((ndtri(0.975) ** 2 * shape / rows) ** (1 / 3))
    while width >= min(tau, 1 - tau):
        width /= 2
    return width


def _local_density(problem: LinearProblem, tau: float) -> Floats:
    """Hendricks and Koenker's (1992) difference quotient; zero where the two fits cross."""
    width = _bandwidth(tau, len(problem.y))
    rise = problem.x @ np.diff(problem.solve(np.array([tau - width, tau + width])))[:, 0]
    is_apart = rise > 1e-9 * np.abs(rise).max()
    return np.divide(2 * width, rise, out=np.zeros_like(rise), where=is_apart)


def _kernel_density(residuals: Floats, weights: Floats, tau: float) -> Floats:
    """Powell's (1991) kernel estimate."""
    width = _bandwidth(tau, effective_size(weights))
    if np.ptp(weights) > 0:
        low, high = weighted_quantile(residuals, [0.25, 0.75], weights)
    else:
        low, high = np.quantile(residuals, [0.25, 0.75])
    deviation = float(np.sqrt(np.cov(residuals, aweights=weights)))
    spread = min(deviation, (high - low) / 1.34) or deviation or 1e-300
    scale = (ndtri(tau + width) - ndtri(tau - width)) * spread
    return np.exp(-np.square((residuals / scale).clip(-30, 30)) / 2) / (scale * np.sqrt(2 * np.pi))


def _cross(left: Any, right: Any) -> Floats:
    product = left.T @ right
    return product.toarray() if sparse.issparse(product) else product


def _solve(matrix: Floats, right: Floats) -> Floats:
    """A direction with no density at all gets a huge variance, not an error."""
    ridge = 1e-12 * np.diag(matrix).max() + 1e-150
    return linalg.cho_solve(linalg.cho_factor(matrix + ridge * np.eye(len(matrix))), right)
