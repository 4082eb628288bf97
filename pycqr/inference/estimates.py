"""Estimates by term and tau, their covariances, and the tests that follow from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import fdtrc, ndtr, stdtr, stdtrit

from pycqr.common.arrays import Floats, Taus
from pycqr.errors import RowsNotKeptError

# Why an estimate has no standard error.
POINT_MASS, ALIASED, UNDEFINED, FEW_ROWS = "point mass", "aliased", "undefined", "few rows"
NOT_REACHED = "not reached"  # it lies past the follow-up of a censored response
MOST_COMPARED_TAUS = 19  # beyond this, covariances between taus are not computed
_BAND_DRAWS = 10_000
_MOST_JOINT = 400  # differences in one test
_MOST_TABULATED_TERMS = 500  # a saved covariance matrix grows with their square


class Covariance(Protocol):
    """Between the estimates at two taus, which are given by their positions."""

    def between(self, a: int, b: int) -> Floats:
        """Terms by terms."""

    def paired(self, a: int, b: int) -> Floats:
        """The diagonal of `between`."""
        return np.diag(self.between(a, b))


@dataclass(frozen=True)
class Analytic(Covariance):
    """A covariance that is known as a formula."""

    block: Callable[[int, int], Floats]

    def between(self, a: int, b: int) -> Floats:
        return self.block(a, b)


@dataclass(frozen=True)
class Influence(Covariance):
    """Each estimate's error as a sum of independent terms, one for each row or cluster.

    `samples` holds, for each independent sample, an array of units by terms for each tau.
    Estimates that share a sample can be subtracted, since their terms line up.
    """

    samples: dict[str, list[Floats]]

    def between(self, a: int, b: int) -> Floats:
        return np.sum([x[a].T @ x[b] for x in self.samples.values()], axis=0)

    def paired(self, a: int, b: int) -> Floats:
        return np.sum([np.einsum("ij,ij->j", x[a], x[b]) for x in self.samples.values()], axis=0)


@dataclass(frozen=True)
class Summed(Covariance):
    """Of the sum of two independent errors."""

    first: Covariance
    second: Covariance

    def between(self, a: int, b: int) -> Floats:
        return self.first.between(a, b) + self.second.between(a, b)

    def paired(self, a: int, b: int) -> Floats:
        return self.first.paired(a, b) + self.second.paired(a, b)


@dataclass(frozen=True)
class Tabulated(Covariance):
    """As much of a covariance as a saved fit keeps. It has no entry for any row."""

    variances: Floats  # taus by terms
    across: Floats | None  # taus by taus by terms
    within: Floats | None  # taus by terms by terms
    whole: Floats | None  # taus by taus by terms by terms

    @classmethod
    def of(cls, covariance: Covariance, terms: int, taus: int) -> "Tabulated":
        variances = np.array([covariance.paired(a, a) for a in range(taus)])
        is_compared = taus <= MOST_COMPARED_TAUS
        is_joint = is_compared and taus > 1 and (terms - 1) * (taus - 1) <= _MOST_JOINT
        across = _pairs(covariance.paired, taus) if is_compared else None
        within = None
        if terms <= _MOST_TABULATED_TERMS:
            within = np.array([covariance.between(a, a) for a in range(taus)])
        return cls(
            variances, across, within, _pairs(covariance.between, taus) if is_joint else None
        )

    def between(self, a: int, b: int) -> Floats:
        return _entry(self.within, a) if a == b else _entry(self.whole, (a, b))

    def paired(self, a: int, b: int) -> Floats:
        return self.variances[a] if a == b else _entry(self.across, (a, b))

    def select(self, taus: list[int]) -> "Tabulated":
        pairs = np.ix_(taus, taus)
        parts = ((self.across, pairs), (self.within, taus), (self.whole, pairs))
        across, within, whole = (None if x is None else x[index] for x, index in parts)
        return Tabulated(self.variances[taus], across, within, whole)


@dataclass(frozen=True)
class Ladder:
    """Limits that are no multiple of an error, at a few confidences. Others are interpolated."""

    CONFIDENCES: ClassVar[Floats] = np.array([0.5, 0.8, 0.9, 0.95, 0.99, 0.998, 0.9999])
    USUAL: ClassVar[int] = 3  # the one that standard errors are read from

    low: Floats  # terms by taus by confidences
    high: Floats
    p_values: Floats  # terms by taus

    def at(self, radii: Floats, values: Floats, df: float) -> tuple[Floats, Floats]:
        """`radii` is a t quantile for each term."""
        rungs = np.r_[0, stdtrit(df, (1 + self.CONFIDENCES) / 2)]
        outer = np.searchsorted(rungs, radii).clip(1, len(rungs) - 1)
        shortfall = ((rungs[outer] - radii) / np.diff(rungs)[outer - 1])[:, None]
        ends, terms = [], np.arange(len(values))
        for side in (self.low, self.high):
            steps = np.dstack([values, side])
            near, far = steps[terms, :, outer - 1], steps[terms, :, outer]
            with np.errstate(invalid="ignore"):
                ends.append(np.where(np.isinf(far), far, far - shortfall * (far - near)))
        return ends[0], ends[1]

    def select(self, taus: list[int]) -> "Ladder":
        return Ladder(self.low[:, taus], self.high[:, taus], self.p_values[:, taus])


@dataclass(frozen=True, eq=False)
class Estimates:
    terms: tuple[str, ...]
    taus: Taus
    values: Floats  # terms by taus
    covariance: Covariance
    df: float
    notes: Any = ""  # why an entry has no standard error; it broadcasts against `values`
    first_slope: int = 0  # the terms before it are left out of the joint test
    joint: tuple[float, int] | None = None  # that test's Wald statistic and rank, if known
    ladder: Ladder | None = None

    @property
    def note_table(self) -> Any:
        return np.broadcast_to(self.notes, self.values.shape)

    @cached_property
    def errors(self) -> Floats:
        variances = np.column_stack([self.covariance.paired(a, a) for a in range(len(self.taus))])
        return np.where(self.note_table == "", np.sqrt(np.maximum(variances, 0)), np.nan)

    def limits(self, confidence: float) -> tuple[Floats, Floats]:
        return self._within(np.full(len(self.terms), stdtrit(self.df, (1 + confidence) / 2)))

    def band(self, confidence: float) -> tuple[Floats, Floats]:
        """Limits that hold a term's values at all the taus at once."""
        pointwise = stdtrit(self.df, (1 + confidence) / 2)
        critical = [max(largest_t(x, self.df, confidence), pointwise) for x in self.across]
        return self._within(np.array(critical))

    def _within(self, radii: Floats) -> tuple[Floats, Floats]:
        if self.ladder:
            return self.ladder.at(radii, self.values, self.df)
        margin = radii[:, None] * self.errors
        return self.values - margin, self.values + margin

    @property
    def p_values(self) -> Floats:
        if self.ladder:
            return self.ladder.p_values
        with np.errstate(all="ignore"):
            return 2 * stdtr(self.df, -np.abs(self.values / self.errors))

    def within(self, a: int) -> Floats:
        """The covariance of all terms at one tau."""
        is_flagged = np.isnan(self.errors[:, a])
        return np.where(is_flagged[:, None] | is_flagged, np.nan, self.covariance.between(a, a))

    @cached_property
    def across(self) -> Floats:
        """The covariance of each term across taus: terms by taus by taus."""
        is_flagged = np.isnan(self.errors)
        blocks = np.moveaxis(_pairs(self.covariance.paired, len(self.taus)), 2, 0)
        return np.where(is_flagged[:, :, None] | is_flagged[:, None, :], np.nan, blocks)

    @cached_property
    def equality(self) -> list[tuple[float, int, float]]:
        """F, its numerator's degrees of freedom and p: for each term, then for all together."""
        steps = np.diff(np.diff(self.across, axis=1), axis=2)
        tests = [wald(x, cov) for x, cov in zip(np.diff(self.values), steps, strict=True)]
        tests.append(self.joint or self._joint_test())
        return [f_test(statistic, rank, self.df) for statistic, rank in tests]

    def tabulated(self) -> "Estimates":
        covariance = self.covariance
        if not isinstance(covariance, Tabulated):
            covariance = Tabulated.of(covariance, *self.values.shape)
        return replace(self, covariance=covariance, notes=self.note_table)

    def select(self, taus: Taus) -> "Estimates":
        """Some of the taus of tabulated estimates."""
        if taus == self.taus:
            return self
        assert isinstance(self.covariance, Tabulated)
        chosen = [self.taus.index(tau) for tau in taus]
        values, notes = self.values[:, chosen], self.note_table[:, chosen]
        covariance = self.covariance.select(chosen)
        ladder = self.ladder and self.ladder.select(chosen)
        parts = self.terms, taus, values, covariance, self.df, notes, self.first_slope
        return Estimates(*parts, ladder=ladder)

    def _joint_test(self) -> tuple[float, int]:
        count, size = self.values.shape
        is_tested = (self.note_table == "").all(axis=1) & (np.arange(count) >= self.first_slope)
        if not is_tested.any() or (count - 1) * (size - 1) > _MOST_JOINT:
            return np.nan, 0
        whole = _pairs(self.covariance.between, size)[:, :, is_tested][:, :, :, is_tested]
        steps = np.diff(np.diff(whole, axis=0), axis=1).transpose(2, 0, 3, 1)
        changes = np.diff(self.values[is_tested]).ravel()
        return wald(changes, steps.reshape(len(changes), -1))


def _pairs(block: Callable[[int, int], Floats], size: int) -> Floats:
    upper = {pair: block(*pair) for pair in combinations_with_replacement(range(size), 2)}
    rows = ([upper[a, b] if a <= b else upper[b, a].T for b in range(size)] for a in range(size))
    return np.array(list(rows))


def _entry(table: Floats | None, index: Any) -> Floats:
    if table is None:
        raise RowsNotKeptError
    return table[index]


def largest_t(covariance: Floats, df: float, confidence: float) -> float:
    """A quantile of the largest absolute t statistic, among those whose variance is known."""
    variances = np.diag(covariance)
    known = np.isfinite(variances) & (variances > 0)
    if not known.any():
        return 0.0
    errors = np.sqrt(variances[known])
    sizes, directions = np.linalg.eigh(covariance[np.ix_(known, known)] / np.outer(errors, errors))
    root = directions * np.sqrt(np.maximum(sizes, 0)) @ directions.T
    rng = np.random.default_rng(0)  # a numerical integral, the same for every fit
    largest = np.abs(rng.standard_normal((_BAND_DRAWS, len(root))) @ root).max(axis=1)
    # Each error is estimated apart, so the normal quantile is converted, not the draws.
    return float(stdtrit(df, ndtr(np.quantile(largest, confidence))))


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
