"""The result of `cqr`. It turns frames into arrays and back, and delegates the rest."""

import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.common.arrays import require_memory
from pycqr.design.frames import as_frame
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.fit import overlap, targeting
from pycqr.fit.requests import asked_taus, new_rows
from pycqr.fit.state import Fit
from pycqr.inference.estimates import MOST_COMPARED_TAUS, Estimates
from pycqr.inputs import arguments
from pycqr.inputs.call import warn_of_thin_tails
from pycqr.inputs.statistic_choice import Asked
from pycqr.linear.rank import SCORES
from pycqr.linear.resampling import Bootstrap
from pycqr.questions import (
    bands,
    coefficients,
    comparison,
    drift,
    hypotheses,
    intervals,
    predictions,
    recalibration,
    row_weights,
)
from pycqr.questions.labelled import read_sample_of_target
from pycqr.questions.long_tables import as_table, equality_table, tests_table
from pycqr.questions.parameters import (
    Coefficients,
    asked_errors,
    effects_table,
    parameter_estimates,
    parameters_of,
)
from pycqr.questions.population_quantiles import quantiles_table
from pycqr.questions.population_statistics import statistics_table, treatment_effects_table
from pycqr.questions.quantile_effects import quantile_effects_table
from pycqr.questions.site_table import sites_table
from pycqr.report import plots
from pycqr.report.shift_report import Shift, shift_of
from pycqr.report.summary import Summary
from pycqr.report.tables import overview
from pycqr.storage import archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PREDICTED_TAUS = 20_000  # more than in other questions, as no covariance is needed


Errors = Literal["ker", "nid", "iid", "boot", "rank", "rank-nid"] | Bootstrap | None


class Result:
    """A fitted quantile regression. Inference is computed on first request and then cached.

    Wherever `tau` may be `None`, that means the fitted levels. `se` chooses a linear fit's
    standard errors: `"ker"` (the default) and `"nid"` are the sandwiches of `summary.rq`, and
    `"boot"` is a bootstrap of 200 draws.

    Examples
    --------
    >>> engel = pycqr.datasets.load("engel")
    >>> fit = pycqr.cqr("foodexp ~ income", engel.source, target=engel.target, tau=[0.1, 0.9])
    >>> quantiles = fit.predict(engel.target)
    >>> limits = fit.population_quantiles()
    """

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    # What was fitted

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
        """The weight that carries each source row to the target, with mean 1.

        It is the design weight times the ratio, capped as `truncate` says, however far training
        used it.
        """
        return row_weights.source_weights(self._fit)

    @property
    def shift(self) -> Shift:
        """Diagnostics of the shift. Without a target they describe only the weights."""
        return shift_of(self._fit)

    def density_ratio(self, newdata: Any) -> pd.Series:
        """The untempered ratio of target to source density, capped as `truncate` says.

        It is the `weights` function or column where that applies to `newdata`, and otherwise
        the estimate. Its mean over the source is 1.
        """
        return row_weights.ratio_at(self._fit, newdata)

    @property
    def tau(self) -> tuple[float, ...]:
        """The fitted levels."""
        return self._fit.taus

    @property
    def method(self) -> str:
        """`"net"`, `"paper"` or `"linear"`. A formula with no covariates is always `"linear"`."""
        return self._fit.settings.method

    @property
    def temper(self) -> float:
        """How far training used the ratio: 0 is unweighted, 1 fully weighted.

        A fixed `temper` is the ratio's power. Under `"auto"` it is the share of the target's
        predictions that comes from fits trained on the weights.
        """
        return self._fit.temper

    @property
    def training_weights(self) -> pd.Series:
        """The design weights times the ratio to the power `temper`, with mean 1."""
        return row_weights.by_source_row(self._fit, self._fit.training_weights)

    @property
    def sites(self) -> pd.DataFrame:
        """A row for each site or period of a fit with `site` or `period`.

        After its label come its `rows`; its `shift`, in the response's units from an average one,
        and its `scale`, a factor on the spread, both shrunken and with 95% limits (`shift_low` and
        so on); and the check `loss` and the `coverage` of 90% intervals when it was predicted from
        the other sites, or from the earlier periods.
        """
        return sites_table(self._fit)

    # Rows

    def predict(self, newdata: Any = None, tau: ArrayLike | None = None) -> pd.DataFrame:
        """Conditional quantiles: a row for each row of `newdata`, a column for each level.

        Without `newdata`, the source rows. A row is NaN if it misses a covariate that the fit
        saw no missing values of, or has a level that the source lacks. An `OverlapWarning` says
        when rows lie outside the source. A quantile past a censored response's follow-up is not
        reached, and is infinite.
        """
        index, rows = new_rows(self._fit, newdata)
        taus = self.tau if tau is None else arguments.taus(tau, _MOST_PREDICTED_TAUS)
        require_memory(len(rows), len(taus), 8)
        if newdata is not None:
            overlap.warn_of_extrapolation(self._fit, rows)
        if others := tuple(set(taus) - set(self.tau)):
            warn_of_thin_tails(
                others, self._fit.counts["source"], f"The fit has {self.nobs:,} rows"
            )
        quantiles = predictions.reported(self._fit, rows, taus)
        return pd.DataFrame(quantiles, index, pd.Index(taus, name="tau"), copy=False)

    def predict_interval(
        self, newdata: Any, level: float = 0.9, side: Literal["both", "lower", "upper"] = "both"
    ) -> pd.DataFrame:
        """`lower` and `upper` bounds that hold the response of `level` of the target's rows.

        With `side="lower"` or `"upper"` that bound alone holds them, and the other is open
        (infinite, or at `bounds`). Where the source cannot support the level both are open, and
        an `OverlapWarning` says why.
        """
        level = arguments.probability(level, "level")
        chosen = arguments.choice(side, "side", ["both", "lower", "upper"])
        index, rows = new_rows(self._fit, newdata)
        ends = intervals.intervals(self._fit, rows, level, chosen)
        return pd.DataFrame(ends, index, ["lower", "upper"], copy=False)

    def confidence_band(
        self, newdata: Any, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """Confidence limits for the fitted quantile itself, not for a new response.

        Columns: `row` (the label in `newdata`), `tau`, `estimate`, `std_error`, `conf_low` and
        `conf_high`. A network's limits hold `level` on average over the target, not at each row.
        They are open, with an `OverlapWarning`, where the source has too few rows.
        """
        level, taus = arguments.probability(level, "level"), asked_taus(self._fit, tau)
        index, rows = new_rows(self._fit, newdata)
        require_memory(len(rows), len(taus), 8 * 6)  # the table has six columns
        band = bands.band(self._fit, rows, taus, level, asked_errors(self._fit, se))
        if count := int((np.isinf(band.errors) & np.isfinite(band.estimates)).sum()):
            warn(
                f"{count:,} of {band.errors.size:,} confidence limits are open: the source has "
                "too few rows like theirs, or too few beyond their `tau`.",
                OverlapWarning,
            )
        columns = {
            "row": index.to_flat_index().repeat(len(taus)),
            "tau": np.tile(taus, len(rows)),
            "estimate": band.estimates.ravel(),
            "std_error": band.errors.ravel(),
            "conf_low": band.low.ravel(),
            "conf_high": band.high.ravel(),
        }
        return pd.DataFrame(columns, copy=False)

    def cdf(self, newdata: Any, y: Any) -> pd.Series:
        """P(Y <= y given x). `y` is one number, a column name, or a value for each row."""
        frame = as_frame(newdata, "newdata")
        if isinstance(y, int | float | np.number):
            values = np.full(len(frame), float(y))
        else:
            values = arguments.numbers(arguments.per_row(y, "y", frame, "newdata"), "y")
        rows = new_rows(self._fit, frame)[1]
        overlap.warn_of_extrapolation(self._fit, rows)
        chances = predictions.cdf(self._fit, rows, values)
        return pd.Series(chances, frame.index, name="cdf")

    @property
    def fittedvalues(self) -> pd.DataFrame:
        """The quantiles at the source rows."""
        return self.predict()

    @property
    def resid(self) -> pd.DataFrame:
        """The response minus `fittedvalues`."""
        return self.fittedvalues.rsub(self._fit.source.response.values, axis="index")

    # Effects and coefficients

    def effects(
        self,
        tau: ArrayLike | None = None,
        level: float = 0.95,
        se: Errors = None,
        *,
        by: Any = None,
    ) -> pd.DataFrame:
        """Each raw variable's effect on each quantile, averaged over the target.

        A number's effect is per unit (per day for dates); a factor's is a contrast with its
        first level, for its 50 commonest levels. Columns: `term`, `tau`, `estimate`,
        `std_error`, `conf_low`, `conf_high`, `p_value`, and `note`, which says why a row has no
        standard error: `"point mass"`, `"aliased"` or `"undefined"`. `by` averages over each group,
        as in `population_quantiles`.
        """
        level = arguments.probability(level, "level")
        fit = self._fit
        return effects_table(fit, asked_taus(fit, tau), level, asked_errors(fit, se), by)

    def equality_test(self, tau: ArrayLike | None = None, se: Errors = None) -> pd.DataFrame:
        """F tests that each of `params`, and then all of them, is the same at every level.

        Columns: `term`, `statistic`, `df`, `p_value`. With one fitted level, the test is across
        the levels 0.1, 0.25, 0.5, 0.75 and 0.9.
        """
        taus = (
            (0.1, 0.25, 0.5, 0.75, 0.9)
            if tau is None and len(self.tau) == 1
            else asked_taus(self._fit, tau)
        )
        if not 2 <= len(taus) <= MOST_COMPARED_TAUS:
            raise InputError(f"Give `tau` from 2 to {MOST_COMPARED_TAUS} levels to compare.")
        return equality_table(hypotheses.tested(self._fit, taus, se))

    @property
    def params(self) -> pd.DataFrame:
        """Coefficients for `"linear"`, average effects for networks; a column for each level."""
        kind = parameters_of(self._fit)
        is_whole = not (self._fit.design.withheld or self._fit.counts["source"].censored)
        if isinstance(kind, Coefficients) and is_whole:  # they need no standard errors
            return self._wide(kind.model.coefficients(self.tau), kind.terms())
        return self._wide(self._estimates().values, self._estimates().terms)

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors of `params`."""
        return self._wide(self._estimates().errors, self._estimates().terms)

    @property
    def tvalues(self) -> pd.DataFrame:
        """`params` over their standard errors."""
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values for `params` being zero."""
        return self._wide(self._estimates().p_values, self._estimates().terms)

    def conf_int(self, alpha: float = 0.05, se: Errors = None) -> pd.DataFrame:
        """Confidence limits for `params`. Columns are pairs of a level and `lower` or `upper`."""
        estimates = self._estimates(se)
        limits = np.stack(estimates.limits(1 - arguments.probability(alpha, "alpha")), axis=2)
        columns = pd.MultiIndex.from_product([self.tau, ["lower", "upper"]], names=["tau", None])
        return pd.DataFrame(
            limits.reshape(-1, len(columns)), pd.Index(estimates.terms, name="term"), columns
        )

    def params_table(
        self, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """`params` with their errors, limits and p-values, in the long form of `effects`."""
        estimates = parameter_estimates(
            self._fit, asked_taus(self._fit, tau), asked_errors(self._fit, se)
        )
        return as_table(estimates, arguments.probability(level, "level"))

    def cov_params(self, se: Errors = None) -> dict[float, pd.DataFrame]:
        """For each level, the covariance matrix of `params`."""
        estimates = self._estimates(se)
        terms = list(estimates.terms)
        return {
            tau: pd.DataFrame(estimates.within(a), terms, terms) for a, tau in enumerate(self.tau)
        }

    def t_test(
        self, r_matrix: Any, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """Test each of some linear hypotheses about `params`, at each level.

        As in statsmodels, `r_matrix` is text such as `"a = b, c = 1"` or `"a = b = 0"`, a matrix
        `R` for `R @ params = 0`, or a pair `(R, q)`. The table is that of `params_table`, for each
        left side minus its right side, with the t `statistic`.
        """
        parameters = hypotheses.tested(self._fit, asked_taus(self._fit, tau), se)
        table = as_table(
            hypotheses.of_hypotheses(parameters, r_matrix), arguments.probability(level, "level")
        )
        return table.assign(statistic=table["estimate"] / table["std_error"])

    def wald_test(
        self, r_matrix: Any, tau: ArrayLike | None = None, se: Errors = None
    ) -> pd.DataFrame:
        """The F test that the hypotheses of `t_test` all hold, at each level.

        Columns: `tau`, `statistic`, `df`, `residual_df`, `p_value`.
        """
        parameters = hypotheses.tested(self._fit, asked_taus(self._fit, tau), se)
        gaps = hypotheses.of_hypotheses(parameters, r_matrix, is_joint=True)
        return tests_table(gaps.taus, hypotheses.all_zero(gaps), gaps.df)

    def nested_test(
        self,
        smaller: "Result",
        tau: ArrayLike | None = None,
        *,
        test: Literal["wald", "rank"] = "wald",
        se: Errors = None,
        score: Literal["tau", "sign", "wilcoxon", "normal"] = "tau",
    ) -> pd.DataFrame:
        """Test a linear fit against a `smaller` one on the same rows, as `anova.rq` does.

        The columns are those of `wald_test`. The rank test takes a `score` function, and as `se`
        either `"iid"`, its default, or `"nid"`.
        """
        if not isinstance(smaller, Result):
            raise InputError(f"`smaller` must be a fit from cqr(), not {type(smaller).__name__}.")
        fit, taus = self._fit, asked_taus(self._fit, tau)
        if arguments.choice(test, "test", ("wald", "rank")) == "rank":
            is_iid = se is None or arguments.choice(se, "se", ("iid", "nid")) == "iid"
            chosen = arguments.choice(score, "score", SCORES)
            return tests_table(
                taus, *hypotheses.nested_rank(fit, smaller._fit, taus, chosen, is_iid)
            )
        if score != "tau":
            raise InputError("`score` applies only to the rank test.")
        return tests_table(
            taus, *hypotheses.nested_wald(fit, smaller._fit, taus, asked_errors(self._fit, se))
        )

    @property
    def llf(self) -> pd.Series:
        """A linear fit's asymmetric Laplace log-likelihood at each level, as in `logLik.rq`."""
        if not parameters_of(self._fit).are_coefficients:
            raise InputError(
                "Only a linear fit has a likelihood. Use compare() for its held-out loss."
            )
        values = coefficients.log_likelihood(self._fit, coefficients.objective(self._fit))
        return pd.Series(values, pd.Index(self.tau, name="tau"), name="llf")

    # Populations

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
        return quantiles_table(self._fit, asked_taus(self._fit, tau), level, by, band)

    def population_statistics(
        self,
        below: ArrayLike | None = None,
        shortfall: ArrayLike | None = None,
        inequality: bool = False,
        of: Mapping[str, Callable[..., Any]] | None = None,
        transform: Callable[..., Any] | None = None,
        horizon: float | None = None,
        by: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The response's mean, `"sd"` and other statistics over the whole target population.

        Columns: `statistic`, `at`, `estimate`, `std_error`, `conf_low` and `conf_high`, after those
        of any groups and arms. Limits are longer on the side of a heavy tail.

        Parameters
        ----------
        below
            For each of these values, the `"share_below"` or on it, and the `"poverty_gap"`: the
            mean distance below it, as a share of it.
        shortfall
            For each of these levels, the `"shortfall"`: the mean beyond that quantile, in the
            nearer tail.
        inequality
            Add the `"gini"` coefficient, from 0 to 1, and the `"quintile_ratio"` of the top fifth's
            mean to the bottom fifth's.
        of
            By name, functions `f(y, rows)` whose means to add. Each gets a Series of responses and
            a frame with as many rows, and must treat each row on its own.
        transform
            An increasing function to apply to the response first, such as `np.exp`.
        horizon
            A cap on the response, after any `transform`.
        by
            As in `population_quantiles`.
        """
        asked = Asked.read(below, shortfall, inequality, of, transform, horizon)
        return statistics_table(self._fit, asked, arguments.probability(level, "level"), by)

    def treatment_effects(
        self,
        below: ArrayLike | None = None,
        shortfall: ArrayLike | None = None,
        inequality: bool = False,
        of: Mapping[str, Callable[..., Any]] | None = None,
        transform: Callable[..., Any] | None = None,
        horizon: float | None = None,
        by: Any = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The `population_statistics` under each arm of the `treatment`, minus the first's.

        The table also has the `term` and a `p_value`. Its `"mean"` is the average treatment effect.
        """
        asked = Asked.read(below, shortfall, inequality, of, transform, horizon)
        return treatment_effects_table(self._fit, asked, arguments.probability(level, "level"), by)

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
        return quantile_effects_table(self._fit, asked_taus(self._fit, tau), level, by)

    # Judging the fit, and making others from it

    def summary(self, level: float = 0.95, se: Errors = None, *, by: Any = None) -> Summary:
        """The samples, the shift, the effects and the held-out fit.

        It prints as text, and has `as_text()`, `as_html()` and `as_latex()`. Its facts and
        tables are attributes. `level` is the confidence of the limits. `by` adds each group's
        population quantiles.
        """
        return overview.summary(
            self._fit, arguments.probability(level, "level"), asked_errors(self._fit, se), by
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
        compared = comparison.compare(self._fit, test, baseline)
        table = compared.table.copy()
        table.attrs["verdict"] = compared.verdict
        if not quiet:
            print(compared.verdict)
        return table

    def check(self, labelled: Any, *, target_weights: Any = None) -> drift.Check:
        """Test, on target rows with responses, that only the covariates have shifted.

        The rows must be a random sample of the target, and a `DataWarning` says if their
        covariates are unlike its. `target_weights` are their design weights: by default the
        fit's column of that name if they have it, or without target rows its `survey_weights`.
        """
        fit, fewest = self._fit, drift.FEWEST_TO_CHECK
        return drift.check(fit, read_sample_of_target(fit, labelled, fewest, target_weights))

    def recalibrate(self, labelled: Any, *, target_weights: Any = None) -> "Result":
        """A new fit, corrected by a random sample of target rows with responses, as in `check`.

        Its quantiles, `cdf`, intervals and population quantiles follow the labelled rows. Its
        effects, coefficients and held-out scores still describe the source's model. With `site` or
        `period`, any number of rows move their own site's shift and spread as far as they support.
        """
        fit, fewest = self._fit, recalibration.fewest_to_recalibrate(self._fit)
        rows = read_sample_of_target(fit, labelled, fewest, target_weights)
        return Result(recalibration.recalibrated(fit, rows))

    def retarget(
        self,
        target: Any,
        *,
        target_weights: Any = None,
        target_counts: Any = None,
        weights: Literal["pretrain", "none"] | None = None,
    ) -> "Result":
        """A new fit for another target, given as in `cqr`. It keeps all that needs no target.

        The result is that of `cqr` with this target. Whatever was trained without the ratio, by
        default the networks, is not trained again unless repeated rows are now grouped otherwise.
        A recalibration belongs to the old target, and is dropped.
        """
        return Result(
            targeting.retargeted(self._fit, target, weights, target_weights, target_counts)
        )

    def plot(self, kind: str = "process", **options: Any) -> "Figure":
        """A matplotlib Figure, which `pyplot.show()` shows and `.savefig(path)` writes.

        The kinds, with their options:

        - `"process"` (`terms`, `tau`, `level`, `simultaneous`): each of `params` across levels,
          with a band that holds each level or, if `simultaneous`, all of them at once.
        - `"fit"` (`variable`, `tau`, `by`, `at`, `level`): quantile curves over one variable with
          their bands, in a panel for each level of `by`. Other variables are held at the values
          in the mapping `at`, or else averaged over. `level=None` leaves the bands out.
        - `"shift"` (`variable`): balance before and after weighting, and the weights.
        - `"calibration"` (`test`, `tau`, `level`): coverage against the level.
        - `"compare"` (`test`, `baseline`, `level`): the table of `compare`.
        - `"population"`, `"quantile_effects"` (`by`, `tau`, `level`): those tables, with bands.
        - `"distribution"` (`level`): the source's and the target's distribution functions.
        - `"survival"` (`level`): the target's survival curve, and the source's Kaplan-Meier.
        - `"sites"` (`level`): the shifts, scales and coverages of `sites`.
        - `"training"`: the held-out loss of each training run.
        """
        return plots.plot(self._fit, kind, **options)

    def save(self, path: str | os.PathLike[str], include_data: bool | None = None) -> None:
        """Write one file that `pycqr.load` opens. It is replaced whole or not at all.

        By default it holds no covariates, responses or row labels, and serves predictions,
        intervals and the summary, except for levels of under four rows. `include_data=True` adds
        those, and the formula's columns, which fitted values, new effects, comparisons and most
        plots need.

        A fit that predicts from its neighbours needs the choice made: `True` keeps the rows and the
        predictions, and `False` saves the fit without its neighbours, with intervals for that.
        """
        gain = self._fit.model.neighbour_gain
        if include_data is None and gain and not self._fit.settings.learners:
            raise InputError(
                f"This fit predicts from the source's own rows, which lower its held-out loss by "
                f"{gain:.0%}. Save it with include_data=True to keep the rows and the predictions, "
                "or with include_data=False to leave both out and keep the smooth part."
            )
        archive.save(self._fit, path, bool(include_data))

    def __repr__(self) -> str:
        return overview.brief(self._fit)

    def _estimates(self, se: Any = None) -> Estimates:
        return parameter_estimates(self._fit, self.tau, asked_errors(self._fit, se))

    def _wide(self, values: Any, terms: Any) -> pd.DataFrame:
        labels = pd.Index(terms, name="term"), pd.Index(self.tau, name="tau")
        return pd.DataFrame(values, *labels, copy=True)


def state_of(result: Result) -> Fit:
    """For the other top files and `pycqr.r`."""
    return result._fit
