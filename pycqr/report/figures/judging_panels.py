"""The plots that judge a fit: calibration, comparison and training."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pycqr.report import numbers
from pycqr.report.figures import canvas
from pycqr.report.figures.canvas import COLOURS, DASHES, GREY, MARKERS
from pycqr.report.tables.records import CalibrationData, CompareData, TrainingData

_MOST_NAMED_LEVELS = 9


def draw_calibration(data: CalibrationData) -> Figure:
    caption = f"{data.caption} Bars are {numbers.percent(data.confidence)} confidence intervals."
    figure, (whole, gap) = canvas.panels(1, 2, 7.2, 3.4, caption, width_ratios=(1, 1.35))
    whole.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    gap.axhline(0, color=GREY, linewidth=0.8)
    for name, rows, offset, style in _series(data.coverage, "sample"):
        tau = rows["tau"]
        whole.plot(tau, rows["coverage"], label=name.capitalize(), **style)
        ends = rows[["coverage", "conf_low", "conf_high"]].sub(tau, axis="index")
        _intervals(gap, tau + 0.03 * offset, ends, style)
    whole.set(xlim=(0, 1), ylim=(0, 1))
    gap.set_xlim(0, 1)
    canvas.label(whole, canvas.LEVEL, "Coverage: share below the quantile")
    canvas.label(gap, canvas.LEVEL, "Coverage minus τ")
    canvas.legend(figure, canvas.entries(whole))
    return figure


def draw_compare(data: CompareData) -> Figure:
    caption = f"{data.caption} Bars are paired {numbers.percent(data.confidence)} intervals."
    figure, (loss, excess) = canvas.panels(1, 2, 7.2, 3.5, caption, width_ratios=(1, 1.35))
    taus = np.unique(data.scores["tau"])
    for k, (name, rows, offset, style) in enumerate(_series(data.scores, "model")):
        at = np.arange(len(taus)) + 0.5 * offset
        loss.plot(at, rows["loss"], linestyle="", label=name[0].upper() + name[1:], **style)
        if k:
            _intervals(excess, at, rows[["excess", "excess_low", "excess_high"]], style)
    excess.axhline(0, color=COLOURS[0], linewidth=1, zorder=1)
    # Differences that are only a solver's rounding must not fill the panel.
    low, high = excess.get_ylim()
    excess.set_ylim(min(low, -1), max(high, 1))
    named = range(0, len(taus), -(-len(taus) // _MOST_NAMED_LEVELS))
    for axes in (loss, excess):
        axes.set_xticks(named, [numbers.level(taus[k]) for k in named])
        axes.set_xlim(-0.6, len(taus) - 0.4)
    canvas.set_heights(loss, 0, data.scores["loss"].max())
    loss.set_ylim(bottom=0)
    canvas.label(loss, canvas.LEVEL, "Check loss")
    canvas.label(excess, canvas.LEVEL, "Extra loss over this fit, %")
    canvas.legend(figure, canvas.entries(loss))
    return figure


def draw_training(data: TrainingData) -> Figure:
    stages = data.losses.groupby("stage", sort=False)
    figure, panels = canvas.panels(1, len(stages), 2.8 + 2.2 * len(stages), 3.2, data.caption)
    for axes, (stage, table) in zip(panels, stages, strict=True):
        table = table[np.isfinite(table["loss"])]
        runs = table.groupby("run", sort=False)
        for k, (name, run) in enumerate(runs):
            colour, dashes = COLOURS[k % len(COLOURS)], DASHES[k % len(DASHES)]
            axes.plot(run["step"], run["loss"], dashes, color=colour, linewidth=1.3, label=name)
            best = run.loc[run["loss"].idxmin()]
            axes.plot(best["step"], best["loss"], "o", color=colour, markersize=4)
        # An untrained network's loss can be so high that it flattens the rest.
        least, trained = table["loss"].min(), table["loss"][table["step"] > 0].max()
        canvas.set_heights(axes, least, min(table["loss"].max(), least + 2 * (trained - least)))
        canvas.label(axes, "Step", "Held-out loss", stage)
        if len(runs) > 1:
            axes.legend(frameon=False, fontsize=canvas.SMALL)
    return figure


def _series(
    table: pd.DataFrame, by: str
) -> Iterator[tuple[str, pd.DataFrame, float, dict[str, Any]]]:
    """Each group with its style, and an offset within -0.5 to 0.5 that keeps groups apart."""
    groups = table.groupby(by, sort=False)
    for k, (name, rows) in enumerate(groups):
        style = {"color": COLOURS[k], "marker": MARKERS[k], "markersize": 4, "linewidth": 1}
        yield name, rows, (k + 0.5) / len(groups) - 0.5, style


def _intervals(axes: Axes, x: Any, ends: pd.DataFrame, style: dict[str, Any]) -> None:
    """The columns of `ends` are the estimate and its two limits."""
    estimate, low, high = ends.to_numpy().T
    axes.vlines(x, low, high, color=style["color"], linewidth=1.1)
    axes.plot(x, estimate, linestyle="", **style)
