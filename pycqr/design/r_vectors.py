"""Read R's vectors as pandas columns, whether they come from rpy2 or from the R package.

A vector travels as a mapping of its `type`, `values` and `attributes`. Integers and logicals
keep R's NA, the least 32-bit integer. Text is integer codes, from 1, into a list `text`.
"""

import sys
from collections.abc import Mapping, Sequence
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from pycqr.errors import InputError

INTEGER_NA = np.iinfo(np.int32).min
_TYPES = {"LGLSXP": "logical", "INTSXP": "integer", "REALSXP": "double", "STRSXP": "character"}
_SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}


def read_vector(vector: Mapping[str, Any], name: str) -> Any:
    """An array that pandas takes as a column."""
    kind, values = vector["type"], np.asarray(vector["values"])
    attributes = vector["attributes"] or {}
    classes = attributes.get("class", ())
    if "integer64" in classes:
        values = values.view(np.int64)
        return pd.arrays.IntegerArray(values, values == np.iinfo(np.int64).min)
    if kind == "double":
        # R's NA is a signalling NaN, which makes NumPy warn in every later operation.
        absent = np.isnan(values)
        values = np.where(absent, np.nan, values) if absent.any() else values
    else:
        absent = values == INTEGER_NA
    if kind == "character" or "factor" in classes:
        codes = np.where(absent, 0, values) - 1
        if kind == "character":
            return pd.array(list(vector["text"]), dtype="str").take(codes, allow_fill=True)
        levels = pd.Index(list(attributes["levels"]), dtype="str")
        return pd.Categorical.from_codes(codes, levels, ordered="ordered" in classes)
    if not {"Date", "POSIXct", "difftime"}.isdisjoint(classes):
        return _times(np.where(absent, np.nan, values), attributes, name)
    if kind == "logical":
        return pd.arrays.BooleanArray(values != 0, absent) if absent.any() else values != 0
    if kind == "integer":
        values = values.astype(np.int64)  # products of 32-bit integers overflow silently
        return pd.arrays.IntegerArray(values, absent) if absent.any() else values
    return values


def build_frame(names: Sequence[str], columns: Sequence[Any], index: pd.Index) -> pd.DataFrame:
    """Duplicate names survive, for the error that names them."""
    frame = pd.DataFrame(dict(enumerate(columns)), index, copy=False)
    frame.columns = pd.Index(list(names), dtype="str")
    return frame


def read_rpy2_frame(data: Any, role: str) -> pd.DataFrame:
    """rpy2's own converter turns an integer NA into a number, and mangles dates."""
    r = sys.modules["rpy2.rinterface"]
    if not isinstance(data, r.ListSexpVector) or "data.frame" not in tuple(data.rclass):
        raise InputError(f"`{role}` must be an R data frame, not {type(data).__name__}.")
    labels = r.baseenv["attr"](data, "row.names")
    is_automatic = r.baseenv[".row_names_info"](data)[0] <= 0
    index = pd.RangeIndex(len(labels)) if is_automatic else pd.Index(list(labels))
    names, columns = [], []
    for name, column in zip(r.baseenv["names"](data), r.ListSexpVector(data), strict=True):
        if "POSIXlt" in tuple(column.rclass):
            column = r.baseenv["as.POSIXct"](column)
        # A list or a matrix fails only if the formula uses it, as containers do from pandas.
        if column.typeof.name in _TYPES and len(column) == len(index):
            columns.append(read_vector(_rpy2_vector(_with_true_na(column, r)), name))
        else:
            columns.append(pd.Series([[]] * len(index), dtype=object).array)
        names.append(name)
    return build_frame(names, columns, index)


def rpy2_array(vector: Any) -> Any:
    """A flat copy of R's numbers or logicals. rpy2 cannot view an empty vector."""
    if not len(vector):
        return np.empty(0, np.float64 if vector.typeof.name == "REALSXP" else np.int32)
    return np.array(vector.memoryview()).ravel(order="F")


def _with_true_na(column: Any, r: Any) -> Any:
    """A class, such as haven's for SPSS, may call a code such as 99 missing."""
    if "class" not in column.list_attrs() or "integer64" in tuple(column.rclass):
        return column
    base = r.baseenv
    absent = base["which"](base["is.na"](column))
    bare = base["replace"](base["unclass"](column), absent, r.BoolSexpVector([r.NA_Logical]))
    return base["oldClass<-"](bare, base["oldClass"](column))


def _rpy2_vector(column: Any) -> dict[str, Any]:
    present = {"class", "levels", "tzone", "units"}.intersection(column.list_attrs())
    attributes = {
        name: [x if isinstance(x, str) else "NA" for x in column.do_slot(name)] for name in present
    }
    vector = {"type": _TYPES[column.typeof.name], "attributes": attributes}
    if vector["type"] != "character":
        return {**vector, "values": rpy2_array(column)}
    codes, text = pd.factorize(np.array([x if isinstance(x, str) else None for x in column], "O"))
    return {**vector, "values": np.where(codes < 0, INTEGER_NA, codes + 1), "text": text}


def _times(values: Any, attributes: Mapping[str, Any], name: str) -> Any:
    classes = attributes["class"]
    unit = attributes["units"][0] if "difftime" in classes else "secs"
    seconds = values * _SECONDS["days" if "Date" in classes else unit]
    if (np.abs(seconds) > 9e12).any():
        raise InputError(f"{name!r} holds infinite times. Drop those rows or set them to missing.")
    elapsed = np.round(seconds * 1e6).astype("timedelta64[us]")
    if "difftime" in classes:
        return elapsed
    moments = pd.DatetimeIndex(np.datetime64(0, "us") + elapsed)
    if "Date" in classes:
        return moments.array
    try:
        zone = ZoneInfo(attributes["tzone"][0])
    except (KeyError, ValueError, OSError):  # R's local time has no name; the instants are kept
        zone = ZoneInfo("UTC")
    return moments.tz_localize("UTC").tz_convert(zone).array
