"""The errors of estimates from a population's distribution, and its quantiles with theirs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from pycqr.common.arrays import Floats
from pycqr.inference.estimates import largest_t
from pycqr.inference.moves import Moves
from pycqr.response.censoring import Reach


@dataclass(frozen=True)
class Quantiles:
    """Groups by taus, with the terms of the errors of F there: units by groups by taus."""

    taus: Floats
    values: Floats
    centres: Floats  # the levels of F around which limits lie
    terms: dict[str, Floats]  # for each independent sample
    floor: Floats  # variance added where few rows lie in the tail
    slack: Floats  # a continuity correction there
    df: Floats  # for each group
    guessed: Floats  # the share of each group that is unsupported
    support: Floats  # the values that a quantile can take
    cdf: Floats  # groups by those values
    moves: Moves | None = None  # of the values, with the sites' effects
    reach: Reach | None = None  # of each group, if the responses are censored

    def inverse(self, group: int, chances: Floats) -> Floats:
        """The quantile function, which is open past both ends."""
        positions = np.searchsorted(self.cdf[group], chances - 1e-12)
        values = self.support[positions.clip(max=len(self.support) - 1)]
        return np.where(chances <= 0, -np.inf, np.where(chances >= 1, np.inf, values))

    @cached_property
    def errors(self) -> Floats:
        """Of F."""
        return np.sqrt(sum(map(variance_of, self.terms.values())) + self.floor)

    def slopes(self, group: int) -> Floats:
        """Of the quantile function, across two errors each way or half of the nearer tail."""
        taus = self.taus
        reach = np.clip(2 * self.errors[group], 1e-12, np.minimum(taus, 1 - taus) / 2)
        low, high = self.inverse(group, np.array([taus - reach, taus + reach]))
        return (high - low) / (2 * reach)

    def margin(self, confidence: float) -> Floats:
        return stdtrit(self.df, (1 + confidence) / 2)[:, None] * self.errors + self.slack

    def band_margin(self, confidence: float) -> Floats:
        critical = []
        for group, df in enumerate(self.df):
            covariance = sum(x[:, group].T @ x[:, group] for x in self.terms.values())
            critical.append(largest_t(covariance + np.diag(self.floor[group]), df, confidence))
        margin = np.array(critical)[:, None] * self.errors + self.slack
        return np.maximum(margin, self.margin(confidence))


def variance_of(terms: Floats) -> Floats:
    return np.einsum("igt,igt->gt", terms, terms)


@dataclass(frozen=True)
class Errors:
    """Of some estimates, which are groups by columns."""

    terms: dict[str, Floats]  # independent ones of each sample, with the units first
    sums: dict[str, Floats]  # of each sample's clusters or rows, whose shape a design's terms hide
    missed: Floats  # the variance within a group's single cluster
    dfs: dict[str, Floats]  # of each sample, by group

    @property
    def df(self) -> Floats:
        """Satterthwaite's, since a small group's own rows can carry most of the error."""
        variances = {name: variance_of(self.terms[name]) + 1e-100 for name in self.dfs}
        variances["source"] += self.missed
        total = sum(variances.values())
        return 1 / np.sum(
            [(x / total) ** 2 / self.dfs[k][:, None] for k, x in variances.items()], 0
        )
