"""The result of `cqr`. It turns frames into arrays and back, and delegates the rest."""

import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr import arguments, presentation
from pycqr.analysis import calibration, comparison, effects, models
from pycqr.analysis.state import Levels
from pycqr.design.frames import as_frame, listing
from pycqr.design.specification import Encoded
from pycqr.errors import DataWarning, InputError, OverlapWarning, warn
from pycqr.inference.estimates import Estimates
from pycqr.preparation import labelled_rows
from pycqr.ratio_result import Weighted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Errors = Literal["ker", "nid", "boot"] | None


class Result(Weighted):
    """A fitted quantile regression. Inference is computed on first request and then cached.

    Wherever `tau` may be `None`, that means the fitted levels. `se` chooses a linear fit's
    standard errors: `"ker"` (the default) and `"nid"` are the sandwiches of `summary.rq`, and
    `"boot"` is a bootstrap of 200 draws.
    """

    @property
    def tau(self) -> tuple[float, ...]:
        """The fitted levels."""
        return self._state.levels

    @property
    def method(self) -> str:
        """`"net"`, `"paper"` or `"linear"`. A formula with no covariates is always `"linear"`."""
        return self._state.settings.method

    @property
    def temper(self) -> float:
        """The power of the ratio that training used: 0 is unweighted, 1 fully weighted."""
        return models.temper(self._state)

    def predict(self, newdata: Any = None, tau: ArrayLike | None = None) -> pd.DataFrame:
        """Conditional quantiles: a row for each row of `newdata`, a column for each level.

        Without `newdata`, the source rows. A row is NaN if it misses a covariate that the fit
        saw no missing values of.
        """
        index, encoded = self._encode(newdata)
        levels = self._levels(tau)
        quantiles = models.predict(self._state, encoded, levels)
        return pd.DataFrame(quantiles, index, pd.Index(levels, name="tau"), copy=False)

    def predict_interval(self, newdata: Any, level: float = 0.9) -> pd.DataFrame:
        """`lower` and `upper` bounds that hold the response of `level` of the target's rows.

        Where the source cannot support the level they are infinite, and an `OverlapWarning`
        says why.
        """
        level = arguments.probability(level, "level")
        index, encoded = self._encode(newdata)
        ends, reasons = calibration.intervals(self._state, encoded, level)
        if count := int(np.isinf(ends).any(axis=1).sum()):
            why = "; ".join(reasons)
            warn(
                f"{count:,} of {len(ends):,} intervals at level {level:g} are infinite: {why}.",
                OverlapWarning,
            )
        return pd.DataFrame(ends, index, ["lower", "upper"], copy=False)

    def cdf(self, newdata: Any, y: Any) -> pd.Series:
        """P(Y <= y given x). `y` is one number, a column name, or a value for each row."""
        frame = as_frame(newdata, "newdata")
        if isinstance(y, int | float | np.number):
            values = np.full(len(frame), float(y))
        else:
            values = arguments.numbers(arguments.per_row(y, "y", frame, "newdata"), "y")
        chances = calibration.cdf(self._state, self._encode(frame)[1], values)
        return pd.Series(chances, frame.index, name="cdf")

    def population_quantiles(
        self, tau: ArrayLike | None = None, level: float = 0.95
    ) -> pd.DataFrame:
        """Quantiles of the response over the whole target population.

        Columns: `tau`, `estimate`, `std_error`, `conf_low`, `conf_high`. Where over 1% of the
        target is unsupported, the limits widen to hold whatever those rows' responses are.
        """
        level = arguments.probability(level, "level")
        return calibration.population_quantiles(self._state, self._levels(tau), level).copy()

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The quantiles at the source rows."""
        return self.predict()

    @property
    def resid(self) -> pd.DataFrame:
        """The response minus `fittedvalues`."""
        return self.fittedvalues.rsub(self._state.data.source.y, axis="index")

    def effects(
        self, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """Each raw variable's effect on each quantile, averaged over the target.

        A number's effect is per unit (per day for dates); a factor's is a contrast with its
        first level, for its 50 commonest levels. Columns: `term`, `tau`, `estimate`,
        `std_error`, `conf_low`, `conf_high`, `p_value`, and `note`, which says why a row has no
        standard error: `"point mass"`, `"aliased"` or `"undefined"`.
        """
        level = arguments.probability(level, "level")
        table = effects.as_table(
            effects.effects(self._state, self._levels(tau), self._errors(se)), level
        )
        if len(aliased := table["term"][table["note"] == effects.ALIASED].unique()):
            warn(
                f"The effects of {listing(aliased, 8)} are aliased: the source never varies them "
                "apart from other terms. Drop a constant variable, or one of each collinear set.",
                DataWarning,
            )
        return table

    def equality_test(self, tau: ArrayLike | None = None, se: Errors = None) -> pd.DataFrame:
        """F tests that each of `params`, and then all of them, is the same at every level.

        Columns: `term`, `statistic`, `df`, `p_value`. With one fitted level, the test is across
        the levels 0.1, 0.25, 0.5, 0.75 and 0.9.
        """
        levels = (
            (0.1, 0.25, 0.5, 0.75, 0.9) if tau is None and len(self.tau) == 1 else self._levels(tau)
        )
        if not 2 <= len(levels) <= effects.MOST_COMPARED_LEVELS:
            raise InputError(
                f"Give `tau` from 2 to {effects.MOST_COMPARED_LEVELS} levels to compare."
            )
        return effects.equality_table(effects.parameters(self._state, levels, self._errors(se)))

    @property
    def params(self) -> pd.DataFrame:
        """Coefficients for `"linear"`, average effects for networks; a column for each level."""
        state = self._state
        if self.method == "linear":
            return self._wide(
                models.linear_model(state, self.tau).coefficients, state.design.column_names
            )
        return self._wide(self._estimates().values, self._estimates().terms)

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors of `params`."""
        return self._wide(self._estimates().errors, self._estimates().terms)

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values for `params` being zero."""
        return self._wide(self._estimates().p_values, self._estimates().terms)

    def conf_int(self, alpha: float = 0.05, se: Errors = None) -> pd.DataFrame:
        """Confidence limits for `params`. Columns are pairs of a level and `lower` or `upper`."""
        found = self._estimates(se)
        limits = np.stack(found.limits(1 - arguments.probability(alpha, "alpha")), axis=2)
        columns = pd.MultiIndex.from_product([self.tau, ["lower", "upper"]], names=["tau", None])
        return pd.DataFrame(
            limits.reshape(-1, len(columns)), pd.Index(found.terms, name="term"), columns
        )

    def params_table(
        self, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """`params` with their errors, limits and p-values, in the long form of `effects`."""
        found = effects.parameters(self._state, self._levels(tau), self._errors(se))
        return effects.as_table(found, arguments.probability(level, "level"))

    def cov_params(self, se: Errors = None) -> dict[float, pd.DataFrame]:
        """For each level, the covariance matrix of `params`."""
        terms = list(self._estimates(se).terms)
        blocks = effects.level_covariances(self._state, self.tau, self._errors(se))
        return {tau: pd.DataFrame(x, terms, terms) for tau, x in zip(self.tau, blocks, strict=True)}

    def summary(self, level: float = 0.95, se: Errors = None) -> presentation.Summary:
        """The samples, the shift, the effects and the held-out fit.

        It prints as text, and has `as_text()`, `as_html()` and `as_latex()`. Its facts and
        tables are attributes. `level` is the confidence of the limits.
        """
        return presentation.summary(
            self._state, arguments.probability(level, "level"), self._errors(se)
        )

    def compare(
        self, test: Any = None, *, baseline: Any = "auto", quiet: bool = False
    ) -> pd.DataFrame:
        """This fit, its unweighted twin, and weighted and unweighted linear fits, by level.

        They are scored on `test`, labelled target rows, or else by cross-fitted loss weighted
        towards the target. Columns: `model`, `tau`, `loss`, `std_error`, `coverage`,
        `difference` (positive when this fit is better) and `difference_std_error`. A one-line
        verdict is printed unless `quiet`, and kept in `.attrs["verdict"]`.

        `baseline` chooses who fits the unweighted linear model: `"statsmodels"`, `"exact"` (our
        solver) or `pycqr.r.RQ`. `"auto"` is statsmodels unless the design is large.
        """
        state = self._state
        chosen = comparison.choose_baseline(state, baseline)
        if test is None:
            found = comparison.cross_fitted(state, chosen)
        else:
            found = comparison.on_test(state, labelled_rows(state, test, "test", 2), chosen)
        table = found.table.copy()
        table.attrs["verdict"] = found.verdict
        if not quiet:
            print(found.verdict)
        return table

    def check(self, labelled: Any) -> calibration.Check:
        """Test, on target rows with responses, that only the covariates have shifted.

        The rows must be a random sample of the target.
        """
        rows = labelled_rows(self._state, labelled, "labelled", calibration.FEWEST_TO_CHECK)
        return calibration.check(self._state, rows)

    def recalibrate(self, labelled: Any) -> "Result":
        """A new fit, corrected by a random sample of target rows with responses.

        Its quantiles, `cdf`, intervals and population quantiles follow the labelled rows. Its
        effects, coefficients and held-out scores still describe the source's model.
        """
        rows = labelled_rows(self._state, labelled, "labelled", calibration.FEWEST_TO_RECALIBRATE)
        return Result(calibration.recalibrated(self._state, rows))

    def plot(self, kind: str = "process", **options: Any) -> "Figure":
        """A matplotlib Figure, which `pyplot.show()` shows and `.savefig(path)` writes.

        The kinds, with their options:

        - `"process"` (`terms`, `tau`, `level`): each of `params` across levels, with a band.
        - `"fit"` (`variable`, `tau`): quantile curves over one variable, and both samples.
        - `"shift"` (`variable`): balance before and after weighting, and the weights.
        - `"calibration"` (`test`, `tau`, `level`): coverage against the level.
        - `"compare"` (`test`, `baseline`, `level`): the table of `compare`.
        - `"training"`: the held-out loss of each training run.
        """
        return presentation.plot(self._state, kind, **options)

    def save(self, path: str | os.PathLike[str], include_data: bool = False) -> None:
        """Write one file that `pycqr.load` opens. It is replaced whole or not at all.

        By default it holds no covariates, responses or row labels, and serves predictions,
        intervals and the summary. `include_data=True` adds the formula's columns, which fitted
        values, new effects, comparisons and most plots need.
        """
        from pycqr.saving import save

        save(self._state, path, include_data)

    def __repr__(self) -> str:
        return presentation.brief(self._state)

    def _encode(self, newdata: Any) -> tuple[pd.Index, Encoded]:
        if newdata is None:
            return self._source_index, self._state.data.source.encoded
        frame = as_frame(newdata, "newdata")
        return frame.index, self._state.design.encode(frame, "newdata")

    def _levels(self, tau: Any) -> Levels:
        return self.tau if tau is None else arguments.levels(tau)

    def _errors(self, se: Any) -> str:
        if se is not None and self.method != "linear":
            raise InputError("`se` applies to method='linear'. A network has one kind of error.")
        return (
            effects.DEFAULT_ERRORS
            if se is None
            else arguments.choice(se, "se", ("ker", "nid", "boot"))
        )

    def _estimates(self, se: Any = None) -> Estimates:
        return effects.parameters(self._state, self.tau, self._errors(se))

    def _wide(self, values: Any, terms: Any) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(terms, name="term"), pd.Index(self.tau, name="tau"))
