"""What all plots share. Styles are set on each artist, so that rcParams are never touched."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pycqr.report.markup import one_line

# From Okabe and Ito's palette. Marks and dashes differ too, for printing in grey.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#56B4E9",
)
GREY, INK = "#8C8C8C", "#222222"
MARKERS = "os^Dv"
DASHES = ("-", "--", "-.", ":")
TEXT, SMALL = 9, 8
LEVEL = "Quantile level, τ"
# Names come from the user's data, where a dollar sign or a backslash is only a character.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_LINE = 0.15  # inches, for a line of small text


class Plot(Figure):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """A notebook shows a cell's value and then every open figure, which would be twice."""
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def panels(
    rows: int, columns: int, width: float, height: float, caption: str, **grid: Any
) -> tuple[Figure, list[Axes]]:
    """A figure that pyplot knows, with the caption under an area of this size in inches."""
    lines = textwrap.wrap(one_line(caption), int(15.5 * width))
    foot = _LINE * len(lines) + 0.05 * bool(lines)
    figure = plt.figure(figsize=(width, height + foot), FigureClass=Plot)
    bottom = foot / (height + foot)
    figure.set_layout_engine("constrained", rect=(0, bottom, 1, 1 - bottom))
    if lines:
        place = 0.08 / width, 0.06 / (height + foot)
        figure.text(*place, "\n".join(lines), size=SMALL, color="#555555", va="bottom", **LITERAL)
    each = list(figure.subplots(rows, columns, squeeze=False, **grid).flat)
    for axes in each:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=SMALL, length=3)
        axes.ticklabel_format(scilimits=(-3, 5))
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set_size(SMALL - 1)
            axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], min_n_ticks=3))
    return figure, each


def label(axes: Axes, x: str = "", y: str = "", title: str = "", width: int = 40) -> None:
    axes.set_xlabel(folded(x, 60), size=TEXT, **LITERAL)
    axes.set_ylabel(folded(y, 40), size=TEXT, **LITERAL)
    # With a height given, matplotlib does not measure every tick to place the title.
    axes.set_title(folded(title, width), size=TEXT, y=1, **LITERAL)


def name_ticks(axis: Axis, names: Sequence[str], **style: Any) -> None:
    axis.set_ticks(range(len(names)), [shortened(x, 32) for x in names], **LITERAL, **style)


def legend(figure: Figure, entries: dict[str, Any], **options: Any) -> None:
    """Above the panels, where it hides nothing, in as few rows as fit."""
    fitting = max(int(figure.get_figwidth() / (0.5 + 0.06 * max(map(len, entries)))), 1)
    if sum(0.5 + 0.06 * len(x) for x in entries) < figure.get_figwidth():
        fitting = len(entries)
    columns = math.ceil(len(entries) / math.ceil(len(entries) / fitting))
    made = figure.legend(
        list(entries.values()),
        list(entries),
        loc="outside upper center",
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        columnspacing=1.2,
        **options,
    )
    for text in made.get_texts():
        text.set(**LITERAL)


def entries(*all_axes: Axes) -> dict[str, Any]:
    """The labelled artists, once for each label."""
    each = (axes.get_legend_handles_labels() for axes in all_axes)
    return {name: artist for pair in each for artist, name in zip(*pair, strict=True)}


def set_heights(axes: Axes, low: float, high: float) -> None:
    if math.isfinite(high - low):
        margin = 0.06 * ((high - low) or abs(high) or 1)
        axes.set_ylim(low - margin, high + margin)


def folded(text: str, width: int) -> str:
    return textwrap.fill(shortened(text, 2 * width), width)


def shortened(text: str, most: int) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"
