"""Each site's or period's shift, scale and held-out coverage."""

import numpy as np
from matplotlib.figure import Figure

from pycqr.report.figures import canvas
from pycqr.report.figures.canvas import BLUE, GREY
from pycqr.report.tables.records import SitesData


def draw_sites(data: SitesData) -> Figure:
    figure, panels = canvas.panels(3, 1, 7.2, 6.0, data.caption, sharex=True)
    sites, x = data.sites, np.arange(len(data.sites))
    size = float(np.clip(200 / len(x), 1, 4))
    shown = (
        ("shift", data.shift_label, 0.0),
        ("scale", "Scale", 1.0),
        ("coverage", "Held-out coverage", data.coverage),
    )
    for axes, (name, label, usual) in zip(panels, shown, strict=True):
        axes.axhline(usual, color=GREY, linewidth=0.8)
        if f"{name}_low" in sites:
            ends = sites[f"{name}_low"], sites[f"{name}_high"]
            axes.vlines(x, *ends, color=BLUE, alpha=0.45, linewidth=size / 3)
        axes.plot(x, sites[name], "o", color=BLUE, ms=size)
        canvas.label(axes, x=data.x_label if axes is panels[-1] else "", y=canvas.folded(label, 24))
    named = sites[sites["label"] != ""]
    labels = [label[:20] for label in named["label"]]
    rotation = 90 if sum(map(len, labels)) > 60 else 0
    panels[-1].set_xticks(named.index, labels, rotation=rotation, **canvas.LITERAL)
    return figure
