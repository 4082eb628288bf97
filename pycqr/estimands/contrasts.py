"""The change in each raw variable whose effect is reported, and the rows it is averaged over."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, robust_spread, thinned
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.design.specification import Encoded
from pycqr.errors import InputError
from pycqr.estimands.fit import Fit
from pycqr.inference.effects import MOST_CONTRASTED_LEVELS, aliased

_STEP = 0.2  # half the central difference, in the source's standard deviations


@dataclass(frozen=True)
class Contrast:
    """The effect is the weighted mean of `scale * (f(high) - f(low))`."""

    term: str
    low: Encoded
    high: Encoded
    scale: Floats


@memoised
def averaged_rows(fit: Fit, population: Population) -> Population:
    """Each term costs two predictions a row, so a large population is sampled.

    The standard errors allow for that.
    """
    most = min(200_000 / len(compared(fit) or [0]), len(fit.source))
    rows = population.thinned(int(np.clip(most, 2_000, 20_000)))
    return rows.weighted(rows.weights)


@memoised
def compared(fit: Fit) -> dict[str, tuple[str, int | None]]:
    """Each term's variable and, for a factor, the code of the level set against the first."""
    terms: dict[str, tuple[str, int | None]] = {}
    for name, values in fit.source.encoded.table.items():
        if not isinstance(values, pd.Categorical) or len(values.categories) == 1:
            terms[name] = name, None
            continue
        counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
        commonest = (
            np.sort(np.argsort(-counts[1:], kind="stable")[: MOST_CONTRASTED_LEVELS - 1]) + 1
        )
        terms |= {f"{name}[T.{values.categories[code]}]": (name, int(code)) for code in commonest}
    return terms


def contrasts(fit: Fit, rows: Population) -> Iterator[Contrast]:
    design, encoded, reference = fit.design, rows.encoded, {}
    for term, (name, code) in compared(fit).items():
        values = encoded.table[name]
        if isinstance(values, pd.Categorical):
            level = design.variables[name].categorical
            ends: tuple[Values, Values] = (
                level(np.zeros(len(values), int)),
                level(np.full(len(values), code or 0)),
            )
            scale: Floats = np.ones(len(values))
        else:
            ends, scale = _numeric_ends(
                np.asarray(fit.source.encoded.table[name]), values, rows.weights
            )
        try:
            if name not in reference:
                reference = {name: design.vary(encoded, name, ends[0])}
            yield Contrast(term, reference[name], design.vary(encoded, name, ends[1]), scale)
        except InputError:  # the change takes a transform out of its domain
            yield Contrast(term, encoded, encoded, scale * np.nan)


def _numeric_ends(source: Floats, values: Floats, weights: Floats) -> tuple[Any, Floats]:
    """A step to either side, within the source's range; from end to end for a binary variable."""
    least, most = np.nanmin(source), np.nanmax(source)
    source = source[thinned(len(source), 50_000)]
    ordered = np.sort(source[~np.isnan(source)])
    if not ((ordered > least) & (ordered < most)).any():
        low, high = np.full(len(values), least), np.full(len(values), most)
    else:
        step = max(_STEP * robust_spread(ordered - np.median(ordered)), _grain(ordered))
        low = np.maximum(values - step, np.minimum(least, values))
        high = np.minimum(values + step, np.maximum(most, values))
    moves = high > low
    scale = np.divide(1, high - low, out=np.zeros(len(values)), where=moves)
    return (low, high), scale / (np.average(moves, weights=weights) or np.nan)


def _grain(ordered: Floats) -> float:
    """How far a typical row must move to leave its own value and pass some others.

    Between the values of a coarse variable the data say nothing, so a step is never shorter.
    """
    passed = len(ordered) // 25
    above = np.searchsorted(ordered, ordered, "right") + passed
    below = np.searchsorted(ordered, ordered, "left") - 1 - passed
    padded = np.r_[ordered, np.inf, -np.inf]
    up, down = padded[above.clip(max=len(ordered))] - ordered, ordered - padded[below.clip(min=-1)]
    return float(min(np.median(np.minimum(up, down)), ordered[-1] - ordered[0]))


@memoised
def unidentified(fit: Fit) -> Flags:
    """Terms that the source never varies apart from the others."""
    source = fit.source.encoded
    source = source[thinned(len(source), 50_000)]
    columns = []
    for name, code in compared(fit).values():
        values = source.table[name]
        if isinstance(values, pd.Categorical):
            columns.append((values.codes == code) * 1.0)
        else:
            absent = is_missing(values)
            columns.append(np.where(absent, np.median(values[~absent]), values))
    return aliased(np.column_stack(columns))
