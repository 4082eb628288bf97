"""What R asks that only a linear fit can answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from pycqr.common.arrays import Floats
from pycqr.errors import InputError
from pycqr.fit.requests import asked_taus, new_rows
from pycqr.inference.smoothing import quantile_density
from pycqr.questions import bands, coefficients, delta_method, predictions, rq_process
from pycqr.questions.parameters import asked_errors, parameter_estimates
from pycqr.result import Result, state_of


def objective(fit: Result) -> dict[str, Floats]:
    """rq's `rho`, and the Laplace likelihood behind its AIC."""
    rho = coefficients.objective(state_of(fit))
    likelihood = coefficients.log_likelihood(state_of(fit), rho)
    return {"rho": rho, "likelihood": likelihood, "mean": fit.fittedvalues.to_numpy().mean(axis=0)}


def whole_process(fit: Result) -> dict[str, Floats]:
    process, (means, losses) = (
        rq_process.whole(state_of(fit)),
        rq_process.means_and_losses(state_of(fit)),
    )
    lines = coefficients.linear_model(state_of(fit)).problem.transform @ process.solutions
    return {"tau": process.levels, "mean": means, "rho": losses, "coefficients": lines}


def process_quantiles(fit: Result, newdata: Any) -> dict[str, Floats]:
    if state_of(fit).is_adjusted:  # which replaces the lines of the process
        return {"tau": np.array(fit.tau), "values": fit.predict(newdata).to_numpy()}
    values = rq_process.quantiles(state_of(fit), new_rows(state_of(fit), newdata)[1])
    return {"tau": rq_process.whole(state_of(fit)).levels, "values": values}


def density(tau: Floats, values: Floats, power: Any, width: Any = None) -> tuple[Floats, Floats]:
    if not (isinstance(width, int | float | None) and (width is None or width > 0)):
        raise InputError("`h` must be a positive number.")
    if not (isinstance(power, int | float) and 0 <= power <= 1):
        raise InputError("`alpha` must be a number from 0 to 1.")
    if width is None and not np.ptp(values[1:]):
        raise InputError("A row has the same quantile at every level, so it has no density.")
    return quantile_density(tau, values, width, power)


def design_matrix(fit: Result, newdata: Any) -> Floats:
    rows = new_rows(state_of(fit), newdata)[1]
    matrix: Any = state_of(fit).design.matrix(rows.encoded)
    is_known = state_of(fit).design.answerable(rows.encoded)[:, None]
    return np.where(is_known, matrix.toarray() if sparse.issparse(matrix) else matrix, np.nan)


def linear_basis(fit: Result, newdata: Any, tau: Any = None, se: Any = None) -> dict[str, Any]:
    """For emmeans: the quantiles of one tau after another, as `matrix` times `values`.

    They lack any offset, which emmeans adds itself.
    """
    core, taus, x = state_of(fit), asked_taus(state_of(fit), tau), design_matrix(fit, newdata)
    lines = parameter_estimates(core, taus, asked_errors(state_of(fit), se))
    matrix, values = np.kron(np.eye(len(taus)), x), lines.values.T.ravel()
    covariance = delta_method.coefficient_covariance(core, lines)
    if core.is_adjusted:
        # The step from the lines to the predictions has the known coefficient 1, and each tau's
        # error in the recalibration or the site has the expected value 0.
        rows = new_rows(state_of(fit), newdata)[1]
        remainder = predictions.predict(core, rows, taus) - rows.offset[:, None]
        steps = remainder.T.ravel() - matrix @ values
        shifts = bands.adjustment_errors(core, rows, taus)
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
    model = coefficients.linear_model(state_of(fit))
    return list(
        (model.problem.transform @ coefficients.draws(state_of(fit), model, fit.tau, se)).T.mT
    )


CALLS: dict[str, Callable[..., Any]] = {
    "bootstrap_draws": bootstrap_draws,
    "density": density,
    "is_classical": lambda fit: coefficients.is_classical(state_of(fit)),
    "linear_basis": linear_basis,
    "objective": objective,
    "process": whole_process,
    "process_duals": lambda fit: rq_process.duals(state_of(fit)),
    "process_quantiles": process_quantiles,
}
