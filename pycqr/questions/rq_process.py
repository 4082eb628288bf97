"""What a linear fit's exact quantile process gives, and `predict.rq`'s kinds of limits."""

from typing import Any

import numpy as np
from scipy.special import stdtrit

from pycqr.common.arrays import Floats, Taus, pinball
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.fit.state import Fit
from pycqr.linear import sandwich
from pycqr.linear.quantile_process import Process, trace
from pycqr.linear.simplex import weighted_rows
from pycqr.questions import bands, coefficients


@memoised
def whole(fit: Fit) -> Process:
    return _trace(fit, duals=False)


def duals(fit: Fit) -> Floats:
    """Rows by breakpoints, which is too large to keep."""
    return _trace(fit, duals=True).duals


def means_and_losses(fit: Fit) -> tuple[Floats, Floats]:
    """At each breakpoint, the mean fitted quantile and the summed check loss."""
    process, problem = whole(fit), coefficients.linear_model(fit).problem
    losses = [
        problem.weights @ pinball(problem.y - problem.x @ solution, tau)
        for tau, solution in zip(process.levels, process.solutions.T, strict=True)
    ]
    centre = problem.x.T @ problem.weights / problem.weights.sum()
    offset = np.average(fit.source.offset, weights=problem.weights)
    return centre @ process.solutions + offset, np.array(losses)


def quantiles(fit: Fit, rows: Population) -> Floats:
    """Rows by breakpoints."""
    values = _conditioned(fit, rows) @ whole(fit).solutions + rows.offset[:, None]
    values[~fit.design.answerable(rows.encoded)] = np.nan
    return values


def line_band(
    fit: Fit, rows: Population, taus: Taus, confidence: float, errors: Any, kind: str | None
) -> bands.Band:
    """The limits of `predict.rq`, which trust the line: they are neither opened nor bounded."""
    model, x = coefficients.linear_model(fit), fit.design.matrix(rows.encoded)
    if fit.is_adjusted:
        what = "recalibration replaces" if fit.recalibration else "each site or period moves"
        raise InputError(f"These limits are for the fitted lines, which {what}.")
    coefficients.refuse_censoring(fit, "This kind of limit")
    offset, (spreads, df) = rows.offset[:, None], bands.linear_errors(fit, x, taus, errors)
    values = model.quantiles(rows, taus) + offset
    is_unknown = ~fit.design.answerable(rows.encoded)
    values[is_unknown] = spreads[is_unknown] = np.nan
    if kind == "direct":
        ends = _direct_limits(fit, rows, taus, confidence, errors, spreads) + offset
    elif kind == "percentile":
        ends = _percentile_limits(fit, rows, taus, confidence, errors) + offset
    else:
        margin = stdtrit(df, (1 + confidence) / 2) * spreads
        ends = np.array([values - margin, values + margin])
    return bands.Band(values, spreads, *np.where(np.isnan(spreads), np.nan, ends))


def _percentile_limits(
    fit: Fit, rows: Population, taus: Taus, confidence: float, errors: Any
) -> Floats:
    """Two ends by rows by taus, from the quantiles of a bootstrap's draws."""
    x = _conditioned(fit, rows)
    if not (options := coefficients.bootstrap_of(errors)):
        raise InputError("Percentile limits need a bootstrap as `se`.")
    solutions = coefficients.draws(fit, coefficients.linear_model(fit), taus, options)
    chances = [(1 - confidence) / 2, (1 + confidence) / 2]
    return np.stack([np.quantile(x @ s, chances, axis=1) for s in solutions.T], axis=2)


def _direct_limits(
    fit: Fit, rows: Population, taus: Taus, confidence: float, errors: Any, spreads: Floats
) -> Floats:
    """Two ends by rows by taus: the fits at nearby levels (Zhou and Portnoy, 1996).

    The mean density turns `spreads`, the quantiles' standard errors, into distances in level.
    """
    if coefficients.bootstrap_of(errors):
        raise InputError("Direct limits need a density, which a bootstrap does not give.")
    model, x = coefficients.linear_model(fit), _conditioned(fit, rows)
    problem, ends = model.problem, np.full((2, *spreads.shape), np.nan)
    df = fit.degrees_of_freedom(x.shape[1])
    for a, (tau, solution) in enumerate(zip(taus, model.solution(taus).T, strict=True)):
        if not (known := np.isfinite(spreads[:, a])).any():
            continue
        densities = sandwich.density(problem, tau, solution, errors)
        distance = stdtrit(df, (1 + confidence) / 2) * spreads[known, a]
        distance *= np.average(densities, weights=problem.weights)
        levels = (tau + np.outer([-1, 1], distance)).clip(min(1 / df, tau), max(1 - 1 / df, tau))
        nearby = trace(*weighted_rows(problem), solution, levels.min(), levels.max())
        ends[:, known, a] = [(x[known] * nearby.at(side).T).sum(axis=1) for side in levels]
    return ends


def _trace(fit: Fit, duals: bool) -> Process:
    model = coefficients.linear_model(fit)
    if fit.counts["source"].censored:
        raise InputError("A censored fit has no exact process. Give `tau` a grid of levels.")
    return trace(*weighted_rows(model.problem), model.solution(fit.taus)[:, 0], duals=duals)


def _conditioned(fit: Fit, rows: Population) -> Floats:
    transform = coefficients.linear_model(fit).problem.transform
    return np.asarray(fit.design.matrix(rows.encoded) @ transform)
