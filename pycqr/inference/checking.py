"""Test whether the response depends on the covariates in the target as it does in the source."""

import numpy as np
from scipy.special import ndtr, ndtri

from pycqr.arrays import Floats, Ints, effective_size
from pycqr.inference.estimates import f_test, mean_influence, wald

LEVELS = np.array([0.1, 0.5, 0.9])


def drawn_scores(low: Floats, high: Floats, rng: np.random.Generator) -> Floats:
    """Standard normal under a right model, also when the response has point masses."""
    chance = ndtr(low) + rng.random(len(low)) * (ndtr(high) - ndtr(low))
    return np.where(low == high, low, ndtri(chance).clip(low, high))


def compare_scores(
    source: Floats,
    weights: Floats,
    clusters: Ints | None,
    target: Floats,
    target_weights: Floats,
    target_clusters: Ints | None,
) -> tuple[Floats, Floats, Floats, tuple[float, int, float]]:
    """The shares below each level's quantile, the errors of their differences, and an F test.

    The reference is the weighted source, not the nominal level, so a model that is imperfect in
    the same way on both sides is not mistaken for a change.
    """
    sides = (source, weights, clusters), (target, target_weights, target_clusters)
    below = [(scores[:, None] <= ndtri(LEVELS)).astype(float) for scores, _, _ in sides]
    expected, observed = (np.average(x, 0, side[1]) for x, side in zip(below, sides, strict=True))
    sizes = np.array([effective_size(side[1]) for side in sides])
    # Under the null both sides have the pooled shares, which are steadier than either's own.
    pooled = (sizes @ [expected, observed] + LEVELS) / (sizes.sum() + 1)
    covariance = (np.minimum.outer(pooled, pooled) - np.outer(pooled, pooled)) * (1 / sizes).sum()
    df = 1e9
    for indicators, (_, side_weights, groups) in zip(below, sides, strict=True):
        if groups is not None:  # add what rows of one cluster share
            joint, apart = (mean_influence(indicators, side_weights, g)[1] for g in (groups, None))
            variances, directions = np.linalg.eigh(joint.T @ joint - apart.T @ apart)
            covariance += directions * np.maximum(variances, 0) @ directions.T
            df = min(df, max(int(groups.max()), 1))
    test = f_test(*wald(observed - expected, covariance), df)
    return expected, observed, np.sqrt(np.diag(covariance)), test
