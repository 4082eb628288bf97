"""The tables of the shift plot."""

from typing import Any

import numpy as np

from pycqr.fit.state import RatioFit
from pycqr.questions.shift_diagnostics import diagnostics, unsupported_share
from pycqr.report import numbers
from pycqr.report.tables.axis import (
    MOST_LABELS,
    Axis,
    histogram,
    levels_left_out,
    named_variable,
    spread_along,
)
from pycqr.report.tables.records import ShiftData

_MOST_LEVELS_BESIDE = 10  # in a panel of half the width
_LEAST_WEIGHT = 1e-3


def shift_data(fit: RatioFit, *, variable: Any = None) -> ShiftData:
    name = None if variable is None else named_variable(fit, variable)
    weights = fit.ratio.training_weights(fit.source, 1.0)
    shift = diagnostics(fit)
    balance = shift.balance[["smd_before", "smd_after"]].dropna().reset_index()
    balance = balance.sort_values("smd_before", key=np.abs, ascending=False, ignore_index=True)
    if name is None and len(balance):
        worst, names = balance["variable"][0], fit.design.variables
        name = worst if worst in names else next(x for x in names if worst.startswith(f"{x}["))

    captions = [f"Effective sample size {shift.ess:,.0f} of {len(weights):,}."]
    if fit.raked:
        captions.append("The target is known only by its margins.")
    elif fit.has_target:
        beyond = numbers.share(unsupported_share(fit))
        captions.append(f"AUC {shift.auc:.2f}. Unsupported target rows: {beyond}.")
    else:
        captions.append("No target was given, so there is no balance to show.")
    if len(balance) > MOST_LABELS:
        captions.append(f"The {MOST_LABELS} most shifted of {len(balance):,} means are shown.")
    spread = None
    if name is not None:
        axis = Axis.learn(fit, name, _MOST_LEVELS_BESIDE)
        spread = spread_along(fit, axis, weights)
        captions += levels_left_out(fit, axis)
    if weights.min() < _LEAST_WEIGHT:
        captions.append(f"The first bar holds all weights under {_LEAST_WEIGHT:g}.")
    logs = np.log10(np.maximum(weights, _LEAST_WEIGHT))
    counts, edges = np.histogram(logs, 31, (min(logs.min(), -0.5), max(logs.max(), 0.5)))
    return ShiftData(
        balance.head(MOST_LABELS),
        spread,
        histogram(10**edges, counts / len(weights)),
        " ".join(captions),
    )
