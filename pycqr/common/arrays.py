"""The array types that the layers pass to each other, and small helpers on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from pycqr.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Matrix = Floats | sparse.csr_array
Taus = tuple[float, ...]

GOLDEN = (np.sqrt(5) - 1) / 2  # steps of this size round the unit interval fill it most evenly
MOST_BYTES = 32 * 2**30
CHUNK = 2**16  # rows predicted at a time, which bounds the memory used


@dataclass(frozen=True)
class Covariates:
    """Numeric columns with NaN for missing, and factor codes with -1 for missing."""

    rows: int
    numeric: tuple[Floats, ...]
    codes: tuple[Ints, ...] = ()
    factor_sizes: tuple[int, ...] = ()

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: Any) -> "Covariates":
        if isinstance(rows, slice):
            count = len(range(self.rows)[rows])
        else:
            count = int(rows.sum()) if rows.dtype == bool else len(rows)
        numeric = tuple(column[rows] for column in self.numeric)
        return Covariates(
            count, numeric, tuple(codes[rows] for codes in self.codes), self.factor_sizes
        )


def chunks(rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def require_memory(rows: int, columns: int, item_bytes: int) -> None:
    """Refuse a matrix before it is allocated."""
    if (size := rows * columns * item_bytes) > MOST_BYTES:
        raise InputError(
            f"A matrix of {rows:,} rows by {columns:,} columns needs {size / 2**30:,.0f} GiB; the "
            f"limit is {MOST_BYTES / 2**30:.0f} GiB. Use fewer terms or levels, or fewer rows."
        )


def thinned(rows: int, most: int) -> Any:
    """Every row, or a fixed random sample of them in order: a stride could match a period."""
    if rows <= most:
        return slice(None)
    return _sampled(rows, most)


@lru_cache(maxsize=16)
def _sampled(rows: int, most: int) -> Ints:
    chosen = np.sort(np.random.default_rng(0).choice(rows, most, replace=False, shuffle=False))
    chosen.flags.writeable = False
    return chosen


def mean_one(weights: Floats) -> Floats:
    scaled = weights / weights.max()  # so that the sum cannot overflow
    return scaled / scaled.mean()


def effective_size(weights: Floats) -> float:
    """Kish's effective sample size."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def weighted_quantile(values: Floats, taus: Any, weights: Floats) -> Floats:
    order = np.argsort(values, kind="stable")
    mass = np.cumsum(weights[order])
    positions = np.searchsorted(mass, np.asarray(taus) * mass[-1] * (1 - 1e-12))
    return values[order[np.minimum(positions, len(values) - 1)]]


def pinball(residuals: Floats, taus: Any) -> Floats:
    """The check loss of response minus quantile."""
    return residuals * (taus - (residuals < 0))


def robust_spread(deviations: Floats) -> float:
    """About the standard deviation for normal data, but deaf to a few gross outliers."""
    sizes = np.abs(deviations)
    most = np.quantile(sizes, max(min(0.98, 1 - 2 / len(sizes)), 0.5), method="lower")
    if most > 0:
        return float(1.25 * np.minimum(sizes, most).mean())
    return float(np.quantile(sizes[sizes > 0], 0.5, method="lower")) if sizes.any() else 1.0


def renumbered(clusters: Ints | None, rows: Any) -> Ints | None:
    """The clusters of some rows, numbered from zero again."""
    return None if clusters is None else pd.factorize(clusters[rows])[0]


def drawn_rows(chances: Floats, most: int, rng: np.random.Generator) -> Ints:
    """Without replacement and by these chances (Efraimidis and Spirakis, 2006)."""
    rows = np.flatnonzero(chances > 1e-200)
    return rows[np.argsort(rng.exponential(size=len(rows)) / chances[rows])[:most]]


def lie_within(codes: Ints, wider: Ints | None) -> bool:
    """Whether the rows of each code all share one of the `wider` codes."""
    return (
        wider is not None
        and len(codes) > 0
        and bool((pd.Series(wider).groupby(codes).nunique() == 1).all())
    )


def summing(codes: Ints, count: int | None = None) -> sparse.csr_array:
    """Codes by rows. Times a column, it gives each code's total."""
    shape = int(codes.max()) + 1 if count is None else count, len(codes)
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))), shape=shape)
