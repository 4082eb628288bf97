"""The part of a result that is about the response's distribution over a whole population."""

from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from pycqr.inputs import arguments
from pycqr.report.tables import marginal
from pycqr.results.parameters import Parameters


class Populations(Parameters):
    def population_quantiles(
        self,
        tau: ArrayLike | None = None,
        level: float = 0.95,
        *,
        by: Any = None,
        band: bool = False,
    ) -> pd.DataFrame:
        """Quantiles of the response over the whole target population.

        Columns: `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`. Where over 1% of the
        target is unsupported, the limits widen to hold whatever those rows' responses are. With a
        `treatment`, a leading column says under which arm.

        `by` gives them for each group, in a leading column. It names a column of the target, in
        the formula or not, or has a value for each row. If the target has no rows, it is the
        source's. A group's own source rows correct the model, and a last column, `note`, says if it
        has none and was assumed to be like the source. `band` adds `band_low` and `band_high`,
        which hold all the levels at once.
        """
        level, band = (
            arguments.probability(level, "level"),
            arguments.choice(band, "band", [True, False]),
        )
        return marginal.quantiles_table(self._fit, self._taus(tau), level, by, band)

    def quantile_effects(
        self, tau: ArrayLike | None = None, level: float = 0.95, *, by: Any = None
    ) -> pd.DataFrame:
        """The population's quantiles under each arm of the `treatment`, minus the first's.

        Columns: `term`, `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`, `p_value`, the
        simultaneous `band_low` and `band_high`, and a `note` that says why a row has no standard
        error. The limits invert the two distribution functions, so they need not be symmetric.
        `by` is as in `population_quantiles`.
        """
        level = arguments.probability(level, "level")
        return marginal.effects_table(self._fit, self._taus(tau), level, by)
