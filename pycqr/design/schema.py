"""What each column was in the source, and the one cast of any later column to the same."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from pycqr.arrays import Floats
from pycqr.design.frames import listing
from pycqr.errors import InputError

Kind = Literal["number", "date", "duration", "factor"]
Values = Floats | pd.Categorical
Table = Mapping[str, Values]

MOST_LEVELS = 100_000
_KINDS = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date", "period"), "date"),
    **dict.fromkeys(("timedelta64", "timedelta", "time"), "duration"),
    **dict.fromkeys(("string", "mixed", "mixed-integer"), "text"),
    **{kind: kind for kind in ("boolean", "categorical", "empty")},
}
_NUMBER = r"[(<>~]?\s*[-+\u2212]?[$€£¥]?\s*[.,]?\d[\d.,'\s]*(?:[eE][-+]?\d+)?\s*[%$€£)]?"
_QUANTITY = rf"{_NUMBER}\s*[^\W\d_]{{1,4}}"
_DATE = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}(?:[ T].*)?|\d{1,2}:\d\d(?::\d\d)?"
_NO_VALUE = {"n/a", "na", "nan", "null", "none", "-", "--", "?", ".", "#n/a", "missing"}


@dataclass(frozen=True)
class Column:
    """A variable's kind and, for a factor, its levels with the reference level first."""

    name: str
    kind: Kind
    levels: tuple[Any, ...] = ()

    @classmethod
    def learn(cls, name: str, values: pd.Series, declared: bool = False) -> "Column":
        """`declared` says that the formula calls the column a factor, whatever it holds."""
        found = _kind(name, values)
        if found == "empty" or not values.notna().any():
            raise InputError(f"Every value of {name!r} is missing. Leave it out of the formula.")
        if not declared and found in ("number", "date", "duration"):
            return cls(name, found)  # type: ignore[arg-type]
        codes, labels = _factorize(name, values)
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
        levels = [x for x, n in zip(labels, counts, strict=True) if n and x is not None]
        if not declared and found != "boolean":
            _refuse_disguised(name, labels, counts, is_categorical=found == "categorical")
        _refuse_identifier(name, len(levels), int(counts.sum()))
        if found != "categorical":
            levels.sort(key=level_order)
        return cls(name, "factor", tuple(dict.fromkeys(levels)))

    def cast(self, values: pd.Series, role: str) -> Values:
        """Floats with NaN for missing (dates and durations in days), or a categorical."""
        if self.kind == "factor":
            return self._cast_factor(values, role)
        found = _kind(self.name, values)
        if found == "categorical":
            values = values.astype(object)
            found = _kind(self.name, values)
        if found != self.kind and not values.notna().any():
            return np.full(len(values), np.nan)
        if found != self.kind and (found, self.kind) != ("boolean", "number"):
            raise InputError(
                f"{self.name!r} holds {self.kind}s in the source but "
                f"{found if found == 'text' else found + 's'} in `{role}`, such as "
                f"{listing(_odd_first(values))}. Convert it to {self.kind}s."
            )
        return require_finite(_numbers(values, found), self.name, role)

    def _cast_factor(self, values: pd.Series, role: str) -> pd.Categorical:
        codes, labels = _factorize(self.name, values)
        position = {level: code for code, level in enumerate(self.levels)}
        recoded = np.array([*(position.get(label, -1) for label in labels), -1], dtype=np.int32)
        counts = np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
        unknown = {
            label: int(count)
            for label, count in zip(labels, counts, strict=True)
            if count and label is not None and label not in position
        }
        if unknown:
            raise InputError(self._describe_unknown(unknown, role))
        return self.categorical(recoded[codes])

    def categorical(self, codes: Any) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, pd.Index(self.levels), validate=False)

    def _describe_unknown(self, unknown: dict[Any, int], role: str) -> str:
        shown = ", ".join(f"{x!r} ({n:,} rows)" for x, n in list(unknown.items())[:8])
        more = f" and {len(unknown) - 8:,} more" if len(unknown) > 8 else ""
        text = f"{self.name!r} has levels in `{role}` that the source lacks: {shown}{more}. "
        if {isinstance(x, str) for x in unknown}.isdisjoint(
            isinstance(x, str) for x in self.levels
        ):
            return text + (
                f"The source's levels are {listing(self.levels)}: one side holds text and the "
                "other numbers. Give the column the same type in both."
            )
        known = {_folded(level): level for level in self.levels}
        if twins := [known[_folded(x)] for x in unknown if _folded(x) in known]:
            return text + (
                f"They differ from {listing(twins)} only by case or spaces. Spell them alike."
            )
        return text + f"Drop those rows, or merge them into one of {listing(self.levels, 8)}."


def level_order(level: Any) -> tuple[bool, Any]:
    return isinstance(level, str), level


def is_missing(values: Values) -> Any:
    if isinstance(values, pd.Categorical):
        return values.codes < 0
    return np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)


def take(table: Table, rows: Any) -> dict[str, Values]:
    return {name: values[rows] for name, values in table.items()}


def require_finite(values: Floats, name: str, role: str) -> Floats:
    if (infinite := np.isinf(values)).any():
        rows = np.unique(np.nonzero(infinite)[0])
        raise InputError(
            f"{name!r} is infinite in {len(rows):,} rows of `{role}`. "
            "Drop those rows, set them to missing, or use a transform that stays finite."
        )
    return values


def _kind(name: str, values: pd.Series) -> str:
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


def _numbers(values: pd.Series, kind: str) -> Floats:
    day = pd.Timedelta(days=1).as_unit("s")
    if kind == "date":
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        moments = pd.to_datetime(
            values.astype(object) if values.dtype.kind != "M" else values, utc=True
        )
        values = (moments - pd.Timestamp(0, unit="s", tz="UTC")) / day
    elif kind == "duration":
        clock = infer_dtype(values, skipna=True) == "time"
        values = pd.to_timedelta(values.astype("str") if clock else values) / day
    if values.dtype == np.float64:
        return values.to_numpy()
    return values.to_numpy(dtype=np.float64, na_value=np.nan)


def _factorize(name: str, values: pd.Series) -> tuple[Any, list[Any]]:
    """Codes, with -1 for missing, and the plain Python label of each code."""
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


def _folded(label: Any) -> str:
    return " ".join(str(label).split()).casefold()


def _odd_first(values: pd.Series) -> list[Any]:
    """Distinct values, led by those that do not read as numbers."""
    distinct = pd.Series(values.dropna().astype(str).unique())
    return list(distinct.sort_values(key=lambda x: pd.to_numeric(x, errors="coerce").notna()))


def _refuse_disguised(name: str, labels: list[Any], counts: Any, is_categorical: bool) -> None:
    """Text that is really numbers, dates or misspelt levels would make a wrong factor."""
    text = pd.Series([_folded(label) if label is not None else "-" for label in labels])
    real = ~text.isin(_NO_VALUE).to_numpy() & (counts > 0)
    many = real.sum() > 20
    declare = f"If they are categories, write C({name}) in the formula."

    def mostly(pattern: str) -> bool:
        return (
            counts[real & text.str.fullmatch(pattern).to_numpy()].sum() > counts[real].sum() * 0.8
        )

    # A categorical was made so on purpose, unless it has the many levels of a measurement.
    if is_categorical and (not many or mostly(r"\d+")):
        return
    if mostly(_DATE):
        raise InputError(
            f"{name!r} holds dates or times as text, such as {listing(text[real], 3)}. "
            f"Convert them with pandas.to_datetime or pandas.to_timedelta. {declare}"
        )
    if mostly(_NUMBER) or (many and mostly(_QUANTITY)):
        raise InputError(
            f"{name!r} holds numbers as text, such as {listing(_odd_first(pd.Series(labels)))}. "
            "Convert it with pandas.to_numeric, or read the file with the right `decimal`, "
            f"`thousands` and `na_values`. {declare}"
        )
    twins = np.flatnonzero(text.where(real).duplicated(keep=False).to_numpy() & real)
    if len(twins) and not is_categorical:
        spellings = [labels[i] for i in sorted(twins, key=text.__getitem__)]
        raise InputError(
            f"{name!r} has levels that differ only by case or spaces: {listing(spellings, 6)}. "
            f"Spell them alike. If they do differ, write C({name}) in the formula."
        )


def _refuse_identifier(name: str, levels: int, rows: int) -> None:
    if levels == rows >= 8 or (levels >= 20 and levels > rows / 2):
        raise InputError(
            f"{name!r} has {levels:,} levels in {rows:,} rows, so it looks like an identifier. "
            "Leave it out of the formula, or pass it as `cluster`."
        )
    if levels > MOST_LEVELS:
        raise InputError(
            f"{name!r} has {levels:,} levels; the limit is {MOST_LEVELS:,}. Merge the rare ones."
        )
