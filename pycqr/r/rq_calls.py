"""What R asks that only a linear fit can answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from pycqr.common.arrays import Floats
from pycqr.errors import InputError
from pycqr.inference.smoothing import quantile_density
from pycqr.questions import answers, bands, coefficients, delta_method, predictions, rq_process
from pycqr.result import Result


def objective(fit: Result) -> dict[str, Floats]:
    """rq's `rho`, and the Laplace likelihood behind its AIC."""
    rho = coefficients.objective(fit._fit)
    likelihood = coefficients.log_likelihood(fit._fit, rho)
    return {"rho": rho, "likelihood": likelihood, "mean": fit.fittedvalues.to_numpy().mean(axis=0)}


def whole_process(fit: Result) -> dict[str, Floats]:
    found, (means, losses) = rq_process.whole(fit._fit), rq_process.means_and_losses(fit._fit)
    lines = coefficients.linear_model(fit._fit).problem.transform @ found.solutions
    return {"tau": found.levels, "mean": means, "rho": losses, "coefficients": lines}


def process_quantiles(fit: Result, newdata: Any) -> dict[str, Floats]:
    if fit._fit.recalibration:  # which replaces the lines of the process
        return {"tau": np.array(fit.tau), "values": fit.predict(newdata).to_numpy()}
    values = rq_process.quantiles(fit._fit, fit._encode(newdata)[1])
    return {"tau": rq_process.whole(fit._fit).levels, "values": values}


def density(tau: Floats, values: Floats, power: Any, width: Any = None) -> tuple[Floats, Floats]:
    if not (isinstance(width, int | float | None) and (width is None or width > 0)):
        raise InputError("`h` must be a positive number.")
    if not (isinstance(power, int | float) and 0 <= power <= 1):
        raise InputError("`alpha` must be a number from 0 to 1.")
    if width is None and not np.ptp(values[1:]):
        raise InputError("A row has the same quantile at every level, so it has no density.")
    return quantile_density(tau, values, width, power)


def design_matrix(fit: Result, newdata: Any) -> Floats:
    rows = fit._encode(newdata)[1]
    matrix: Any = fit._fit.design.matrix(rows.encoded)
    is_known = fit._fit.design.answerable(rows.encoded)[:, None]
    return np.where(is_known, matrix.toarray() if sparse.issparse(matrix) else matrix, np.nan)


def linear_basis(fit: Result, newdata: Any, tau: Any = None, se: Any = None) -> dict[str, Any]:
    """For emmeans: the quantiles of one tau after another, as `matrix` times `values`."""
    core, taus, x = fit._fit, fit._taus(tau), design_matrix(fit, newdata)
    lines = answers.parameters(core, taus, fit._errors(se))
    matrix, values = np.kron(np.eye(len(taus)), x), lines.values.T.ravel()
    covariance = delta_method.coefficient_covariance(core, lines)
    if core.recalibration:
        # The step from the lines to the predictions has the known coefficient 1, and each tau's
        # error in the recalibration has the expected value 0.
        rows = fit._encode(newdata)[1]
        steps = predictions.predict(core, rows, taus).T.ravel() - matrix @ values
        shifts = bands.recalibration_shifts(core, rows, taus)
        matrix = np.column_stack([matrix, steps, block_diag(*shifts.T).T])
        values = np.concatenate([values, [1], np.zeros(len(taus))])
        covariance = block_diag(covariance, 0, delta_method.recalibration_correlation(taus))
    return {
        "tau": np.array(taus),
        "matrix": matrix,
        "values": values,
        "covariance": covariance,
        "df": lines.df,
    }


def bootstrap_draws(fit: Result, se: Any) -> list[Floats]:
    model = coefficients.linear_model(fit._fit)
    return list((model.problem.transform @ coefficients.draws(fit._fit, model, fit.tau, se)).T.mT)


CALLS: dict[str, Callable[..., Any]] = {
    "bootstrap_draws": bootstrap_draws,
    "density": density,
    "is_classical": lambda fit: coefficients.is_classical(fit._fit),
    "linear_basis": linear_basis,
    "objective": objective,
    "process": whole_process,
    "process_duals": lambda fit: rq_process.duals(fit._fit),
    "process_quantiles": process_quantiles,
}
