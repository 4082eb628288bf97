"""The calls that give a result: `cqr` for both stages, `density_ratio` for the first, `load`."""

import inspect
import os
import sys
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any, Literal

from numpy.typing import ArrayLike

from pycqr.common.settings import Control, Method
from pycqr.design.expressions import unknown_function
from pycqr.design.formulas import PythonFormula
from pycqr.design.margins import Margins
from pycqr.errors import ConvergenceWarning, warn
from pycqr.fit.smooth import settled
from pycqr.fit.targeting import attach_target
from pycqr.holding import held, stage_one, with_fit
from pycqr.inputs import arguments
from pycqr.inputs.call import read_call
from pycqr.questions.site_warnings import check_sites
from pycqr.ratio_result import DensityRatio
from pycqr.result import Result
from pycqr.shift.ratios import KnownRatio
from pycqr.storage import archive


def cqr(
    formula: str,
    data: Any,
    *,
    tau: ArrayLike = 0.5,
    target: Any = None,
    target_counts: Any = None,
    weights: Any = None,
    treatment: str | None = None,
    survey_weights: Any = None,
    target_weights: Any = None,
    cluster: Any = None,
    site: str | None = None,
    period: str | None = None,
    missing: Literal["keep", "drop", "raise"] | None = None,
    method: Method = "net",
    bounds: tuple[float | None, float | None] | Literal["auto"] | None = "auto",
    learners: Sequence[Any] | None = None,
    seed: int | None = 0,
    device: Any = "cpu",
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    control: Control | None = None,
    unlabeled: Any = None,
    temper: float | Literal["auto"] = "auto",
    truncate: float | Literal["auto"] | None = "auto",
    **unknown: Any,
) -> Result:
    """Fit conditional quantiles on one population, to be accurate in another.

    The arguments come in five groups:

    - The question: `formula`, `data`, `tau`, `target`, `target_counts`, `weights`, `treatment`.
    - How the rows were sampled: `survey_weights`, `target_weights`, `cluster`, `site`, `period`,
      `missing`.
    - The model: `method`, `bounds`, `learners`.
    - The run: `seed`, `device`, `n_jobs`, `progress`, `control`.
    - The paper's own, which the defaults choose for you: `unlabeled`, `temper`, `truncate`.

    Parameters
    ----------
    formula
        Such as `"y ~ x1 + np.log(x2) + group"`. A censored response is `Surv(time, event)`, and
        a known part of every quantile is `offset(z)`.
    data
        The labelled source rows: a pandas, polars, pyarrow or R data frame, or a `survey`.
    tau
        One level or several, strictly between 0 and 1.
    target
        Covariates of the population to predict for. A response column in it is never read.
        For one that is known only from a published table, see `margins`.
    target_counts
        For a target that is a frequency table, the count of each of its rows.
    weights
        `"pretrain"` estimates the density ratio of target to source. `"none"` trains without
        weights; intervals, effects and comparisons still refer to the target. A column name,
        array or function of the frame gives the ratio as known. `None` means `"pretrain"` with
        a target and `"none"` without.
    treatment
        The column of `data` that holds each row's arm, for `Result.quantile_effects`. It joins
        the formula if it is not in it. The density ratio ignores it, and the target needs none.
    survey_weights, target_weights
        Design weights of the source and of the target rows: a column name or an array.
    cluster
        A column name or an array. A cluster's rows stay in one fold, and standard errors are
        cluster-robust. A column of the same name in `target` is used too. Without it, rows that
        repeat each other are found and kept together.
    site
        The column that holds each row's hospital, region or other site, of which `data` must have
        at least four. Sites may differ beyond their covariates, and limits allow for that. A
        target row's site is seen or new; a target without the column is one new site.
    period
        The same for ordered periods: numbers, dates or an ordered factor. A target without the
        column is the next period.
    missing
        What to do with missing covariates: `"keep"` (fill in and flag; the default for
        networks), `"drop"` (the default for `"linear"`) or `"raise"`. What a target row
        misses is filled in from similar source rows; only a missing offset drops it.
    method
        `"net"`: an ensemble of networks that holds the whole quantile function. `"paper"`: the
        recipe of Feng et al. (2024). `"linear"`: exact linear quantile regression.
    bounds
        Known limits of the response, such as `(0, 100)`; either may be `None`. Quantiles and
        limits stay inside them, but a linear fit's `predict` is left as `rq`'s. `"auto"` keeps
        the sign of a response that has only one.
    learners
        Unfitted scikit-learn regressors that join the stack of `"net"`. Each is cloned,
        cross-fitted and given the share that held-out rows support. One whose `predict` takes
        `quantiles=` is asked for those; any other gives a centre, around which the rest is learned.
    seed
        The same seed gives the same result. Global random state is not touched.
    device
        The torch device to train on. Prediction always runs on the CPU.
    n_jobs
        Threads for large fits and predictions; -1 means every core. By default torch's count,
        which follows `OMP_NUM_THREADS`. The result does not depend on it.
    progress
        Show a bar. `"auto"` shows it on long fits in a terminal or notebook.
    control
        Rare options; see `Control`.
    unlabeled
        More source covariates, without responses, for estimating the ratio.
    temper
        Train on the ratio to this power, from 0 to 1. For `"net"` with an estimated ratio,
        `"auto"` stacks unweighted and weighted fits by held-out target loss; otherwise it is 1.
    truncate
        A cap on the ratio, scaled to mean 1. `"auto"` caps an estimated ratio at the root of
        the number of rows, and leaves known weights alone. For `"paper"` it gives the published
        caps: log m for an estimated ratio, and (n / log n)^(1/3) for a known one.

    Raises
    ------
    InputError
        If an argument or the data cannot be used, naming the cause and the remedy.

    Examples
    --------
    >>> engel = pycqr.datasets.load("engel")
    >>> fit = pycqr.cqr("foodexp ~ income", engel.source, target=engel.target, tau=[0.1, 0.9])
    >>> limits = fit.predict_interval(engel.target)
    """
    given = _given(locals(), cqr)
    call = read_call(formula, data, caller_scope(), has_response=True, **given)
    fit = settled(attach_target(call, target, target_weights, target_counts).train())
    if unsettled := fit.model.log.unsettled:
        warn(unsettled.message, ConvergenceWarning)
    check_sites(fit)
    return Result(fit)


def density_ratio(
    formula: str,
    source: Any,
    target: Any,
    *,
    method: Literal["net", "paper"] = "net",
    truncate: float | Literal["auto"] | None = "auto",
    unlabeled: Any = None,
    survey_weights: Any = None,
    target_weights: Any = None,
    target_counts: Any = None,
    cluster: Any = None,
    missing: Literal["keep", "drop", "raise"] | None = None,
    seed: int | None = 0,
    device: Any = "cpu",
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    control: Control | None = None,
    **unknown: Any,
) -> DensityRatio:
    """Estimate the density ratio of target to source covariates: stage 1 of `cqr` alone.

    `formula` is one-sided, such as `"~ x1 + x2"`. The other arguments are those of `cqr`;
    `control=Control(ratio_loss="least_squares")` selects the paper's loss.

    Examples
    --------
    >>> engel = pycqr.datasets.load("engel")
    >>> weights = pycqr.density_ratio("~ income", engel.source, engel.target).weights
    """
    given = _given(locals(), density_ratio)
    arguments.choice(method, "method", ("net", "paper"))
    fixed = {"target": target, "weights": "pretrain", "tau": 0.5, "temper": 1.0}
    call = read_call(formula, source, caller_scope(), has_response=False, **given, **fixed)
    return DensityRatio(attach_target(call, target, target_weights, target_counts))


def margins(table: Mapping[str, Any], n: float | None = None) -> Margins:
    """A `target` that is known from a published table. The source is raked to it.

    Parameters
    ----------
    table
        For some covariates of the formula: a number's mean, as `27.5` or with its standard
        deviation as `{"mean": 41.2, "sd": 12}`, or a factor's shares or counts, as
        `{"f": 0.52, "m": 0.48}`.
    n
        The size of the sample behind the table, which standard errors allow for. `None` means
        that the table is exact.

    Examples
    --------
    >>> engel = pycqr.datasets.load("engel")
    >>> table = pycqr.margins({"income": {"mean": 1_000, "sd": 400}}, n=500)
    >>> fit = pycqr.cqr("foodexp ~ income", engel.source, target=table, method="linear")
    """
    return Margins.read(table, n)


def load(
    path: str | os.PathLike[str] | IO[bytes],
    functions: Mapping[str, Callable[..., Any]] | None = None,
) -> Any:
    """Open a saved `Result` or `Decomposition`. Nothing in the file is run as code.

    Parameters
    ----------
    functions
        Your own functions that the formula calls, by name, such as `{"dose": dose}`. A function
        that was given as `weights` may be passed as `"weights"`, for `density_ratio`.
    """
    functions, saved = functions or {}, archive.read(path)
    fit = stage_one(held(saved))
    formula = fit.design.formula
    if isinstance(formula, PythonFormula):
        for name in sorted(formula.own_functions):
            if not callable(functions.get(name)):
                remedy = f"If it is your own, pass functions={{{name!r}: ...}} to load()."
                raise unknown_function(name, remedy)
            formula.functions[name] = functions[name]
    if isinstance(fit.ratio, KnownRatio):
        saved = with_fit(saved, ratio=replace(fit.ratio, function=functions.get("weights")))
    return held(saved)


def _given(values: Mapping[str, Any], function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    names = [name for name, x in parameters.items() if x.kind is x.KEYWORD_ONLY]
    arguments.refuse_unknown(values["unknown"], names)
    return {name: values[name] for name in names}


def caller_scope() -> Mapping[str, Any]:
    """The user's names. Only functions are ever taken from them."""
    frame = sys._getframe(1).f_back  # there is none when Python is embedded and called directly
    return ChainMap(dict(frame.f_locals), frame.f_globals) if frame else {}
