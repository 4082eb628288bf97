"""Held-out loss and coverage, and paired comparisons of models."""

import numpy as np

from pycqr.common.arrays import Floats, weighted_quantile
from pycqr.inference.sampling import SamplingDesign
from pycqr.response.observed import Response


def score(
    quantiles: Floats, reference: Floats, response: Response, taus: Floats, sampling: SamplingDesign
) -> dict[str, Floats]:
    """By tau, and then averaged over the taus. Differences are from the `reference` quantiles."""
    losses, base = (response.losses(x, taus) for x in (quantiles, reference))
    losses, base = (np.column_stack([x, x.mean(axis=1)]) for x in (losses, base))
    loss, error = sampling.mean_and_error(losses)
    difference, difference_error = sampling.mean_and_error(losses - base)
    return {
        "loss": loss,
        "std_error": error,
        "coverage": np.append(coverage(quantiles, response, taus, sampling)[0], np.nan),
        "difference": difference,
        "difference_std_error": difference_error,
    }


def coverage(
    quantiles: Floats, response: Response, taus: Floats, sampling: SamplingDesign
) -> tuple[Floats, Floats]:
    """The share of responses below each quantile, and its error.

    Responses equal to the quantile count on whichever side brings the share nearest to tau.
    """
    y = response.completed
    slack = 1e-9 * np.median(np.abs(y - np.median(y)))
    sides = np.array([y[:, None] < quantiles - slack, y[:, None] <= quantiles + slack], dtype=float)
    if censoring := response.censoring:  # those on the side that is seen stand for the lost ones
        is_left = censoring.side < 0
        sides = is_left + (sides - is_left) * censoring.weights[:, None]
    under, (through, error) = (
        np.average(sides[0], 0, sampling.weights),
        sampling.mean_and_error(sides[1]),
    )
    # Inside a point mass the share is tau by definition, so it has no sampling error.
    is_inside = (under < taus) & (taus < through)
    return np.clip(taus, under, through).clip(0, 1), np.where(is_inside, 0, error)


def unconditional_loss(response: Response, taus: Floats, weights: Floats) -> Floats:
    """That of the sample's own quantiles, which use no covariate."""
    quantiles = weighted_quantile(response.completed, taus, weights)
    return np.average(response.losses(quantiles, taus), 0, weights)
