"""The result of `cqr`. It turns frames into arrays and back, and delegates the rest."""

import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.common.arrays import require_memory
from pycqr.design.frames import as_frame, listing
from pycqr.errors import DataWarning, OverlapWarning, warn
from pycqr.fit import overlap, targeting
from pycqr.inference.estimates import ALIASED
from pycqr.inputs import arguments
from pycqr.inputs.call import warn_of_thin_tails
from pycqr.questions import answers, bands, comparison, drift, intervals, predictions
from pycqr.questions.labelled import read_labelled, read_sample_of_target
from pycqr.report import plots
from pycqr.report.summary import Summary
from pycqr.report.tables import marginal, overview
from pycqr.results.parameters import Errors
from pycqr.results.populations import Populations
from pycqr.storage import archive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_PREDICTED_TAUS = 20_000  # more than in other questions, as no covariance is needed


class Result(Populations):
    """A fitted quantile regression. Inference is computed on first request and then cached.

    Wherever `tau` may be `None`, that means the fitted levels. `se` chooses a linear fit's
    standard errors: `"ker"` (the default) and `"nid"` are the sandwiches of `summary.rq`, and
    `"boot"` is a bootstrap of 200 draws.
    """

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
        return self._per_source_row(self._fit.training_weights)

    def predict(self, newdata: Any = None, tau: ArrayLike | None = None) -> pd.DataFrame:
        """Conditional quantiles: a row for each row of `newdata`, a column for each level.

        Without `newdata`, the source rows. A row is NaN if it misses a covariate that the fit
        saw no missing values of, or has a level that the source lacks. An `OverlapWarning` says
        when rows lie outside the source.
        """
        index, rows = self._encode(newdata)
        taus = self.tau if tau is None else arguments.taus(tau, _MOST_PREDICTED_TAUS)
        require_memory(len(rows), len(taus), 8)
        if newdata is not None:
            overlap.warn_of_extrapolation(self._fit, rows)
        if others := tuple(set(taus) - set(self.tau)):
            warn_of_thin_tails(others, self.nobs, f"The fit has {self.nobs:,} rows")
        found = predictions.predict(self._fit, rows, taus)
        return pd.DataFrame(found, index, pd.Index(taus, name="tau"), copy=False)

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
        index, rows = self._encode(newdata)
        ends, reasons = intervals.intervals(self._fit, rows, level, chosen)
        if reasons:
            is_open = (ends == self._fit.settings.bounds).all(axis=1)
            extent = "infinite" if np.isinf(ends[is_open]).any() else "as wide as `bounds`"
            which = f"{is_open.sum():,} of {len(ends):,} intervals at level {level:g}"
            warn(f"{which} are {extent}: {'; '.join(reasons)}.", OverlapWarning)
        return pd.DataFrame(ends, index, ["lower", "upper"], copy=False)

    def confidence_band(
        self, newdata: Any, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """Confidence limits for the fitted quantile itself, not for a new response.

        Columns: `row` (the label in `newdata`), `tau`, `estimate`, `std_error`, `conf_low` and
        `conf_high`. A network's limits hold `level` on average over the target, not at each row.
        They are open, with an `OverlapWarning`, where the source has too few rows.
        """
        level, taus = arguments.probability(level, "level"), self._taus(tau)
        index, rows = self._encode(newdata)
        require_memory(len(rows), len(taus), 8 * 6)  # the table has six columns
        found = bands.band(self._fit, rows, taus, level, self._errors(se))
        if count := int(np.isinf(found.errors).sum()):
            warn(
                f"{count:,} of {found.errors.size:,} confidence limits are open: the source has "
                "too few rows like theirs, or too few beyond their `tau`.",
                OverlapWarning,
            )
        columns = {
            "row": index.to_flat_index().repeat(len(taus)),
            "tau": np.tile(taus, len(rows)),
            "estimate": found.estimates.ravel(),
            "std_error": found.errors.ravel(),
            "conf_low": found.low.ravel(),
            "conf_high": found.high.ravel(),
        }
        return pd.DataFrame(columns, copy=False)

    def cdf(self, newdata: Any, y: Any) -> pd.Series:
        """P(Y <= y given x). `y` is one number, a column name, or a value for each row."""
        frame = as_frame(newdata, "newdata")
        if isinstance(y, int | float | np.number):
            values = np.full(len(frame), float(y))
        else:
            values = arguments.numbers(arguments.per_row(y, "y", frame, "newdata"), "y")
        rows = self._encode(frame)[1]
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
        table = marginal.average_effects_table(
            self._fit, self._taus(tau), level, self._errors(se), by
        )
        if len(aliased := table["term"][table["note"] == ALIASED].unique()):
            warn(
                f"The effects of {listing(aliased, 8)} are aliased: the source never varies them "
                "apart from other terms. Drop a constant variable, or one of each collinear set.",
                DataWarning,
            )
        return table

    def summary(self, level: float = 0.95, se: Errors = None, *, by: Any = None) -> Summary:
        """The samples, the shift, the effects and the held-out fit.

        It prints as text, and has `as_text()`, `as_html()` and `as_latex()`. Its facts and
        tables are attributes. `level` is the confidence of the limits. `by` adds each group's
        population quantiles.
        """
        return overview.summary(
            self._fit, arguments.probability(level, "level"), self._errors(se), by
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
        fit = self._fit
        chosen = comparison.choose_baseline(fit, baseline)
        if test is None:
            found = answers.comparison(fit, chosen)
        else:
            found = comparison.on_test(fit, read_labelled(fit, test, "test", 2).rows, chosen)
        table = found.table.copy()
        table.attrs["verdict"] = found.verdict
        if not quiet:
            print(found.verdict)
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
        effects, coefficients and held-out scores still describe the source's model.
        """
        fit, fewest = self._fit, drift.FEWEST_TO_RECALIBRATE
        rows = read_sample_of_target(fit, labelled, fewest, target_weights)
        return Result(drift.recalibrated(fit, rows))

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
        given = {"target_weights": target_weights, "target_counts": target_counts}
        return Result(targeting.retargeted(self._fit, target, weights, **given))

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
        - `"training"`: the held-out loss of each training run.
        """
        return plots.plot(self._fit, kind, **options)

    def save(self, path: str | os.PathLike[str], include_data: bool = False) -> None:
        """Write one file that `pycqr.load` opens. It is replaced whole or not at all.

        By default it holds no covariates, responses or row labels, and serves predictions,
        intervals and the summary, except for levels of under four rows. `include_data=True` adds
        those, and the formula's columns, which fitted values, new effects, comparisons and most
        plots need.
        """
        archive.save(self._fit, path, include_data)

    def __repr__(self) -> str:
        return overview.brief(self._fit)
