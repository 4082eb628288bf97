"""The result of `density_ratio`."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from pycqr.fit.state import RatioFit
from pycqr.questions import row_weights
from pycqr.report import plots
from pycqr.report.shift_report import Shift, shift_of
from pycqr.report.tables.shift_plot import shift_data

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class DensityRatio:
    """The result of `pycqr.density_ratio`. Call it on a frame for the ratio at its rows.

    Its `weights` are cross-fitted: no row's weight comes from a network that trained on it.
    """

    def __init__(self, fit: RatioFit) -> None:
        self._fit = fit

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._fit.design.formula.text

    @property
    def nobs(self) -> int:
        """The number of source rows used."""
        return self._fit.counts["source"].used

    @property
    def weights(self) -> pd.Series:
        """The weight that carries each source row to the target, with mean 1."""
        return row_weights.source_weights(self._fit)

    @property
    def shift(self) -> Shift:
        """Diagnostics of the shift. Without a target they describe only the weights."""
        return shift_of(self._fit)

    def density_ratio(self, newdata: Any) -> pd.Series:
        """The untempered ratio of target to source density, capped as `truncate` says."""
        return row_weights.ratio_at(self._fit, newdata)

    def predict(self, newdata: Any) -> pd.Series:
        """The ratio at each row of `newdata`."""
        return self.density_ratio(newdata)

    __call__ = predict

    def plot(self, variable: str | None = None) -> "Figure":
        """The balance before and after weighting, one `variable` by sample, and the weights."""
        return plots.draw(shift_data(self._fit, variable=variable))

    def __repr__(self) -> str:
        return f"Density ratio for {self.formula}\n{self.shift!r}"
