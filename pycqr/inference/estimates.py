"""Estimates by term and level, their covariances, and the tests that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import fdtrc, stdtr, stdtrit

from pycqr.arrays import Floats, Ints

# The covariance between all terms at one level and all terms at another, by their positions.
Covariance = Callable[[int, int], Floats]

_MOST_JOINT = 400


@dataclass(frozen=True)
class Estimates:
    terms: tuple[str, ...]
    levels: Floats
    values: Floats  # terms by levels
    across: Floats  # terms by levels by levels; NaN off the diagonal unless it was asked for
    df: float
    notes: tuple[tuple[str, ...], ...]  # why an entry has no standard error, or ""
    joint: tuple[float, int] = (np.nan, 0)  # Wald statistic and rank: no slope varies with level

    @classmethod
    def collect(
        cls,
        terms: list[str],
        levels: Floats,
        values: Floats,
        covariance: Covariance,
        df: float,
        *,
        across_levels: bool,
        notes: Any = "",
        first_slope: int = 0,
    ) -> "Estimates":
        count, size = values.shape
        notes = np.broadcast_to(notes, values.shape)
        across = np.full((count, size, size), np.nan)
        slopes = np.flatnonzero((notes == "").all(axis=1) & (np.arange(count) >= first_slope))
        is_joint = across_levels and 0 < len(slopes) * (size - 1) <= _MOST_JOINT
        whole = np.zeros((len(slopes), size) * 2 if is_joint else 0)
        for a, b in combinations_with_replacement(range(size), 2):
            if a == b or across_levels:
                block = covariance(a, b)
                across[:, a, b] = across[:, b, a] = np.diag(block)
                if is_joint:
                    whole[:, a, :, b] = block[np.ix_(slopes, slopes)]
                    whole[:, b, :, a] = whole[:, a, :, b].T
        across[(notes != "")[:, :, None] | (notes != "")[:, None, :]] = np.nan
        joint = (np.nan, 0)
        if is_joint:
            steps = np.diff(np.diff(whole, axis=1), axis=3)
            changes = np.diff(values[slopes]).ravel()
            joint = wald(changes, steps.reshape(len(changes), -1))
        return cls(
            tuple(terms), levels, values, across, df, tuple(map(tuple, notes.tolist())), joint
        )

    @property
    def errors(self) -> Floats:
        return np.sqrt(np.maximum(np.diagonal(self.across, axis1=1, axis2=2), 0))

    def limits(self, confidence: float) -> tuple[Floats, Floats]:
        margin = stdtrit(self.df, (1 + confidence) / 2) * self.errors
        return self.values - margin, self.values + margin

    @property
    def p_values(self) -> Floats:
        with np.errstate(all="ignore"):
            return 2 * stdtr(self.df, -np.abs(self.values / self.errors))

    def equality(self) -> list[tuple[float, int, float]]:
        """F, its numerator's degrees of freedom and p: for each term, then for all together."""
        steps = np.diff(np.diff(self.across, axis=1), axis=2)
        tests = [wald(x, cov) for x, cov in zip(np.diff(self.values), steps, strict=True)]
        return [f_test(statistic, rank, self.df) for statistic, rank in [*tests, self.joint]]


def wald(values: Floats, covariance: Floats) -> tuple[float, int]:
    """The quadratic form and its rank, whatever the units of each value."""
    size = np.sqrt(np.maximum(np.diag(covariance), 0))
    if not (np.isfinite(covariance).all() and size.any()):
        return np.nan, 0
    size[size == 0] = np.inf
    variances, directions = np.linalg.eigh(covariance / np.outer(size, size))
    kept = variances > 1e-9 * variances.max()
    return float((np.square(values / size @ directions[:, kept]) / variances[kept]).sum()), int(
        kept.sum()
    )


def f_test(statistic: float, rank: int, df: float) -> tuple[float, int, float]:
    if not rank:
        return np.nan, 0, np.nan
    return statistic / rank, rank, float(fdtrc(rank, df, statistic / rank))


def cluster_sums(values: Any, clusters: Ints | None) -> Any:
    """Add up each cluster's rows, scaled so that their cross products are nearly unbiased."""
    if clusters is None:
        return values
    rows, count = len(clusters), int(clusters.max()) + 1
    scale = np.full(rows, np.sqrt(count / max(count - 1, 1)))
    return sparse.csr_array((scale, (clusters, np.arange(rows))), shape=(count, rows)) @ values


def mean_influence(values: Floats, weights: Floats, clusters: Ints | None) -> tuple[Floats, Floats]:
    """Each column's weighted mean, and independent terms whose cross products are its variance."""
    shares = weights / weights.sum()
    mean = shares @ values
    return mean, cluster_sums((values - mean) * shares[:, None], clusters)


def mean_and_error(values: Floats, weights: Floats, clusters: Ints | None) -> tuple[Floats, Floats]:
    mean, influence = mean_influence(values, weights, clusters)
    return mean, np.linalg.norm(influence, axis=0)
