"""Means, shares, tails and inequality over a population, and their differences between arms."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.common.fields import table
from pycqr.design.cells import FEWEST_IN_CELL
from pycqr.errors import InputError
from pycqr.fit.arms import Arm, arms
from pycqr.fit.distributions import assumed_groups, distributions
from pycqr.fit.groups import Groups
from pycqr.fit.keeping import KEPT_CONFIDENCES, KeptTables, declining
from pycqr.fit.row_functions import row_function
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Distribution
from pycqr.inference.measured import Measured
from pycqr.inference.measuring import Measures
from pycqr.inference.tails import rows_in_tail
from pycqr.inputs.statistic_choice import Asked
from pycqr.questions.long_tables import with_reach_notes
from pycqr.questions.quantile_effects import arm_contrasts
from pycqr.questions.site_warnings import read_population_groups
from pycqr.response.latent_scale import UNBOUNDED

_MOST_KEPT_TAUS = 19
STORED_FORM = table(
    "term statistic at estimate std_error conf_low conf_high p_value confidence", "term statistic"
)


def statistics_table(fit: Fit, asked: Asked, confidence: float, by: Any) -> pd.DataFrame:
    """With a treatment, a column of its name says under which arm."""
    groups = None if by is None else read_population_groups(fit, by)
    rows = with_reach_notes(
        fit, _table(fit, asked, confidence, groups, False).drop(columns="p_value")
    )
    name = fit.design.treatment
    rows = (
        rows.rename(columns={"term": "arm" if name in rows else name})
        if name
        else rows.drop(columns="term")
    )
    return groups.lead(rows, assumed_groups(fit, groups)) if groups else rows


def treatment_effects_table(fit: Fit, asked: Asked, confidence: float, by: Any) -> pd.DataFrame:
    if fit.design.treatment is None:
        raise InputError(
            "Treatment effects compare arms: fit with `treatment`, the name of their column."
        )
    groups = None if by is None else read_population_groups(fit, by)
    rows = with_reach_notes(fit, _table(fit, asked, confidence, groups, True))
    if not groups:
        return rows
    lacks = assumed_groups(fit, groups)
    return groups.lead(rows, lacks[:, :1] | lacks[:, 1:])


def measured(
    fit: Fit, asked: Asked, distribution: Distribution, arm: Arm | None = None
) -> Measured:
    scale = asked.scale(fit.source.response.extremes, fit.settings.bounds)
    functions = [row_function(fit, arm, distribution, *x) for x in asked.functions.items()]
    return Measures(asked.statistics, scale, functions, asked.bounds(fit.settings.bounds)).of(
        distribution
    )


def by_term(
    fit: Fit, asked: Asked, groups: Groups | None, is_contrast: bool
) -> Iterator[tuple[dict[str, Measured], int]]:
    """Under each arm or for each contrast, for as many groups at a time as memory allows."""
    every = arms(fit) or (None,)
    by_arm = (distributions(fit, arm, groups, len(asked.labels)) for arm in every)
    for parts in zip(*by_arm, strict=True):
        each = [measured(fit, asked, x, arm) for (x, _), arm in zip(parts, every, strict=True)]
        if is_contrast:
            yield (
                {k: Measured.combined(x, each) for k, x in arm_contrasts(fit).items()},
                parts[0][1],
            )
        else:
            yield (
                {arm.label if arm else "": x for arm, x in zip(every, each, strict=True)},
                parts[0][1],
            )


def long_table(
    fit: Fit, asked: Asked, terms: dict[str, Measured], confidence: float, is_difference: bool
) -> pd.DataFrame:
    """By group, then term, then statistic."""
    is_share = (asked.labels["statistic"] == "share_below").to_numpy()

    def columns(x: Measured) -> Floats:
        ends = x.values, *x.limits(confidence, is_share, is_difference)
        values, low, high = ends if is_difference else np.clip(ends, *_bounds(fit, asked))
        p_values = x.p_values(is_share) if is_difference else np.nan * values
        values, errors, p_values = np.where(x.is_past, np.nan, [values, x.std_errors, p_values])
        return np.stack([values, errors, low, high, p_values], axis=2)

    stacked = np.stack([columns(x) for x in terms.values()], axis=1)
    names = ["estimate", "std_error", "conf_low", "conf_high", "p_value"]
    rows = pd.DataFrame(stacked.reshape(-1, len(names)), columns=names)
    labels = pd.DataFrame({"term": pd.Series(list(terms), dtype="str")}).merge(
        asked.labels, how="cross"
    )
    return pd.concat(
        [labels.iloc[np.resize(labels.index, len(rows))].reset_index(drop=True), rows], axis=1
    )


def standard_choice(fit: Fit) -> Asked:
    """What a file keeps: all that needs no argument but the fitted levels."""
    # A shortfall over a few rows, or the step between two close ones, gives those rows' responses.
    taus, rows = np.array(fit.taus), fit.counts["source"].effective
    is_kept = (rows_in_tail(rows, taus) >= FEWEST_IN_CELL) & (
        np.diff(taus, prepend=0) * rows >= FEWEST_IN_CELL
    )
    return Asked.read(
        shortfall=taus[is_kept][:_MOST_KEPT_TAUS] if is_kept.any() else None, inequality=True
    )


def from_file(stored: pd.DataFrame | None, asked: Asked, confidence: float) -> pd.DataFrame | None:
    if stored is None or not asked.is_plain:
        return None
    wanted = stored[["term"]].drop_duplicates().merge(asked.labels, how="cross")
    rows = wanted.merge(stored[stored["confidence"] == confidence]).drop(columns="confidence")
    return rows if len(rows) == len(wanted) else None


def at_kept_confidences(fit: Fit, terms: dict[str, Measured], is_difference: bool) -> pd.DataFrame:
    asked = standard_choice(fit)
    tables = [
        long_table(fit, asked, terms, x, is_difference).assign(confidence=x)
        for x in KEPT_CONFIDENCES
    ]
    return pd.concat(tables, ignore_index=True)


def _to_keep(is_contrast: bool, fit: Fit) -> pd.DataFrame | None:
    if is_contrast and not fit.design.treatment:
        return None
    terms, _ = next(by_term(fit, standard_choice(fit), None, is_contrast))
    return at_kept_confidences(fit, terms, is_contrast)


_KEPT: dict[bool, KeptTables[pd.DataFrame | None]] = {
    is_contrast: KeptTables(name, STORED_FORM, partial(_to_keep, is_contrast), of_population=True)
    for is_contrast, name in ((False, "population statistics"), (True, "treatment effects"))
}


def _table(
    fit: Fit, asked: Asked, confidence: float, groups: Groups | None, is_contrast: bool
) -> pd.DataFrame:
    if (
        not groups
        and (rows := from_file(_KEPT[is_contrast].stored(fit), asked, confidence)) is not None
    ):
        return rows
    with declining(_KEPT[is_contrast].name):
        tables = [
            long_table(fit, asked, terms, confidence, is_contrast)[
                : count * len(terms) * len(asked.labels)
            ]
            for terms, count in by_term(fit, asked, groups, is_contrast)
        ]
    return pd.concat(tables, ignore_index=True)


def _bounds(fit: Fit, asked: Asked) -> Floats:
    """The least and the greatest that each statistic can be."""
    own = asked.bounds(fit.settings.bounds)
    bounds = [x.bounds or own for x in asked.statistics] + [UNBOUNDED] * len(asked.functions)
    return np.transpose(bounds)
