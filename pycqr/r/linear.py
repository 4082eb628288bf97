"""What R asks that only a linear fit can answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats
from pycqr.errors import InputError
from pycqr.estimands import answers, coefficients, process
from pycqr.inference.smoothing import quantile_density
from pycqr.results.result import Result


def objective(fit: Result) -> dict[str, Floats]:
    """rq's `rho`, and the Laplace likelihood behind its AIC."""
    rho = coefficients.objective(fit._fit)
    likelihood = coefficients.log_likelihood(fit._fit, rho)
    return {"rho": rho, "likelihood": likelihood, "mean": fit.fittedvalues.to_numpy().mean(axis=0)}


def whole_process(fit: Result) -> dict[str, Floats]:
    found, (means, losses) = process.whole(fit._fit), process.means_and_losses(fit._fit)
    lines = coefficients.linear_model(fit._fit).problem.transform @ found.solutions
    return {"tau": found.levels, "mean": means, "rho": losses, "coefficients": lines}


def process_quantiles(fit: Result, newdata: Any) -> dict[str, Floats]:
    values = process.quantiles(fit._fit, fit._encode(newdata)[1])
    return {"tau": process.whole(fit._fit).levels, "values": values}


def density(tau: Floats, quantiles: Floats, power: Any, width: Any = None) -> tuple[Floats, Floats]:
    if not (isinstance(width, int | float | None) and (width is None or width > 0)):
        raise InputError("`h` must be a positive number.")
    if not (isinstance(power, int | float) and 0 <= power <= 1):
        raise InputError("`alpha` must be a number from 0 to 1.")
    if width is None and not np.ptp(quantiles[1:]):
        raise InputError("A row has the same quantile at every level, so it has no density.")
    return quantile_density(tau, quantiles, width, power)


def design_matrix(fit: Result, newdata: Any) -> Floats:
    rows = fit._encode(newdata)[1]
    matrix: Any = fit._fit.design.matrix(rows.encoded)
    is_known = fit._fit.design.answerable(rows.encoded)[:, None]
    return np.where(is_known, matrix.toarray() if sparse.issparse(matrix) else matrix, np.nan)


def joint_estimates(fit: Result, tau: Any = None, se: Any = None) -> dict[str, Any]:
    """The parameters of one tau after another, and the covariance of them all."""
    found = answers.parameters(fit._fit, fit._taus(tau), fit._errors(se))
    positions, is_flagged = range(len(found.taus)), np.isnan(found.errors.T.ravel())
    whole = np.block([[found.covariance.between(a, b) for b in positions] for a in positions])
    return {
        "tau": np.array(found.taus),
        "values": found.values.T.ravel(),
        "covariance": np.where(is_flagged[:, None] | is_flagged, np.nan, whole),
        "df": found.df,
    }


def bootstrap_draws(fit: Result, se: Any) -> list[Floats]:
    model = coefficients.linear_model(fit._fit)
    return list((model.problem.transform @ coefficients.draws(fit._fit, model, fit.tau, se)).T.mT)


CALLS: dict[str, Callable[..., Any]] = {
    "bootstrap_draws": bootstrap_draws,
    "density": density,
    "design_matrix": design_matrix,
    "is_classical": lambda fit: coefficients.is_classical(fit._fit),
    "joint_estimates": joint_estimates,
    "objective": objective,
    "process": whole_process,
    "process_duals": lambda fit: process.duals(fit._fit),
    "process_quantiles": process_quantiles,
}
