"""The linear fits that the process plot draws beside a model's own estimates."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Floats, Taus
from pycqr.common.memo import memoised
from pycqr.fit import contrasts
from pycqr.fit.site_clusters import site_clustered
from pycqr.fit.state import Fit
from pycqr.inference.estimates import Analytic, Estimates
from pycqr.linear import sandwich
from pycqr.linear.problem import LinearProblem
from pycqr.models.linear_learner import conditioned, with_terms
from pycqr.questions import linear_effects
from pycqr.questions.coefficients import linear_model

_MOST_COLUMNS = 100  # a wider linear model would cost far more than the network did


def are_affordable(fit: Fit) -> bool:
    return len(with_terms(fit.source).design.column_names) <= _MOST_COLUMNS


def mean_coefficients(fit: Fit) -> Estimates:
    """Least squares on a linear fit's own columns and weights."""
    problem = linear_model(fit).problem
    return _least_squares(fit, problem, problem.transform, fit.design.column_names)


@memoised
def rival_effects(fit: Fit, taus: Taus) -> tuple[Floats, Estimates]:
    """The model's contrasts, applied to a linear quantile and a least-squares fit."""
    problem = replace(conditioned(fit.source), weights=fit.ratio.inference_weights(fit.source))
    directions = linear_effects.mean_differences(fit).T @ problem.transform
    names = list(contrasts.compared(fit))
    known = linear_effects.offset_effects(fit)[:, None]
    quantiles = directions @ problem.solve(np.array(taus)) + known
    means = _least_squares(fit, problem, directions, names)
    return quantiles, replace(means, values=means.values + known)


def _least_squares(
    fit: Fit, problem: LinearProblem, directions: Floats, names: list[str]
) -> Estimates:
    """`directions` turn the problem's coordinates into the terms."""
    fit = site_clustered(fit)
    solution, covariance = sandwich.least_squares(problem, fit.source.sampling)
    return Estimates(
        tuple(names),
        (np.nan,),
        (directions @ solution)[:, None],
        Analytic(lambda a, b: directions @ covariance @ directions.T),
        fit.degrees_of_freedom(len(solution)),
    )
