"""The result of `decompose`."""

import os
from typing import TYPE_CHECKING

import pandas as pd

from pycqr.inputs import arguments
from pycqr.ratio_result import Weighted
from pycqr.report import plots
from pycqr.report.summary import Report
from pycqr.report.tables import gap as tables
from pycqr.storage import archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Decomposition(Weighted):
    """The gap between two groups' quantiles, and how much of it their covariates account for.

    Its `shift` and `weights` describe the reference group, weighted to look like the other.
    """

    def table(self, level: float = 0.95) -> pd.DataFrame:
        """Each `part` by level: `"total"`, `"composition"` and `"structure"`.

        The other columns are `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`, `p_value`,
        the simultaneous `band_low` and `band_high`, and a `note` where there is no error.
        """
        return tables.parts(self._fit, arguments.probability(level, "level"))

    def quantiles(self, level: float = 0.95) -> pd.DataFrame:
        """The quantiles of each `group`, with the counterfactual ones between them."""
        return tables.curves(self._fit, arguments.probability(level, "level"))

    def contributions(self, level: float = 0.95) -> pd.DataFrame:
        """Each `variable`'s part of the composition, with its limits and its `share` of the whole.

        With the row `"(remainder)"` they add up to the composition. A share is NaN where the
        composition is within two standard errors of zero. A `note` says why a row has no error.
        """
        return tables.contributions(self._fit, arguments.probability(level, "level"))

    def summary(self, level: float = 0.95) -> Report:
        """It prints as text, and has `as_text()`, `as_html()` and `as_latex()`."""
        return tables.summary(self._fit, arguments.probability(level, "level"))

    def plot(self, kind: str = "parts", level: float = 0.95) -> "Figure":
        """The `"parts"`, the `"contributions"` or the `"quantiles"`, across levels."""
        return plots.draw(tables.plot_data(self._fit, kind, arguments.probability(level, "level")))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file that `pycqr.load` opens. It holds no rows."""
        archive.save(self._fit, path, include_data=False)

    def __repr__(self) -> str:
        return self.summary().as_text()
