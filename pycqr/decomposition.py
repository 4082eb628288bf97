"""The result of `decompose`."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd
from numpy.typing import ArrayLike

from pycqr.inputs import arguments
from pycqr.inputs.statistic_choice import Asked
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

    def contributions(
        self, level: float = 0.95, part: Literal["composition", "structure"] = "composition"
    ) -> pd.DataFrame:
        """What each `variable` adds to one `part` of the gap, with limits and its `share` of it.

        With the row `"(remainder)"` they add up to that part. A share is NaN where the part is
        within two standard errors of zero. A `note` says why a row has no error. In the structure,
        a number's contribution is measured from its zero, and no factor has a reference level.
        """
        chosen = arguments.choice(part, "part", ("composition", "structure"))
        return self._gap.contributions_table(arguments.probability(level, "level"), chosen)

    def statistics(
        self,
        below: ArrayLike | None = None,
        shortfall: ArrayLike | None = None,
        inequality: bool = False,
        of: Mapping[str, Callable[..., Any]] | None = None,
        transform: Callable[..., Any] | None = None,
        horizon: float | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Each `part` of the gap in the mean and the others of `Result.population_statistics`."""
        asked = Asked.read(below, shortfall, inequality, of, transform, horizon)
        return self._gap.statistics_table(asked, arguments.probability(level, "level"))

    def summary(self, level: float = 0.95) -> Report:
        """It prints as text, and has `as_text()`, `as_html()` and `as_latex()`."""
        return gap_summary(self._gap, arguments.probability(level, "level"))

    def plot(self, kind: str = "parts", level: float = 0.95) -> "Figure":
        """The `"parts"`, `"contributions"`, `"structure"` or `"quantiles"`, across levels."""
        return plots.draw(gap_plot_data(self._gap, kind, arguments.probability(level, "level")))

    def save(self, path: str | os.PathLike[str], include_data: bool = False) -> None:
        """Write one file that `pycqr.load` opens. Only some `statistics` need `include_data`."""
        archive.save(self._gap, path, bool(include_data))

    def __repr__(self) -> str:
        return self.summary().as_text()
