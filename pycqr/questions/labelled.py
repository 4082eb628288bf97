"""Labelled rows that are to stand for a fit's population, and whether they can."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pycqr.common.arrays import Floats, effective_size
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.design.schema import is_missing
from pycqr.errors import DataWarning, warn
from pycqr.fit.state import Fit
from pycqr.inputs.selection import Labelled, labelled_rows
from pycqr.questions.shift_diagnostics import diagnostics

_FALSE_ALARMS = 0.002  # the chance that a random sample of the target is called unlike it
_LEAST_GAP = 0.1  # in standard deviations: the customary limit of balance
_MOST_LEVELS = 50  # of one factor


def read_labelled(fit: Fit, frame: Any, role: str, fewest: int, weights: Any = None) -> Labelled:
    """Where the population is the weighted source, its rows have the source's weight column."""
    columns = dict(fit.columns)
    if "target" not in fit.counts and "survey_weights" in columns:
        columns["target_weights"] = columns["survey_weights"]
    return labelled_rows(fit.design, columns, frame, role, fewest, weights)


def read_sample_of_target(fit: Fit, frame: Any, fewest: int, weights: Any) -> Labelled:
    labelled = read_labelled(fit, frame, "labelled", fewest, weights)
    if names := unlike_target(fit, labelled.rows):
        warn(
            f"The labelled rows differ from the target in {listing(names, 8)}, so what they show "
            "is of another population. Use a random sample of the target, or give their design "
            "weights as `target_weights`.",
            DataWarning,
        )
    return labelled


def unlike_target(fit: Fit, rows: Population) -> list[str]:
    """The variables whose means differ from those of the balance table by more than chance."""
    if not fit.has_target or (balance := diagnostics(fit).balance).empty:
        return []
    target = fit.counts.get("target")
    size = (target.clusters or target.size) if target else fit.raked.size if fit.raked else np.inf
    # The table's own unit, which is steadier than the spread of a few rows.
    spreads = ((balance["target"] - balance["source"]) / balance["smd_before"]).abs()
    df = max((rows.sampling.cluster_count or effective_size(rows.weights)) - 1, 1)
    critical, names = -stdtrit(df, _FALSE_ALARMS / 2 / len(balance)), []
    for name in fit.design.variables:
        values = rows.encoded.table[name]  # a level's share is of all rows, a mean of those known
        known = rows if isinstance(values, pd.Categorical) else rows[~is_missing(values)]
        labels, values = _columns(known, name, balance["target"])
        if not (labels and len(known)):
            continue
        means, errors = known.sampling.mean_and_error(values)
        spread = np.fmax(spreads[labels].to_numpy(), values.std(axis=0))
        errors = np.maximum(errors, spread / np.sqrt(effective_size(known.weights)))
        gaps = np.abs(means - balance["target"][labels].to_numpy())
        least = np.maximum(critical * np.hypot(errors, spread / np.sqrt(size)), _LEAST_GAP * spread)
        names += [name] * bool((gaps > least + 1e-9 * np.abs(means)).any())
    return names


def _columns(rows: Population, name: str, means: pd.Series) -> tuple[list[str], Floats]:
    """The variable as the balance table has it: itself, or the indicators of its levels."""
    values = rows.encoded.table[name]
    if not isinstance(values, pd.Categorical):
        return [name] * (name in means.index), values[:, None]
    codes = {f"{name}[{level}]": code for code, level in enumerate(values.categories)}
    labels = list(means[means.index.isin(codes)].nlargest(_MOST_LEVELS).index)
    return labels, (values.codes[:, None] == [codes[label] for label in labels]) * 1.0
