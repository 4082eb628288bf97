"""Python values as the plain lists and arrays that R can be handed, and R's as Python's.

Vectors have the form that `pycqr.design.r_vectors` reads. A frame is a list of them.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pycqr.design.r_vectors import INTEGER_NA, build_frame, read_vector

_REAL_NA = np.uint64(0x7FF8_0000_0000_07A2).view(np.float64)  # the NaN that R prints as NA


def plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        columns = [write_vector(value.iloc[:, j]) for j in range(value.shape[1])]
        names = [str(name) for name in value.columns]
        return {"pycqr_frame": columns, "names": names, "rows": len(value)}
    if isinstance(value, pd.Series | pd.Categorical):
        return write_vector(pd.Series(value, copy=False))
    if isinstance(value, np.ndarray):
        return _reals(value) if value.dtype.kind == "f" else value.astype(np.int32)
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def read_frame(frame: Mapping[str, Any]) -> pd.DataFrame:
    """Rows are numbered from 1, so that a message names them as R does."""
    names = frame["names"]
    columns = [read_vector(x, name) for name, x in zip(names, frame["pycqr_frame"], strict=True)]
    return build_frame(names, columns, pd.RangeIndex(1, frame["rows"] + 1))


def write_vector(column: pd.Series) -> dict[str, Any]:
    kind = infer_dtype(column, skipna=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
        levels = [str(level) for level in column.cat.categories]
        return _vector(_codes(column.cat.codes.to_numpy()), {"levels": levels, "class": classes})
    if kind == "boolean":
        return _vector(_integers(column.astype("boolean")), type="logical")
    if kind == "integer" and not (column.dropna().astype(float).abs() >= 2**31).any():
        return _vector(_integers(column))
    if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
        return _vector(_reals(column.to_numpy(dtype=float, na_value=np.nan)))
    if kind in ("datetime64", "datetime", "date"):
        return _moments(column)
    if kind in ("timedelta64", "timedelta"):
        seconds = pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan)
        return _vector(_reals(seconds), {"class": ["difftime"], "units": ["secs"]})
    codes, text = pd.factorize(column.astype(object).map(str, na_action="ignore"))
    return _vector(_codes(codes), type="character", text=text.tolist())


def _vector(values: Any, attributes: Any = None, **more: Any) -> dict[str, Any]:
    kind = "double" if values.dtype.kind == "f" else "integer"
    return {"pycqr_vector": True, "type": kind, "values": values, "attributes": attributes, **more}


def _reals(values: Any) -> Any:
    values = np.asarray(values, dtype=np.float64)
    absent = np.isnan(values)
    return np.where(absent, _REAL_NA, values) if absent.any() else values


def _integers(column: pd.Series) -> Any:
    return column.astype("Int32").to_numpy(dtype=np.int32, na_value=INTEGER_NA)


def _codes(codes: Any) -> Any:
    return np.where(codes < 0, INTEGER_NA, codes.astype(np.int32) + 1)


def _moments(column: pd.Series) -> dict[str, Any]:
    """pandas has no type for dates, so midnights with no time zone are taken as R's `Date`."""
    moments = pd.to_datetime(column, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    seconds = moments.dt.total_seconds().to_numpy(float, na_value=np.nan)
    zone = next((getattr(x, "tzinfo", None) for x in column.dropna().iloc[:1]), None)
    if zone is None and not (seconds % 86_400 > 0).any():
        return _vector(_reals(seconds / 86_400), {"class": ["Date"]})
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"
    return _vector(_reals(seconds), {"class": ["POSIXct", "POSIXt"], "tzone": [name]})
