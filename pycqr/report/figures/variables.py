"""The plots that run along a variable: the fit, and the shift."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from scipy.optimize import isotonic_regression

from pycqr.report import numbers
from pycqr.report.figures import canvas
from pycqr.report.figures.canvas import BLUE, GREY, RED
from pycqr.report.tables.records import FitData, ShiftData, Spread

_SAMPLES: dict[str, dict[str, Any]] = {
    "source": {"color": GREY, "fill": True, "alpha": 0.4, "linewidth": 0},
    "weighted source": {"color": BLUE, "fill": False, "linewidth": 1.3, "linestyle": "--"},
    "target": {"color": RED, "fill": False, "linewidth": 1.3},
}
_MOST_LABELLED = 9
_LIMITS = "conf_low", "conf_high"
# The palest part of viridis is lost on white.
_LEVEL_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.8, 256)))


def draw_fit(data: FitData) -> Figure:
    spread, count = data.spread, len(data.support)
    columns = 2 if count == 4 else min(count, 3)
    rows, width = -(-count // columns), (6.5, 8.5, 10.0)[columns - 1]
    room = int(11 * width / columns)
    height = (4.6 if rows == 1 else 1.2 + 2.6 * rows) + 0.9 * _is_crowded(spread, room)
    ratios = (*[4.5 if rows == 1 else 3.5] * rows, 1)
    figure, grid = canvas.panels(
        rows + 1, columns, width, height, data.caption, sharex=True, height_ratios=ratios
    )
    levels = np.unique(data.curves["tau"])
    has_scale = len(levels) > _MOST_LABELLED
    scale = ScalarMappable(Normalize(levels[0], levels[-1]), _LEVEL_COLOURS)
    colours = scale.to_rgba(levels) if has_scale else _LEVEL_COLOURS(np.linspace(0, 1, len(levels)))
    panels, strips = grid[:count], grid[-columns:]
    for k, (axes, support) in enumerate(zip(panels, data.support.itertuples(), strict=True)):
        canvas.set_heights(axes, *data.y_limits)
        _draw_points(axes, spread, data.points[data.points["panel"] == support.panel])
        curves = data.curves[data.curves["panel"] == support.panel]
        _draw_curves(axes, data, curves, colours if len(levels) > 1 else [BLUE])
        _shade_extrapolation(axes, data, support.low, support.high)
        canvas.label(axes, y="" if k % columns else data.y_label, title=support.panel)
        axes.tick_params(labelleft=not k % columns)
    for axes in grid[count:-columns]:
        axes.remove()
    for axes in strips:
        _draw_spread(axes, spread, room)
        axes.label_outer()
    if has_scale:
        bar = figure.colorbar(scale, ax=panels, aspect=35)
        bar.set_label(canvas.LEVEL, size=canvas.TEXT)
        bar.ax.tick_params(labelsize=canvas.SMALL)
    canvas.legend(figure, canvas.entries(*panels, strips[0]))
    return figure


def _draw_points(axes: Axes, spread: Spread, points: pd.DataFrame) -> None:
    x = _placed(spread, points["x"])
    if spread.levels:  # spread out evenly, with no random state to disturb
        x = x + 0.5 * (np.arange(len(x)) * 0.618034 % 1 - 0.5)
    size, alpha = (9, 0.55) if len(x) < 400 else (5, 0.35)
    x, y = np.asarray(x), points["y"].to_numpy()
    is_censored = np.asarray(points.get("censored", np.zeros(len(x))), dtype=bool)
    axes.scatter(x[~is_censored], y[~is_censored], size, GREY, alpha=alpha, linewidths=0)
    if is_censored.any():
        style: dict[str, Any] = {
            "marker": "+",
            "alpha": alpha,
            "linewidths": 0.7,
            "label": "Censored",
        }
        axes.scatter(x[is_censored], y[is_censored], 2 * size, GREY, **style)


def _draw_curves(axes: Axes, data: FitData, curves: pd.DataFrame, colours: Any) -> None:
    is_labelled = len(colours) <= _MOST_LABELLED
    ends: list[float] = []
    for (tau, curve), colour in zip(curves.groupby("tau"), colours, strict=True):
        name = f"τ = {numbers.level(tau)}" if is_labelled else ""
        style = {"color": colour, "linewidth": 1.6 if is_labelled else 1, "label": name}
        at, height = _placed(data.spread, curve["x"]), curve["quantile"]
        low, high = (curve[x].where(np.isfinite(curve["std_error"])) for x in _LIMITS)
        band: dict[str, Any] = {"color": colour, "alpha": 0.2, "linewidth": 0}
        if data.confidence and len(ends) == len(colours) - 1:
            band["label"] = f"{numbers.percent(data.confidence)} band"
        if data.spread.levels:
            axes.hlines(height, at - 0.35, at + 0.35, **style)
            if data.confidence:
                axes.bar(at, high - low, 0.7, low, **band)
        else:
            axes.plot(at, height, marker="o" if len(at) <= 30 else "", ms=3, **style)
            if data.confidence:
                axes.fill_between(at, low, high, **band)
        ends.append(height.ffill().iloc[-1])
    if is_labelled and len(drawn := np.flatnonzero(np.isfinite(ends))):
        for k, y in zip(drawn, _apart([ends[k] for k in drawn], axes), strict=True):
            place: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
            axes.text(1.005, y, data.labels[k], color=colours[k], size=canvas.SMALL - 1, **place)


def _apart(heights: list[float], axes: Axes) -> Any:
    """The nearest heights at which labels do not overlap."""
    order = np.argsort(heights)
    steps = 0.045 * np.ptp(axes.get_ylim()) * np.arange(len(heights))
    spaced = isotonic_regression(np.array(heights)[order] - steps).x + steps
    return spaced[order.argsort()]


def draw_shift(data: ShiftData) -> Figure:
    if data.spread is None:
        figure, (weights,) = canvas.panels(1, 1, 5, 3.2, data.caption)
    else:
        height = max(4.2 + 0.9 * _is_crowded(data.spread, 35), 1 + 0.19 * len(data.balance))
        figure, (balance, along, left, right) = canvas.panels(2, 2, 7.2, height, data.caption)
        grid = left.get_gridspec()
        assert grid is not None
        # The balance takes a whole column unless it has too few rows to fill one.
        is_long = len(data.balance) > 5
        tall, spare, weights = (balance, left, right) if is_long else (along, right, left)
        spare.remove()
        tall.set_subplotspec(grid[:, 0 if is_long else 1])
        _draw_balance(balance, data.balance)
        _draw_spread(along, data.spread, 35)
        canvas.legend(figure, canvas.entries(balance, along))
    weights.stairs(*_steps(data.weights), color=BLUE, fill=True, alpha=0.6, linewidth=0)
    weights.axvline(1, color=GREY, linewidth=0.8)
    weights.set_xscale("log")
    is_narrow = data.weights["right"].max() / data.weights["left"].min() < 200
    weights.xaxis.set_major_locator(LogLocator(subs=(1, 3) if is_narrow else (1,)))
    weights.xaxis.set_major_formatter("{x:g}")
    weights.xaxis.set_minor_formatter(NullFormatter())
    canvas.label(weights, "Weight before tempering (mean 1)", "Share of source rows")
    return figure


def _draw_balance(axes: Axes, balance: pd.DataFrame) -> None:
    rows, before, after = np.arange(len(balance)), balance["smd_before"], balance["smd_after"]
    axes.axvspan(-0.1, 0.1, color=GREY, alpha=0.12, linewidth=0)
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.hlines(rows, before, after, color=GREY, linewidth=0.8)
    axes.plot(before, rows, "o", color=GREY, mfc="w", ms=5, label="Before weighting")
    axes.plot(after, rows, "o", color=BLUE, ms=4.5, label="After weighting")
    canvas.name_ticks(axes.yaxis, list(balance["variable"]))
    axes.set_ylim(len(balance) - 0.4, -0.6)
    canvas.label(axes, "Standardised mean difference")


def _draw_spread(axes: Axes, spread: Spread, room: int) -> None:
    """`room` is the width of the axis, in characters."""
    samples = spread.shares.groupby("sample", sort=False)
    for k, (name, table) in enumerate(samples):
        style = {**_SAMPLES[name], "label": name.capitalize()}
        if spread.levels:
            width = 0.75 / len(samples)
            at = np.arange(len(table)) + (k - (len(samples) - 1) / 2) * width
            axes.bar(at, table["share"], 0.85 * width, edgecolor=style["color"], **style)
        else:
            shares, edges = _steps(table)
            axes.stairs(shares, _placed(spread, edges), **style)
    low, high = _placed(spread, _extent(spread))
    axes.set_xlim(low - 0.015 * (high - low), high + 0.015 * (high - low))
    if spread.levels:
        slant = {"rotation": 45 if 3 * len(spread.levels) < room else 90, "rotation_mode": "anchor"}
        slant |= {"ha": "right", "va": "center"}
        canvas.name_ticks(axes.xaxis, spread.levels, **(slant if _is_crowded(spread, room) else {}))
    elif spread.is_date:
        locator = dates.AutoDateLocator(minticks=room // 17, maxticks=2 * (room // 17) + 2)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    canvas.label(axes, spread.variable, "Share")


def _shade_extrapolation(axes: Axes, data: FitData, least: float, most: float) -> None:
    """Where the curves run past the source by enough to see."""
    if data.spread.levels:
        return
    first, last = data.curves["x"].min(), data.curves["x"].max()
    for low, high in ((first, least), (most, last)):
        if high - low > 0.01 * (last - first):
            ends = _placed(data.spread, [low, high])
            axes.axvspan(*ends, color=RED, alpha=0.08, linewidth=0, label="Beyond the source")


def _is_crowded(spread: Spread, room: int) -> bool:
    return len(spread.levels) * (max(map(len, spread.levels), default=0) + 1) > room


def _extent(spread: Spread) -> list[float]:
    return [spread.shares["left"].min(), spread.shares["right"].max()]


def _steps(histogram: pd.DataFrame) -> tuple[Any, Any]:
    return histogram["share"].to_numpy(), np.r_[histogram["left"], histogram["right"].iloc[-1]]


def _placed(spread: Spread, x: Any) -> Any:
    """matplotlib counts days too, but from an epoch that the user can set."""
    return np.asarray(x) + (dates.date2num(np.datetime64("1970-01-01")) if spread.is_date else 0)
