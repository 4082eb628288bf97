"""The calls that fit: `cqr` for both stages, `density_ratio` for the first alone."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, Literal

from numpy.typing import ArrayLike

from pycqr import arguments
from pycqr.analysis import models, shift
from pycqr.analysis.state import State
from pycqr.assembly import assemble
from pycqr.errors import ConvergenceWarning, warn
from pycqr.estimation.settings import Control, Method
from pycqr.ratio_result import DensityRatio
from pycqr.result import Result


def cqr(
    formula: str,
    data: Any,
    *,
    tau: ArrayLike = 0.5,
    target: Any = None,
    weights: Any = None,
    method: Method = "net",
    unlabeled: Any = None,
    temper: float | Literal["auto"] = "auto",
    truncate: float | Literal["auto"] | None = "auto",
    survey_weights: Any = None,
    target_weights: Any = None,
    cluster: Any = None,
    missing: Literal["keep", "drop", "raise"] | None = None,
    seed: int | None = 0,
    device: Any = "cpu",
    progress: bool | Literal["auto"] = "auto",
    control: Control | None = None,
    **unknown: Any,
) -> Result:
    """Fit conditional quantiles on one population, to be accurate in another.

    Parameters
    ----------
    formula
        Such as `"y ~ x1 + np.log(x2) + group"`.
    data
        The labelled source rows: a pandas, polars, pyarrow or R data frame.
    tau
        One level or several, strictly between 0 and 1.
    target
        Covariates of the population to predict for. A response column in it is never read.
    weights
        `"pretrain"` estimates the density ratio of target to source. `"none"` trains without
        weights; intervals, effects and comparisons still refer to the target. A column name,
        array or function of the frame gives the ratio as known. `None` means `"pretrain"` with
        a target and `"none"` without.
    method
        `"net"`: an ensemble of networks that holds the whole quantile function. `"paper"`: the
        recipe of Feng et al. (2024). `"linear"`: exact linear quantile regression.
    unlabeled
        More source covariates, without responses, for estimating the ratio.
    temper
        Train on the ratio to this power, from 0 to 1. For `"net"` with an estimated ratio,
        `"auto"` chooses 0, 0.5 or 1 by held-out target loss; otherwise it is 1.
    truncate
        A cap on the ratio, scaled to mean 1. `"auto"` caps an estimated ratio at the root of
        the number of rows (their logarithm for `"paper"`), and leaves known weights alone.
    survey_weights, target_weights
        Design weights of the source and of the target rows: a column name or an array.
    cluster
        A column name or an array. A cluster's rows stay in one fold, and standard errors are
        cluster-robust. A column of the same name in `target` is used too.
    missing
        What to do with missing covariates: `"keep"` (fill in and flag; the default for
        networks), `"drop"` (the default for `"linear"`) or `"raise"`.
    seed
        The same seed gives the same result. Global random state is not touched.
    device
        The torch device to train on. Prediction always runs on the CPU.
    progress
        Show a bar. `"auto"` shows it on long fits in a terminal or notebook.
    control
        Rare options; see `Control`.

    Raises
    ------
    InputError
        If an argument or the data cannot be used, naming the cause and the remedy.
    """
    given = _given(locals(), cqr)
    state = assemble(formula, data, _caller_scope(), has_response=True, **given)
    _check_overlap(state)
    if state.settings.method == "linear":
        models.linear_model(state, state.levels)
    elif unsettled := models.network(state).unsettled:
        warn(unsettled, ConvergenceWarning)
    return Result(state)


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
    cluster: Any = None,
    missing: Literal["keep", "drop", "raise"] | None = None,
    seed: int | None = 0,
    device: Any = "cpu",
    progress: bool | Literal["auto"] = "auto",
    control: Control | None = None,
    **unknown: Any,
) -> DensityRatio:
    """Estimate the density ratio of target to source covariates: stage 1 of `cqr` alone.

    `formula` is one-sided, such as `"~ x1 + x2"`. The other arguments are those of `cqr`;
    `control=Control(ratio_loss="least_squares")` selects the paper's loss.
    """
    given = _given(locals(), density_ratio)
    arguments.choice(method, "method", ("net", "paper"))
    fixed = {"target": target, "weights": "pretrain", "tau": 0.5, "temper": 1.0}
    state = assemble(formula, source, _caller_scope(), has_response=False, **given, **fixed)
    _check_overlap(state)
    return DensityRatio(state)


def _given(values: Mapping[str, Any], function: Any) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    names = [name for name, x in parameters.items() if x.kind is x.KEYWORD_ONLY]
    arguments.refuse_unknown(values["unknown"], names)
    return {name: values[name] for name in names}


def _caller_scope() -> Mapping[str, Any]:
    """The user's names. Only functions are ever taken from them."""
    frame = sys._getframe(1).f_back  # there is none when Python is embedded and called directly
    return ChainMap(dict(frame.f_locals), frame.f_globals) if frame else {}


def _check_overlap(state: State) -> None:
    if state.settings.weighting == "pretrain":
        shift.check_overlap(state, shift.unsupported(state))
    elif state.has_target:
        shift.check_overlap(state, shift.target_out_of_range(state))
