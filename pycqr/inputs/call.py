"""From the arguments of a call to samples that are checked and ready to train on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.common.memo import Memo
from pycqr.common.settings import Settings
from pycqr.design.expressions import unknown_function
from pycqr.design.formulas import Formula, PythonFormula
from pycqr.design.frames import as_frame, listing, snapshot
from pycqr.design.margins import Margins
from pycqr.design.references import with_chosen_references
from pycqr.errors import DataWarning, InputError, warn
from pycqr.inference.tails import rows_in_tail
from pycqr.inputs import arguments
from pycqr.inputs.offset_masses import allowing_for_masses
from pycqr.inputs.samples import RowCounts, Samples
from pycqr.inputs.selection import Selection, select_rows, select_source
from pycqr.inputs.site_column import refuse_in_formula, site_argument, with_sites
from pycqr.inputs.surveys import Survey
from pycqr.inputs.treatment import arm_codes, treated, with_treatment
from pycqr.models.follow_up import followed_up
from pycqr.models.learner import FEWEST_ROWS
from pycqr.models.registry import LEARNERS

FEWEST_CLUSTERS = 5


@dataclass(frozen=True)
class Call:
    """A checked source, which waits for its target."""

    settings: Settings
    samples: Samples
    counts: dict[str, RowCounts]  # for "source", and for "unlabeled" if given
    columns: dict[str, str]  # the arguments that were given as column names
    known_weights: Floats | None = None
    weight_function: Callable[..., Any] | None = None


def read_call(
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
    target_counts: Any,
    cluster: Any,
    bounds: Any = None,
    treatment: Any = None,
    site: Any = None,
    period: Any = None,
    **choices: Any,
) -> Call:
    """`scope` is where the user's own functions are looked up. The target is not read yet."""
    frame = as_frame(data, "data")
    settings = arguments.settings(
        weights=weights, has_target=target is not None, columns=frame.columns, **choices
    )
    of_target = {"target_weights": target_weights, "target_counts": target_counts}
    require_target_rows(target, unlabeled=unlabeled, **of_target)
    known = weights if settings.weighting == "known" else None
    per_row = {"weights": known, "survey_weights": survey_weights, "cluster": cluster}
    sites = site_argument(site, period, frame)
    given = per_row | of_target | sites | design_columns(data)
    columns = named_columns(per_row | sites, frame)
    formula = read_formula(formula, frame, given, scope, has_response)
    if treatment is not None:
        formula = with_treatment(formula, frame, treatment)
    refuse_in_formula(formula, sites)
    weight_function = known if callable(known) else None
    if weight_function:
        per_row["weights"] = call_weights(weight_function, frame)

    selection, counts = Selection(frame, "data"), {}
    selection.attach(**per_row)
    selection.follow(data, "survey_weights")
    sample, counts["source"] = select_source(formula, selection, settings.missing)
    source = allowing_for_masses(with_sites(sample, frame, sites), settings.method == "linear")
    if not source.design.covariate_blocks:  # then the weighted sample quantiles are exact
        temper = 1.0 if settings.temper == "auto" else settings.temper
        settings = replace(settings, method="linear", temper=temper)
    limits = arguments.bounds(bounds, source.response)
    settings = replace(settings, bounds=limits, are_bounds_given=not isinstance(bounds, str))
    learner = LEARNERS[settings.method]
    source = source if treatment is None else treated(source, treatment)
    source = with_chosen_references(learner.prepare(source.bounded(limits)))
    known_weights = selection.weights("weights")
    _require_rows(settings, learner.fewest_rows(source), counts["source"], selection, has_response)

    more_rows = None
    if unlabeled is not None:
        column = columns.get("survey_weights")
        if (
            counts["source"].has_design_weights
            and column is None
            and not isinstance(unlabeled, Survey)
        ):
            raise InputError("With `unlabeled`, give `survey_weights` as a column of both frames.")
        more = later_selection(unlabeled, "unlabeled", columns, survey_weights=column)
        if treatment is not None:
            more.frame[treatment] = arm_codes(source)[0][0]
        more_rows, counts["unlabeled"] = select_rows(source.design, more, settings.missing)
        more_rows = replace(more_rows, labels=None)
        require_population("unlabeled", counts["unlabeled"])
    if has_response:
        learner.check(source := followed_up(source))
    sample, frames = replace(sample, population=source), Memo(source=snapshot(frame))
    samples = Samples(sample, np.empty(0, int), unlabeled=more_rows, frames=frames)
    return Call(settings, samples, counts, columns, known_weights, weight_function)


def named_columns(per_row: Mapping[str, Any], frame: pd.DataFrame) -> dict[str, str]:
    """The arguments that are columns, by name or as `frame[name]`. Later frames may have them."""
    columns = {}
    for argument, given in per_row.items():
        if isinstance(given, str):
            columns[argument] = given
        elif isinstance(given, pd.Series) and given.equals(frame.get(str(given.name))):
            columns[argument] = str(given.name)
    return columns


def design_columns(data: Any) -> dict[str, str]:
    """A survey's own, as arguments that name them."""
    return {f"design {x}": x for x in data.design_columns} if isinstance(data, Survey) else {}


def require_target_rows(target: Any, **given: Any) -> None:
    for name, value in given.items():
        if value is not None and (target is None or isinstance(target, Margins)):
            raise InputError(
                f"`{name}` serves to estimate the density ratio, so it needs `target`, as rows."
            )


def later_selection(data: Any, role: str, columns: dict[str, str], **weights: Any) -> Selection:
    selection, cluster = Selection(as_frame(data, role), role), columns.get("cluster")
    selection.attach(cluster=cluster if cluster in selection.frame.columns else None, **weights)
    selection.follow(data, "target_weights" if role == "target" else "survey_weights")
    return selection


def require_population(role: str, counts: RowCounts) -> None:
    if counts.size < FEWEST_ROWS:
        raise InputError(
            f"`{role}` has {counts.size} usable rows; describing a population takes at least "
            f"{FEWEST_ROWS}. To predict for a few rows, pass them to predict(). For the cells of a "
            "frequency table, give `target_counts`."
        )


def call_weights(function: Callable[..., Any], frame: pd.DataFrame) -> Any:
    try:
        return function(frame.copy(deep=False))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The `weights` function failed on the frame: {error!r}") from error


def read_formula(
    formula: Any,
    frame: pd.DataFrame,
    per_row: Mapping[str, Any],
    scope: Mapping[str, Any],
    has_response: bool,
) -> Formula:
    if hasattr(formula, "evaluate"):  # already in another language, such as R's
        return formula
    # A dot leaves out the weight and cluster columns, whether given by name or as the column.
    reserved = set(named_columns(per_row, frame).values())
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
        function = scope.get(first)
        for attribute in path:
            function = getattr(function, attribute, None)
        if (first in frame.columns and path) or not callable(function):
            raise unknown_function(name, "Define or import it where you call pycqr.")
        parsed.functions[name] = function
    return parsed


def _require_rows(
    settings: Settings, fewest: int, counts: RowCounts, selection: Selection, has_response: bool
) -> None:
    rows, dropped = counts.used, selection.describe()
    has = f"`data` has {rows:,} usable rows" + (f" (leaving out {dropped})" if dropped else "")
    if settings.weighting == "pretrain":
        fewest = max(fewest, FEWEST_ROWS)
    if rows < fewest:
        raise InputError(f"{has}; this model needs at least {fewest:,}.")
    if 0 < counts.clusters < FEWEST_CLUSTERS:
        raise InputError(
            f"`cluster` has {counts.clusters} groups; folds and standard errors need at least "
            f"{FEWEST_CLUSTERS}. To adjust for a few groups, put them in the formula."
        )
    if has_response:
        warn_of_thin_tails(settings.taus, counts, has)


def warn_of_thin_tails(taus: Taus, counts: RowCounts, has: str) -> None:
    rows = counts.effective
    has += f", worth {rows:,.0f} under their weights" if counts.worth else ""
    extreme = max(taus, key=lambda tau: abs(tau - 0.5))
    if rows < FEWEST_ROWS or rows_in_tail(rows, extreme) < 1:
        needed = max(math.ceil(1 / min(extreme, 1 - extreme) - 1e-6), FEWEST_ROWS)
        warn(
            f"{has}, too few to estimate tau = {extreme}: it takes at least {needed:,}.",
            DataWarning,
        )
