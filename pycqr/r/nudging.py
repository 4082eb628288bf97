"""A fit as marginaleffects needs it: predictions that move linearly with some parameters.

A linear fit's are its coefficients, one tau after another. A network's are the weights of its
replicates. A recalibration adds its own error at each tau.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from pycqr.common.arrays import Floats
from pycqr.design.population import Population
from pycqr.errors import OverlapWarning, silenced
from pycqr.fit import jittered
from pycqr.fit.requests import new_rows
from pycqr.fit.smooth import smooth
from pycqr.fit.state import Fit
from pycqr.questions import bands, delta_method, predictions
from pycqr.questions.parameters import asked_errors, parameter_estimates
from pycqr.r.rq_calls import design_matrix
from pycqr.result import Result, state_of

# For a tau that has no errors. An estimate that involves it gets the root of a negative number,
# NaN, while NaN in the covariance would reach the other taus too, even times zero.
_VOID_VARIANCE = -1e200


def nudge_counts(fit: Result) -> dict[str, int]:
    """How many parameters there are of each kind, other than coefficients."""
    return {
        "replicate": 0 if fit.method == "linear" else _replicate_count(fit),
        "recalibration": len(fit.tau) if state_of(fit).is_adjusted else 0,
    }


def nudge_covariance(fit: Result, se: Any = None) -> Floats:
    core, errors = state_of(fit), asked_errors(state_of(fit), se)  # a network refuses any
    if fit.method == "linear":
        lines = parameter_estimates(core, fit.tau, errors)
        covariance = delta_method.coefficient_covariance(core, lines)
        if (has_errors := delta_method.has_errors(core, lines)).any():
            is_void = ~has_errors.repeat(len(lines.terms))
            covariance = np.nan_to_num(covariance) + np.diag(is_void * _VOID_VARIANCE)
    else:
        count = _replicate_count(fit)
        covariance = np.eye(count) / count
    if core.is_adjusted:
        return block_diag(covariance, delta_method.recalibration_correlation(fit.tau))
    return covariance


def nudged_predictions(
    fit: Result, newdata: pd.DataFrame, is_contrast: bool, nudge: Floats | None = None
) -> Floats:
    # The predictions without a nudge have already warned.
    with nullcontext() if nudge is None else silenced(OverlapWarning):
        core, rows, values = (
            state_of(fit),
            new_rows(state_of(fit), newdata)[1],
            fit.predict(newdata).to_numpy(),
        )
        is_linear = fit.method == "linear"
        if is_contrast and not is_linear and (with_slopes := _with_slopes(core, rows)) is not core:
            core, values = with_slopes, predictions.predict(with_slopes, rows, fit.tau)
        if nudge is None:
            return values
        change = np.zeros(values.shape)
        if state_of(fit).is_adjusted:
            nudge, of_recalibration = np.split(nudge, [-len(fit.tau)])
            change += of_recalibration * bands.adjustment_errors(core, rows, fit.tau)
        if is_linear:
            change += design_matrix(fit, newdata) @ nudge.reshape(len(fit.tau), -1).T
        else:
            change += np.tensordot(nudge, bands.replicates(core, rows.encoded, fit.tau) - values, 1)
    return values + change


def _replicate_count(fit: Result) -> int:
    no_rows = new_rows(state_of(fit), pd.DataFrame(columns=list(state_of(fit).design.variables)))[1]
    return len(bands.replicates(state_of(fit), no_rows.encoded, fit.tau))


def _with_slopes(fit: Fit, rows: Population) -> Fit:
    """As for effects: without the neighbours' kinks, and with a rounded response jittered."""
    fit = smooth(fit)
    has_masses = fit.model.curves(rows[:1]).mapping.masses.size
    twin = jittered.jittered(fit) if has_masses else fit
    return twin if isinstance(twin.model, jittered.Smoothed) else fit


CALLS: dict[str, Callable[..., Any]] = {
    function.__name__: function for function in (nudge_counts, nudge_covariance, nudged_predictions)
}
