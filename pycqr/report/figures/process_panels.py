"""The process plot: a panel for each term, across quantile levels."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from pycqr.report import numbers
from pycqr.report.figures import canvas
from pycqr.report.figures.canvas import BLUE, GREY, INK, RED
from pycqr.report.tables.records import ProcessData

_COLUMNS = {1: 1, 2: 2, 3: 3, 4: 2, 5: 3, 6: 3, 9: 3}  # by the number of panels


def draw_process(data: ProcessData) -> Figure:
    count = len(data.terms)
    columns = _COLUMNS.get(count) or max(math.ceil(math.sqrt(0.8 * count)), 4)
    rows = math.ceil(count / columns)
    width = 5.0 if count == 1 else max(7.2, 1.75 * columns + 0.3)
    height = 0.7 + rows * min(0.78 * width / columns, 3.0 if count == 1 else 2.2)
    figure, panels = canvas.panels(rows, columns, width, height, data.caption)
    for k, (term, axes) in enumerate(zip(data.terms, panels, strict=False)):
        _panel(axes, data, term)
        axes.tick_params(labelbottom=k >= count - columns)
        x = canvas.LEVEL if k // columns == rows - 1 else ""
        canvas.label(axes, x=x, title=term, width=int(13 * (width / columns - 0.45)))
    for axes in panels[count:]:
        axes.remove()
    figure.supylabel(canvas.folded(data.y_label, int(13 * height)), size=9, **canvas.LITERAL)
    if entries := canvas.entries(*panels[:count]):
        canvas.legend(figure, entries)
    return figure


def _panel(axes: Axes, data: ProcessData, term: str) -> None:
    tables = data.estimates, data.linear, data.least_squares
    estimates, linear, mean = (table[table["term"].to_numpy() == term] for table in tables)
    # Levels near 0 or 1 alone would be crushed on the whole unit interval.
    if np.ptp(estimates["tau"]) > 0.3 or len(estimates) == 1:
        axes.set_xlim(0, 1)
        axes.set_xticks([0.1, 0.3, 0.5, 0.7, 0.9])
    if estimates["estimate"].isna().all():
        why = estimates["note"].iloc[0]
        axes.text(0.5, 0.5, why, color=GREY, size=9, ha="center", transform=axes.transAxes)
        axes.set_yticks([])
        return
    axes.axhline(0, color=GREY, linewidth=0.6, zorder=1)
    _draw_estimates(axes, estimates, data)
    if len(linear):
        line = "-." if len(linear) > 1 else "x"
        axes.plot(linear["tau"], linear["estimate"], line, c=INK, lw=1.1, label="Linear quantile")
    for row in mean.dropna(subset="estimate").itertuples():
        across: dict[str, Any] = {"color": RED, "transform": axes.get_yaxis_transform()}
        axes.add_line(Line2D([0, 1], [row.estimate] * 2, lw=1.1, label="Least squares", **across))
        limits = [row.conf_low] * 2 + [np.nan] + [row.conf_high] * 2
        axes.add_line(Line2D([0, 1, np.nan, 0, 1], limits, lw=0.8, ls=":", **across))

    ends = ["estimate", "conf_low", "conf_high"]
    drawn = estimates.filter([*ends, "band_low", "band_high"])
    low, high = np.nanmin(drawn), np.nanmax(drawn)
    # One outlier can throw least squares far off, and must not flatten the panel.
    reach = 3 * ((high - low) or abs(high) or np.inf)
    others = np.r_[linear["estimate"], mean[ends].to_numpy().ravel()]
    seen = np.r_[low, high, others[(others > low - reach) & (others < high + reach)]]
    canvas.set_heights(axes, seen.min(), seen.max())
    if ((mean["estimate"] < seen.min()) | (mean["estimate"] > seen.max())).any():
        text = f"least squares: {mean['estimate'].iloc[0]:.3g}"
        axes.text(0.03, 0.98, text, color=RED, size=7, va="top", transform=axes.transAxes)


def _draw_estimates(axes: Axes, estimates: pd.DataFrame, data: ProcessData) -> None:
    is_sure = estimates["note"] == ""
    if is_sure.any():
        tau, estimate = estimates["tau"], estimates["estimate"].where(is_sure)
        low, high = estimates["conf_low"], estimates["conf_high"]
        axes.plot(tau, estimate, "o-", color=BLUE, ms=2.5, lw=1.4, zorder=3, label=data.label)
        band = f"{numbers.percent(data.confidence)} band"
        axes.fill_between(tau, low, high, color=BLUE, alpha=0.2, linewidth=0, label=band)
        if "band_low" in estimates:
            name = f"{numbers.percent(data.confidence)} for all levels at once"
            outer = estimates["band_low"], estimates["band_high"]
            axes.fill_between(tau, *outer, color=BLUE, alpha=0.09, linewidth=0, label=name)
        # A band needs two neighbours, so a level on its own gets a bar.
        alone = estimate.notna() & estimate.shift(1).isna() & estimate.shift(-1).isna()
        if alone.any():
            axes.vlines(tau[alone], low[alone], high[alone], color=BLUE, alpha=0.2, linewidth=6)
    if is_sure.all():
        return
    for note, flagged in estimates[~is_sure].dropna(subset="estimate").groupby("note"):
        name = f"No band: {note}"
        axes.plot(flagged["tau"], flagged["estimate"], "o", color=GREY, mfc="w", ms=3.5, label=name)
