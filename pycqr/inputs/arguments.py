"""Check each argument and return its clean value, before any work is done."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.common.messages import phrase
from pycqr.common.settings import Control, Settings, is_number
from pycqr.design.column_checks import odd_first
from pycqr.design.frames import column, from_polars, listing, suggestion
from pycqr.design.schema import Column
from pycqr.design.survival import USE_SURV
from pycqr.errors import InputError
from pycqr.models.registry import LEARNERS
from pycqr.response.observed import Response

_MISSING = ("keep", "drop", "raise")
MOST_TAUS = 2_000  # in one question, since bands need the covariance of every pair


def settings(
    *,
    tau: Any,
    method: Any,
    weights: Any,
    has_target: bool,
    columns: Iterable[str],
    temper: Any,
    truncate: Any,
    seed: Any,
    device: Any,
    n_jobs: Any,
    control: Any,
    missing: Any,
    progress: Any,
    learners: Any = None,
) -> Settings:
    method = choice(method, "method", list(LEARNERS))
    learner, chosen = LEARNERS[method], taus(tau, most=np.inf)
    if len(chosen) > learner.most_taus:
        raise InputError(
            f"`tau` has {len(chosen):,} levels; the limit for the {method!r} method is "
            f"{learner.most_taus:,}. A 'net' fit can predict other levels afterwards."
        )
    weighting = _weighting(weights, has_target, list(columns))
    if not (_is(temper, "auto") or (is_number(temper) and 0 <= temper <= 1)):
        raise InputError(f"`temper` must be 'auto' or a number from 0 to 1, not {temper!r}.")
    given_temper = None if _is(temper, "auto") else float(temper)
    if weighting == "none":
        temper = 0.0
    elif given_temper is not None:
        temper = given_temper
    elif not learner.chooses_temper or weighting == "known":
        temper = 1.0
    if isinstance(truncate, float) and truncate == np.inf:
        truncate = None
    if not (truncate is None or _is(truncate, "auto") or (is_number(truncate) and truncate >= 1)):
        raise InputError(
            "`truncate` caps a ratio whose mean is 1, so it must be a number of at least 1, "
            "'auto' or " + phrase("none") + f", not {truncate!r}."
        )
    if seed is None:
        seed = np.random.default_rng().integers(2**31)
    if not (is_number(seed) and seed >= 0 and int(seed) == seed):
        raise InputError(
            "`seed` must be a whole number from 0 up, or " + phrase("none") + f", not {seed!r}."
        )
    if not (n_jobs is None or (is_number(n_jobs) and n_jobs and int(n_jobs) == n_jobs)):
        raise InputError(f"`n_jobs` must be a number of threads, or -1 for all, not {n_jobs!r}.")
    if not (control is None or isinstance(control, Control)):
        raise InputError("`control` must come from " + phrase("control") + f", not be {control!r}.")
    if str(device) != "cpu":
        from pycqr.nets.runtime import check_device

        check_device(str(device))
    cap = float(truncate) if is_number(truncate) else truncate
    return Settings(
        chosen,
        method,
        weighting,
        temper,
        cap,
        choice(learner.default_missing if missing is None else missing, "missing", _MISSING),
        int(seed),
        control or Control(),
        given_temper=given_temper,
        learners=_learners(learners, method),
        device=str(device),
        n_jobs=n_jobs and int(n_jobs),
        progress=choice(progress, "progress", ("auto", True, False)),
    )


def taus(tau: Any, most: float = MOST_TAUS) -> Taus:
    """Sorted and distinct. Rounding makes (1 - 0.9) / 2 the same level as 0.05."""
    try:
        values = np.asarray(list(tau) if isinstance(tau, set) else tau)
    except ValueError:
        values = np.array("")
    if values.dtype.kind not in "fiu" or values.ndim > 1 or not values.size:
        raise InputError(f"`tau` must be a number or a list of numbers, not {tau!r}.")
    if values.dtype.itemsize < 8:
        values = values.astype(str)  # a float32 0.05 means 0.05
    values = np.atleast_1d(values.astype(float).round(12))
    if (wrong := values[~((values > 0) & (values < 1))]).size:
        hint = " Write a percentage as a fraction: 0.5 for 50." if (wrong > 1).any() else ""
        raise InputError(f"`tau` must lie strictly between 0 and 1, not {listing(wrong)}.{hint}")
    if len(distinct := np.unique(values)) > most:
        raise InputError(
            f"`tau` has {len(distinct):,} levels; the limit is {most:,} in one call. Use a coarser "
            "grid, or ask for them in parts."
        )
    return tuple(distinct.tolist())


def bounds(given: Any, response: Response) -> tuple[float, float]:
    """The limits of the response. "auto" keeps the sign of a response that has only one."""
    least, most = response.extremes
    if _is(given, "auto"):
        return 0.0 if least >= 0 < most else -np.inf, 0.0 if most <= 0 > least else np.inf
    pair = (None, None) if given is None else given
    is_pair = isinstance(pair, list | tuple | np.ndarray) and len(pair) == 2
    if not (is_pair and all(x is None or isinstance(x, Real) for x in pair)):
        raise InputError(
            "`bounds` must be 'auto' or the response's two limits, either of which may be "
            + phrase("none")
            + f", not {given!r}."
        )
    low, high = (
        side if x is None or np.isnan(x) else float(x)
        for x, side in zip(pair, (-np.inf, np.inf), strict=True)
    )
    if not low < high:
        raise InputError(
            f"The lower of `bounds` must come first, but they are {low:g} and {high:g}."
        )
    if least < low or most > high:
        raise InputError(
            f"The response runs from {least:g} to {most:g}, beyond `bounds` of {low:g} to "
            f"{high:g}. Give them on the scale of the formula's left side, or mend those rows."
        )
    return low, high


def probability(value: Any, name: str) -> float:
    if not (is_number(value) and 0 < value < 1):
        raise InputError(f"`{name}` must lie strictly between 0 and 1, not {value!r}.")
    return round(float(value), 12)


def choice(value: Any, name: str, choices: Sequence[Any]) -> Any:
    if isinstance(value, str | bool | np.bool_) and value in choices:
        return choices[choices.index(value)]
    near = suggestion(value, map(str, choices)) if isinstance(value, str) else ""
    raise InputError(f"`{name}` must be one of {listing(choices, 9)}, not {value!r}.{near}")


def refuse_unknown(keywords: Iterable[str], allowed: Iterable[str]) -> None:
    for keyword in keywords:
        hint = suggestion(keyword, allowed)
        if keyword in ("event", "status", "censored"):
            hint = f" {USE_SURV}"
        if keyword in Control.__dataclass_fields__:
            hint = " Pass " + phrase("control option", keyword, "...") + "."
        raise InputError(f"There is no argument {keyword!r}." + hint)


def per_row(values: Any, name: str, frame: pd.DataFrame, role: str) -> pd.Series:
    """A value for each row of `frame`, from a column name, a Series or an array."""
    if isinstance(values, str):
        return column(frame, values, role)
    if isinstance(values, pd.Series):
        if values.index.equals(frame.index):
            return values
        if (
            values.index.is_unique
            and frame.index.is_unique
            and frame.index.isin(values.index).all()
        ):
            return values.reindex(frame.index)
        raise InputError(
            f"`{name}` is a Series whose index does not match that of `{role}`. Give it the same "
            "index, or pass `.to_numpy()` to match by position."
        )
    try:
        shape = np.shape(values)
    except ValueError:
        shape = ()
    if shape != (len(frame),):
        problem = f"has shape {shape}" if shape else f"is of type {type(values).__name__}"
        raise InputError(
            f"`{name}` must be a column name or one value for each of the {len(frame):,} rows "
            f"of `{role}`, but it {problem}."
        )
    if type(values).__module__.startswith("polars"):
        return from_polars(values).set_axis(frame.index)
    if hasattr(values, "to_pandas"):  # pyarrow
        return values.to_pandas().set_axis(frame.index)
    return pd.Series(values if hasattr(values, "dtype") else list(values), index=frame.index)


def numbers(values: pd.Series, name: str) -> Floats:
    try:
        return Column(name, "number").numbers(values, name)
    except InputError:
        raise InputError(
            f"`{name}` must be numbers, but it holds {listing(odd_first(values))}."
        ) from None


def weights(values: pd.Series, name: str) -> Floats:
    given = numbers(values, name)
    problems = {"missing": np.isnan(given), "infinite": np.isinf(given), "negative": given < 0}
    for problem, rows in problems.items():
        if rows.any():
            raise InputError(
                f"`{name}` is {problem} in {rows.sum():,} rows, such as "
                f"{listing(values.index[rows], 3)}. Weights must be finite and zero or more; a "
                "weight of zero drops its row."
            )
    return given


def _is(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def _weighting(weights: Any, has_target: bool, columns: list[str]) -> Any:
    if weights is None:
        return "pretrain" if has_target else "none"
    if _is(weights, "pretrain") and not has_target:
        raise InputError(
            phrase("argument", "weights", "pretrain")
            + " needs `target`, the covariates of the population to predict for."
        )
    if _is(weights, "pretrain") or _is(weights, "none"):
        return weights
    if isinstance(weights, str) and weights not in columns:
        raise InputError(
            f"`weights` must be 'pretrain', 'none', a column of `data`, an array or a function, "
            f"not {weights!r}.{suggestion(weights, ['pretrain', 'none', *columns])}"
        )
    return "known"


def _learners(given: Any, method: str) -> tuple[Any, ...]:
    learners = (
        tuple(given) if isinstance(given, list | tuple) else () if given is None else (given,)
    )
    for learner in learners:
        if isinstance(learner, type) or not all(
            hasattr(learner, x) for x in ("fit", "predict", "get_params")
        ):
            raise InputError(
                "`learners` must hold scikit-learn regressors, such as [Ridge()], not "
                f"{learner!r}. Bring any other model's predictions with offset() in the formula."
            )
    if learners and method != "net":
        raise InputError(
            "`learners` join the stack of " + phrase("argument", "method", "net") + "."
        )
    return learners
