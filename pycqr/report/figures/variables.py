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

from pycqr.report import numbers
from pycqr.report.figures import canvas
from pycqr.report.figures.canvas import BLUE, GREY, RED
from pycqr.report.tables.records import FitData, ShiftData, Spread

_SAMPLES: dict[str, dict[str, Any]] = {
    "source": {"color": GREY, "fill": True, "alpha": 0.4, "linewidth": 0},
    "weighted source": {"color": BLUE, "fill": False, "linewidth": 1.3, "linestyle": "--"},
    "target": {"color": RED, "fill": False, "linewidth": 1.3},
}
_MOST_IN_LEGEND = 7
# The palest part of viridis is lost on white.
_LEVEL_COLOURS = ListedColormap(colormaps["viridis"](np.linspace(0, 0.8, 256)))


def draw_fit(data: FitData) -> Figure:
    spread, is_factor = data.spread, bool(data.spread.levels)
    height = 4.6 + 0.9 * _is_crowded(spread, 70)
    figure, (axes, strip) = canvas.panels(
        2, 1, 6.5, height, data.caption, sharex=True, height_ratios=(4.5, 1)
    )
    x = _placed(spread, data.points["x"])
    if is_factor:  # spread out evenly, with no random state to disturb
        x = x + 0.5 * (np.arange(len(x)) * 0.618034 % 1 - 0.5)
    size, alpha = (9, 0.55) if len(x) < 400 else (5, 0.35)
    axes.scatter(x, data.points["y"], size, GREY, alpha=alpha, linewidths=0)

    levels = np.unique(data.curves["tau"])
    has_scale = len(levels) > _MOST_IN_LEGEND
    scale = ScalarMappable(Normalize(levels[0], levels[-1]), _LEVEL_COLOURS)
    for k, (tau, curve) in enumerate(data.curves.groupby("tau")):
        colour = scale.to_rgba(tau) if has_scale else _LEVEL_COLOURS(k / max(len(levels) - 1, 1))
        style: dict[str, Any] = {"color": colour if len(levels) > 1 else BLUE}
        style["linewidth"] = 1 if has_scale else 1.8
        name = "" if has_scale else f"τ = {numbers.level(tau)}"
        at, height = _placed(spread, curve["x"]), curve["quantile"]
        if is_factor:
            axes.hlines(height, at - 0.35, at + 0.35, label=name, **style)
        else:
            axes.plot(at, height, marker="o" if len(at) <= 30 else "", ms=3, label=name, **style)
    if has_scale:
        bar = figure.colorbar(scale, ax=axes, aspect=35)
        bar.set_label(canvas.LEVEL, size=canvas.TEXT)
        bar.ax.tick_params(labelsize=canvas.SMALL)
    _shade_extrapolation(axes, data)
    canvas.set_heights(axes, *data.y_limits)
    canvas.label(axes, y=data.y_label)
    _draw_spread(strip, spread, 70)
    canvas.legend(figure, canvas.entries(axes, strip))
    return figure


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


def _shade_extrapolation(axes: Axes, data: FitData) -> None:
    """Where the curves run past the source by enough to see."""
    if data.spread.levels:
        return
    first, last = data.curves["x"].min(), data.curves["x"].max()
    for low, high in ((first, data.support[0]), (data.support[1], last)):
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
