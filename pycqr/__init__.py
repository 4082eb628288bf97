"""Quantile regression under covariate shift."""

from importlib import import_module
from typing import Any

from pycqr import datasets
from pycqr.api import cqr, density_ratio, load, margins
from pycqr.common.settings import Control
from pycqr.decomposing import decompose
from pycqr.decomposition import Decomposition
from pycqr.errors import ConvergenceWarning, DataWarning, InputError, OverlapWarning
from pycqr.inputs.surveys import Survey, survey
from pycqr.linear.resampling import Bootstrap
from pycqr.questions.drift import Check
from pycqr.ratio_result import DensityRatio
from pycqr.report.shift_report import Shift
from pycqr.result import Result
from pycqr.studies import study

__version__ = "0.3.0"
__all__ = [
    "Bootstrap",
    "Check",
    "Control",
    "ConvergenceWarning",
    "DataWarning",
    "Decomposition",
    "DensityRatio",
    "InputError",
    "OverlapWarning",
    "Result",
    "Shift",
    "Survey",
    "cqr",
    "datasets",
    "decompose",
    "density_ratio",
    "load",
    "margins",
    "study",
    "survey",
]


def __getattr__(name: str) -> Any:
    """These two need optional packages, so they are imported on first use."""
    if name == "ShiftQuantileRegressor":
        return import_module("pycqr.scikit").ShiftQuantileRegressor
    if name == "r":
        return import_module("pycqr.r")
    raise AttributeError(f"module 'pycqr' has no attribute {name!r}")
