"""A fit as a default file holds it: without its rows, or anything about a cell of only a few."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags
from pycqr.design.cells import FEWEST_IN_CELL, MISSING, OTHER, Cells, usual_value
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.fit.arms import arms
from pycqr.fit.contrasts import compared
from pycqr.fit.keeping import StoredEstimates, answers_to_keep
from pycqr.fit.site_fit import later_readings, site_state
from pycqr.fit.state import Fit, RatioFit
from pycqr.inference.estimates import FEW_ROWS, Estimates, Tabulated
from pycqr.inference.pooling import Pooling
from pycqr.linear.null_space import NullSpace
from pycqr.questions.linear_effects import mean_differences
from pycqr.questions.parameters import COEFFICIENTS, EFFECTS, parameters_of
from pycqr.questions.shift_diagnostics import arm_diagnostics, diagnostics
from pycqr.questions.site_table import site_checks
from pycqr.storage.forgetting import Forgetting

_WEIGHTED = ["source", "weighted", "smd_before", "smd_after"]  # of a balance table's columns


def withheld(fit: Fit) -> Fit:
    """With its answers stored and its model whole, so that the rows can be left out of the file."""
    stored = _without_thin_balance(fit, answers_to_keep(fit))
    saved = _without_thin_sites(replace(fit, model=fit.model.completed(), stored=stored))
    if not (cells := _thin_cells(fit.source.without_offset)):
        return saved
    if not fit.learner.can_forget:
        raise InputError(
            f"Some levels have under {FEWEST_IN_CELL} rows, whose responses "
            f"{fit.learner.noun} could give away. Merge them, or save with include_data=True."
        )
    design = replace(saved.design, withheld=cells)
    forgetting = Forgetting.of(design, fit.source.encoded, fit.settings.rng("withheld"))
    stored, ratio, model = forgetting.applied((saved.stored, fit.ratio, saved.model))
    for name in stored.keys() & {COEFFICIENTS.name, EFFECTS.name}:
        stored[name] = tuple(_without_thin_terms(fit, name, x, forgetting) for x in stored[name])
    return replace(saved, design=design, ratio=ratio, model=model, stored=stored)


def refuse_thin_labelled(fit: RatioFit) -> None:
    """A site's readings from so few rows are those rows' own scores."""
    if (later := later_readings.stored(fit)) and later.counts.min() < FEWEST_IN_CELL:
        raise InputError(
            f"The fit was recalibrated on under {FEWEST_IN_CELL} rows of a site, whose responses a "
            "file could give away. Use more rows, or save with include_data=True."
        )


def _without_thin_sites(fit: Fit) -> Fit:
    sites, state, checks = fit.design.sites, site_state.stored(fit), site_checks.stored(fit)
    if not (sites and state and checks and (is_thin := checks.rows < FEWEST_IN_CELL).any()):
        return fit
    thin, counts, effects = sites.places[is_thin], checks.rows[is_thin], state.effects

    def of_others(values: dict[float, float]) -> dict[float, float]:
        return pd.Series(values, dtype=float).drop(thin, errors="ignore").to_dict()

    def without(pooling: Pooling) -> Pooling:
        rows = int(counts[np.isin(thin, pooling.readings.places)].sum())
        return pooling.without(thin, keeps_total=rows >= FEWEST_IN_CELL)

    effects = replace(
        effects,
        poolings=tuple(map(without, effects.poolings)),
        pivots=of_others(effects.pivots),
        absorbed=tuple(map(of_others, effects.absorbed)),
    )
    losses, coverages = np.where(is_thin, np.nan, [checks.losses, checks.coverages])
    stored = fit.stored | {
        site_state.name: replace(state, effects=effects),
        site_checks.name: replace(checks, losses=losses, coverages=coverages),
    }
    sites = replace(sites, withheld=tuple(thin.tolist()))
    return replace(fit, design=replace(fit.design, sites=sites), stored=stored)


def _thin_cells(source: Population) -> tuple[Cells, ...]:
    """Of each block, and of the blocks with levels that a term crosses."""
    blocks, crossed = source.encoded.blocks, [[label] for label in source.encoded.blocks]
    with_levels = {
        k
        for k, x in blocks.items()
        if isinstance(x, pd.Categorical) or not np.isnan(usual_value(x))
    }
    for term in source.design.terms:
        labels = sorted(with_levels.intersection(part.block for part in term.parts))
        crossed += [labels] if labels and labels not in crossed else []
    return tuple(cells for labels in crossed if (cells := Cells.thin(blocks, labels)).codes)


def _thin_codes(rows: Population) -> dict[str, list[int]]:
    """Of each raw variable."""
    table = rows.encoded.table
    return {name: [code for (code,) in Cells.thin(table, [name]).codes] for name in table}


def _without_thin_terms(
    fit: Fit, name: str, saved: StoredEstimates, forgetting: Forgetting
) -> StoredEstimates:
    estimates = saved.estimates
    if name == COEFFICIENTS.name:
        null = forgetting.of_formula
        return replace(saved, estimates=_blanked(estimates, null.columns, null))
    if not estimates.terms:
        return saved
    if parameters_of(fit).are_coefficients:
        functions = mean_differences(fit)
        is_thin = forgetting.of_formula.moves(np.nan_to_num(functions))
    else:
        thin, contrasts = _thin_codes(fit.source), map(compared(fit).__getitem__, estimates.terms)
        is_thin = np.array(
            [not {0, code or OTHER}.isdisjoint(thin[variable]) for variable, code in contrasts]
        )
    return replace(saved, estimates=_blanked(estimates, is_thin, None))


def _blanked(estimates: Estimates, terms: Flags, null: NullSpace | None) -> Estimates:
    """Coefficients keep as much of their covariance as the bands of other rows need."""
    covariance, notes = estimates.covariance, estimates.note_table
    assert isinstance(covariance, Tabulated)
    variances, across = (
        x if x is None else np.where(terms, np.nan, x)
        for x in (covariance.variances, covariance.across)
    )
    within, whole = covariance.within, covariance.whole
    if null:
        within, whole = (
            x if x is None else null.removed(null.removed(x, -1), -2) for x in (within, whole)
        )
    else:
        within, whole = (
            x if x is None else np.where(terms[:, None] | terms, np.nan, x) for x in (within, whole)
        )
    assert variances is not None
    return replace(
        estimates,
        values=np.where(terms[:, None], np.nan, estimates.values),
        covariance=Tabulated(variances, across, within, whole),
        notes=np.where(terms[:, None] & (notes == ""), FEW_ROWS, notes),
    )


def _without_thin_balance(fit: Fit, stored: dict[str, Any]) -> dict[str, Any]:
    """A thin level's weighted share is its rows' own weight."""
    whole = diagnostics(fit).balance.copy()
    whole.loc[whole.index.isin(_thin_means(fit.source)), _WEIGHTED] = np.nan
    stored = {**stored, diagnostics.name: replace(diagnostics(fit), balance=whole)}
    if (of_arms := arm_diagnostics(fit)) is None:
        return stored
    by_arm = of_arms.balance.copy()
    for arm in arms(fit):
        is_thin = by_arm["variable"].isin(_thin_means(arm.fit.source))
        by_arm.loc[is_thin & (by_arm["arm"] == arm.label), _WEIGHTED] = np.nan
    return {**stored, arm_diagnostics.name: replace(of_arms, balance=by_arm)}


def _thin_means(rows: Population) -> list[str]:
    """As a balance table labels them."""
    labels = []
    for name, codes in _thin_codes(rows).items():
        levels, values = rows.design.variables[name].levels, rows.encoded.table[name]
        if codes and isinstance(values, pd.Categorical) and np.ptp(rows.weights):
            # Shares add up to one, so the smallest of the others goes too.
            others = pd.Series(values.codes).value_counts().drop(codes).index[-1:]
            codes = [*codes, *others]
        for code in codes:
            level = "missing" if code == MISSING else levels[code] if levels else None
            labels.append(name if level is None else f"{name}[{level}]")
    return labels
