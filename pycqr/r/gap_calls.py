"""What the R package asks about populations: margins, summaries in markup, and decompositions."""

from collections.abc import Callable, Mapping
from typing import Any

import pandas as pd

import pycqr
from pycqr.decomposition import Decomposition
from pycqr.design.margins import Margins
from pycqr.report.tables import gap
from pycqr.result import Result


def read_margins(given: Mapping[str, Any]) -> Margins:
    """Names come as lists, since a level may have any text."""
    table = {
        name: pd.Series(x["values"], x["levels"]) if x["levels"] else x["values"][0]
        for name, x in zip(given["names"], given["entries"], strict=True)
    }
    return pycqr.margins(table, given["n"])


def decomposed(fit: Result, name: str, level: float, kind: str | None = None) -> Any:
    """A table of a decomposition, or with `kind` those of a plot."""
    if kind is not None:
        return gap.plot_data(fit._fit, kind, level)
    return getattr(Decomposition(fit._fit), name)(level)


def marked_up(fit: Result, form: str, options: Mapping[str, Any]) -> str:
    owner = Decomposition(fit._fit) if "group" in fit._fit.columns else fit
    return getattr(owner.summary(**options), f"as_{form}")()


CALLS: dict[str, Callable[..., Any]] = {"decomposed": decomposed, "marked_up": marked_up}
