"""Test whether the response depends on the covariates in the target as it does in the source."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from pycqr.common.arrays import Floats, Taus, effective_size
from pycqr.inference.estimates import f_test, wald
from pycqr.inference.sampling import SamplingDesign

_MOST_FITTED = 5  # more taus would dilute the test


def checked_taus(fitted: Taus) -> Floats:
    """The fitted taus, from end to end, and three that span the distribution."""
    chosen = np.linspace(0, len(fitted) - 1, _MOST_FITTED).round().astype(int)
    return np.union1d([0.1, 0.5, 0.9], np.array(fitted)[chosen])


def drawn_scores(low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
    """Standard normal under a right model, also when the response has point masses."""
    chance = ndtr(low) + rng.random(len(low)) * (ndtr(high) - ndtr(low))
    return np.where(low == high, low, ndtri(chance).clip(low, high))


@dataclass(frozen=True)
class Shares:
    """The weighted share of a sample's responses that lie below their quantile at each tau."""

    taus: Floats
    shares: Floats
    size: float  # effective
    clustering: Floats  # the covariance added by what the rows of one cluster have in common
    df: float

    @classmethod
    def count(cls, taus: Floats, scores: Floats, sampling: SamplingDesign) -> "Shares":
        below = (scores[:, None] <= ndtri(taus)).astype(float)
        clustering, df = np.zeros((len(taus),) * 2), 1e9
        weights = sampling.weights
        if sampling.cluster_count or sampling.survey:
            joint, apart = (x.influence(below)[1] for x in (sampling, SamplingDesign(weights)))
            variances, directions = np.linalg.eigh(joint.T @ joint - apart.T @ apart)
            clustering = directions * np.maximum(variances, 0) @ directions.T
            df = sampling.survey.df if sampling.survey else max(sampling.cluster_count - 1, 1)
        shares, size = np.average(below, 0, weights), effective_size(weights)
        return cls(taus, shares, size, clustering, df)


def compare_shares(source: Shares, target: Shares) -> tuple[Floats, tuple[float, int, float]]:
    """The standard errors of the differences, and F, its rank and p for all being zero.

    The reference is the weighted source, not tau itself, so a model that is imperfect in the
    same way on both sides is not mistaken for a change.
    """
    sizes = np.array([source.size, target.size])
    # Under the null both sides have the pooled shares, which are steadier than either's own.
    pooled = (sizes @ [source.shares, target.shares] + source.taus) / (sizes.sum() + 1)
    covariance = (np.minimum.outer(pooled, pooled) - np.outer(pooled, pooled)) * (1 / sizes).sum()
    covariance += source.clustering + target.clustering
    gaps, errors = target.shares - source.shares, np.sqrt(np.diag(covariance))
    df = min(source.df, target.df)
    statistic, rank, overall = f_test(*wald(gaps, covariance), df)
    # One tau far off hardly moves F, so half of the test's size goes to the worst one.
    worst = 2 * stdtr(df, -np.abs(gaps / errors).max()) * len(gaps)
    return errors, (statistic, rank, float(min(2 * overall, 2 * worst, 1)))
