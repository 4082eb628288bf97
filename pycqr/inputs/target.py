"""The target's rows, and the folds of the source that depend on them."""

from dataclasses import replace
from typing import Any

import pandas as pd

from pycqr.common.arrays import Ints
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.design.specification import Encoded
from pycqr.errors import InputError
from pycqr.inputs import arguments
from pycqr.inputs.call import later_selection, require_population
from pycqr.inputs.filling import filled_in
from pycqr.inputs.repeats import repeat_groups
from pycqr.inputs.samples import RowCounts, Sample, Samples
from pycqr.inputs.selection import select_rows
from pycqr.inputs.site_column import is_held_out_by_site
from pycqr.inputs.table_checks import refuse_grand_total, require_cells
from pycqr.inputs.tables import spread_out
from pycqr.inputs.treatment import arm_codes, assigned
from pycqr.models.registry import LEARNERS
from pycqr.nets.folds import assign_folds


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
    selection = later_selection(
        target, "target", columns, **{name: weights if frequencies is None else frequencies}
    )
    labels, design = selection.frame.index, source.design
    if frequencies is not None:
        selection.drop(selection.frame.isna().all(axis=1).to_numpy(), "nothing in them")
        selection.drop_unweighted()
        cell_counts = arguments.weights(selection.values[name], name)
        require_cells(selection.frame, cell_counts, design)
    if treatment := design.treatment:  # any arm will do until the rows are drawn out
        selection.frame = selection.frame.assign(**{treatment: arm_codes(source)[0][0]})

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
    require_population("target", counts)
    return replace(sample, labels=labels), counts


def for_margins(settings: Settings) -> Settings:
    """A ratio that is solved for, and not estimated, is used in full."""
    if settings.weighting == "known":
        raise InputError(
            "Margins set the density ratio, so `weights` cannot give it too. Pass design weights "
            "as `survey_weights`."
        )
    return replace(settings, temper=1.0) if settings.temper == "auto" else settings


def with_folds(
    samples: Samples, counts: RowCounts, settings: Settings, has_margins: bool
) -> tuple[Samples, RowCounts]:
    """The samples with all that the source's grouping owes to the target, and its counts."""
    source, target = samples.source.population, samples.population("target")
    groups = source.sampling.clusters
    if not counts.clusters:  # any that it has are the repeats found for an earlier target
        sides = _own_variables(source), target and _own_variables(target)
        groups = repeat_groups(*sides, settings.rng("repeats"))
        is_rq = not (target or has_margins or LEARNERS[settings.method].clusters_repeats)
        clusters = None if is_rq or counts.survey else groups
        if clusters is not source.sampling.clusters:
            source = source.sampled(clusters=clusters)
        count = 0 if groups is None else int(groups.max()) + 1
        counts = replace(counts, repeat_groups=count, clusters_repeats=clusters is not None)
    if is_held_out_by_site(source):
        groups = pd.factorize(source.site_codes)[0]  # as met, whatever their labels
    folds = _folds(len(source), groups, settings.folds(len(source)), settings)
    sample = replace(samples.source, population=source)
    return replace(samples, source=sample, folds=folds, fine_folds=None), counts


def _own_variables(rows: Population) -> Population:
    """Rows that share an offset or their site's constants do not repeat each other for that."""
    rows = rows.without_offset
    if not (rows.design.sites and (constants := rows.design.sites.constants)):
        return rows
    table = {name: x for name, x in rows.encoded.table.items() if name not in constants}
    return replace(rows, encoded=replace(rows.encoded, table=table))


def _folds(rows: int, groups: Ints | None, count: int, settings: Settings) -> Ints:
    count = min(count, rows if groups is None else int(groups.max()) + 1)
    return assign_folds(rows, count, groups, settings.rng("folds"))
