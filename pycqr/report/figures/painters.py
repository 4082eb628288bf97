"""Draw the tables of any plot. This is the first import that loads matplotlib."""

from collections.abc import Callable
from typing import Any

from matplotlib.figure import Figure

from pycqr.report.figures.judging_panels import draw_calibration, draw_compare, draw_training
from pycqr.report.figures.marginal_panels import draw_curves, draw_distribution
from pycqr.report.figures.process_panels import draw_process
from pycqr.report.figures.site_panels import draw_sites
from pycqr.report.figures.variables import draw_fit, draw_shift
from pycqr.report.tables import records as tables

_PAINTERS: dict[type, Callable[[Any], Figure]] = {
    tables.ProcessData: draw_process,
    tables.FitData: draw_fit,
    tables.ShiftData: draw_shift,
    tables.CalibrationData: draw_calibration,
    tables.CompareData: draw_compare,
    tables.TrainingData: draw_training,
    tables.CurvesData: draw_curves,
    tables.DistributionData: draw_distribution,
    tables.SitesData: draw_sites,
}


def draw(data: tables.PlotData) -> Figure:
    return _PAINTERS[type(data)](data)
