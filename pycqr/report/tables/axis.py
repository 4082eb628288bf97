"""A variable laid along a plot, and how each sample is spread over it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, thinned
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.fit.state import RatioFit
from pycqr.inputs import arguments
from pycqr.report.tables.records import Spread

MOST_LABELS = 30
_MOST_BINNED = 100_000
_GRID_POINTS = 120


@dataclass(frozen=True)
class Axis:
    """A variable laid along x. A factor's commonest levels lie at 0, 1, 2 and so on."""

    name: str  # empty when the formula has no variables
    grid: Floats
    edges: Floats
    codes: Any = None  # of the levels shown
    levels: tuple[str, ...] = ()

    @classmethod
    def learn(cls, fit: RatioFit, name: str, most_levels: int = MOST_LABELS) -> "Axis":
        if not name:
            return cls("", np.zeros(1), np.array([-0.5, 0.5]), levels=("all rows",))
        sides = [
            rows.encoded.table[name][thinned(len(rows), _MOST_BINNED)]
            for rows in (fit.source, fit.target)
            if rows
        ]
        if labels := fit.design.variables[name].levels:
            shares = sum(
                np.bincount(pd.Categorical(x).codes + 1, minlength=len(labels) + 1)[1:] / len(x)
                for x in sides
            )
            codes = np.sort(np.argsort(-shares, kind="stable")[:most_levels])
            edges = np.arange(len(codes) + 1) - 0.5
            return cls(name, edges[1:] - 0.5, edges, codes, tuple(str(labels[x]) for x in codes))
        present = [x[~np.isnan(x)] for x in sides if not np.isnan(x).all()]
        lows, highs = zip(*map(bulk, present), strict=True)
        low, high = min(lows), max(highs)
        distinct = np.unique(np.concatenate(present).clip(low, high))
        if len(distinct) <= MOST_LABELS:  # the data say nothing between a few values
            gap = np.diff(distinct).min() if high > low else abs(low) or 1.0
            count = int(min(np.round((high - low) / gap), MOST_LABELS)) + 1
            margin = max(gap, (high - low) / MOST_LABELS) / 2
            return cls(name, distinct, np.linspace(low - margin, high + margin, count + 1))
        bins = int(np.clip(np.sqrt(2 * min(map(len, present))), 8, 30))
        edges = np.linspace(low, high, bins + 1)
        if (distinct % 1 == 0).all():  # so that every bar spans as many whole numbers
            step = np.ceil((high - low + 1) / bins)
            edges = low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1)
        return cls(name, np.linspace(low, high, _GRID_POINTS), edges)

    def x(self, rows: Population, chosen: Any = slice(None)) -> Floats:
        """NaN where the value is missing or its level is not shown."""
        if not self.name:
            return np.zeros(len(rows))[chosen]
        values = rows.encoded.table[self.name][chosen]
        if not isinstance(values, pd.Categorical):
            return values
        places = np.full(len(values.categories) + 1, np.nan)
        places[self.codes] = self.grid
        return places[values.codes]


def levels_left_out(fit: RatioFit, axis: Axis) -> list[str]:
    count = len(fit.design.variables[axis.name].levels) if axis.name else 0
    text = f"The {len(axis.levels)} commonest of {count:,} levels are shown."
    return [text] if count > len(axis.levels) else []


def named_variable(fit: RatioFit, variable: Any, argument: str = "variable") -> str:
    if not fit.design.variables:
        raise InputError(f"The formula has no variables, so leave `{argument}` out.")
    return arguments.choice(variable, argument, list(fit.design.variables))


def bulk(values: Floats) -> tuple[float, float]:
    """The range without the outliers that would flatten everything else."""
    low = np.quantile(values, 0.02, method="higher")
    high = np.quantile(values, 0.98, method="lower")
    if high > low:
        margin = (high - low) / 2
        values = values[(values >= low - margin) & (values <= high + margin)]
    return float(values.min()), float(values.max())


def spread_along(fit: RatioFit, axis: Axis, reweighted: Floats | None = None) -> Spread:
    sides = {"source": (fit.source, fit.source.weights)}
    if reweighted is not None:
        sides["weighted source"] = fit.source, reweighted
    if fit.target:
        sides["target"] = fit.target, fit.target.weights
    tables = []
    for name, (rows, weights) in sides.items():
        shares = np.histogram(axis.x(rows), axis.edges, weights=weights / weights.sum())[0]
        tables.append(histogram(axis.edges, shares).assign(sample=name))
    kind = fit.design.variables[axis.name].kind if axis.name else ""
    return Spread(
        axis.name + (" (days)" if kind == "duration" else ""),
        axis.levels,
        kind == "date",
        pd.concat(tables, ignore_index=True)[["sample", "left", "right", "share"]],
    )


def histogram(edges: Floats, shares: Floats) -> pd.DataFrame:
    return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "share": shares})
