"""What the R package asks about populations: margins, tables, and summaries in markup."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

import pycqr
from pycqr.common.arrays import Floats
from pycqr.decomposition import Decomposition
from pycqr.design.margins import Margins
from pycqr.errors import InputError, RowsNotKeptError
from pycqr.fit.groups import read_groups
from pycqr.fit.requests import asked_taus
from pycqr.fit.row_functions import OfOwnFrames
from pycqr.fit.state import Fit
from pycqr.holding import contents, stage_one
from pycqr.inputs.statistic_choice import Asked
from pycqr.questions import correlations
from pycqr.questions.counterfactual import Gap
from pycqr.r.calls import renamed
from pycqr.r.values import plain
from pycqr.report.tables.gap_report import gap_plot_data
from pycqr.result import Result

_MOST_CORRELATED = 300  # rows of a table


def read_margins(given: Mapping[str, Any]) -> Margins:
    """Names come as lists, since a level may have any text."""
    table = {
        name: pd.Series(x["values"], x["levels"]) if x["levels"] else x["values"][0]
        for name, x in zip(given["names"], given["entries"], strict=True)
    }
    return pycqr.margins(table, given["n"])


def estimates_table(fit: Result | Decomposition, name: str, options: Mapping[str, Any]) -> Any:
    """The table of the method `name`, with what R needs to treat it as a model."""
    given = {k: _with_functions(k, x) for k, x in options.items()}
    table, core = getattr(fit, name)(**given), stage_one(fit)
    assert isinstance(core, Fit)
    correlation = None
    if len(table) <= _MOST_CORRELATED:
        with suppress(RowsNotKeptError), warnings.catch_warnings(action="ignore"):
            correlation = _correlation(core, name, given)
    return {
        "table": renamed(fit, table) if isinstance(fit, Result) else table,
        "correlation": correlation,
        "nobs": fit.nobs,
        "df": core.degrees_of_freedom(),
    }


def _correlation(fit: Fit, name: str, given: Mapping[str, Any]) -> Floats | None:
    if name in ("contributions", "quantiles"):
        return None
    if name == "table":
        return correlations.of_gap(fit, None)
    groups = None if given.get("by") is None else read_groups(fit, given["by"])
    is_contrast = name.endswith("effects")
    if "quantile" in name:
        return correlations.of_quantiles(
            fit, asked_taus(fit, given.get("tau")), groups, is_contrast
        )
    asked = Asked.read(**{k: x for k, x in given.items() if k not in ("by", "level")})
    if name == "statistics":
        return correlations.of_gap(fit, asked)
    return correlations.of_statistics(fit, asked, groups, is_contrast)


def _with_functions(name: str, value: Any) -> Any:
    """R's functions take one list, and return their value or their error in another."""
    if name == "transform" and callable(value):
        return lambda y: _answer(value, y=y)
    if name == "of" and value:
        each = zip(value["names"], value["functions"], strict=True)
        return {label: OfOwnFrames(_of_rows, f, value["kept"]) for label, f in each}
    return value


def _of_rows(
    function: Any, kept: list[str], y: pd.Series, rows: pd.DataFrame, role: str, donor: Any
) -> Floats:
    """R still has the frames that are `kept`, with all their columns."""
    if role not in kept:
        return _answer(function, y=y.to_numpy(), rows=rows)
    return _answer(function, y=y.to_numpy(), role=role, at=rows.index.to_numpy(), donor=donor)


def _answer(function: Callable[..., Any], **request: Any) -> Floats:
    reply = function(plain(request))
    if "error" in reply:
        raise InputError(reply["error"])
    return np.array(reply["value"])


def gap_plot(fit: Decomposition, kind: str, level: float) -> Any:
    gap = contents(fit)
    assert isinstance(gap, Gap)
    return gap_plot_data(gap, kind, level)


def marked_up(fit: Result | Decomposition, form: str, options: Mapping[str, Any]) -> str:
    return getattr(fit.summary(**options), f"as_{form}")()


CALLS: dict[str, Callable[..., Any]] = {
    x.__name__: x for x in (estimates_table, gap_plot, marked_up)
}
