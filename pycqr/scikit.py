"""The scikit-learn estimator. It names the columns and hands them to `cqr`."""

from collections.abc import Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.api import cqr
from pycqr.common.arrays import Floats
from pycqr.common.settings import Control, Method
from pycqr.design.frames import as_frame, listing
from pycqr.errors import InputError
from pycqr.inference import scoring
from pycqr.inputs import arguments
from pycqr.questions import predictions
from pycqr.questions.labelled import read_labelled
from pycqr.response.censoring import SIDES
from pycqr.result import state_of

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.metrics import d2_pinball_score
    from sklearn.utils import Tags, check_array, check_consistent_length
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "ShiftQuantileRegressor needs scikit-learn 1.6 or later: pip install 'scikit-learn>=1.6'"
    ) from error

_TRANSFORM_IT = (
    "Give both in one form. In a Pipeline, pass transform_input=['X_target'], call "
    "sklearn.set_config(enable_metadata_routing=True), and give X_target=... to its fit()."
)


class ShiftQuantileRegressor(RegressorMixin, BaseEstimator):
    """Quantile regression for a target population, as a scikit-learn estimator.

    Parameters
    ----------
    tau
        One level, for one prediction a row, or several, for a column each in the order given.
    weights
        `"pretrain"`, `"none"`, or `None` for `"pretrain"` whenever `fit` is given `X_target`.
    random_state
        The `seed` of `pycqr.cqr`, or a `RandomState` to draw one from.
    site, period
        The column of `X` that holds each row's site or period. It is then no covariate.
    censoring
        On which side a censored `y` is: see `fit`.
    method, learners, temper, truncate, bounds, missing, device, n_jobs, control
        As in `pycqr.cqr`.

    Attributes
    ----------
    result_
        The `pycqr.Result`, for intervals, effects and summaries. An array's columns are named
        `x0`, `x1` and so on.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {"X_target": True}

    def __init__(
        self,
        tau: ArrayLike = 0.5,
        *,
        method: Method = "net",
        learners: Sequence[Any] | None = None,
        weights: Literal["pretrain", "none"] | None = None,
        temper: float | Literal["auto"] = "auto",
        truncate: float | Literal["auto"] | None = "auto",
        bounds: tuple[float | None, float | None] | Literal["auto"] | None = "auto",
        site: str | None = None,
        period: str | None = None,
        censoring: Literal["right", "left"] = "right",
        missing: Literal["keep", "drop", "raise"] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        device: Any = "cpu",
        n_jobs: int | None = None,
        control: Control | None = None,
    ) -> None:
        self.tau = tau
        self.method = method
        self.learners = learners
        self.weights = weights
        self.temper = temper
        self.truncate = truncate
        self.bounds = bounds
        self.site = site
        self.period = period
        self.censoring = censoring
        self.missing = missing
        self.random_state = random_state
        self.device = device
        self.n_jobs = n_jobs
        self.control = control

    def fit(
        self, X: Any, y: ArrayLike, X_target: Any = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Fit on the source rows `X` and `y`, to be accurate on rows like `X_target`.

        `X_target` may be wrapped in a tuple, `(X_target,)`, which keeps cross-validation from
        splitting it when it has as many rows as `X`. `sample_weight` holds the source's design
        weights, which multiply the estimated ratio.

        A censored `y` has two named fields or columns, as in scikit-survival: one that is true
        where the response was observed, and the time.
        """
        options = self.get_params(deep=False)
        seed = options.pop("random_state")
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31 - 1)
        if self.weights is not None:
            arguments.choice(self.weights, "weights", ("pretrain", "none"))
        kind, (y, events) = (
            arguments.choice(options.pop("censoring"), "censoring", list(SIDES)),
            _time_and_event(y),
        )
        response = validate_data(self, y=y, y_numeric=True)
        source = self._frame(X, "X", reset=True)
        check_consistent_length(source, response)
        if X_target is not None:
            is_wrapped = isinstance(X_target, tuple) and len(X_target) == 1
            X_target = X_target[0] if is_wrapped else X_target
            options["target"] = self._target(X, X_target, source)
        if sample_weight is not None:
            given = arguments.per_row(np.asarray(sample_weight), "sample_weight", source, "X")
            options["survey_weights"] = arguments.weights(given, "sample_weight")
        name = "y"
        while {name, f"{name}_seen"} & set(source.columns):
            name += "_"
        source[name] = response
        if events is not None:
            source[f"{name}_seen"], name = events, f"Surv({name}, {name}_seen, type={kind!r})"
        self.result_ = cqr(f"{name} ~ .", source, seed=seed, progress=False, **options)
        return self

    def predict(self, X: Any) -> Floats:
        """The quantiles: of shape (rows,) for one `tau`, and (rows, levels) for a sequence."""
        check_is_fitted(self, "result_")
        levels = self._levels()
        quantiles = self.result_.predict(self._frame(X, "X"), levels)[levels].to_numpy(copy=True)
        return quantiles if np.ndim(self.tau) else quantiles[:, 0]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of a constant quantile's pinball loss that the fit removes (D squared).

        It is averaged over the levels: 1 is perfect, and 0 is no better than ignoring `X`.
        Rows that get no prediction are left out.
        """
        y, events = _time_and_event(y)
        if events is not None:
            return self._censored_score(X, y, events, sample_weight)
        columns = np.column_stack([self.predict(X)]).T
        # A row that gets no prediction must not make a whole search's scores NaN.
        answered = ~np.isnan(columns[0])
        y, columns = np.ravel(y)[answered], columns[:, answered]
        sample_weight = None if sample_weight is None else np.asarray(sample_weight)[answered]
        scores = [
            d2_pinball_score(y, quantiles, sample_weight=sample_weight, alpha=level)
            for level, quantiles in zip(self._levels(), columns, strict=True)
        ]
        return float(np.mean(scores))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags

    def _censored_score(self, X: Any, times: Any, events: Any, weights: Any) -> float:
        """With the loss of `Result.compare`, which weights these rows by their own follow-up."""
        check_is_fitted(self, "result_")
        fit = state_of(self.result_)
        if not fit.design.formula.censoring:
            raise InputError("`y` is censored here, but it was not when the model was fitted.")
        columns = dict(zip(fit.design.formula.response_variables, (times, events), strict=True))
        frame = self._frame(X, "X").assign(**columns)
        rows = read_labelled(
            fit, frame, "X", 2, None if weights is None else np.asarray(weights)
        ).rows
        losses = rows.response.losses(predictions.predict(fit, rows, fit.taus), np.array(fit.taus))
        plain = scoring.unconditional_loss(rows.response, np.array(fit.taus), rows.weights)
        return float(np.mean(1 - np.average(losses, 0, rows.weights) / plain))

    def _levels(self) -> list[float]:
        return [arguments.taus(level)[0] for level in np.atleast_1d(self.tau)]

    def _target(self, X: Any, X_target: Any, source: pd.DataFrame) -> pd.DataFrame:
        """A Pipeline hands `X_target` over as it came, unless `transform_input` names it.

        A step is told nothing of its Pipeline, so only the two samples can show that.
        """
        if hasattr(X_target, "columns") and not hasattr(X, "columns"):
            raise InputError(f"`X_target` is a frame, but `X` is an array. {_TRANSFORM_IT}")
        target = self._frame(X_target, "X_target")
        _refuse_unscaled(source, target)
        return target

    def _frame(self, X: Any, role: str, reset: bool = False) -> pd.DataFrame:
        """A frame keeps its columns' types. Later columns are matched by position."""
        if hasattr(X, "columns"):
            frame = as_frame(X, role)
        else:
            fewest = 2 if reset else 1
            X = check_array(
                X,
                ensure_all_finite=False,
                ensure_min_samples=fewest,
                input_name=role,
                estimator=self,
            )
            frame = pd.DataFrame(X).add_prefix("x")
        validate_data(self, X, reset=reset, skip_check_array=True)
        if reset:
            self._columns = frame.columns
        return frame.set_axis(self._columns, axis="columns")


def _time_and_event(y: Any) -> tuple[Any, Any]:
    """There are no events unless `y` has two named parts."""
    names = (
        y.columns
        if isinstance(y, pd.DataFrame)
        else getattr(getattr(y, "dtype", None), "names", None)
    )
    if names is None or len(names) != 2:
        return y, None
    times, events = sorted((np.asarray(y[name]) for name in names), key=lambda x: x.dtype == bool)
    if events.dtype != bool or times.dtype == bool:
        raise InputError(
            "A censored `y` needs one boolean part, true where it was observed, and one time."
        )
    return times, events


def _refuse_unscaled(source: pd.DataFrame, target: pd.DataFrame) -> None:
    source_numbers, target_numbers = (
        x.select_dtypes("number").astype(float) for x in (source, target)
    )
    is_standardised = (source_numbers.mean().abs() < 1e-6) & (
        (source_numbers.std(ddof=0) - 1).abs() < 1e-6
    )
    is_rescaled = (source_numbers.min().abs() < 1e-9) & ((source_numbers.max() - 1).abs() < 1e-9)
    target_numbers = target_numbers.reindex(columns=source_numbers.columns)
    is_outside = (
        target_numbers.lt(source_numbers.min()) | target_numbers.gt(source_numbers.max())
    ).mean() > 0.5
    if len(names := source_numbers.columns[(is_standardised | is_rescaled) & is_outside]):
        raise InputError(
            f"{listing(names)} is scaled in `X`, but mostly beyond its range in `X_target`. "
            + _TRANSFORM_IT
        )
