"""From a survey's columns to the parts of its variance, with the checks that each needs."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.common.messages import phrase
from pycqr.design.frames import column, listing
from pycqr.design.margins import spelt
from pycqr.design.schema import factorize
from pycqr.errors import InputError
from pycqr.inference.survey_variance import Projection, Replicates, Stage
from pycqr.inputs import arguments


class Draw(NamedTuple):
    """One stage of sampling, with an entry for each row."""

    units: pd.Series
    strata: pd.Series | None
    population: Floats | None  # the stratum's units, or the fraction of them that was drawn
    sampled: Floats | None = None  # its units in the sample, if some have no rows here


def read_stages(draws: Sequence[Draw], lonely: str) -> tuple[tuple[Stage, ...], Floats]:
    """With each row's chance of being drawn, as far as the populations tell it.

    A stage counts as far as the one before it exhausts its population.
    """
    count, stages = len(draws[0].units), []
    outer, chances = np.zeros(count, dtype=int), np.ones(count)
    for number, draw in enumerate(draws):
        strata = outer if draw.strata is None else _within(outer, draw.strata, "strata")
        units = _within(strata, draw.units, "cluster")
        of_units = strata[np.unique(units, return_index=True)[1]]
        firsts = np.unique(strata, return_index=True)[1]
        sizes = np.bincount(of_units) * 1.0 if draw.sampled is None else draw.sampled[firsts]
        fractions = _fractions(draw.population, strata, firsts, sizes)
        scales = chances[firsts] * (1 - fractions) * sizes / np.maximum(sizes - 1, 1)
        if (is_lonely := (sizes == 1) & (scales > 1e-9)).any() and lonely == "fail":
            named = draws[number - 1].units if number else draw.strata
            _refuse_lonely([] if named is None else named.iloc[firsts[is_lonely]], number)
        scales[is_lonely & (lonely != "adjust")] = 0
        if lonely == "average" and not is_lonely.all():
            scales /= 1 - is_lonely.mean()
        stages.append(Stage(units, of_units, sizes, np.maximum(scales, 0)))
        outer, chances = units, chances * fractions[strata]
        if not chances.any():
            break
    return tuple(stages), chances


def read_replicates(
    weights: Floats, replicated: Floats, scale: Any, is_centred: bool = True
) -> Replicates:
    if replicated.shape[1] < 2 or not np.isfinite(replicated).all():
        raise InputError("`replicates` must be two or more columns of weights, with none missing.")
    if not 0.5 < replicated.mean() / weights.mean() < 2:
        raise InputError(
            f"`replicates` average {replicated.mean():.3g} and `weights` "
            f"{weights.mean():.3g}. Give whole replicate weights: if these are factors, "
            "multiply them by `weights`."
        )
    is_used = weights > 0
    factors = np.divide(
        replicated, weights[:, None], out=np.ones(replicated.shape), where=is_used[:, None]
    )
    if scale is None:
        scales = _natural_scales(factors[is_used])
    else:
        scales = arguments.numbers(pd.Series(np.ravel(scale)), "scale")
        if len(scales) not in (1, factors.shape[1]) or not (scales >= 0).all():
            raise InputError("`scale` must be one positive number, or one for each replicate.")
    sizes = np.linalg.eigvalsh(factors[is_used].T @ factors[is_used])
    df = max(int((sizes > 1e-10 * sizes.max()).sum()) - 1, 1)
    return Replicates(factors, np.resize(scales, factors.shape[1]), is_centred, df)


def calibration_columns(frame: pd.DataFrame, totals: Mapping[str, Any]) -> tuple[Floats, Floats]:
    """Rows by columns, and the columns' known totals."""
    columns, aims = [], []
    for name, total in totals.items():
        values = column(frame, name, "frame")
        if not hasattr(total, "items"):
            columns.append(arguments.numbers(values, name))
            aims.append(total)
            continue
        codes, labels = factorize(name, values)
        counts = {spelt(level): count for level, count in total.items()}
        if odd := counts.keys() ^ {spelt(labels[code]) for code in np.unique(codes[codes >= 0])}:
            raise InputError(
                f"The totals of {name!r} and its column differ in the levels "
                f"{listing(sorted(odd, key=str))}."
            )
        spellings = np.array([*map(spelt, labels), None], dtype=object)[codes]
        columns += [np.where(codes < 0, np.nan, spellings == level) for level in counts]
        aims += counts.values()
    if not columns or np.isnan(columns).any():
        raise InputError("`totals` must name one or more columns that have no missing values.")
    return np.column_stack(columns), arguments.numbers(pd.Series(aims), "totals")


def calibrated(weights: Floats, columns: Floats, aims: Floats) -> Floats:
    """The nearest weights in chi-square distance that give these totals."""
    units = np.abs(columns).max(axis=0) + 1e-300
    x, aims = columns / units, aims / units
    moved = weights * (1 + x @ np.linalg.lstsq((x.T * weights) @ x, aims - weights @ x, 1e-12)[0])
    if not np.allclose(moved @ x, aims, 1e-6, 1e-9 * weights.sum()):
        raise InputError("No weights give these `totals`. Each factor's must add up to one number.")
    return moved


def projection(before: Floats, after: Floats, columns: Floats) -> Projection:
    roots = np.sqrt(before)
    basis, sizes, _ = np.linalg.svd(
        columns / (np.abs(columns).max(axis=0) + 1e-300) * roots[:, None], full_matrices=False
    )
    outer = np.divide(after, roots, out=np.zeros(len(roots)), where=roots > 0)
    inner = np.divide(1, outer, out=np.zeros(len(roots)), where=outer != 0)
    return Projection(outer, inner, basis[:, sizes > 1e-9 * sizes[0]])


def _natural_scales(factors: Floats) -> Floats:
    """Those under which one row's total has its own square for a variance.

    That is so under every usual method, so it gives (R - 1) / R for a jackknife, 1 / R for balanced
    replicates and bootstraps, and 4 / R for Fay's halves and successive differences.
    """
    squares = np.square(factors - 1)
    is_moved = squares > 1e-8
    return is_moved.sum(axis=0) / np.maximum(squares.sum(axis=1) @ is_moved, 1e-300)


def _within(outer: Ints, values: pd.Series, name: str) -> Ints:
    """Labels may repeat from one stratum or cluster to the next."""
    codes, labels = factorize(name, values)
    if absent := np.array([*(x is None for x in labels), True])[codes].sum():
        raise InputError(f"`{name}` is missing in {absent:,} rows. A design must place every row.")
    return pd.factorize(outer.astype(np.int64) * len(labels) + codes)[0]


def _fractions(population: Floats | None, strata: Ints, firsts: Ints, sizes: Floats) -> Floats:
    if population is None:
        return np.zeros(len(sizes))
    of_strata = population[firsts]
    if not np.allclose(population, of_strata[strata]) or not (population > 0).all():
        raise InputError("`fpc` must be positive, and the same in all the rows of a stratum.")
    fractions = of_strata if of_strata.max() <= 1 and of_strata.min() < 1 else sizes / of_strata
    if (fractions > 1 + 1e-9).any():
        raise InputError(
            "`fpc` must be each stratum's number of units in the population, or the fraction that "
            "was drawn, but it is less than the number in the sample."
        )
    return fractions


def _refuse_lonely(labels: Any, stage: int) -> None:
    which = (
        f"cluster {listing(labels)} has one unit at stage {stage + 1}"
        if stage
        else f"stratum {listing(labels)} has one cluster"
    )
    raise InputError(
        f"The {which}, which shows nothing of its variance. Merge it with a similar one; or set "
        + phrase("lonely", "adjust")
        + " to measure it from the overall mean, or "
        + phrase("lonely", "certainty")
        + " if it was sure to be drawn."
    )
