"""The tables of the plots that run along a variable: the fit, and the shift."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus, thinned
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.estimands import answers, contrasts
from pycqr.estimands import quantiles as predictions
from pycqr.estimands.fit import Fit
from pycqr.inputs import arguments
from pycqr.report import numbers
from pycqr.report.tables.overview import population, unsupported_share
from pycqr.report.tables.records import FitData, ShiftData, Spread

_MOST_POINTS = 2_000
_MOST_AVERAGED = 200
_MOST_BINNED = 100_000
_MOST_LABELS = 30
_MOST_LEVELS_BESIDE = 10  # in a panel of half the width
_GRID_POINTS = 120
_LEAST_WEIGHT = 1e-3


@dataclass(frozen=True)
class Axis:
    """A variable laid along x. A factor's commonest levels lie at 0, 1, 2 and so on."""

    name: str  # empty when the formula has no variables
    grid: Floats
    edges: Floats
    codes: Any = None  # of the levels shown
    levels: tuple[str, ...] = ()

    @classmethod
    def learn(cls, fit: Fit, name: str, most_levels: int = _MOST_LABELS) -> "Axis":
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
        lows, highs = zip(*map(_bulk, present), strict=True)
        low, high = min(lows), max(highs)
        distinct = np.unique(np.concatenate(present).clip(low, high))
        if len(distinct) <= _MOST_LABELS:  # the data say nothing between a few values
            gap = np.diff(distinct).min() if high > low else abs(low) or 1.0
            count = int(min(np.round((high - low) / gap), _MOST_LABELS)) + 1
            margin = max(gap, (high - low) / _MOST_LABELS) / 2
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


def fit_data(fit: Fit, *, variable: Any = None, tau: Any = None) -> FitData:
    taus = fit.taus if tau is None else arguments.taus(tau)
    source, variables = fit.source, fit.design.variables
    axis = Axis.learn(fit, _usual(fit) if variable is None else _named(fit, variable))
    quantiles = _averaged_quantiles(fit, axis, taus)
    curves = {
        "x": np.tile(axis.grid, len(taus)),
        "tau": np.repeat(taus, len(axis.grid)),
        "quantile": quantiles.T.ravel(),
    }
    drawn = thinned(len(source), _MOST_POINTS)
    y = fit.source.y[drawn]
    points = pd.DataFrame({"x": axis.x(source, drawn), "y": y}).dropna(ignore_index=True)
    heights = np.r_[_bulk(y), quantiles.ravel()]
    y_limits = float(np.nanmin(heights)), float(np.nanmax(heights))
    shown = points["x"].between(*axis.edges[[0, -1]]) & points["y"].between(*y_limits)

    captions = []
    if len(variables) > 1:
        captions.append(
            f"Quantiles are averaged over the other variables in {population(fit)}, so the "
            "points, which vary with those too, scatter more widely."
        )
    if np.isnan(quantiles).any():
        captions.append("Curves stop where a transform is undefined for some rows.")
    if shown.sum() < len(source):
        captions.append(f"{shown.sum():,} of {len(source):,} source rows are drawn.")
    captions += _levels_left_out(fit, axis)
    reached = axis.x(source)
    return FitData(
        pd.DataFrame(curves),
        points,
        _spread(fit, axis),
        (float(np.nanmin(reached)), float(np.nanmax(reached))),
        y_limits,
        fit.design.formula.response,
        " ".join(captions),
    )


def shift_data(fit: Fit, *, variable: Any = None) -> ShiftData:
    name = None if variable is None else _named(fit, variable)
    weights = fit.ratio.training_weights(fit.source, 1.0)
    found = answers.diagnostics(fit)
    balance = found.balance[["smd_before", "smd_after"]].dropna().reset_index()
    balance = balance.sort_values("smd_before", key=np.abs, ascending=False, ignore_index=True)
    if name is None and len(balance):
        worst, names = balance["variable"][0], fit.design.variables
        name = worst if worst in names else next(x for x in names if worst.startswith(f"{x}["))

    captions = [f"Effective sample size {found.ess:,.0f} of {len(weights):,}."]
    if fit.has_target:
        beyond = numbers.share(unsupported_share(fit))
        captions.append(f"AUC {found.auc:.2f}. Unsupported target rows: {beyond}.")
    else:
        captions.append("No target was given, so there is no balance to show.")
    if len(balance) > _MOST_LABELS:
        captions.append(f"The {_MOST_LABELS} most shifted of {len(balance):,} means are shown.")
    spread = None
    if name is not None:
        axis = Axis.learn(fit, name, _MOST_LEVELS_BESIDE)
        spread = _spread(fit, axis, weights)
        captions += _levels_left_out(fit, axis)
    if weights.min() < _LEAST_WEIGHT:
        captions.append(f"The first bar holds all weights under {_LEAST_WEIGHT:g}.")
    logs = np.log10(np.maximum(weights, _LEAST_WEIGHT))
    counts, edges = np.histogram(logs, 31, (min(logs.min(), -0.5), max(logs.max(), 0.5)))
    return ShiftData(
        balance.head(_MOST_LABELS),
        spread,
        _histogram(10**edges, counts / len(weights)),
        " ".join(captions),
    )


def _levels_left_out(fit: Fit, axis: Axis) -> list[str]:
    count = len(fit.design.variables[axis.name].levels) if axis.name else 0
    text = f"The {len(axis.levels)} commonest of {count:,} levels are shown."
    return [text] if count > len(axis.levels) else []


def _named(fit: Fit, variable: Any) -> str:
    if not fit.design.variables:
        raise InputError("The formula has no variables, so leave `variable` out.")
    return arguments.choice(variable, "variable", list(fit.design.variables))


def _usual(fit: Fit) -> str:
    """The first variable with enough values to make a curve, or else the first."""
    table = fit.source.encoded.table
    smooth = (
        name
        for name, values in table.items()
        if isinstance(values, np.ndarray)
        and len(np.unique(values[thinned(len(values), _MOST_POINTS)])) > 10
    )
    return next(smooth, next(iter(table), ""))


def _bulk(values: Floats) -> tuple[float, float]:
    """The range without the outliers that would flatten everything else."""
    low = np.quantile(values, 0.02, method="higher")
    high = np.quantile(values, 0.98, method="lower")
    if high > low:
        margin = (high - low) / 2
        values = values[(values >= low - margin) & (values <= high + margin)]
    return float(values.min()), float(values.max())


def _averaged_quantiles(fit: Fit, axis: Axis, taus: Taus) -> Floats:
    """Grid points by levels, over the same rows as effects are, so that the two plots agree."""
    design, averaged = fit.design, contrasts.averaged_rows(fit, fit.population)
    usable = np.flatnonzero(averaged.weights)
    chosen = usable[thinned(len(usable), _MOST_AVERAGED if len(design.variables) > 1 else 1)]
    rows, weights = averaged.encoded[chosen], averaged.weights[chosen]
    quantiles = np.full((len(axis.grid), len(taus)), np.nan)
    for k, x in enumerate(axis.grid):
        values: Any = np.full(len(rows), x)
        if axis.codes is not None:
            values = design.variables[axis.name].categorical(np.full(len(rows), axis.codes[k]))
        varied = None
        with suppress(InputError):  # outside a transform's domain the curve has a gap
            varied = design.vary(rows, {axis.name: values}) if axis.name else rows
        if varied is not None:
            quantiles[k] = np.average(
                predictions.predict(fit, Population(design, varied), taus), 0, weights
            )
    return quantiles


def _spread(fit: Fit, axis: Axis, reweighted: Floats | None = None) -> Spread:
    sides = {"source": (fit.source, fit.source.weights)}
    if reweighted is not None:
        sides["weighted source"] = fit.source, reweighted
    if fit.target:
        sides["target"] = fit.target, fit.target.weights
    tables = []
    for name, (rows, weights) in sides.items():
        shares = np.histogram(axis.x(rows), axis.edges, weights=weights / weights.sum())[0]
        tables.append(_histogram(axis.edges, shares).assign(sample=name))
    kind = fit.design.variables[axis.name].kind if axis.name else ""
    return Spread(
        axis.name + (" (days)" if kind == "duration" else ""),
        axis.levels,
        kind == "date",
        pd.concat(tables, ignore_index=True)[["sample", "left", "right", "share"]],
    )


def _histogram(edges: Floats, shares: Floats) -> pd.DataFrame:
    return pd.DataFrame({"left": edges[:-1], "right": edges[1:], "share": shares})
