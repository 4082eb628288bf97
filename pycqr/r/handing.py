"""Hand frames and fits to R, and take frames back."""

from functools import cache
from importlib import import_module
from typing import Any

import pandas as pd

from pycqr.design.frames import as_frame
from pycqr.r import entry, session
from pycqr.r.values import plain, write_vector
from pycqr.result import Result


def from_r(frame: Any) -> pd.DataFrame:
    """An R data frame as a pandas frame, with its NAs, factors, level order and dates.

    Integers and logicals with NAs become nullable. A `Date` has no time zone, and a `POSIXct`
    has its own, or UTC. Row names become the index.
    """
    return as_frame(frame, "frame")


def to_r(value: Any) -> Any:
    """A fit or a data frame as an R object, for use with rpy2.

    A fit becomes an object of the R package's class `cqr`: R can summarise it, plot it and
    predict from it, here or, after `saveRDS`, in an R session of its own.
    """
    if isinstance(value, Result):
        connect()
        converted = session.call(
            "function(held) pycqr:::adopt(pycqr:::unpack(held))", plain(entry.describe(value))
        )
    else:
        converted = write_frame(as_frame(value, "value"))
    wrappers = import_module("rpy2.robjects")
    return (wrappers.ListVector if isinstance(value, Result) else wrappers.DataFrame)(converted)


@cache
def connect() -> None:
    """Let the R package, inside rpy2, call this Python.

    It would otherwise reach for reticulate, which hangs at exit when rpy2 started R.
    """
    session.require_package("pycqr", "From a clone, run: R CMD INSTALL rbridge")
    session.call("function(host) options(pycqr.host = host)", entry.invoke)


def write_frame(frame: pd.DataFrame) -> Any:
    columns = [_column(frame.iloc[:, j]) for j in range(frame.shape[1])]
    index, labels = frame.index, None
    if index.is_unique and not index.equals(pd.RangeIndex(len(index))):
        is_whole = index.dtype.kind == "i" and abs(index).max() < 2**31
        labels = index.tolist() if is_whole else [str(label) for label in index]
    build = """function(columns, names, rows, labels) {
        frame <- list2DF(`names<-`(columns, as.character(names)), rows)
        if (!is.null(labels)) attr(frame, "row.names") <- labels
        frame
    }"""
    return session.call(build, columns, list(frame.columns), len(frame), labels)


def _column(column: pd.Series) -> Any:
    vector = write_vector(column)
    build = """function(values, type, text, attributes) {
        values <- if (type == "character") as.character(text)[values] else as.vector(values, type)
        `attributes<-`(values, lapply(attributes, as.character))
    }"""
    parts = (vector.get(part) for part in ("values", "type", "text", "attributes"))
    return session.call(build, *parts)
