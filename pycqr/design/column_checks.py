"""Refuse a column that would make a wrong factor: numbers or dates as text, or an identifier."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Ints
from pycqr.common.messages import phrase
from pycqr.design.frames import listing
from pycqr.errors import InputError

_MOST_FACTOR_LEVELS = 100_000
_MANY = 20  # distinct values, past which a column looks like a measurement
_DIGITS = r"[.,]?\d[\d.,'\u2019\s]*(?:e[-+]?\d+)?"
_SIGN = r"[-+\u2212\u2013]?"
_NUMBER = rf"[(<>~'≤≥]?\s*{_SIGN}[$€£¥]?\s*{_SIGN}{_DIGITS}\s*[%$€£)*-]?"
_UNIT = r"[^\d\s]{1,10}"
_QUANTITY = rf"{_NUMBER}\s*{_UNIT}|(?:usd|eur|gbp|chf)\s*{_NUMBER}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}(?:[ t].*)?|\d{1,2}:\d\d(?::\d\d)?(?: [ap]m)?"
    rf"|(?:[a-z]+, )?(?:{_MONTH} \d{{1,2}}[a-z]*,?|\d{{1,2}}[a-z.]* ?{_MONTH},?) ?\d{{2,4}}.*"
    r"|-?\d+ days.*"
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u200e\u200f\ufeff"))
_NO_VALUE = {"n/a", "na", "nan", "null", "none", "-", "--", "?", ".", "#n/a", "missing"}


def folded(label: Any) -> str:
    """The same for labels that differ only by case, spaces or the way an accent is encoded."""
    visible = unicodedata.normalize("NFKC", str(label)).translate(_INVISIBLE)
    return " ".join(visible.split()).casefold()


def unpunctuated(label: Any) -> str:
    """As `folded`, without the marks that only join words. Signs, as in "A+" or "-1.5", stay."""
    if not isinstance(label, str):
        return repr(label)
    return re.sub(r"(?<=[^\W\d_])[-\W_]+(?=\w)|(?<=\d)[\s_]+|[.,;']+$", "", folded(label))


def odd_first(values: pd.Series) -> list[Any]:
    """Distinct values, led by those that do not read as numbers."""
    distinct = pd.Series(values.dropna().astype(str).unique())
    is_number = np.isfinite(pd.to_numeric(distinct, errors="coerce").astype(float))
    return [*distinct[~is_number], *distinct[is_number]]


def refuse_false_factor(name: str, labels: list[Any], counts: Ints, is_categorical: bool) -> None:
    """`counts` holds the rows of each label, and a label of `None` is blank."""
    text = pd.Series(["-" if x is None else folded(x) for x in labels], dtype=object)
    real = ~text.isin(_NO_VALUE).to_numpy() & (counts > 0)
    many = real.sum() > _MANY
    declare = " If they are categories, " + _declare(name)

    def mostly(pattern: str) -> bool:
        matches = real & text.str.fullmatch(pattern).to_numpy(dtype=bool)
        # One word, such as "not measured", may fill most rows of a measurement.
        if many and matches.sum() > 0.8 * real.sum():
            return True
        return bool(counts[matches].sum() > 0.8 * counts[real].sum())

    # A categorical was made so on purpose, unless it has the many levels of a measurement.
    if is_categorical and (not many or text[real].str.fullmatch(r"\d+").all()):
        return
    if mostly(_DATE):
        raise InputError(
            f"{name!r} holds dates or times as text, such as "
            f"{listing(pd.Series(labels)[real], 3)}. "
            "Convert them with " + phrase("as date") + "." + declare
        )
    if mostly(_NUMBER) or (many and mostly(_QUANTITY)):
        raise InputError(numbers_as_text(name, pd.Series(labels)) + declare)
    twins = np.flatnonzero(text.where(real).duplicated(keep=False).to_numpy() & real)
    if len(twins) and not is_categorical:
        spellings = [labels[i] for i in sorted(twins, key=text.__getitem__)]
        raise InputError(
            f"{name!r} has levels that differ only by case or spaces: {listing(spellings, 6)}. "
            "Spell them alike. If they do differ, " + _declare(name)
        )


def numbers_as_text(name: str, values: pd.Series) -> str:
    return (
        f"{name!r} holds numbers as text, such as {listing(odd_first(values))}. Convert it with "
        + phrase("as number")
        + "."
    )


def refuse_identifier(name: str, levels: int, rows: int) -> None:
    if levels == rows >= 8 or (levels >= _MANY and levels > rows / 2):
        raise InputError(
            f"{name!r} has {levels:,} levels in {rows:,} rows, so it looks like an identifier. "
            "Leave it out of the formula, or pass it as `cluster` or `site`."
        )
    if levels > _MOST_FACTOR_LEVELS:
        raise InputError(
            f"{name!r} has {levels:,} levels; the limit is {_MOST_FACTOR_LEVELS:,}. "
            "Merge the rare ones."
        )


def _declare(name: str) -> str:
    typed = name if name.isidentifier() else f"`{name}`"
    return "write " + phrase("factor", typed) + " in the formula."
