"""The one call that the R package makes, and the fits that it holds open.

R keeps each fit as bytes, with a token for the live object here. Only plain values cross, so
the same R code runs under reticulate and inside rpy2.
"""

import io
import math
import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

import pycqr
from pycqr.common.settings import Control
from pycqr.decomposition import Decomposition
from pycqr.design import frames
from pycqr.design.r_formula import RFormula
from pycqr.design.survival import require_kind
from pycqr.errors import InputError, PycqrWarning
from pycqr.fit.groups import SharedColumn
from pycqr.fit.requests import source_index
from pycqr.holding import Held, contents, held, stage_one, with_fit
from pycqr.inputs import arguments
from pycqr.linear.resampling import Bootstrap
from pycqr.questions.counterfactual import Gap
from pycqr.r import build, calls, nudging, population_calls, rq_calls
from pycqr.r.linking import protect_torch
from pycqr.r.survey_designs import read_survey
from pycqr.r.values import plain, read_frame
from pycqr.r.wording import for_r
from pycqr.result import Result
from pycqr.storage import archive

_open: dict[str, Held] = {}


def invoke(name: str, passed: Mapping[str, Any], released: Sequence[str]) -> dict[str, Any]:
    """Warnings and errors are returned as values, for R to signal as its own conditions."""
    reply: dict[str, Any] = {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", PycqrWarning)
        try:
            given = {key: _read(value) for key, value in (passed or {}).items()}
            reply["value"] = plain(_CALLS[name](**given))
        except InputError as error:
            reply["error"] = {"kind": "InputError", "message": for_r(error)}
        except Exception as error:
            reply["error"] = {"kind": "PythonError", "message": f"{type(error).__name__}: {error}"}
    reply["warnings"] = [{"kind": x.category.__name__, "message": for_r(x.message)} for x in caught]
    for token in released:
        _open.pop(token, None)
    return reply


def hold(fit: Held, include_data: bool = True) -> dict[str, Any]:
    """What R needs to build its object."""
    core, file = stage_one(fit), io.BytesIO()
    archive.write(contents(fit), file, include_data and core.has_rows)
    content = bytearray(file.getbuffer())
    positions = core.samples.source.positions if core.has_rows else None
    # A fit must answer now as it will once it is read back. A decomposition has the same tables
    # either way, and needs its rows only for statistics of the user's choice.
    if not (include_data or isinstance(fit, Decomposition)):
        saved = archive.read(io.BytesIO(content))
        design = stage_one(held(saved)).design
        fit = held(with_fit(saved, design=replace(design, formula=core.design.formula)))
    return {
        "token": _keep(fit),
        "bytes": content,
        "tau": np.array(core.settings.taus),
        "method": core.settings.method,
        "weighting": core.settings.weighting,
        "nobs": fit.nobs,
        "used": None if positions is None else positions + 1,
    }


def describe(fit: Held) -> dict[str, Any]:
    """A fit that was made in Python. R knows its variables only by name."""
    core, saved = stage_one(fit), contents(fit)
    formula, labels = core.design.formula, source_index(core) if core.has_rows else pd.Index([])
    is_named = labels.inferred_type == "string" and labels.is_unique
    return {
        **hold(fit),
        "formula": formula.text,
        "variables": list(core.design.variables),
        "response": list(formula.response_variables),
        "columns": core.columns | ({"group": saved.group} if isinstance(saved, Gap) else {}),
        "treatment": core.design.treatment,
        "has_rows": core.has_rows,
        "labels": labels.to_series() if is_named else None,
    }


def _keep(fit: Held) -> str:
    token = uuid.uuid4().hex
    _open[token] = fit
    return token


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return [_read(item) for item in value]
    if not isinstance(value, Mapping):
        return math.nan if isinstance(value, float) and math.isnan(value) else value  # R's NA
    if "pycqr_fit" in value:
        return _open[value["pycqr_fit"]]
    if "pycqr_frame" in value:
        return read_frame(value)
    if "pycqr_column" in value:
        return read_frame(value["pycqr_column"]).iloc[:, 0]
    if "pycqr_survey" in value:
        return read_survey(**_read(value["pycqr_survey"]))
    if "pycqr_shared" in value:
        return SharedColumn(**_read(value["pycqr_shared"]))
    if "pycqr_margins" in value:
        return population_calls.read_margins(value["pycqr_margins"])
    if "pycqr_bootstrap" in value:
        return Bootstrap(**value["pycqr_bootstrap"])
    if "pycqr_control" in value:
        return _control(value["pycqr_control"] or {})
    return {key: _read(item) for key, item in value.items()}


def _control(options: Mapping[str, Any]) -> pycqr.Control:
    known = [field.name for field in fields(pycqr.Control)]
    arguments.refuse_unknown((name for name in options if name not in known), known)
    return pycqr.Control(**options)


def _start() -> dict[str, Any]:
    protect_torch()
    return build.describe()


def _asking(callback: Callable[..., Any]) -> Callable[..., Any]:
    return lambda question, request: callback(question, plain(request))


def _train(formula: Mapping[str, Any], data: Any, model: bool, options: Any) -> dict[str, Any]:
    language: Any = RFormula(
        **{**formula, "uses": formula["uses"] or {}, "callback": _asking(formula["callback"])}
    )
    if not model and isinstance(control := options.get("control") or Control(), Control):
        options = {**options, "control": replace(control, neighbours=False)}
    if "group" in options:
        return hold(pycqr.decompose(language, data, **options), model)
    if language.response:
        return hold(pycqr.cqr(language, data, **options), model)
    return hold(pycqr.density_ratio(language, data, **options))


def _reopen(content: bytes, callback: Any = None) -> str:
    fit = pycqr.load(io.BytesIO(content))
    if isinstance(formula := stage_one(fit).design.formula, RFormula):
        formula.callback = _asking(callback)
    return _keep(fit)


def _load(path: str) -> dict[str, Any]:
    return describe(pycqr.load(path))


def _recalibrate(fit: Result, labelled: pd.DataFrame, target_weights: Any = None) -> dict[str, Any]:
    return hold(fit.recalibrate(labelled, target_weights=target_weights))


def _require_column(name: str, available: Sequence[str], role: str) -> None:
    frames.column(pd.DataFrame(columns=list(available)), name, role)


_CALLS: dict[str, Callable[..., Any]] = {
    **calls.CALLS,
    **rq_calls.CALLS,
    **population_calls.CALLS,
    **nudging.CALLS,
    "fit": _train,
    "load": _load,
    "recalibrate": _recalibrate,
    "reopen": _reopen,
    "require_kind": require_kind,
    "require_column": _require_column,
    "retarget": lambda fit, target, options: hold(fit.retarget(target, **(options or {}))),
    "start": _start,
}
