"""The tables of the process plot: each term across levels, beside its linear rivals."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Taus
from pycqr.design.frames import listing, suggestion
from pycqr.errors import InputError
from pycqr.fit.site_clusters import across_sites
from pycqr.fit.state import Fit
from pycqr.inference.tails import rows_in_tail
from pycqr.inputs import arguments
from pycqr.questions import linear_rivals
from pycqr.questions.long_tables import as_table
from pycqr.questions.parameters import (
    DEFAULT_ERRORS,
    AverageEffects,
    parameter_estimates,
    parameters_of,
)
from pycqr.report.tables.overview import population
from pycqr.report.tables.records import ProcessData

_ROWS_IN_TAIL = 3  # at the outermost tau that is drawn unasked; the quartiles always are
_USUAL_PANELS, _MOST_PANELS = 36, 100


def process_data(
    fit: Fit, *, terms: Any = None, tau: Any = None, level: float = 0.95, simultaneous: bool = False
) -> ProcessData:
    confidence = arguments.probability(level, "level")
    taus = _grid(len(fit.source)) if tau is None else arguments.taus(tau)
    kind = parameters_of(fit)
    names, is_linear = kind.terms(), kind.are_coefficients
    chosen = names[:_USUAL_PANELS] if terms is None else _chosen(terms, names)
    if isinstance(kind, AverageEffects) and len(chosen) < len(names):
        parameters = across_sites(fit, lambda x: AverageEffects(x).of_terms(taus, tuple(chosen)))
    else:
        parameters = parameter_estimates(fit, taus, DEFAULT_ERRORS)
    estimates = as_table(parameters, confidence)
    if arguments.choice(simultaneous, "simultaneous", [False, True]):
        estimates["band_low"], estimates["band_high"] = map(np.ravel, parameters.band(confidence))

    captions = [] if is_linear else [f"Effects are averaged over {population(fit)}."]
    if terms is None and len(names) > len(chosen):
        captions.append(f"The first {len(chosen)} of {len(names):,} terms are shown.")
    linear = estimates.iloc[:0][["term", "tau", "estimate"]]
    mean = estimates.iloc[:0]
    is_censored = bool(fit.counts["source"].censored)
    if is_censored:  # which least squares cannot allow for
        captions.append("Levels that follow-up does not reach are left out.")
    elif is_linear:
        mean = as_table(linear_rivals.mean_coefficients(fit), confidence)
    elif linear_rivals.are_affordable(fit):
        values, rival = linear_rivals.rival_effects(fit, taus)
        values = values[[names.index(term) for term in parameters.terms]]
        # Where the network has no estimate, a linear one would be just as arbitrary.
        known = estimates["estimate"].notna()
        linear = estimates[["term", "tau"]].assign(estimate=values.ravel())[known]
        mean = as_table(rival, confidence)
        mean = mean[mean["term"].isin(linear["term"])]
    else:
        captions.append("The design is too wide to overlay linear fits.")

    def selected(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["term"].isin(chosen)].reset_index(drop=True)

    response = fit.design.formula.response
    return ProcessData(
        tuple(chosen),
        selected(estimates),
        selected(linear),
        selected(mean[["term", "estimate", "conf_low", "conf_high"]]),
        confidence,
        label="Linear quantile regression"
        if is_linear
        else fit.learner.noun.split(" ", 1)[-1].capitalize(),
        y_label=f"Coefficient for {response}" if is_linear else f"Effect on {response}",
        caption=" ".join(captions),
    )


def _grid(rows: int) -> Taus:
    """Coarser where each level is costly, and short of the tails that a few rows cannot reach."""
    grid = np.arange(1, 20) / 20 if rows <= 50_000 else np.r_[0.05, np.arange(1, 10) / 10, 0.95]
    return arguments.taus(grid[rows_in_tail(rows, grid) >= min(_ROWS_IN_TAIL, rows / 4)])


def _chosen(terms: Any, names: list[str]) -> list[str]:
    """A factor's name stands for all of its contrasts."""
    chosen: dict[str, None] = {}
    for term in terms if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]:
        matches = [term] if term in names else [x for x in names if x.startswith(f"{term}[")]
        if not matches:
            raise InputError(
                f"There is no term {term!r}.{suggestion(str(term), names)} "
                f"The terms are {listing(names, 12)}."
            )
        chosen |= dict.fromkeys(matches)
    if not 0 < len(chosen) <= _MOST_PANELS:
        raise InputError(f"`terms` must name 1 to {_MOST_PANELS} terms, not {len(chosen):,}.")
    return list(chosen)
