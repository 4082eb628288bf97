"""From the arguments of a call to samples that are checked and ready to train on."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints, Taus
from pycqr.common.memo import Memo
from pycqr.common.settings import Settings
from pycqr.design.expressions import unknown_function
from pycqr.design.formulas import Formula, PythonFormula
from pycqr.design.frames import as_frame, listing, snapshot
from pycqr.design.margins import Margins
from pycqr.design.population import Population
from pycqr.design.references import with_chosen_references
from pycqr.design.specification import Encoded
from pycqr.errors import DataWarning, InputError, warn
from pycqr.inputs import arguments
from pycqr.inputs.filling import filled_in
from pycqr.inputs.known_weights import require_ratio
from pycqr.inputs.repeats import repeat_groups
from pycqr.inputs.samples import RowCounts, Sample, Samples
from pycqr.inputs.selection import Selection, select_rows, select_source
from pycqr.inputs.table_checks import refuse_grand_total, require_cells
from pycqr.inputs.tables import spread_out
from pycqr.inputs.treatment import arms, assigned, treated, with_treatment
from pycqr.models.learner import FEWEST_ROWS
from pycqr.models.registry import LEARNERS
from pycqr.nets.folds import assign_folds

FEWEST_CLUSTERS = 5


@dataclass(frozen=True)
class Call:
    settings: Settings
    samples: Samples
    counts: dict[str, RowCounts]  # for "source", and for "target" and "unlabeled" if given
    columns: dict[str, str]  # the arguments that were given as column names
    known_weights: Floats | None
    weight_function: Callable[..., Any] | None
    margins: Margins | None = None  # the target, if it has no rows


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
    **choices: Any,
) -> Call:
    """`scope` is where the user's own functions are looked up."""
    frame = as_frame(data, "data")
    settings = arguments.settings(
        weights=weights, has_target=target is not None, columns=frame.columns, **choices
    )
    of_target = {"target_weights": target_weights, "target_counts": target_counts}
    margins = target if isinstance(target, Margins) else None
    if margins:
        target, settings = None, for_margins(settings)
    require_target_rows(target, unlabeled=unlabeled, **of_target)

    known = weights if settings.weighting == "known" else None
    per_row = {"weights": known, "survey_weights": survey_weights, "cluster": cluster}
    given = per_row | of_target
    columns = named_columns(per_row, frame)
    if target is not None:
        target = as_frame(target, "target")
        columns |= named_columns(of_target, target)
    formula = read_formula(formula, frame, given, scope, has_response)
    if treatment is not None:
        formula = with_treatment(formula, frame, treatment)
    weight_function = known if callable(known) else None
    if weight_function:
        per_row["weights"] = call_weights(weight_function, frame)

    selection, counts = Selection(frame, "data"), {}
    selection.attach(**per_row)
    sample, counts["source"] = select_source(formula, selection, settings.missing)
    if not sample.population.design.blocks:  # then the weighted sample quantiles are exact
        temper = 1.0 if settings.temper == "auto" else settings.temper
        settings = replace(settings, method="linear", temper=temper)
    limits = arguments.bounds(bounds, sample.population.response)
    settings = replace(settings, bounds=limits, are_bounds_given=not isinstance(bounds, str))
    learner = LEARNERS[settings.method]
    source = sample.population if treatment is None else treated(sample.population, treatment)
    source = with_chosen_references(learner.prepare(source.bounded(limits)))
    known_weights = selection.weights("weights")
    _require_rows(settings, learner.fewest_rows(source), counts["source"], selection, has_response)

    others: dict[str, Sample] = {}
    if target is not None:
        others["target"], counts["target"] = read_target(
            source, settings, columns, target, target_weights, target_counts
        )
    if unlabeled is not None:
        column = columns.get("survey_weights")
        if counts["source"].has_design_weights and column is None:
            raise InputError("With `unlabeled`, give `survey_weights` as a column of both frames.")
        more = _selection(unlabeled, "unlabeled", columns, survey_weights=column)
        if treatment is not None:
            more.frame[treatment] = arms(source)[0][0]
        others["unlabeled"], counts["unlabeled"] = select_rows(
            source.design, more, settings.missing
        )
        others["unlabeled"] = replace(others["unlabeled"], labels=None)
        _require_population("unlabeled", counts["unlabeled"])
    aimed = others["target"].population if others else None
    if aimed and known_weights is not None and isinstance(choices["temper"], str):
        require_ratio(known_weights, source, aimed)

    if has_response:
        learner.check(source)
    frames = Memo(source=snapshot(frame))
    frames["target"] = snapshot(target) if aimed else None
    unfolded = Samples(
        replace(sample, population=source), np.empty(0, int), None, frames=frames, **others
    )
    samples, counts["source"] = with_folds(unfolded, counts["source"], settings, bool(margins))
    return Call(settings, samples, counts, columns, known_weights, weight_function, margins)


def with_folds(
    samples: Samples, counts: RowCounts, settings: Settings, has_margins: bool
) -> tuple[Samples, RowCounts]:
    """The samples with all that the source's grouping owes to the target, and its counts."""
    source, target = samples.source.population, samples.population("target")
    groups = source.sampling.clusters
    if not counts.clusters:  # any that it has are the repeats found for an earlier target
        groups = repeat_groups(source, target, settings.rng("repeats"))
        is_rq = not (target or has_margins or LEARNERS[settings.method].clusters_repeats)
        clusters = None if is_rq else groups
        if clusters is not source.sampling.clusters:
            source = source.sampled(clusters=clusters)
        count = 0 if groups is None else int(groups.max()) + 1
        counts = replace(counts, repeat_groups=count, clusters_repeats=clusters is not None)
    folds = _folds(len(source), groups, settings.folds(len(source)), settings)
    # A fit to the target's region has few rows, and so needs as many folds as a small sample.
    is_coarse = target and settings.folds(len(source)) < settings.folds(0)
    fine_folds = _folds(len(source), groups, settings.folds(0), settings) if is_coarse else None
    sample = replace(samples.source, population=source)
    return replace(samples, source=sample, folds=folds, fine_folds=fine_folds), counts


def named_columns(per_row: Mapping[str, Any], frame: pd.DataFrame) -> dict[str, str]:
    """The arguments that are columns, by name or as `frame[name]`. Later frames may have them."""
    columns = {}
    for argument, given in per_row.items():
        if isinstance(given, str):
            columns[argument] = given
        elif isinstance(given, pd.Series) and given.equals(frame.get(str(given.name))):
            columns[argument] = str(given.name)
    return columns


def for_margins(settings: Settings) -> Settings:
    """A ratio that is solved for, and not estimated, is used in full."""
    if settings.weighting == "known":
        raise InputError(
            "Margins set the density ratio, so `weights` cannot give it too. Pass design weights "
            "as `survey_weights`."
        )
    return replace(settings, temper=1.0) if settings.temper == "auto" else settings


def require_target_rows(target: Any, **given: Any) -> None:
    for name, value in given.items():
        if value is not None and target is None:
            raise InputError(
                f"`{name}` serves to estimate the density ratio, so it needs `target`, as rows."
            )


def read_target(
    source: Population,
    settings: Settings,
    columns: dict[str, str],
    target: Any,
    weights: Any,
    frequencies: Any,
) -> tuple[Sample, RowCounts]:
    if weights is not None and frequencies is not None:
        raise InputError(
            "Give `target_weights` for a sample or `target_counts` for a table, not both."
        )
    name = "target_weights" if frequencies is None else "target_counts"
    selection = _selection(
        target, "target", columns, **{name: weights if frequencies is None else frequencies}
    )
    labels, design = selection.frame.index, source.design
    if frequencies is not None:
        selection.drop(selection.frame.isna().all(axis=1).to_numpy(), "nothing in them")
        selection.drop_unweighted()
        cell_counts = arguments.weights(selection.values[name], name)
        require_cells(selection.frame, cell_counts, design)
    if treatment := design.treatment:  # any arm will do until the rows are drawn out
        selection.frame = selection.frame.assign(**{treatment: arms(source)[0][0]})

    def fill(encoded: Encoded) -> Encoded:
        if (given := selection.weights("target_weights")) is not None:
            refuse_grand_total(selection.frame, given, ~design.answerable(encoded))
        return filled_in(encoded, source, settings.rng("fill"))

    sample, counts = select_rows(design, selection, settings.missing, fill=fill)
    if (cells := selection.weights("target_counts")) is not None:
        sample, counts = spread_out(sample, counts, cells, source)
    if treatment:
        rows, shares = sample.population, source.weights / source.weights.sum()
        donors = settings.rng("arms").choice(len(source), len(rows), p=shares)
        sample = replace(sample, population=assigned(rows, source, donors))
    _require_population("target", counts)
    return replace(sample, labels=labels), counts


def _selection(data: Any, role: str, columns: dict[str, str], **weights: Any) -> Selection:
    selection, cluster = Selection(as_frame(data, role), role), columns.get("cluster")
    selection.attach(cluster=cluster if cluster in selection.frame.columns else None, **weights)
    return selection


def _require_population(role: str, counts: RowCounts) -> None:
    if counts.size < FEWEST_ROWS:
        raise InputError(
            f"`{role}` has {counts.size} usable rows; describing a population takes at least "
            f"{FEWEST_ROWS}. To predict for a few rows, pass them to predict(). For the cells of a "
            "frequency table, give `target_counts`."
        )


def _folds(rows: int, groups: Ints | None, count: int, settings: Settings) -> Ints:
    count = min(count, rows if groups is None else int(groups.max()) + 1)
    return assign_folds(rows, count, groups, settings.rng("folds"))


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
        found = scope.get(first)
        for attribute in path:
            found = getattr(found, attribute, None)
        if (first in frame.columns and path) or not callable(found):
            raise unknown_function(name, "Define or import it where you call pycqr.")
        parsed.functions[name] = found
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
        warn_of_thin_tails(settings.taus, rows, has)


def warn_of_thin_tails(taus: Taus, rows: int, has: str) -> None:
    extreme = max(taus, key=lambda tau: abs(tau - 0.5))
    needed = max(math.ceil(1 / min(extreme, 1 - extreme) - 1e-6), FEWEST_ROWS)
    if rows < needed:
        warn(
            f"{has}, too few to estimate tau = {extreme}: it takes at least {needed:,}.",
            DataWarning,
        )
