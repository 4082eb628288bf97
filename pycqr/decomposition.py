"""The result of `decompose`."""

import os
from typing import TYPE_CHECKING, Any

import pandas as pd

from pycqr.inputs import arguments
from pycqr.questions.counterfactual import Gap
from pycqr.ratio_result import DensityRatio
from pycqr.report import plots
from pycqr.report.shift_report import Shift
from pycqr.report.summary import Report
from pycqr.report.tables.gap_report import gap_plot_data, gap_summary
from pycqr.storage import archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Decomposition:
    """The gap between two groups' quantiles, and how much of it their covariates account for.

    Its `shift` and `weights` describe the reference group, weighted to look like the other.
    """

    def __init__(self, gap: Gap) -> None:
        self._gap, self._fit = gap, gap.fit
        self._weighting = DensityRatio(gap.fit)

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._weighting.formula

    @property
    def nobs(self) -> int:
        """The number of the reference group's rows used."""
        return self._weighting.nobs

    @property
    def weights(self) -> pd.Series:
        """The weight that carries each row of the reference group to the other group."""
        return self._weighting.weights

    @property
    def shift(self) -> Shift:
        """How the other group's covariates differ from the reference group's."""
        return self._weighting.shift

    def density_ratio(self, newdata: Any) -> pd.Series:
        """The other group's density over the reference group's, at each row."""
        return self._weighting(newdata)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each `part` by level: `"total"`, `"composition"` and `"structure"`.

        The other columns are `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`, `p_value`,
        the simultaneous `band_low` and `band_high`, and a `note` where there is no error.
        """
        return self._gap.parts_table(arguments.probability(level, "level"))

    def quantiles(self, level: float = 0.95) -> pd.DataFrame:
        """The quantiles of each `group`, with the counterfactual ones between them."""
        return self._gap.quantiles_table(arguments.probability(level, "level"))

    def contributions(self, level: float = 0.95) -> pd.DataFrame:
        """Each `variable`'s part of the composition, with its limits and its `share` of the whole.

        With the row `"(remainder)"` they add up to the composition. A share is NaN where the
        composition is within two standard errors of zero. A `note` says why a row has no error.
        """
        return self._gap.contributions_table(arguments.probability(level, "level"))

    def summary(self, level: float = 0.95) -> Report:
        """It prints as text, and has `as_text()`, `as_html()` and `as_latex()`."""
        return gap_summary(self._gap, arguments.probability(level, "level"))

    def plot(self, kind: str = "parts", level: float = 0.95) -> "Figure":
        """The `"parts"`, the `"contributions"` or the `"quantiles"`, across levels."""
        return plots.draw(gap_plot_data(self._gap, kind, arguments.probability(level, "level")))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `pycqr.load` opens. It holds no rows."""
        archive.save(self._gap, path, include_data=False)

    def __repr__(self) -> str:
        return self.summary().as_text()
