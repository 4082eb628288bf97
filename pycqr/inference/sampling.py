"""How some rows were sampled, and so the variance of any average over them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats, Ints, chunks, renumbered, summing
from pycqr.common.centred import Centred
from pycqr.inference.survey_variance import SurveyRows


@dataclass(frozen=True)
class Raking:
    """The functions of each row whose weighted means were made to equal published ones."""

    moments: Centred
    size: float  # of the sample behind the published means; infinite if they are exact


@dataclass(frozen=True)
class SamplingDesign:
    """Design weights and clusters, the groups that are averaged apart, and any raking.

    An estimate's error is a sum of influence values, one for each row. `totals` turns them into
    terms that are independent under the design, and every variance is those terms' cross products.
    """

    weights: Floats
    clusters: Ints | None = None
    groups: Ints | None = None
    raking: Raking | None = None
    survey: SurveyRows | None = None  # strata and the rest, of which `clusters` is the first stage

    @classmethod
    def simple(cls, rows: int) -> "SamplingDesign":
        return cls(np.broadcast_to(1.0, rows))

    def __getitem__(self, rows: Any) -> "SamplingDesign":
        groups = None if self.groups is None else self.groups[rows]
        raking = self.raking and replace(self.raking, moments=self.raking.moments[rows])
        clusters, survey = renumbered(self.clusters, rows), self.survey and self.survey[rows]
        return SamplingDesign(self.weights[rows], clusters, groups, raking, survey)

    def weighted(self, weights: Floats) -> "SamplingDesign":
        return replace(self, weights=weights)

    @property
    def cluster_count(self) -> int:
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    def totals(self, influence: Any, weights: Any = None) -> Any:
        """The independent terms. `weights` are the estimates' own, if they are not the design's."""
        if self.survey is None:
            return self.cluster_sums(influence)
        flat = influence if influence.ndim == 2 else influence.reshape(len(self.weights), -1)
        terms = self.survey.terms(flat, self.weights if weights is None else weights)
        return terms.reshape(len(terms), *influence.shape[1:])

    def cluster_sums(self, influence: Any) -> Any:
        """Each cluster's sum times sqrt(G / (G - 1)), or the rows' own values without clusters.

        This is the variance of sampling clusters with replacement (Wolter, 2007, section 2.4).
        """
        if self.clusters is None:
            return influence
        rows, count = len(self.clusters), self.cluster_count
        sums = summing(self.clusters, count) * np.sqrt(count / max(count - 1, 1))
        if influence.ndim < 3:
            return sums @ influence
        return (sums @ influence.reshape(rows, -1)).reshape(count, *influence.shape[1:])

    def effective_units(self, weights: Any = None) -> Floats:
        """Kish's effective number of clusters or rows, for each column of `weights` or our own."""
        return effective_counts(self.cluster_sums(self.weights if weights is None else weights))

    def degrees_of_freedom(self, weights: Any) -> Floats:
        """Of a mean under each column of `weights`. They are zero if it rests on one unit."""
        if self.survey is None:
            return self.effective_units(weights) - 1
        units = np.asarray((self.cluster_sums(abs(weights)) > 0).sum(axis=0))
        return np.minimum(units - 1.0, self.survey.df)

    def mean_and_error(self, values: Floats) -> tuple[Floats, Floats]:
        means, terms = self.influence(values)
        return means, np.linalg.norm(terms, axis=0)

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
    def raked(self) -> tuple[Centred, Floats]:
        """The raked moments with mean zero, and the matrix that gives them unit covariance."""
        assert self.raking is not None
        shares, raw = self.weights / self.weights.sum(), self.raking.moments.raw
        centred = Centred(raw, raw.T @ shares)
        return centred, _whitening(centred.covariance(shares))

    @cached_property
    def _raked_leverages(self) -> Floats:
        moments, transform = self.raked
        squares = [
            np.square(moments[x] @ transform).sum(axis=1) for x in chunks(len(self.weights), 4_096)
        ]
        return self.weights / self.weights.sum() * np.concatenate(squares)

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
        (moments, transform), shares = self.raked, self.weights / self.weights.sum()
        slopes = transform.T @ moments.totals(terms.reshape(rows, -1))
        terms -= (shares[:, None] * (moments @ (transform @ slopes))).reshape(terms.shape)
        terms *= hc3_factor(self._raked_leverages)[:, None, None]
        return means, terms, slopes.reshape(len(slopes), *means.shape) / np.sqrt(self.raking.size)

    def influence(self, values: Floats, rows: Any = slice(None)) -> tuple[Floats, Floats]:
        """Each column's mean over all the rows or some, and the independent terms of its error."""
        if self.raking is None:
            part, values = self[rows], values[rows]
            shares = part.weights / part.weights.sum()
            means = shares @ values
            return means, part.totals((values - means) * shares[:, None])
        groups = np.ones(len(values), dtype=int)
        groups[rows] = 0
        of_groups, of_rows, of_table = replace(self, groups=groups).terms(values)
        return of_groups[0], np.vstack(
            [self.totals(of_rows[:, 0], self.weights * (groups == 0)), of_table[:, 0]]
        )


def whitening(centred: Floats, shares: Floats) -> Floats:
    """Times it, the columns are uncorrelated and of variance one."""
    return _whitening(centred.T @ (centred * shares[:, None]))


def _whitening(covariance: Floats) -> Floats:
    scale = np.sqrt(np.diag(covariance).clip(0))
    scale[scale < 1e-7] = np.inf
    variances, directions = np.linalg.eigh(covariance / np.outer(scale, scale))
    kept = variances > 1e-9
    return directions[:, kept] / np.sqrt(variances[kept]) / scale[:, None]


def hc3_factor(leverages: Floats) -> Floats:
    """A regression's residuals are too small by this factor (MacKinnon and White, 1985)."""
    return 1 / (1 - leverages.clip(max=0.5))


def effective_counts(weights: Any) -> Floats:
    """Kish's (1965) (sum w)^2 / sum w^2, for each column of a dense or sparse matrix."""
    return np.asarray(weights.sum(axis=0) ** 2 / (weights * weights).sum(axis=0))
