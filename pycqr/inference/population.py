"""Quantiles of the response over the whole target, by a doubly robust distribution function.

F(t) is the target mean of the model's F(t | x), plus the weighted mean over labelled rows of
1{y <= t} - F(t | x). It is right if either the model or the weights are.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from pycqr.arrays import Flags, Floats, Ints
from pycqr.estimation.curves import Curves
from pycqr.inference.estimates import mean_and_error


@dataclass(frozen=True)
class Group:
    curves: Curves
    weights: Floats
    clusters: Ints | None


def population_quantiles(
    levels: Floats,
    confidence: float,
    y: Floats,
    labelled: Group,
    target: Group | None,
    unsupported: Flags | None,
    df: float,
    rng: np.random.Generator,
) -> Floats:
    """Rows of estimate, standard error and limits. The limits invert F, after Woodruff (1952)."""
    shares = labelled.weights / labelled.weights.sum()
    points, masses = [y], [shares]
    if target is not None:
        count = int(np.clip(2_000_000 // (len(y) + len(target.curves)), 4, 50))
        expected, aimed = (_draws(group.curves, count, rng) for group in (labelled, target))
        points += [expected.ravel(), aimed.ravel()]
        masses += [np.repeat(-shares / count, count)]
        masses += [np.repeat(target.weights / target.weights.sum() / count, count)]
    values, position = np.unique(np.concatenate(points), return_inverse=True)
    cdf = np.cumsum(np.bincount(position, np.concatenate(masses)), dtype=float)
    # The responses of unsupported rows could be anything, so the limits allow for either extreme.
    unknown = np.zeros(len(values))
    if target is not None and unsupported is not None:
        guessed = masses[-1] * np.repeat(unsupported, count)
        unknown = np.bincount(position[-len(guessed) :], guessed, len(values)).cumsum(dtype=float)
    least, most = cdf - unknown, cdf - unknown + unknown[-1]

    estimates = _invert(cdf, values, levels)
    below = (y[:, None] <= estimates).astype(float)
    variance = np.zeros(len(levels))
    if target is not None:
        below -= _share_below(expected, estimates)
        aimed_below = _share_below(aimed, estimates)
        variance += mean_and_error(aimed_below, target.weights, target.clusters)[1] ** 2
    variance += mean_and_error(below, labelled.weights, labelled.clusters)[1] ** 2
    critical = stdtrit(df, (1 + confidence) / 2)
    down, up = levels - critical * np.sqrt(variance), levels + critical * np.sqrt(variance)
    errors = (_invert(cdf, values, up) - _invert(cdf, values, down)) / (2 * critical)
    low = np.where(down > unknown[-1], _invert(most, values, down), -np.inf)
    high = np.where(up < 1 - unknown[-1], _invert(least, values, up), np.inf)
    return np.column_stack([estimates, errors, low, high])


def _invert(cdf: Floats, values: Floats, chances: Floats) -> Floats:
    # The correction can make F dip, so take the middle of its two monotone envelopes.
    cdf = (np.maximum.accumulate(cdf) + np.minimum.accumulate(cdf[::-1])[::-1]) / 2
    found = values[np.searchsorted(cdf, chances - 1e-12).clip(max=len(values) - 1)]
    return np.where(chances <= 0, -np.inf, np.where(chances >= 1, np.inf, found))


def _draws(curves: Curves, count: int, rng: np.random.Generator) -> Floats:
    """A stratified sample from each row's distribution."""
    levels = (np.arange(count) + rng.random((len(curves), 1))) / count
    return curves.at(ndtri(levels.clip(1e-9, 1 - 1e-9)))


def _share_below(draws: Floats, thresholds: Floats) -> Floats:
    return np.column_stack([(draws <= threshold).mean(axis=1) for threshold in thresholds])
