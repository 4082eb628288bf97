"""Gather from a fit the finished tables that `pycqr.report` prints and draws."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pycqr import arguments
from pycqr.analysis.state import State
from pycqr.design.frames import listing, suggestion
from pycqr.errors import InputError
from pycqr.presentation.diagnostics import calibration_data, compare_data, training_data
from pycqr.presentation.overview import brief, summary
from pycqr.presentation.process import process_data
from pycqr.presentation.variables import fit_data, shift_data
from pycqr.report.plot_tables import PlotData
from pycqr.report.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["KINDS", "Summary", "brief", "plot", "plot_data", "summary"]

KINDS: dict[str, Callable[..., PlotData]] = {
    "process": process_data,
    "fit": fit_data,
    "shift": shift_data,
    "calibration": calibration_data,
    "compare": compare_data,
    "training": training_data,
}


def plot_data(state: State, kind: str, /, **options: Any) -> PlotData:
    """The tables behind a plot. A kind's options are the keywords of its function in `KINDS`."""
    gather = KINDS[arguments.choice(kind, "kind", list(KINDS))]
    allowed = list(inspect.signature(gather).parameters)[1:]
    for name in options:
        if name not in allowed:
            raise InputError(
                f"The {kind!r} plot has no option {name!r}.{suggestion(name, allowed)} "
                f"It takes {listing(allowed) or 'none'}."
            )
    return gather(state, **options)


def plot(state: State, kind: str, /, **options: Any) -> "Figure":
    data = plot_data(state, kind, **options)
    from pycqr.report.plots import draw

    return draw(data)
