"""Curves across quantile levels, with pointwise limits and simultaneous bands."""

import math
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure

from pycqr.report import numbers
from pycqr.report.figures import canvas
from pycqr.report.figures.canvas import BLUE, GREY
from pycqr.report.tables.records import CurvesData, DistributionData


def draw_curves(data: CurvesData) -> Figure:
    curves = data.curves.groupby("panel", sort=False)
    count, limit = len(curves), numbers.percent(data.confidence)
    columns = count if count <= 4 else math.ceil(math.sqrt(1.3 * count))
    rows, width = math.ceil(count / columns), 5.0 if count == 1 else max(7.2, 1.5 * columns)
    height = 0.7 + rows * (2.7 if rows == 1 else 1.6)
    figure, panels = canvas.panels(rows, columns, width, height, data.caption, sharey=True)
    canvas.set_heights(panels[0], *data.y_limits)
    bottom, top = panels[0].get_ylim()
    for k, ((name, of_panel), axes) in enumerate(zip(curves, panels, strict=False)):
        for kind, alpha, text in (("band", 0.13, "simultaneous band"), ("conf", 0.25, "limits")):
            low, high = (of_panel[f"{kind}_{end}"].clip(bottom, top) for end in ("low", "high"))
            style: dict[str, Any] = {"color": BLUE, "alpha": alpha, "label": f"{limit} {text}"}
            if len(of_panel) == 1:
                axes.vlines(of_panel["tau"], low, high, linewidth=6, **style)
            elif low.notna().any():
                axes.fill_between(of_panel["tau"], low, high, linewidth=0, **style)
        if data.is_difference:
            axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(
            of_panel["tau"],
            of_panel["estimate"],
            "o-",
            color=BLUE,
            ms=2.5,
            lw=1.4,
            label="Estimate",
        )
        axes.set_xlim(0, 1)
        axes.set_xticks([0.1, 0.5, 0.9])
        x = canvas.LEVEL if k >= count - columns else ""
        canvas.label(axes, x=x, title=str(name), width=int(13 * (width / columns - 0.2)))
    for axes in panels[count:]:
        axes.remove()
    figure.supylabel(canvas.folded(data.y_label, int(13 * height)), size=9, **canvas.LITERAL)
    canvas.legend(figure, canvas.entries(*panels[:count]))
    return figure


def draw_distribution(data: DistributionData) -> Figure:
    figure, (axes,) = canvas.panels(1, 1, 5.6, 3.8, data.caption)
    colours = cycle(canvas.COLOURS)
    for name, curve in data.curves.groupby("sample", sort=False):
        has_band = curve["band_low"].notna().any()
        colour, label = next(colours) if has_band else GREY, str(name)[0].upper() + str(name)[1:]
        axes.step(curve["x"], curve["estimate"], where="post", color=colour, lw=1.4, label=label)
        ends = curve["band_low"], curve["band_high"]
        axes.fill_between(curve["x"], *ends, step="post", color=colour, alpha=0.2, linewidth=0)
    axes.set_ylim(-0.02, 1.02)
    canvas.label(axes, data.x_label, data.y_label)
    canvas.legend(figure, canvas.entries(axes))
    return figure
