"""The change in each raw variable whose effect is reported, and the rows it is averaged over."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, robust_spread, thinned
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.design.specification import Encoded
from pycqr.errors import InputError
from pycqr.fit.groups import Groups
from pycqr.fit.state import Fit
from pycqr.inference.one_step import aliased
from pycqr.inference.representer import MOST_CONTRASTED_LEVELS
from pycqr.inference.sampling import SamplingDesign

_MANY_TERMS = 40  # beyond this, effects are averaged over fewer rows
_STEP = 0.2  # half the central difference, in the source's standard deviations


@dataclass(frozen=True)
class Change:
    """One raw variable's two values in each row, and the weight of the difference they make."""

    name: str
    low: Values
    high: Values
    scale: Floats


@dataclass(frozen=True)
class Contrast:
    """The effect is the weighted mean of `scale * (f(high) - f(low))`."""

    term: str
    low: Encoded
    high: Encoded
    scale: Floats


def averaged_rows(fit: Fit, groups: Groups | None = None) -> Population:
    """Each term costs two predictions a row, so a large population is sampled.

    The standard errors allow for that.
    """
    population = groups.of(fit.population) if groups else fit.population
    terms = len(compared(fit)) or 1
    most = np.clip(min(200_000 / terms, len(fit.source)), 2_000, 20_000)
    # A prediction's own cost grows with the terms too.
    rows = population.thinned(int(max(most * min(_MANY_TERMS / terms, 1) ** 1.25, 20)))
    return rows.weighted(rows.weights)


@memoised
def compared(fit: Fit) -> dict[str, tuple[str, int | None]]:
    """Each term's variable and, for a factor, the code of the level set against the first."""
    terms: dict[str, tuple[str, int | None]] = {}
    for name, values in fit.source.without_offset.encoded.table.items():
        if not isinstance(values, pd.Categorical) or len(values.categories) == 1:
            terms[name] = name, None
            continue
        counts = np.bincount(values.codes[values.codes >= 0], minlength=len(values.categories))
        commonest = (
            np.sort(np.argsort(-counts[1:], kind="stable")[: MOST_CONTRASTED_LEVELS - 1]) + 1
        )
        terms |= {f"{name}[T.{values.categories[code]}]": (name, int(code)) for code in commonest}
    return terms


def changes(fit: Fit, rows: Population, terms: Iterable[str]) -> Iterator[Change]:
    design, table, named = fit.design, rows.encoded.table, compared(fit)
    firsts: dict[str, Values] = {}  # a factor's contrasts share their low end
    for term in terms:
        name, code = named[term]
        if isinstance(values := table[name], pd.Categorical):
            level = design.variables[name].categorical
            low = firsts.setdefault(name, level(np.zeros(len(rows), int)))
            yield Change(name, low, level(np.full(len(rows), code or 0)), np.ones(len(rows)))
        else:
            source = np.asarray(fit.source.encoded.table[name])
            ends, scale = _numeric_ends(source, values, rows.sampling)
            yield Change(name, *ends, scale)


def contrasts(fit: Fit, rows: Population) -> Iterator[Contrast]:
    encoded = rows.encoded
    for term, change in zip(compared(fit), changes(fit, rows, compared(fit)), strict=True):
        try:
            low, high = (
                fit.design.vary(encoded, {change.name: x}) for x in (change.low, change.high)
            )
            yield Contrast(term, low, high, change.scale)
        except InputError:  # the change takes a transform out of its domain
            yield Contrast(term, encoded, encoded, change.scale * np.nan)


def varied_copies(rows: Population, ends: list[tuple[str, Values]]) -> Population:
    """The rows once for each variable and its values, one copy after another."""
    copies = rows.encoded[np.tile(np.arange(len(rows)), len(ends))]
    table = {name: copies.table[name].copy() for name, _ in ends}
    for k, (name, values) in enumerate(ends):
        table[name][k * len(rows) : (k + 1) * len(rows)] = values
    return Population.of(rows.design, rows.design.vary(copies, table))


def _numeric_ends(
    source: Floats, values: Floats, averaging: SamplingDesign
) -> tuple[tuple[Floats, Floats], Floats]:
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
    moved = averaging.matrix @ moves
    return (low, high), scale / np.where(moved > 0, moved, np.nan)[averaging.codes]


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
