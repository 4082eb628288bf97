"""Covariances of linear quantile regression's coefficients, in the solver's coordinates."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats, Ints, effective_size, thinned, weighted_quantile
from pycqr.errors import InputError
from pycqr.inference.estimates import Analytic, Covariance
from pycqr.inference.sampling import SamplingDesign
from pycqr.inference.tails import rows_in_tail
from pycqr.linear.interior_point import gram, scale_rows
from pycqr.linear.portnoy import CensoredProblem
from pycqr.linear.problem import LinearProblem
from pycqr.linear.simplex import median_fit

_LEAST_DENSITY = 0.002  # of the rows' mean


@dataclass(frozen=True)
class Matching:
    """Weights that were estimated, so that these moments of the source match the target's."""

    source: Floats  # with a constant column
    target: Floats
    sampling: SamplingDesign  # the target's
    temper: float
    is_active: bool  # false when stage 1 found no shift and left the weights even


def sandwich(
    problem: LinearProblem,
    taus: Floats,
    solution: Floats,
    contrasts: Floats,
    kind: str,
    sampling: SamplingDesign,
    matching: Matching | None,
    is_robust: bool,
    in_mass: Flags,
) -> Covariance:
    """Of `contrasts.T @ solution`.

    Unless `is_robust`, the middle is tau (1 - tau) X'W^2X, as in quantreg. The robust middle uses
    the residuals' signs, so it holds when the line is only an approximation, and with clusters.
    `in_mass` marks the responses in a large point mass.
    """
    x, weights = problem.x, problem.weights
    residuals = problem.y[:, None] - x @ solution
    on_line = on_the_line(problem.y, residuals)
    densities = [
        density(problem, tau, solution[:, a], kind, 0.5 if is_robust else 1.0)
        for a, tau in enumerate(taus)
    ]
    if kind == "ker" and is_robust:
        # quantreg's kernel overstates the density in the tails, and on the rows that the fit is
        # forced through. Both shrink the errors, so halve its width and discount those rows.
        forced = on_line & (on_line.sum(axis=0) <= x.shape[1])
        # So does a point mass near the line, which is no density at all.
        densities = [f * np.where(forced[:, a] | in_mass, 0.1, 1) for a, f in enumerate(densities)]
        if isinstance(problem, CensoredProblem):  # only events hold the line
            densities = [f * ~problem.is_censored for f in densities]
        # A level whose rows all lie far from the line is vague, but not infinitely so.
        densities = [
            np.maximum(f, _LEAST_DENSITY * np.average(f, weights=weights)) for f in densities
        ]
    breads = [solve_ridged(gram(x, weights * f), contrasts) for f in densities]
    if not is_robust:
        middle = gram(x, weights**2)
        return Analytic(
            lambda a, b: (min(taus[[a, b]]) - taus[a] * taus[b]) * breads[a].T @ middle @ breads[b]
        )

    # A row that the line passes through counts as below it with the chance tau.
    signs = np.where(on_line, 0, taus - (residuals < 0))
    if isinstance(problem, CensoredProblem):
        signs, on_line = problem.signs(taus), np.zeros_like(on_line)
    # For the rows' leverage, which grows as the thinner tail empties.
    inflation = np.sqrt(1 + x.shape[1] / rows_in_tail(effective_size(weights), taus))

    @cache
    def scores(a: int) -> Any:
        return sampling.totals(scale_rows(x, weights * signs[:, a]))

    if matching is not None:
        # The part of the score that the moments explain moves with the target's means of them,
        # and no longer with the source's.
        weighted = matching.source * weights[:, None]
        totals = sampling.totals(weighted)
        target_terms = matching.sampling.influence(matching.target)[1]
        of_moments = (
            target_terms.T @ target_terms * weights.sum() ** 2
            + matching.is_active * totals.T @ totals
        )
        products = matching.source.T @ weighted
        slopes = [
            matching.temper * solve_ridged(products, (x.T @ (weighted * signs[:, [a]])).T @ bread)
            for a, bread in enumerate(breads)
        ]
        shared = [bread.T @ (scores(a).T @ totals) for a, bread in enumerate(breads)]

    def covariance(a: int, b: int) -> Floats:
        both = (on_line[:, a] & on_line[:, b]) * (min(taus[[a, b]]) - taus[a] * taus[b])
        middle = _cross(scores(a), scores(b)) + gram(x, weights**2 * both)
        block = breads[a].T @ middle @ breads[b]
        if matching is not None:
            block += slopes[a].T @ of_moments @ slopes[b]
            block -= matching.is_active * (shared[a] @ slopes[b] + (shared[b] @ slopes[a]).T)
        return block * np.sqrt(inflation[a] * inflation[b])

    return Analytic(covariance)


def density(
    problem: LinearProblem, tau: float, solution: Floats, kind: str, share: float = 1.0
) -> Floats:
    """The response's density at each row's fitted quantile. `share` narrows a kernel."""
    if kind == "nid":
        return _local_density(problem, tau)
    residuals = problem.y - problem.x @ solution
    if kind == "iid":
        return problem.weights / _sparsity(problem, tau, residuals)
    return kernel_density(residuals, problem.weights, tau, share)


def weighted_density(problem: LinearProblem, tau: float) -> Floats:
    """The local density of rows that are multiplied by their weights, kept above zero."""
    densities = _local_density(problem, tau) / problem.weights
    return np.maximum(densities, 1e-10 * densities.max() or 1.0)


def on_the_line(y: Floats, residuals: Floats) -> Flags:
    """Rows by taus."""
    rounding = 4 * np.spacing(np.abs(y))[:, None]
    return np.abs(residuals) <= 1e-9 * np.median(np.abs(residuals), axis=0) + rounding


def one_step_without_folds(
    problem: LinearProblem, taus: Floats, solution: Floats, folds: Ints
) -> Floats:
    """As `LinearProblem.without_folds`, by a Newton step in place of each refit."""
    x, weights, count = problem.x, problem.weights, int(folds.max()) + 1
    quantiles, solutions = x @ solution, np.tile(solution, (count, 1, 1))
    membership = folds[:, None] == np.arange(count)
    for a, tau in enumerate(taus):
        residuals = problem.y - quantiles[:, a]
        curvature = gram(x, weights * kernel_density(residuals, weights, tau, 1.0))
        pulls = x.T @ (membership * (weights * (tau - (residuals < 0)))[:, None])
        # At the optimum the pulls cancel, but for the rows that the fit passes through.
        pulls -= pulls.mean(axis=1, keepdims=True)
        solutions[:, :, a] -= solve_ridged(curvature * (1 - 1 / count), pulls).T
    return solutions


def least_squares(problem: LinearProblem, sampling: SamplingDesign) -> tuple[Floats, Floats]:
    """The mean regression's coefficients and their robust covariance."""
    x, weights = problem.x, problem.weights
    bread = solve_ridged(gram(x, weights), np.eye(x.shape[1]))
    solution = bread @ (x.T @ (weights * problem.y))
    scores = sampling.totals(scale_rows(x, weights * (problem.y - x @ solution)))
    return solution, bread @ _cross(scores, scores) @ bread


def _hall_sheather(tau: float, rows: float) -> float:
    """Hall and Sheather's (1988) bandwidth, in levels."""
    z = ndtri(tau)
    shape = 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1)
    return float((ndtri(0.975) ** 2 * shape / rows) ** (1 / 3))


def _bandwidth(tau: float, rows: float) -> float:
    """Halved until it fits inside (0, 1)."""
    width = _hall_sheather(tau, rows)
    while width >= min(tau, 1 - tau):
        width /= 2
    return width


def _sparsity(problem: LinearProblem, tau: float, residuals: Floats) -> float:
    """The slope of the sorted weighted residuals nearest the line, by median regression."""
    rows, columns = problem.x.shape
    nearest = (residuals * problem.weights)[~on_the_line(problem.y, residuals[:, None])[:, 0]]
    nearest = nearest[np.argsort(np.abs(nearest), kind="stable")]
    count = 1 + max(columns + 1, int(np.ceil(rows * _hall_sheather(tau, rows))))
    while len(ordered := np.sort(nearest[:count])) > 1:
        levels = (rows - len(nearest) + 1 + np.arange(len(ordered))) / (rows - columns)
        slope = median_fit(np.column_stack([np.ones(len(levels)), levels]), ordered)[1]
        if slope > 1e-9 * np.abs(ordered).max():
            return float(slope)
        if count >= len(nearest):
            break
        count *= 2  # tied residuals would give errors of zero
    raise InputError("The residuals vary too little for 'iid' errors. Use 'ker' or 'boot'.")


def _local_density(problem: LinearProblem, tau: float) -> Floats:
    """Hendricks and Koenker's (1992) difference quotient; zero where the two fits cross."""
    width = _bandwidth(tau, len(problem.y))
    rise = problem.x @ np.diff(problem.solve(np.array([tau - width, tau + width])))[:, 0]
    is_apart = rise > 1e-9 * np.abs(rise).max()
    return np.divide(2 * width, rise, out=np.zeros_like(rise), where=is_apart)


def kernel_density(residuals: Floats, weights: Floats, tau: float, share: float) -> Floats:
    """Powell's (1991) kernel estimate, at this share of quantreg's bandwidth."""
    width = _bandwidth(tau, effective_size(weights))
    if np.ptp(weights) > 0:
        some = thinned(len(weights), 20_000)  # enough for a bandwidth
        low, high = weighted_quantile(residuals[some], [0.25, 0.75], weights[some])
    else:
        low, high = np.quantile(residuals, [0.25, 0.75])
    deviation = float(np.sqrt(np.cov(residuals, aweights=weights)))
    spread = min(deviation, (high - low) / 1.34) or deviation or 1e-300
    scale = (ndtri(tau + width) - ndtri(tau - width)) * spread * share
    return np.exp(-np.square((residuals / scale).clip(-30, 30)) / 2) / (scale * np.sqrt(2 * np.pi))


def _cross(left: Any, right: Any) -> Floats:
    product = left.T @ right
    return product.toarray() if sparse.issparse(product) else product


def solve_ridged(matrix: Floats, right: Floats) -> Floats:
    """A direction with no density at all gets a huge variance, not an error."""
    ridge = 1e-12 * np.diag(matrix).max() + 1e-150
    return linalg.cho_solve(linalg.cho_factor(matrix + ridge * np.eye(len(matrix))), right)
