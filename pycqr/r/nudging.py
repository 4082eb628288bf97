"""A fit as marginaleffects needs it: predictions that move linearly with some parameters.

A linear fit's are its coefficients, one tau after another. A network's are the weights of its
replicates.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.errors import OverlapWarning, silenced
from pycqr.estimands import bands, quantiles, rounded
from pycqr.estimands.fit import Fit
from pycqr.r.linear import design_matrix, joint_estimates
from pycqr.results.result import Result


def replicate_count(fit: Result) -> int:
    no_rows = fit._encode(pd.DataFrame(columns=list(fit._fit.design.variables)))[1]
    return len(bands.replicates(fit._fit, no_rows.encoded, fit.tau))


def nudge_covariance(fit: Result, se: Any = None) -> Floats:
    if fit.method == "linear":
        return joint_estimates(fit, se=se)["covariance"]
    fit._errors(se)  # refuses any
    count = replicate_count(fit)
    return np.eye(count) / count


def nudged_predictions(
    fit: Result, newdata: pd.DataFrame, is_contrast: bool, nudge: Floats | None = None
) -> Floats:
    # The predictions without a nudge have already warned.
    with nullcontext() if nudge is None else silenced(OverlapWarning):
        core, rows, values = fit._fit, fit._encode(newdata)[1], fit.predict(newdata).to_numpy()
        if fit.method == "linear":
            if nudge is None:
                return values
            return values + design_matrix(fit, newdata) @ nudge.reshape(len(fit.tau), -1).T
    if is_contrast and len(core.model.curves(rows[:1]).mapping.masses):
        core = _smoothed(core)
        values = quantiles.predict(core, rows, fit.tau)
    if nudge is None:
        return values
    return values + np.tensordot(nudge, bands.replicates(core, rows.encoded, fit.tau) - values, 1)


def _smoothed(fit: Fit) -> Fit:
    """A rounded response's quantiles are steps, which have no slope. Its effects are jittered."""
    twin = rounded.jittered(fit)
    return twin if isinstance(twin.model, rounded.Smoothed) else fit


CALLS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (nudge_covariance, nudged_predictions, replicate_count)
}
