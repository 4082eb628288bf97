"""Turn what the user passes as a table into a pandas frame, and find columns in it."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import pandas as pd

from pycqr.design.r_vectors import read_rpy2_frame
from pycqr.errors import InputError

COPIES_ON_WRITE = int(pd.__version__.partition(".")[0]) >= 3


def as_frame(data: Any, role: str) -> pd.DataFrame:
    """A pandas frame with text column names. It shares the caller's memory."""
    data = data.frame if hasattr(type(data), "calibrate") else data  # a `Survey`
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "lazy"):
        data = pd.DataFrame({x.name: from_polars(x) for x in data.lazy().collect()}, copy=False)
    elif library == "pyarrow" and hasattr(data, "to_pandas"):
        data = data.to_pandas()
    elif library == "rpy2":
        data = read_rpy2_frame(data, role)
    elif isinstance(data, Mapping):
        is_one_row = len(data) > 0 and all(map(pd.api.types.is_scalar, data.values()))
        try:
            data = pd.DataFrame([dict(data)] if is_one_row else dict(data))
        except ValueError as error:
            raise InputError(f"The columns of `{role}` do not make a table: {error}.") from None
    if not isinstance(data, pd.DataFrame):
        remedy = " For one row, write frame.iloc[[i]]." if isinstance(data, pd.Series) else ""
        raise InputError(
            f"`{role}` must be a data frame with named columns, not {type(data).__name__}.{remedy}"
        )
    if data.columns.inferred_type != "string":
        return data.set_axis([str(name) for name in data.columns], axis="columns")
    return data.copy(deep=False)


def snapshot(frame: pd.DataFrame) -> pd.DataFrame:
    """A frame to keep, which the caller's later edits do not reach."""
    return frame.copy(deep=not COPIES_ON_WRITE)


def from_polars(values: Any) -> pd.Series:
    """Without pyarrow, which polars' own conversion needs and pycqr does not."""
    kind = type(values.dtype).__name__
    if kind in ("Enum", "Categorical", "String"):
        labels = (
            values.dtype.categories if kind == "Enum" else values.cast(str).drop_nulls().unique()
        )
        codes = values.cast(str).replace_strict(
            labels, range(len(labels)), default=-1, return_dtype=int
        )
        factor = pd.Series(
            pd.Categorical.from_codes(codes.to_numpy(), labels.to_list(), kind == "Enum")
        )
        return factor if kind == "Enum" else factor.astype(object)
    if kind.startswith(("Int", "UInt", "Float", "Date", "Duration")) and kind != "Int128":
        return pd.Series(values.to_numpy())
    # Any other type fails only if the formula uses it.
    return pd.Series(values.to_list(), dtype=object)


def column(frame: pd.DataFrame, name: str, role: str) -> pd.Series:
    """The one column called `name`."""
    if name not in frame.columns:
        raise InputError(
            f"`{role}` has no column {name!r}.{suggestion(name, frame.columns)} "
            f"{_whereabouts(frame, name)}"
        )
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise InputError(
            f"`{role}` has {values.shape[1]} columns named {name!r}. Rename or drop the duplicates."
        )
    return values


def _whereabouts(frame: pd.DataFrame, name: str) -> str:
    if name in frame.index.names:
        return "It is in the index: call reset_index()."
    return f"Its columns are {listing(frame.columns, 12) or 'none'}."


def suggestion(word: str, choices: Iterable[str], cutoff: float = 0.5) -> str:
    """A sentence that offers the nearest choice, or nothing."""
    folded = {choice.strip().casefold(): choice for choice in choices}
    near = get_close_matches(word.strip().casefold(), folded, n=1, cutoff=cutoff)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


def listing(values: Iterable[Any], most: int = 5) -> str:
    """The first few values, for a message."""
    items = [value.item() if hasattr(value, "item") else value for value in values]
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + more
