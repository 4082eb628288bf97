"""What each column was in the source, and the one cast of any later column to the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pycqr.common.arrays import Flags, Floats, Ints
from pycqr.design.column_checks import (
    odd_first,
    refuse_false_factor,
    refuse_identifier,
    unpunctuated,
)
from pycqr.design.frames import COPIES_ON_WRITE, listing
from pycqr.errors import InputError

Kind = Literal["number", "date", "duration", "factor"]
Values: TypeAlias = Floats | pd.Categorical
Table = Mapping[str, Values]

LARGEST = 1e100  # squares and products of values must not overflow
_MOST_COPIED_ROWS = 1_000_000
_DAY = pd.Timedelta(days=1).as_unit("s")
_KINDS = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta", "time"), "duration"),
    **dict.fromkeys(("string", "mixed", "mixed-integer", "interval"), "text"),
    **{kind: kind for kind in ("boolean", "categorical", "empty")},
}


@dataclass(frozen=True)
class Unseen:
    """The rows in which a factor has levels that the source lacks. They are cast as missing."""

    rows: Flags
    levels: tuple[Any, ...]


@dataclass(frozen=True)
class Column:
    """A variable's kind and, for a factor, its levels with the reference level first."""

    name: str
    kind: Kind
    levels: tuple[Any, ...] = ()

    @classmethod
    def learn(cls, name: str, values: pd.Series, declared: bool = False) -> "Column":
        """`declared` says that the formula calls the column a factor, whatever it holds."""
        found = kind_of(name, values)
        if found == "empty" or not (values.iloc[:100].notna().any() or values.notna().any()):
            raise InputError(f"Every value of {name!r} is missing. Leave it out of the formula.")
        if not declared and found in ("number", "date", "duration"):
            return cls(name, found)  # type: ignore[arg-type]
        codes, labels = factorize(name, values)
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
        levels = [x for x, n in zip(labels, counts, strict=True) if n and x is not None]
        if not declared and found != "boolean":
            refuse_false_factor(name, labels, counts, is_categorical=found == "categorical")
        refuse_identifier(name, len(levels), int(counts.sum()))
        if found != "categorical":
            levels.sort(key=level_order)
        return cls(name, "factor", tuple(dict.fromkeys(levels)))

    def cast(self, values: pd.Series, role: str, unseen: dict[str, Unseen] | None = None) -> Values:
        """Floats with NaN for missing (dates and durations in days), or a categorical.

        A level that the source lacks is an error, unless there is `unseen` to note it in.
        """
        if self.kind == "factor":
            return self._cast_factor(values, role, unseen)
        return require_finite(self.numbers(values, role), self.name, role)

    def numbers(self, values: pd.Series, role: str) -> Floats:
        """As `cast`, for a column that is not a factor, but infinite values may pass."""
        found = kind_of(self.name, values)
        if found == "categorical":
            values = values.astype(object)
            found = kind_of(self.name, values)
        if found != self.kind and not values.notna().any():
            return np.full(len(values), np.nan)
        if found != self.kind and (found, self.kind) != ("boolean", "number"):
            raise InputError(
                f"{self.name!r} holds {self.kind}s in the source but "
                f"{found if found == 'text' else found + 's'} in `{role}`, such as "
                f"{listing(odd_first(values))}. Convert it to {self.kind}s."
            )
        try:
            return _numbers(values, found)
        except (OverflowError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name!r} of `{role}` cannot be read as {self.kind}s ({error}). "
                "Give the column one type."
            ) from None

    def _cast_factor(
        self, values: pd.Series, role: str, unseen: dict[str, Unseen] | None
    ) -> pd.Categorical:
        codes, labels = factorize(self.name, values)
        position = self._positions
        recoded = np.array([*(position.get(label, -1) for label in labels), -1], dtype=np.int32)
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
        unknown = {
            label: int(count)
            for label, count in zip(labels, counts, strict=True)
            if count and label is not None and label not in position
        }
        if unknown:
            slip = self.slip(unknown)
            if slip or unseen is None or sum(unknown.values()) > len(values) / 2:
                raise InputError(self._describe_unknown(unknown, role) + (slip or self._merge()))
            is_unknown = np.array([*(label in unknown for label in labels), False])
            unseen[self.name] = Unseen(is_unknown[codes], tuple(unknown))
        return self.categorical(recoded[codes])

    def categorical(self, codes: Any) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, dtype=self._dtype, validate=False)

    @cached_property
    def ranks(self) -> Ints:
        """Each level's place in an order that ignores how the source arranged them."""
        order = sorted(range(len(self.levels)), key=lambda code: level_order(self.levels[code]))
        return np.argsort(order)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(pd.Index(self.levels))

    def _describe_unknown(self, unknown: dict[Any, int], role: str) -> str:
        shown = ", ".join(f"{x!r} ({n:,} rows)" for x, n in list(unknown.items())[:8])
        more = f" and {len(unknown) - 8:,} more" if len(unknown) > 8 else ""
        return f"{self.name!r} has levels in `{role}` that the source lacks: {shown}{more}. "

    def slip(self, unknown: Mapping[Any, Any]) -> str:
        """The remedy, if these are known levels in another type or spelling."""
        if {isinstance(x, str) for x in unknown}.isdisjoint(
            isinstance(x, str) for x in self.levels
        ):
            return (
                f"The source's levels are {listing(self.levels)}: one side holds text and the "
                "other numbers. Give the column the same type in both."
            )
        known = {unpunctuated(level): level for level in self.levels}
        if twins := [known[key] for key in map(unpunctuated, unknown) if key in known]:
            return (
                f"They differ from {listing(twins)} only by case or spaces, or by punctuation. "
                "Spell them alike."
            )
        return ""

    def _merge(self) -> str:
        return f"Drop those rows, or merge them into one of {listing(self.levels, 8)}."


def level_order(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level


def is_missing(values: Values) -> Any:
    if isinstance(values, pd.Categorical):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def take(table: Table, rows: Any) -> dict[str, Values]:
    return {name: values[rows] for name, values in table.items()}


def require_finite(values: Floats, name: str, role: str) -> Floats:
    low, high = (extreme.reduce(values, None, initial=0) for extreme in (np.fmin, np.fmax))
    if (size := max(-low, high)) > LARGEST:
        rows = np.unique(np.nonzero(np.abs(values) > LARGEST)[0])
        problem = "infinite" if np.isinf(size) else f"beyond the limit of {LARGEST:g}"
        raise InputError(
            f"{name!r} is {problem} in {len(rows):,} rows of `{role}`. "
            "Drop those rows, set them to missing, or use a transform that stays finite."
        )
    return values


def kind_of(name: str, values: pd.Series) -> str:
    """A `Kind` other than "factor", or else "text", "boolean", "categorical" or "empty"."""
    if _is_dictionary(values):
        return "categorical" if values.dtype.pyarrow_dtype.ordered else "text"
    found = infer_dtype(values, skipna=True)
    if values.dtype == object and found.startswith("mixed"):  # NaT and pd.NA mislead it
        found = infer_dtype(values.dropna())
    if found not in _KINDS:
        if not values.notna().any():
            return "empty"
        raise InputError(
            f"{name!r} holds {found} values. Convert it to numbers, dates, text or a categorical."
        )
    return _KINDS[found]


def _is_dictionary(values: pd.Series) -> bool:
    """Arrow's categorical."""
    return str(values.dtype.name).startswith("dictionary")


def _numbers(values: pd.Series, kind: str) -> Floats:
    if kind == "date":
        if infer_dtype(values, skipna=True) == "period":
            values = pd.Series(pd.PeriodIndex(values).to_timestamp())
        moments = pd.to_datetime(
            values.astype(object) if values.dtype.kind != "M" else values, utc=True
        )
        values = (moments - pd.Timestamp(0, unit="s", tz="UTC")) / _DAY
    elif kind == "duration":
        clock = infer_dtype(values, skipna=True) == "time"
        values = pd.to_timedelta(values.map(str, na_action="ignore") if clock else values) / _DAY
    if values.dtype == np.float64 and len(values) > _MOST_COPIED_ROWS and COPIES_ON_WRITE:
        return np.asarray(_Borrowed(values))
    return values.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)


class _Borrowed:
    """A large column's memory, without a copy.

    pandas copies a column before writing to it while another Series shares it. An array made
    from this keeps such a Series alive, so later edits to the caller's frame do not reach it.
    """

    def __init__(self, values: pd.Series) -> None:
        self._values = values.copy(deep=False)
        self.__array_interface__ = self._values.to_numpy().__array_interface__


def factorize(name: str, values: pd.Series) -> tuple[Any, list[Any]]:
    """Codes, with -1 for missing, and the plain Python label of each code."""
    if _is_dictionary(values):
        values = values.array.__arrow_array__().to_pandas()
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, uniques = values.cat.codes.to_numpy(dtype=np.intp), values.cat.categories
    else:
        try:
            codes, uniques = pd.factorize(values)
        except TypeError:
            raise InputError(
                f"{name!r} holds lists or other containers. Give one value per cell."
            ) from None
    return codes, [_plain(label) for label in uniques.tolist()]


def _plain(label: Any) -> Any:
    """A label that JSON can hold and that is equal across dtypes. Blank text is missing."""
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if isinstance(label, int | float):
        return label
    return str(label) if str(label).strip() else None
