"""Held-out loss and coverage, and paired comparisons of models."""

import numpy as np

from pycqr.common.arrays import Floats, Ints, pinball, weighted_quantile
from pycqr.inference.estimates import mean_and_error


def score(
    quantiles: Floats,
    reference: Floats,
    y: Floats,
    taus: Floats,
    weights: Floats,
    clusters: Ints | None,
) -> dict[str, Floats]:
    """By level, and then averaged over levels. Differences are from the `reference` quantiles."""
    losses, base = (pinball(y[:, None] - x, taus) for x in (quantiles, reference))
    losses, base = (np.column_stack([x, x.mean(axis=1)]) for x in (losses, base))
    loss, error = mean_and_error(losses, weights, clusters)
    difference, difference_error = mean_and_error(losses - base, weights, clusters)
    return {
        "loss": loss,
        "std_error": error,
        "coverage": np.append(coverage(quantiles, y, taus, weights, clusters)[0], np.nan),
        "difference": difference,
        "difference_std_error": difference_error,
    }


def coverage(
    quantiles: Floats, y: Floats, taus: Floats, weights: Floats, clusters: Ints | None
) -> tuple[Floats, Floats]:
    """The share of responses below each quantile, and its error.

    Responses equal to the quantile count on whichever side brings the share nearest the level.
    """
    slack = 1e-9 * np.median(np.abs(y - np.median(y)))
    under = np.average(y[:, None] < quantiles - slack, 0, weights)
    through, error = mean_and_error((y[:, None] <= quantiles + slack) * 1.0, weights, clusters)
    # Inside a point mass the share is the level by definition, so it has no sampling error.
    is_inside = (under < taus) & (taus < through)
    return np.clip(taus, under, through), np.where(is_inside, 0, error)


def unconditional_loss(y: Floats, taus: Floats, weights: Floats) -> Floats:
    residuals = y[:, None] - weighted_quantile(y, taus, weights)
    return np.average(pinball(residuals, taus), 0, weights)
