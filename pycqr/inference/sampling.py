"""Averages over a population or over each of its groups, with their influence values."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats, Ints, renumbered
from pycqr.inference.estimates import cluster_sums, mean_influence


@dataclass(frozen=True)
class Raking:
    """The functions of each row whose weighted means were made to equal published ones."""

    moments: Floats
    size: float  # of the sample behind the published means; infinite if they are exact


@dataclass(frozen=True)
class Averaging:
    """The sampling design of some rows."""

    weights: Floats
    clusters: Ints | None = None
    groups: Ints | None = None
    raking: Raking | None = None

    @cached_property
    def codes(self) -> Ints:
        return np.zeros(len(self.weights), dtype=int) if self.groups is None else self.groups

    @property
    def count(self) -> int:
        return self.matrix.shape[0]

    @cached_property
    def shares(self) -> Floats:
        """Of each row, in its own group."""
        return self.weights / np.bincount(self.codes, self.weights)[self.codes]

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """Groups by rows. Times a column, it gives each group's mean."""
        return sparse.csr_array((self.shares, (self.codes, np.arange(len(self.codes)))))

    @cached_property
    def members(self) -> list[Ints]:
        """The rows of each group."""
        return np.split(self.matrix.indices, self.matrix.indptr[1:-1])

    @cached_property
    def whitened(self) -> Floats:
        """The raked moments, with mean zero and unit covariance."""
        assert self.raking is not None
        shares = self.weights / self.weights.sum()
        centred = self.raking.moments - shares @ self.raking.moments
        return centred @ whitening(centred, shares)

    def terms(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Each group's column means, and their error's terms: from each row, and from the table.

        All three end in groups by columns. What raked moments explain no longer varies with the
        rows, but with the sample behind the table (Deville and Särndal, 1992).
        """
        means, rows = self.matrix @ values, len(values)
        terms = np.zeros((rows, *means.shape))
        terms[np.arange(rows), self.codes] = (values - means[self.codes]) * self.shares[:, None]
        if self.raking is None:
            return means, terms, terms[:0]
        moments, shares = self.whitened, self.weights / self.weights.sum()
        slopes = np.tensordot(moments.T, terms, 1)
        terms -= np.tensordot(moments * shares[:, None], slopes, 1)
        terms *= leverage_factor(moments, shares)[:, None, None]
        return means, terms, slopes / np.sqrt(self.raking.size)

    def influence(self, values: Floats, rows: Any = slice(None)) -> tuple[Floats, Floats]:
        """As `mean_influence`, over all the rows or over some."""
        if self.raking is None:
            return mean_influence(values[rows], self.weights[rows], renumbered(self.clusters, rows))
        groups = np.ones(len(values), dtype=int)
        groups[rows] = 0
        means, of_rows, of_table = replace(self, groups=groups).terms(values)
        return means[0], np.vstack([cluster_sums(of_rows[:, 0], self.clusters), of_table[:, 0]])


def whitening(centred: Floats, shares: Floats, ridge: float = 0.0) -> Floats:
    """Times it, the columns are uncorrelated and of variance one, or less under a ridge."""
    covariance = centred.T @ (centred * shares[:, None])
    scale = np.sqrt(np.diag(covariance))
    scale[scale < 1e-7] = np.inf
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = variances > 1e-9
    return directions[:, kept] / np.sqrt(variances[kept] + ridge) / scale[:, None]


def leverage_factor(whitened: Floats, shares: Floats) -> Floats:
    """Residuals from a regression on these columns are too small by this factor, as in HC3."""
    return 1 / (1 - (shares * np.square(whitened).sum(axis=1)).clip(max=0.5))


def effective_units(shares: Floats, clusters: Ints | None) -> Floats:
    """Kish's effective number of rows or clusters, for each column of weights."""
    sums = cluster_sums(shares, clusters)
    return np.asarray(sums.sum(axis=0) ** 2 / (sums * sums).sum(axis=0))
