"""The variance of a total under a survey's design, as terms whose cross products give it.

Stages follow Särndal, Swensson and Wretman (1992, section 4.3), and calibration Deville and Särndal
(1992). Rows outside a subset count as zeros, which is how a domain's variance differs from a
sample's.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.common.arrays import Floats, Ints, summing

_LEFT_OUT = 0.75  # a replicate that keeps less of a row's weight has left out its cluster


@dataclass(frozen=True, eq=False)
class Stage:
    """Units drawn within strata. A later stage's strata lie within the units before it."""

    units: Ints  # of each row
    strata: Ints  # of each unit
    sizes: Floats  # of each stratum's sample, which may have more units than have rows here
    scales: Floats  # of each stratum's sum of squares

    def terms(self, totals: Floats) -> Floats:
        """From the units' totals. A stratum of one unit is measured from the overall mean, zero."""
        means = summing(self.strata, len(self.sizes)) @ totals
        means *= ((self.sizes > 1) / self.sizes)[:, None]
        absent = (self.sizes - np.bincount(self.strata, minlength=len(self.sizes))) * self.scales
        present = (totals - means[self.strata]) * np.sqrt(self.scales)[self.strata, None]
        return np.vstack([present, (means * np.sqrt(absent)[:, None])[absent > 0]])


@dataclass(frozen=True, eq=False)
class Projection:
    """Takes x to x - outer Q Q'(inner x): what calibration to known totals leaves of it."""

    outer: Floats
    inner: Floats
    basis: Floats  # Q; or with `cells`, each row's one entry in it
    cells: Ints | None = None

    def residuals(self, values: Floats) -> Floats:
        basis: Any = self.basis
        if self.cells is not None:
            basis = sparse.csr_array((basis.ravel(), (np.arange(len(values)), self.cells)))
        return values - self.outer[:, None] * (basis @ (basis.T @ (self.inner[:, None] * values)))


@dataclass(frozen=True, eq=False)
class Replicates:
    factors: Floats  # rows by replicates, on the full sample's weights
    scales: Floats  # of each replicate's squared deviation
    is_centred: bool  # on the replicates' mean, and not on the estimate
    df: int


@dataclass(frozen=True, eq=False)
class SurveyVariance:
    """Of a whole survey. It has stages, which may be calibrated, or replicates."""

    rows: int
    stages: tuple[Stage, ...] = ()
    projections: tuple[Projection, ...] = ()
    replicates: Replicates | None = None

    @cached_property
    def clusters(self) -> Ints:
        """The first stage's units, or the rows that the replicates always leave out together."""
        if not self.replicates:
            return self.stages[0].units
        patterns = np.packbits(self.replicates.factors < _LEFT_OUT, axis=1)
        return np.unique(patterns, axis=0, return_inverse=True)[1].ravel()

    @property
    def is_simple(self) -> bool:
        """Independent rows, so that the design says no more than its weights."""
        return not self._features and len(self.stages[0].strata) == self.rows

    @property
    def description(self) -> str:
        return ", ".join(["a survey design"] * (not self.replicates) + self._features)

    @property
    def _features(self) -> list[str]:
        if self.replicates:
            return [f"{len(self.replicates.scales):,} replicate weights"]
        first, parts = self.stages[0], []
        parts += [f"{len(first.sizes):,} strata"] * (len(first.sizes) > 1)
        parts += [f"{len(self.stages)} stages"] * (len(self.stages) > 1)
        is_finite = (first.scales * (first.sizes - 1) < first.sizes * (1 - 1e-9))[
            first.sizes > 1
        ].any()
        parts += ["a finite population"] * bool(is_finite) + ["calibrated"] * bool(self.projections)
        return parts


@dataclass(frozen=True, eq=False)
class SurveyRows:
    """Some rows of a survey."""

    variance: SurveyVariance
    positions: Ints

    def __getitem__(self, rows: Any) -> "SurveyRows":
        return replace(self, positions=self.positions[rows])

    @property
    def clusters(self) -> Ints | None:
        """`None` if each row is its own."""
        clusters = self.variance.clusters[self.positions]
        return None if len(pd.unique(clusters)) == len(clusters) else clusters

    @cached_property
    def df(self) -> int:
        """The units less the strata, among those that have rows here."""
        units = np.unique(self.variance.clusters[self.positions])
        if replicates := self.variance.replicates:
            return replicates.df
        return max(len(units) - len(np.unique(self.variance.stages[0].strata[units])), 1)

    def terms(self, influence: Any, weights: Any) -> Floats:
        """`influence` is rows by columns, for means under one column of `weights` or under several.

        Each column of weights then serves an equal run of the columns. A replicate's mean is over
        its own total weight, which makes its deviation exact and not only linear.
        """
        variance = self.variance
        if replicates := variance.replicates:
            factors, weights = self._factors, weights.reshape(len(self.positions), -1)
            totals = (weights.T @ factors).T / np.asarray(weights.sum(axis=0))
            totals = np.repeat(totals, influence.shape[1] // totals.shape[1], axis=1)
            changes = (influence.T @ factors).T - np.asarray(influence.sum(axis=0))
            changes = np.divide(changes, totals, out=np.zeros(changes.shape), where=totals > 1e-9)
            if replicates.is_centred:
                changes -= changes[replicates.scales > 0].mean(axis=0)
            return changes * np.sqrt(replicates.scales)[:, None]
        positions = self.positions
        if variance.projections:
            influence, positions = (
                _dense(summing(positions, variance.rows) @ influence),
                np.arange(variance.rows),
            )
            for projection in variance.projections:
                influence = projection.residuals(influence)
        totals = [summing(x.units[positions], len(x.strata)) @ influence for x in variance.stages]
        return np.vstack([x.terms(_dense(y)) for x, y in zip(variance.stages, totals, strict=True)])

    @cached_property
    def _factors(self) -> Floats:
        assert self.variance.replicates is not None
        return self.variance.replicates.factors[self.positions]


def _dense(values: Any) -> Floats:
    return values.toarray() if sparse.issparse(values) else values
