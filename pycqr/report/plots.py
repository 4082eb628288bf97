"""The kinds of plot: the tables behind each, and its figure."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pycqr.design.frames import listing, suggestion
from pycqr.errors import InputError
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.report.tables.fit_plot import fit_data
from pycqr.report.tables.judging_plots import calibration_data, compare_data, training_data
from pycqr.report.tables.marginal import (
    distribution_data,
    effects_data,
    quantiles_data,
    survival_data,
)
from pycqr.report.tables.process_plot import process_data
from pycqr.report.tables.records import PlotData
from pycqr.report.tables.shift_plot import shift_data
from pycqr.report.tables.site_report import sites_data

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS: dict[str, Callable[..., PlotData]] = {
    "process": process_data,
    "fit": fit_data,
    "shift": shift_data,
    "calibration": calibration_data,
    "compare": compare_data,
    "training": training_data,
}
_WITH_POPULATIONS = {
    **KINDS,
    "population": quantiles_data,
    "quantile_effects": effects_data,
    "distribution": distribution_data,
    "survival": survival_data,
    "sites": sites_data,
}


def plot_data(fit: Fit, kind: str, /, **options: Any) -> PlotData:
    """The tables behind a plot. A kind's options are the keywords of its function."""
    gather = _WITH_POPULATIONS[arguments.choice(kind, "kind", list(_WITH_POPULATIONS))]
    allowed = list(inspect.signature(gather).parameters)[1:]
    for name in options:
        if name not in allowed:
            raise InputError(
                f"The {kind!r} plot has no option {name!r}.{suggestion(name, allowed)} "
                f"It takes {listing(allowed) or 'none'}."
            )
    return gather(fit, **options)


def plot(fit: Fit, kind: str, /, **options: Any) -> "Figure":
    return draw(plot_data(fit, kind, **options))


def draw(data: PlotData) -> "Figure":
    from pycqr.report.figures import painters

    return painters.draw(data)
