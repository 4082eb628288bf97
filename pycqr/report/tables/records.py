"""What each plot shows, as tidy tables and plain labels. Python and R both draw from these.

In each, `caption` says in a sentence or two what is drawn and what was left out.
"""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class ProcessData:
    """Effects or coefficients across levels.

    Attributes
    ----------
    terms
        The panels, in order.
    estimates
        `term`, `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`, `p_value`, `note`.
        Limits are NaN where there is a note. A simultaneous band adds `band_low` and `band_high`.
    linear
        A network's linear rival: `term`, `tau`, `estimate`. Empty for a linear fit.
    least_squares
        `term`, `estimate`, `conf_low`, `conf_high`.
    label
        The name of the fit in a legend.
    """

    terms: tuple[str, ...]
    estimates: pd.DataFrame
    linear: pd.DataFrame
    least_squares: pd.DataFrame
    confidence: float
    label: str
    y_label: str
    caption: str


@dataclass(frozen=True, eq=False)
class Spread:
    """How one variable is distributed in each sample.

    Attributes
    ----------
    levels
        A factor's labels, which lie at x = 0, 1, 2 and so on. Empty for a number.
    is_date
        Whether x counts days from 1970.
    shares
        A histogram for each sample: `sample`, `left`, `right`, `share`.
    """

    variable: str
    levels: tuple[str, ...]
    is_date: bool
    shares: pd.DataFrame


@dataclass(frozen=True, eq=False)
class FitData:
    """Quantile curves over one variable.

    Attributes
    ----------
    curves
        `x`, `tau`, `quantile`, `std_error`, `conf_low`, `conf_high`, and the title of the `panel`.
        The error is infinite where the band is open, and NaN where there is none.
    points
        A sample of the source's rows: `x`, `y`, `panel`, and `censored` if any can be.
    spread
        The variable, and where the `source` and the `target` lie on it.
    support
        Each `panel`, with the `low` and `high` x of its rows. Beyond, curves are extrapolations.
    labels
        Of the levels, in order.
    y_limits
        A range that holds the curves and all but outlying points.
    """

    curves: pd.DataFrame
    points: pd.DataFrame
    spread: Spread
    support: pd.DataFrame
    labels: tuple[str, ...]
    confidence: float | None
    y_limits: tuple[float, float]
    y_label: str
    caption: str


@dataclass(frozen=True, eq=False)
class ShiftData:
    """The shift, and how far weighting repairs it.

    Attributes
    ----------
    balance
        `variable`, `smd_before`, `smd_after`, the most shifted first. Empty without a target.
    spread
        One variable in the `source`, the `weighted source` and the `target`, if there is one.
    weights
        A histogram of the untempered weights, for a log scale: `left`, `right`, `share`.
    """

    balance: pd.DataFrame
    spread: Spread | None
    weights: pd.DataFrame
    caption: str


@dataclass(frozen=True, eq=False)
class CalibrationData:
    """`coverage` has `sample`, `tau`, `coverage`, `conf_low` and `conf_high`."""

    coverage: pd.DataFrame
    confidence: float
    caption: str


@dataclass(frozen=True, eq=False)
class CompareData:
    """`scores` is the table of `Result.compare`, this fit first, with three more columns.

    `excess` is a model's extra loss as a percentage of this fit's, between the limits
    `excess_low` and `excess_high`. The caption is the verdict.
    """

    scores: pd.DataFrame
    confidence: float
    caption: str


@dataclass(frozen=True, eq=False)
class TrainingData:
    """`losses` has `stage`, `run`, `step` and the held-out `loss`."""

    losses: pd.DataFrame
    caption: str


@dataclass(frozen=True, eq=False)
class CurvesData:
    """Quantiles of a population, or differences between them, across levels.

    `curves` has `panel`, `tau`, `estimate`, `conf_low`, `conf_high`, `band_low` and `band_high`.
    `y_limits` holds all of them that are finite.
    """

    curves: pd.DataFrame
    y_limits: tuple[float, float]
    is_difference: bool
    confidence: float
    y_label: str
    caption: str


@dataclass(frozen=True, eq=False)
class SitesData:
    """`sites` is `Result.sites` in the order drawn, with a `label` that is empty if not shown."""

    sites: pd.DataFrame
    x_label: str
    shift_label: str
    coverage: float  # that held-out sites should have
    caption: str


@dataclass(frozen=True, eq=False)
class DistributionData:
    """`curves` has `sample`, `x`, `estimate`, `band_low` and `band_high`, to be drawn as steps."""

    curves: pd.DataFrame
    x_label: str
    y_label: str
    caption: str


PlotData = (
    ProcessData
    | FitData
    | ShiftData
    | CalibrationData
    | CompareData
    | TrainingData
    | CurvesData
    | SitesData
    | DistributionData
)
