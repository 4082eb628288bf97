"""From the arguments of a call to a state that is checked and ready to train."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr import arguments
from pycqr.analysis import models, shift
from pycqr.analysis.state import Census, Data, Rows, State
from pycqr.design.expressions import unknown_function
from pycqr.design.formulas import Formula, PythonFormula
from pycqr.design.frames import as_frame, listing
from pycqr.errors import DataWarning, InputError, warn
from pycqr.estimation.folds import assign_folds
from pycqr.estimation.settings import Settings
from pycqr.preparation import Selection, select_rows, select_source

FEWEST_ROWS = 10
FEWEST_CLUSTERS = 5


def assemble(
    formula: Any,
    data: Any,
    scope: Mapping[str, Any],
    *,
    has_response: bool,
    target: Any,
    weights: Any,
    unlabeled: Any,
    survey_weights: Any,
    target_weights: Any,
    cluster: Any,
    missing: Any,
    progress: Any,
    **choices: Any,
) -> State:
    """`scope` is where the user's own functions are looked up."""
    frame = as_frame(data, "data")
    settings = arguments.settings(
        weights=weights, has_target=target is not None, columns=frame.columns, **choices
    )
    progress = arguments.choice(progress, "progress", ("auto", True, False))
    if missing is None:
        missing = "drop" if settings.method == "linear" else "keep"
    missing = arguments.choice(missing, "missing", ("keep", "drop", "raise"))
    for name, value in (("unlabeled", unlabeled), ("target_weights", target_weights)):
        if value is not None and target is None:
            raise InputError(
                f"`{name}` serves to estimate the density ratio, so it needs `target`."
            )

    known = weights if settings.weighting == "known" else None
    per_row = {"weights": known, "survey_weights": survey_weights, "cluster": cluster}
    given = {**per_row, "target_weights": target_weights}
    columns = {name: value for name, value in given.items() if isinstance(value, str)}
    formula = _formula(formula, frame, given, scope, has_response)
    weight_function = known if callable(known) else None
    if weight_function:
        per_row["weights"] = call_weights(weight_function, frame)

    source = Selection(frame, "data")
    source.attach(**per_row)
    design, rows, census = select_source(formula, source, missing)
    if not design.blocks:  # with no covariates, the weighted sample quantiles are exact
        temper = 1.0 if settings.temper == "auto" else settings.temper
        settings = replace(settings, method="linear", temper=temper)
    if settings.method == "linear":
        design = design.with_terms(rows.encoded)
    count = min(settings.folds(len(rows)), census.clusters or len(rows))
    folds = assign_folds(len(rows), count, rows.clusters, settings.rng("folds"))
    known_weights = source.weights("weights")
    relative = None if known_weights is None else known_weights / known_weights.max()
    state = State(
        design,
        settings,
        {"source": census},
        missing,
        columns,
        Data(rows, source.frame.index, folds, relative),
        progress=progress,
        weight_function=weight_function,
    )
    if known_weights is not None:
        state.results["weight unit"] = float(known_weights.max())
    _require_rows(state, census, source.describe(), has_response)

    if target is not None:
        _add_target(state, as_frame(target, "target"), target_weights)
    if unlabeled is not None:
        _add_unlabeled(state, as_frame(unlabeled, "unlabeled"))
    if settings.method == "linear" and has_response:
        _refuse_aliased(state)
    if target is not None:
        shift.check_overlap(state, shift.target_out_of_range(state), may_warn=False)
    return state


def call_weights(function: Callable[..., Any], frame: pd.DataFrame) -> Any:
    try:
        return function(frame.copy(deep=False))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The `weights` function failed on the frame: {error!r}") from error


def _formula(
    formula: Any,
    frame: pd.DataFrame,
    per_row: Mapping[str, Any],
    scope: Mapping[str, Any],
    has_response: bool,
) -> Formula:
    if hasattr(formula, "evaluate"):  # already in another language, such as R's
        return formula
    # A dot leaves out the weight and cluster columns, whether given by name or as the column.
    names = (x if isinstance(x, str) else getattr(x, "name", None) for x in per_row.values())
    reserved = {name for name in names if isinstance(name, str)}
    parsed = PythonFormula.parse(formula, list(frame.columns), reserved)
    if bool(parsed.response) != has_response:
        wanted = (
            "a response, as in 'y ~ x1 + x2'" if has_response else "no response, as in '~ x1 + x2'"
        )
        raise InputError(f"The formula {formula!r} must have {wanted}.")
    if parsed.response and not parsed.response_variables:
        raise InputError(f"The response of {formula!r} must use a column.")
    right = {name for used in parsed.uses.values() for name in used}
    if parsed.response and right.issuperset(parsed.response_variables):
        raise InputError(
            f"{listing(parsed.response_variables)} is on both sides of {formula!r}. "
            "Drop it from the right."
        )
    for name in parsed.own_functions:
        first, *path = name.split(".")
        found = scope.get(first)
        for attribute in path:
            found = getattr(found, attribute, None)
        if (first in frame.columns and path) or not callable(found):
            raise unknown_function(name, "Define or import it where you call pycqr.")
        parsed.functions[name] = found
    return parsed


def _add_target(state: State, frame: pd.DataFrame, weights: Any) -> None:
    rows = _population(state, frame, "target", target_weights=weights)
    state.rows = replace(state.data, target=rows, target_index=frame.index)


def _add_unlabeled(state: State, frame: pd.DataFrame) -> None:
    weights = state.columns.get("survey_weights")
    if state.census["source"].has_design_weights and weights is None:
        raise InputError("With `unlabeled`, give `survey_weights` as a column of both frames.")
    rows = _population(state, frame, "unlabeled", survey_weights=weights)
    state.rows = replace(state.data, unlabeled=rows)


def _population(state: State, frame: pd.DataFrame, role: str, **weights: Any) -> Rows:
    selection = Selection(frame, role)
    cluster = state.columns.get("cluster")
    selection.attach(cluster=cluster if cluster in frame.columns else None, **weights)
    rows, state.census[role] = select_rows(state.design, selection, state.missing)
    if len(rows) < FEWEST_ROWS:
        raise InputError(
            f"`{role}` has {len(rows)} usable rows; describing a population takes at least "
            f"{FEWEST_ROWS}. To predict for a few rows, pass them to predict()."
        )
    return rows


def _require_rows(state: State, census: Census, dropped: str, has_response: bool) -> None:
    settings: Settings = state.settings
    rows, is_linear = census.used, settings.method == "linear"
    has = f"`data` has {rows:,} usable rows" + (f" (leaving out {dropped})" if dropped else "")
    fewest = len(state.design.column_names) + 1 if is_linear else FEWEST_ROWS
    if settings.weighting == "pretrain":
        fewest = max(fewest, FEWEST_ROWS)
    if rows < fewest:
        raise InputError(f"{has}; this model needs at least {fewest:,}.")
    if 0 < census.clusters < FEWEST_CLUSTERS:
        raise InputError(
            f"`cluster` has {census.clusters} groups; folds and standard errors need at least "
            f"{FEWEST_CLUSTERS}. To adjust for a few groups, put them in the formula."
        )
    extreme = max(state.levels, key=lambda tau: abs(tau - 0.5))
    needed = max(math.ceil(1 / min(extreme, 1 - extreme) - 1e-6), FEWEST_ROWS)
    if has_response and rows < needed:
        warn(
            f"{has}, too few to estimate tau = {extreme}: it takes at least {needed:,}.",
            DataWarning,
        )


def _refuse_aliased(state: State) -> None:
    aliased = models.linear_problem(state, np.ones(1)).aliased
    # A factor with one level has no contrasts, so its terms would vanish without a word.
    blocks = state.design.blocks.items()
    names = [x for x, block in blocks if len(block.column.levels) == 1 and not block.has_missing]
    names += np.array(state.design.column_names)[aliased].tolist()
    if names:
        raise InputError(
            f"{listing(names, 8)} is aliased: constant, or a linear combination of the terms "
            "before it, so its coefficient is not identified. Drop it from the formula."
        )
