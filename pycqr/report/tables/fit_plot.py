"""The tables of the fit plot: quantile curves over one variable, with their bands."""

from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus, thinned
from pycqr.design.frames import as_frame, listing
from pycqr.design.schema import Values, is_missing
from pycqr.errors import InputError
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.questions.profiles import mean_offset, quantile_profile, rows_at
from pycqr.report import numbers
from pycqr.report.tables.axis import Axis, bulk, levels_left_out, named_variable, spread_along
from pycqr.report.tables.overview import population
from pycqr.report.tables.records import FitData

_MOST_POINTS = 2_000
_MOST_PANELS = 12
_MOST_BANDS = 9  # more would hide each other


def fit_data(
    fit: Fit,
    *,
    variable: Any = None,
    tau: Any = None,
    by: Any = None,
    at: Any = None,
    level: float | None = 0.95,
) -> FitData:
    taus = fit.taus if tau is None else arguments.taus(tau)
    confidence = None if level is None else arguments.probability(level, "level")
    confidence = confidence if len(taus) <= _MOST_BANDS else None
    by = None if by is None else named_variable(fit, by, "by")
    held, held_text = _held(fit, at)
    named = [*held, *filter(None, [by])]
    axis = Axis.learn(
        fit, _usual(fit, named) if variable is None else named_variable(fit, variable)
    )
    if len({*named, axis.name}) <= len(named):
        raise InputError("`variable`, `by` and `at` must name different variables.")
    is_averaged = bool(fit.design.variables.keys() - {*named, axis.name})

    source, is_levelled = fit.source, _averages_offset(fit, {*named, axis.name})
    panels, curves, points, support = _panels(fit, by), [], [], []
    for panel, value in panels.items():
        along = {axis.name: _axis_values(fit, axis)} if axis.name else {}
        profile = quantile_profile(fit, along, held, value, taus, confidence)
        curves.append(_long(profile, axis, taus).assign(panel=panel))
        in_panel = np.flatnonzero(rows_at(source, value) & ~np.isnan(axis.x(source)))
        reached = axis.x(source, in_panel) if len(in_panel) else axis.grid[:1]
        support.append((panel, reached.min(), reached.max()))
        drawn = in_panel[thinned(len(in_panel), _MOST_POINTS)]
        y = source.response.values[drawn]
        if is_levelled:  # as the curves are, or they would miss the points
            y = y - source.offset[drawn] + mean_offset(fit, value)
        points.append(pd.DataFrame({"x": axis.x(source, drawn), "y": y, "panel": panel}))
        if censoring := source.response.censoring:
            points[-1]["censored"] = censoring.rows[drawn]
    curve, point = (pd.concat(tables, ignore_index=True) for tables in (curves, points))
    is_past = np.isinf(curve["quantile"])
    if source.response.censoring:
        curve["std_error"] = curve["std_error"].mask(is_past)
        curve["quantile"] = curve["quantile"].mask(is_past)
        ends = {"conf_low": point["y"].min(), "conf_high": point["y"].max()}
        curve = curve.assign(**{k: curve[k].replace([-np.inf, np.inf], x) for k, x in ends.items()})
    heights = np.r_[bulk(point["y"].to_numpy()), curve["quantile"]]
    y_limits = float(np.nanmin(heights)), float(np.nanmax(heights))
    shown = point["x"].between(*axis.edges[[0, -1]]) & point["y"].between(*y_limits)

    captions = [f"Held at {held_text}."] if held else []
    if is_averaged:
        captions.append(f"Quantiles are averaged over the other variables in {population(fit)}.")
    if is_averaged or held:
        captions.append("The points vary with those too, so they scatter more widely.")
    if is_levelled:
        captions.append("Each point is moved from its own offset to the average one.")
    if source.response.censoring:
        captions.append("Crosses are censored. Curves stop where follow-up does.")
    if (curve["quantile"].isna() & ~is_past).any():
        captions.append("Curves stop where a transform is undefined for some rows.")
    if np.isinf(curve["std_error"]).any():
        captions.append("Bands stop where the source has too few rows.")
    if by:
        captions.append("The histograms are of all groups together.")
    if shown.sum() < len(source):
        captions.append(f"{shown.sum():,} of {len(source):,} source rows are drawn.")
    return FitData(
        curve,
        point,
        spread_along(fit, axis),
        pd.DataFrame(support, columns=["panel", "low", "high"]),
        tuple(map(numbers.centile, taus)),
        confidence,
        y_limits,
        fit.design.formula.response,
        " ".join(captions + levels_left_out(fit, axis)),
    )


def _averages_offset(fit: Fit, shown: set[str]) -> bool:
    """Whether there is an offset, and it reads none of the variables that the plot sets."""
    offset, uses = fit.design.offset, fit.design.formula.uses
    return offset is not None and all(shown.isdisjoint(uses[label]) for label in offset.labels)


def _held(fit: Fit, at: Any) -> tuple[dict[str, Values], str]:
    """One value for each variable of `at`, and how they read."""
    if at is None or (isinstance(at, dict) and not at):
        return {}, ""
    frame = as_frame(at, "at")
    held = {
        name: fit.design.variables[named_variable(fit, name, "at")].cast(frame[name], "at")
        for name in frame
    }
    if len(frame) != 1 or any(is_missing(x).any() for x in held.values()):
        raise InputError("`at` must give one value for each of its variables.")
    texts = (f"{x:g}" if isinstance(x, float) else str(x) for x in frame.astype(object).iloc[0])
    return held, ", ".join(f"{name} = {text}" for name, text in zip(frame, texts, strict=True))


def _panels(fit: Fit, by: str | None) -> dict[str, dict[str, Values]]:
    """Each panel's title, and the value of `by` in it."""
    if by is None:
        return {"": {}}
    column, values = fit.design.variables[by], fit.source.encoded.table[by]
    distinct = np.unique(values[~is_missing(values)]) if not column.levels else column.levels
    if len(distinct) > _MOST_PANELS:
        raise InputError(
            f"`by` takes a variable with at most {_MOST_PANELS} values, and {by!r} has "
            f"{len(distinct):,}: {listing(list(distinct))}. Choose one of them with `at`."
        )
    if column.levels:
        return {f"{by} = {x}": {by: column.categorical([k])} for k, x in enumerate(distinct)}
    return {f"{by} = {x:.12g}": {by: np.array([x])} for x in distinct}


def _usual(fit: Fit, taken: list[str]) -> str:
    """The first variable with enough values to make a curve, or else the first."""
    table = {name: x for name, x in fit.source.encoded.table.items() if name not in taken}
    smooth = (
        name
        for name, values in table.items()
        if isinstance(values, np.ndarray)
        and len(np.unique(values[thinned(len(values), _MOST_POINTS)])) > 10
    )
    return next(smooth, next(iter(table), ""))


def _axis_values(fit: Fit, axis: Axis) -> Values:
    return (
        axis.grid if axis.codes is None else fit.design.variables[axis.name].categorical(axis.codes)
    )


def _long(profile: Floats, axis: Axis, taus: Taus) -> pd.DataFrame:
    names = "quantile", "std_error", "conf_low", "conf_high"
    columns: dict[str, Floats] = {name: x.T.ravel() for name, x in zip(names, profile, strict=True)}
    places = {"x": np.tile(axis.grid, len(taus)), "tau": np.repeat(taus, len(axis.grid))}
    return pd.DataFrame(places | columns)
