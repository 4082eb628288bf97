"""A linear model's coefficients, and the effects and the likelihood that follow from them."""

from typing import Any

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats, Taus, pinball
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.estimands.contrasts import averaged_rows, compared, contrasts
from pycqr.estimands.effects import POINT_MASS, SHARE_ON_MASS, UNDEFINED, effects_df
from pycqr.estimands.fit import Fit
from pycqr.inference import sandwich
from pycqr.inference.estimates import Analytic, Covariance, Estimates, Influence, mean_influence
from pycqr.inference.response import ResponseMap
from pycqr.learners.linear import LinearModel, with_terms
from pycqr.solver.interior_point import scale_rows

ERRORS = {"ker": "kernel sandwich", "nid": "local sandwich", "boot": "bootstrap"}


def coefficients(fit: Fit, model: LinearModel, taus: Taus, errors: str) -> Estimates:
    problem = model.problem
    return Estimates(
        tuple(fit.design.column_names),
        taus,
        model.coefficients(taus),
        _covariance(fit, model, taus, errors, problem.transform.T),
        fit.degrees_of_freedom(problem.x.shape[1]),
        _notes(model, taus),
        first_slope=int(problem.has_intercept),
    )


def linear_effects(
    fit: Fit, model: LinearModel, population: Population, taus: Taus, errors: str
) -> Estimates:
    terms, df = tuple(compared(fit)), effects_df(fit, population)
    if not terms:
        return Estimates((), taus, np.empty((0, len(taus))), Analytic(lambda *_: np.eye(0)), df)
    rows, beta = averaged_rows(fit, population), model.coefficients(taus)
    by_row = np.stack([change @ beta for change in design_differences(fit, rows)], axis=2)
    means = [mean_influence(by_row[:, a], rows.weights, rows.clusters) for a in range(len(taus))]
    directions = model.problem.transform.T @ np.nan_to_num(mean_differences(fit, rows))
    of_fit = _covariance(fit, model, taus, errors, directions)
    of_rows = Influence({"target": [influence for _, influence in means]})
    covariance = Analytic(lambda a, b: of_fit.between(a, b) + of_rows.between(a, b))
    values = np.column_stack([mean for mean, _ in means])
    notes = np.where(np.isnan(values), UNDEFINED, _notes(model, taus))
    return Estimates(terms, taus, values, covariance, df, notes)


@memoised
def design_differences(fit: Fit, rows: Population) -> list[Any]:
    """For each term, how the linear model's columns change in each row."""
    design = with_terms(fit.source).design
    return [
        sparse.csr_array(scale_rows(design.matrix(x.high) - design.matrix(x.low), x.scale))
        for x in contrasts(fit, rows)
    ]


def mean_differences(fit: Fit, rows: Population) -> Floats:
    """Columns by terms: a linear model's effects are its coefficients times this."""
    shares = rows.weights / rows.weights.sum()
    return np.column_stack([x.T @ shares for x in design_differences(fit, rows)])


def objective(fit: Fit) -> Floats:
    """The check loss summed over the source under weights of mean one, at each fitted tau."""
    residuals = fit.source.y[:, None] - fit.model.quantiles(fit.source, fit.taus)
    return fit.training_weights @ pinball(residuals, np.array(fit.taus))


def log_likelihood(fit: Fit, losses: Floats) -> Floats:
    """Of the asymmetric Laplace law whose scale fits these summed losses, as in rq's AIC."""
    tau, rows = np.array(fit.taus), fit.counts["source"].used
    with np.errstate(divide="ignore"):
        return rows * (np.log(tau * (1 - tau) * rows / losses) - 1)


def _covariance(
    fit: Fit, model: LinearModel, taus: Taus, errors: str, directions: Floats
) -> Covariance:
    if errors == "boot":
        return sandwich.bootstrap(_draws(fit, model, taus), directions)
    clusters, counts = fit.source.clusters, fit.counts["source"]
    is_robust = clusters is not None or fit.has_target or counts.has_design_weights
    return sandwich.sandwich(
        model.problem,
        np.array(taus),
        model.solution(taus),
        directions,
        errors,
        clusters,
        _matching(fit),
        is_robust,
    )


@memoised
def _draws(fit: Fit, model: LinearModel, taus: Taus) -> Floats:
    rng, clusters = fit.settings.rng("bootstrap"), fit.source.clusters
    return sandwich.resample(model.problem, np.array(taus), clusters, _matching(fit), rng)


def _matching(fit: Fit) -> sandwich.Matching | None:
    estimate = fit.ratio.estimate if fit.settings.weighting == "pretrain" else None
    if not (estimate and (target := fit.target)):
        return None
    model = estimate.model
    own, aimed = (model.moments(model.scaling.apply(side.x)) for side in (fit.source, target))
    own, aimed = (np.column_stack([np.ones(len(x)), x]) for x in (own, aimed))
    is_active = model.slope > 0
    return sandwich.Matching(own, aimed, target.weights, target.clusters, fit.temper, is_active)


def _notes(model: LinearModel, taus: Taus) -> Any:
    """Flag the taus at which many fitted quantiles lie on a point mass of the response."""
    problem = model.problem
    mapping, fitted = ResponseMap.learn(problem.y), problem.x @ model.solution(taus)
    on_mass = np.zeros(fitted.shape, dtype=bool)
    for mass in mapping.masses:
        on_mass |= np.abs(fitted - mass) < 1e-7 * mapping.scale
    return np.where(np.average(on_mass, 0, problem.weights) > SHARE_ON_MASS, POINT_MASS, "")
