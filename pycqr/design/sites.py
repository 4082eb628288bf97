"""The column of sites or periods, and each row's place among them.

A place is one number. A site of the source is at its position among the labels, and a new site at a
negative number that follows from its label. A period is at its time after the source's last, in
usual steps. Rows without the column are at NaN.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.common.messages import phrase
from pycqr.design.frames import column, listing
from pycqr.design.schema import Column, factorize, kind_of, level_order
from pycqr.errors import InputError

_DIGITS = 6  # of a step, to which two times are the same period


@dataclass(frozen=True)
class Sites:
    column: Column  # a factor's levels are the sites, or all the levels of an ordered period
    labels: tuple[Any, ...]  # of those in the source, in order; a date's is its day's number
    is_ordered: bool = False  # they are periods
    constants: tuple[str, ...] = ()  # the formula's variables that do not vary within any
    withheld: tuple[float, ...] = ()  # the places whose rows were too few for a file to hide

    @classmethod
    def learn(cls, name: str, values: pd.Series, is_ordered: bool) -> "Sites":
        kind = kind_of(name, values)
        if is_ordered and kind in ("number", "date", "duration"):
            variable = Column(name, kind)  # type: ignore[arg-type]
            times = np.unique(np.asarray(variable.cast(values, "data")))
            return cls(variable, tuple(times[~np.isnan(times)].tolist()), True)
        if is_ordered and not _is_ordered(values):
            raise InputError(
                f"`period` must have an order, but {name!r} holds {listing(values.unique(), 4)}. "
                "Give numbers, an ordered factor, or dates from " + phrase("as date") + "."
            )
        codes, labels = factorize(name, values)
        used = [labels[k] for k in np.unique(codes[codes >= 0]) if labels[k] is not None]
        if kind != "categorical":
            used.sort(key=level_order)
        levels = tuple(dict.fromkeys(labels if is_ordered else used))
        return cls(Column(name, "factor", levels), tuple(dict.fromkeys(used)), is_ordered)

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def noun(self) -> str:
        return "period" if self.is_ordered else "site"

    @cached_property
    def places(self) -> Floats:
        """Of the source's own."""
        return self._steps(self._times) if self.is_ordered else np.arange(len(self.labels)) * 1.0

    def read(self, frame: pd.DataFrame, role: str) -> Floats:
        """Each row's place."""
        if self.name not in frame.columns:
            return np.full(len(frame), np.nan)
        values = column(frame, self.name, role)
        if self.column.kind != "factor":
            places = self._steps(np.asarray(self.column.cast(values, role)))
        else:
            codes, labels = factorize(self.name, values)
            of_labels = (
                self._steps(self._ranks(labels, _is_ordered(values)))
                if self.is_ordered
                else self._numbers(labels)
            )
            places = np.append(of_labels, np.nan)[codes]
            if self.is_ordered and (is_lost := np.isnan(places) & (codes >= 0)).any():
                raise InputError(
                    f"{self.name!r} has periods in `{role}` that are no level of the source's: "
                    f"{listing(values[is_lost].unique())}. Give it as an ordered factor with the "
                    "levels of both."
                )
        if absent := np.isnan(places).sum():
            raise InputError(
                f"The {self.noun} {self.name!r} is missing in {absent:,} rows of `{role}`. "
                f"Drop them, or give them a {self.noun}."
            )
        return places

    def codes(self, places: Floats) -> Ints:
        """Positions among the source's, and -1 for any other."""
        return pd.Index(self.places).get_indexer(pd.Index(places))

    def named(self, places: Floats, frame: pd.DataFrame) -> tuple[Any, ...]:
        """The labels of the distinct ones among a frame's places, in the places' order."""
        firsts = np.unique(places, return_index=True)[1]
        if self.name not in frame.columns:
            return ("(next)" if self.is_ordered else "(new)",)
        values = frame[self.name].iloc[firsts]
        if self.column.kind != "factor":
            return tuple(np.asarray(self.column.cast(values, "labelled")).tolist())
        codes, labels = factorize(self.name, values)
        return tuple(labels[code] for code in codes)

    def shown(self, labels: Any) -> pd.Series:
        """Labels in the type that they were given in."""
        values = pd.Series(list(labels), name=self.name)
        if self.column.kind == "factor" or values.dtype.kind != "f":
            return values
        if self.column.kind == "number":
            return values if (values % 1).any() else values.astype(int)
        lengths = pd.to_timedelta(values, unit="D").dt.round("s")
        return lengths + pd.Timestamp(0) if self.column.kind == "date" else lengths

    @cached_property
    def _times(self) -> Floats:
        is_factor = self.column.kind == "factor"
        return self._ranks(list(self.labels), False) if is_factor else np.array(self.labels)

    def _steps(self, times: Floats) -> Floats:
        step = np.median(np.diff(self._times)) if len(self.labels) > 1 else 1.0
        return np.round((times - self._times[-1]) / step, _DIGITS) + 0.0

    def _ranks(self, labels: list[Any], are_ordered: bool) -> Floats:
        """An ordered factor's other levels count on from the nearest that the source has."""
        known = {level: float(k) for k, level in enumerate(self.column.levels)}
        ranks = np.array([known.get(label, np.nan) for label in labels])
        if not (are_ordered and len(shared := np.flatnonzero(~np.isnan(ranks)))):
            return ranks
        order = np.arange(len(labels))
        inner = np.interp(order, shared, ranks[shared])
        return inner + order - order.clip(shared[0], shared[-1])

    def _numbers(self, labels: list[Any]) -> Floats:
        known = {label: float(k) for k, label in enumerate(self.labels)}
        new = dict.fromkeys(x for x in labels if x is not None and x not in known)
        if new and (slip := self.column.slip(new)):
            raise InputError(
                f"{self.name!r} has sites that the source lacks: {listing(new)}. {slip}"
            )
        known |= {label: _place_of_new(label) for label in new}
        return np.array([known.get(label, np.nan) for label in labels])


def _is_ordered(values: pd.Series) -> bool:
    dtype = getattr(values.dtype, "pyarrow_dtype", values.dtype)
    return bool(getattr(dtype, "ordered", False))


def _place_of_new(label: Any) -> float:
    """The same in every frame, so that labelled rows and later ones meet."""
    digest = hashlib.blake2b(repr(label).encode(), digest_size=6).digest()
    return -2.0 - int.from_bytes(digest, "big")
