"""What the R package asks about populations: margins, summaries in markup, and decompositions."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

import pycqr
from pycqr.decomposition import Decomposition
from pycqr.design.margins import Margins
from pycqr.holding import contents
from pycqr.questions.counterfactual import Gap
from pycqr.report.tables.gap_report import gap_plot_data
from pycqr.result import Result


def read_margins(given: Mapping[str, Any]) -> Margins:
    """Names come as lists, since a level may have any text."""
    table = {
        name: pd.Series(x["values"], x["levels"]) if x["levels"] else x["values"][0]
        for name, x in zip(given["names"], given["entries"], strict=True)
    }
    return pycqr.margins(table, given["n"])


def decomposed(fit: Decomposition, name: str, level: float, kind: str | None = None) -> Any:
    """A table of a decomposition, or with `kind` those of a plot."""
    if kind is None:
        return getattr(fit, name)(level)
    gap = contents(fit)
    assert isinstance(gap, Gap)
    return gap_plot_data(gap, kind, level)


def marked_up(fit: Result | Decomposition, form: str, options: Mapping[str, Any]) -> str:
    return getattr(fit.summary(**options), f"as_{form}")()


CALLS: dict[str, Callable[..., Any]] = {"decomposed": decomposed, "marked_up": marked_up}
