"""A population that is known only from a published table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.common.arrays import Floats, Ints
from pycqr.common.centred import Centred
from pycqr.common.messages import phrase
from pycqr.common.settings import is_number
from pycqr.design.classes import is_range, read_classes
from pycqr.design.frames import listing, suggestion
from pycqr.design.population import Population
from pycqr.design.schema import Table, Values, is_missing
from pycqr.errors import InputError

_ROUNDING = 0.015  # how far from one, or from each other, printed totals may lie
_LEAST_SHARE = 1e-9  # stands for zero, which no finite tilt reaches
_MOST_MOMENTS = 2_000
_MOST_PERCENT = 1_000  # the total of percentages in which a decimal point has slipped


@dataclass(frozen=True)
class Margins:
    """The result of `pycqr.margins`, to pass as `target`."""

    table: dict[str, float | dict[Any, float]]
    n: float | None = None

    @classmethod
    def read(cls, table: Any, n: Any) -> "Margins":
        if not (isinstance(table, Mapping | pd.Series) and len(table)):
            raise InputError(
                "Margins must name at least one variable, each with its mean or its shares."
            )
        if not (n is None or (is_number(n) and n >= 2)):
            raise InputError(
                "`n` is the size of the sample behind the margins: a number from 2 up, or "
                + phrase("none")
                + f" if they are exact, not {n!r}."
            )
        return cls({str(name): _entry(name, x) for name, x in table.items()}, n and float(n))


@dataclass(frozen=True)
class Margin:
    """One variable's published shares, or else its mean and perhaps its standard deviation."""

    variable: str
    shares: dict[Any, float]
    mean: float = 0.0
    sd: float = 0.0
    scale: float = 1.0
    cuts: tuple[float, ...] = ()  # where each class after the first starts, if `shares` are theirs

    @property
    def scales(self) -> Floats:
        """Of each moment's error. A small share is known more closely than a large one."""
        return np.sqrt(list(self.shares.values())) if self.shares else np.ones(1 + bool(self.sd))

    def moments(self, values: Values) -> Centred:
        """Columns of mean zero in the population. A missing value counts as typical."""
        is_absent = is_missing(values)
        if not self.shares:
            scaled = np.where(is_absent, np.nan, (np.asarray(values) - self.mean) / self.scale)
            found = np.column_stack([scaled, scaled**2 - 1] if self.sd else [scaled])
            return Centred(sparse.csr_array(np.nan_to_num(found)), np.zeros(found.shape[1]))
        shares, codes = np.maximum(list(self.shares.values()), _LEAST_SHARE), self._codes(values)
        shares, rows = shares / shares.sum(), np.flatnonzero((codes >= 0) & ~is_absent)
        shape = len(values), len(shares)
        indicators = sparse.csr_array((np.ones(len(rows)), (rows, codes[rows])), shape)
        typical = sparse.csr_array(is_absent[:, None] * 1.0) @ sparse.csr_array(shares[None])
        return Centred(indicators + typical, shares)

    def _codes(self, values: Values) -> Ints:
        if len(self.shares) == 1:
            return np.zeros(len(values), dtype=int)
        if self.cuts:
            return np.searchsorted(self.cuts, values, "right")
        codes, levels = pd.factorize(values)
        position = {level: code for code, level in enumerate(self.shares)}
        return np.array([*(position.get(x, -1) for x in levels), -1])[codes]


def moments(margins: tuple[Margin, ...], table: Table) -> Centred:
    each = [x.moments(table[x.variable]) for x in margins]
    return Centred(
        sparse.hstack([x.raw for x in each], format="csr"), np.concatenate([x.centre for x in each])
    )


def bind(margins: Margins, source: Population) -> tuple[Margin, ...]:
    """Check each margin against the source's variable of that name."""
    design, bound, tables = source.design, [], {}
    for name, entry in margins.table.items():
        if name == design.treatment:
            raise InputError(f"{name!r} is the treatment, which a target has no margin for.")
        if name not in design.variables:
            raise InputError(
                f"The margins name {name!r}, which is not a covariate of the formula."
                f"{suggestion(name, design.variables)} Add it there, or name only "
                f"{listing(design.variables, 12) or 'its covariates'}."
            )
        values, cuts = source.encoded.table[name], tuple[float, ...]()
        if isinstance(values, pd.Categorical):
            levels = list(design.variables[name].levels)
            if not isinstance(entry, dict):
                entry = _from_proportion(name, entry, levels)
        elif not isinstance(entry, dict) or entry.keys() & {"mean", "sd"}:
            bound.append(_numeric(name, entry, values[~np.isnan(values)]))
            continue
        elif any(map(is_range, entry)):
            levels, cuts = read_classes(name, entry, values[~np.isnan(values)])
        else:
            levels = np.unique(values[~np.isnan(values)]).tolist()
        bound.append(Margin(name, _shares(name, entry, levels), cuts=cuts))
        tables[name] = list(entry.values())
    _require_totals(tables)
    if (count := sum(len(x.shares) or 2 for x in bound)) > _MOST_MOMENTS:
        raise InputError(f"The margins have {count:,} entries; the limit is {_MOST_MOMENTS:,}.")
    return tuple(bound)


def _require_totals(tables: dict[str, list[float]]) -> None:
    """Each margin must be shares, percentages or counts, and all counts of the same people."""
    totals = {name: sum(x) for name, x in tables.items()}
    counted = {}
    for name, total in totals.items():
        if abs(total - 1) <= _ROUNDING:
            continue
        is_whole = not any(x % 1 for x in tables[name])
        is_shared = sum(np.isclose(total, x, _ROUNDING / 10) for x in totals.values()) > 1
        is_counted = is_whole or total > _MOST_PERCENT or (is_shared and total > 100)
        if not (is_counted or abs(total / 100 - 1) <= _ROUNDING):
            raise InputError(
                f"The shares of {name!r} add up to {total:.6g}. They must add up to 1 or to 100, "
                "or be whole counts."
            )
        counted[name] = total
    if counted and max(counted.values()) > (1 + 2 * _ROUNDING) * min(counted.values()):
        shown = ", ".join(f"{total:,.6g} for {name!r}" for name, total in counted.items())
        raise InputError(
            f"The counts add up to different totals: {shown}. Mend them, or give each variable's "
            "shares, which add up to 1."
        )


def _entry(name: Any, given: Any) -> float | dict[Any, float]:
    if is_number(given):
        return float(given)
    if isinstance(given, Mapping | pd.Series) and len(given):
        entry = dict(given.items())
        if len(entry) == len(given) and all(map(is_number, entry.values())):
            return {key: float(x) for key, x in entry.items()}
    raise InputError(
        f"The margin of {name!r} must be a mean, a `mean` and an `sd`, or a finite number for "
        f"each level, named once; not {given!r}."
    )


def _numeric(name: str, entry: float | dict[Any, float], values: Floats) -> Margin:
    given = entry if isinstance(entry, dict) else {"mean": entry}
    if "mean" not in given or given.keys() - {"mean", "sd"} or given.get("sd", 1) <= 0:
        raise InputError(
            f"{name!r} is a number, so its margin is a `mean`, with a positive `sd` if it is "
            f"known; not {entry!r}."
        )
    mean, sd, low, high = given["mean"], given.get("sd", 0.0), values.min(), values.max()
    is_binary = not ((values > low) & (values < high)).any()
    if is_binary and low < high and low <= mean <= high:  # its mean fixes its spread
        share = (mean - low) / (high - low)
        return Margin(name, {float(low): float(1 - share), float(high): float(share)})
    if not low < mean < high or sd**2 >= (high - mean) * (mean - low):
        wanted = f"a mean of {mean:g}" + (f" with an sd of {sd:g}" if sd else "")
        raise InputError(
            f"The source cannot reach {wanted} for {name!r}, since it runs from {low:g} to "
            f"{high:g}. Check that the units agree, or leave that margin out."
        )
    return Margin(name, {}, mean, sd, sd or float(values.std()))


def _from_proportion(name: str, share: float, levels: list[Any]) -> dict[Any, float]:
    if set(levels) != {0, 1} or not 0 <= share <= 1:
        raise InputError(
            f"{name!r} is a factor, so its margin is a share or a count for each of "
            f"{listing(levels, 8)}, not the single number {share:g}."
        )
    return {level: share if level else 1 - share for level in levels}


def _shares(name: str, entry: dict[Any, float], levels: list[Any]) -> dict[Any, float]:
    known = {spelt(level): level for level in levels}
    exact = {level: level for level in levels if isinstance(level, str)}
    matched = {key: exact.get(key, known.get(spelt(key))) for key in entry}
    if unknown := [key for key, x in entry.items() if x and matched[key] is None]:
        raise InputError(
            f"The source cannot reach the margin of {name!r}: it has no rows with "
            f"{listing(unknown)}.{suggestion(str(unknown[0]), map(str, levels))} Its levels are "
            f"{listing(levels, 8)}."
        )
    keys = [key for key in entry if matched[key] is not None]
    given = {matched[key]: entry[key] for key in keys}
    if len(given) < len(keys):
        raise InputError(f"The margin of {name!r} names a level twice: {listing(keys, 8)}.")
    if absent := [level for level in levels if level not in given]:
        raise InputError(
            f"The margin of {name!r} leaves out {listing(absent)}. Give every level's share or "
            "count, with 0 for one that the target lacks, so that they add up."
        )
    if min(given.values()) < 0 or not (total := sum(given.values())):
        raise InputError(f"The shares of {name!r} must not be negative, nor all zero.")
    return {level: given[level] / total for level in levels}


def spelt(level: Any) -> Any:
    """The same for a level and for its printed form, as R's names and a file's cells have it."""
    if isinstance(level, int | float | np.number | np.bool_):
        return level
    if (word := str(level).casefold()) in ("true", "false"):
        return word == "true"
    try:
        number = float(text := str(level))
    except ValueError:
        return str(level)
    return number if text in (f"{number:.15g}", str(number)) else text
