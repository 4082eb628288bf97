"""The tables of the process plot: each term across levels, beside its linear rivals."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from pycqr import arguments
from pycqr.analysis import contrasts, effects, models, weighting
from pycqr.analysis.state import Levels, State, degrees_of_freedom, linear_design, scratch
from pycqr.arrays import Floats
from pycqr.design.frames import listing, suggestion
from pycqr.errors import InputError
from pycqr.estimation.linear import LinearProblem
from pycqr.inference import sandwich
from pycqr.inference.estimates import Estimates
from pycqr.presentation.overview import population
from pycqr.report.plot_tables import ProcessData

_USUAL_PANELS, _MOST_PANELS = 36, 100
_MOST_RIVAL_COLUMNS = 500  # a wider linear model would cost far more than the network did


def process_data(
    state: State, *, terms: Any = None, tau: Any = None, level: float = 0.95
) -> ProcessData:
    confidence = arguments.probability(level, "level")
    levels = _grid(len(state.data.source)) if tau is None else arguments.levels(tau)
    is_linear = state.settings.method == "linear"
    names = state.design.column_names if is_linear else list(contrasts.compared(state))
    chosen = names[:_USUAL_PANELS] if terms is None else _chosen(terms, names)
    found = effects.parameters(state, levels, effects.DEFAULT_ERRORS)
    estimates = effects.as_table(found, confidence)

    captions = [] if is_linear else [f"Effects are averaged over {population(state)}."]
    if terms is None and len(names) > len(chosen):
        captions.append(f"The first {len(chosen)} of {len(names):,} terms are shown.")
    linear = estimates.iloc[:0][["term", "tau", "estimate"]]
    mean = estimates.iloc[:0]
    if is_linear:
        problem = models.linear_problem(state)
        mean = effects.as_table(
            _least_squares(state, problem, problem.transform, names), confidence
        )
    elif len(linear_design(state).column_names) <= _MOST_RIVAL_COLUMNS:
        values, rival = _rivals(state, levels)
        # Where the network has no estimate, a linear one would be just as arbitrary.
        known = estimates["estimate"].notna()
        linear = estimates[["term", "tau"]].assign(estimate=values.ravel())[known]
        mean = effects.as_table(rival, confidence)
        mean = mean[mean["term"].isin(linear["term"])]
    else:
        captions.append("The design is too wide to overlay linear fits.")

    def selected(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["term"].isin(chosen)].reset_index(drop=True)

    response = state.design.formula.response
    return ProcessData(
        tuple(chosen),
        selected(estimates),
        selected(linear),
        selected(mean[["term", "estimate", "conf_low", "conf_high"]]),
        confidence,
        label="Linear quantile regression" if is_linear else "Network",
        y_label=f"Coefficient for {response}" if is_linear else f"Effect on {response}",
        caption=" ".join(captions),
    )


def _grid(rows: int) -> Levels:
    """Coarser where each level is costly, and short of the tails that a few rows cannot reach."""
    grid = np.arange(1, 20) / 20 if rows <= 50_000 else np.r_[0.05, np.arange(1, 10) / 10, 0.95]
    return arguments.levels(grid[np.abs(grid - 0.5) <= max(0.5 - 3 / rows, 0.25) + 1e-9])


def _chosen(terms: Any, names: list[str]) -> list[str]:
    """A factor's name stands for all of its contrasts."""
    chosen: dict[str, None] = {}
    for term in terms if isinstance(terms, Iterable) and not isinstance(terms, str) else [terms]:
        found = [term] if term in names else [x for x in names if x.startswith(f"{term}[")]
        if not found:
            raise InputError(
                f"There is no term {term!r}.{suggestion(str(term), names)} "
                f"The terms are {listing(names, 12)}."
            )
        chosen |= dict.fromkeys(found)
    if not 0 < len(chosen) <= _MOST_PANELS:
        raise InputError(f"`terms` must name 1 to {_MOST_PANELS} terms, not {len(chosen):,}.")
    return list(chosen)


@scratch
def _rivals(state: State, levels: Levels) -> tuple[Floats, Estimates]:
    """The network's contrasts, applied to a linear quantile and a least-squares fit."""
    problem = models.linear_problem(state, weighting.inference_weights(state))
    directions = effects.mean_differences(state).T @ problem.transform
    names = list(contrasts.compared(state))
    quantiles = directions @ problem.solve(np.array(levels))
    return quantiles, _least_squares(state, problem, directions, names)


def _least_squares(
    state: State, problem: LinearProblem, directions: Floats, names: list[str]
) -> Estimates:
    """`directions` turn the problem's coordinates into the terms."""
    solution, covariance = sandwich.least_squares(problem, state.data.source.clusters)
    return Estimates.collect(
        names,
        np.array([np.nan]),
        (directions @ solution)[:, None],
        lambda a, b: directions @ covariance @ directions.T,
        degrees_of_freedom(state, len(solution)),
        across_levels=False,
    )
