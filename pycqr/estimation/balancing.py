"""Tilt an estimated ratio until the weighted source has the target's means and variances.

An early-stopped network leaves part of a shift undone, which would bias every average over the
target. This is entropy balancing (Hainmueller, 2012), held back where it would cost too much.
"""

import numpy as np
from scipy.special import logsumexp, softmax

from pycqr.arrays import Floats, effective_size
from pycqr.nets.specs import Inputs

_MOST_LEVELS = 30
_MOST_INPUTS = 200
_ROWS_PER_MOMENT = 20
_LEAST_SIZE_KEPT = 0.6


def moments(inputs: Inputs, continuous: int, levels: tuple[int, ...]) -> Floats:
    """Each input, the square of each continuous one, and the indicators of small factors."""
    dense = inputs.dense[:, :_MOST_INPUTS]
    indicators = [
        inputs.codes[:, [j]] == np.arange(1, count)
        for j, count in enumerate(levels)
        if count <= _MOST_LEVELS
    ]
    return np.hstack([dense, np.square(dense[:, :continuous]), *indicators], dtype=float)


def balancing_tilt(
    source: Floats, weights: Floats, target: Floats, target_weights: Floats
) -> Floats:
    """Coefficients of the moments, to add to the log ratio that gave `weights`."""
    size = effective_size(weights)
    start = np.average(source, 0, weights)
    scale = np.sqrt((source.var(axis=0) + target.var(axis=0)) / 2) + 1e-12
    # Matching a moment also matches its sampling noise, so with many go only part of the way.
    affordable = 2 / (1 / size + 1 / effective_size(target_weights)) / _ROWS_PER_MOMENT
    share = min(1.0, np.sqrt(affordable / source.shape[1]))
    x = (source - start - share * (np.average(target, 0, target_weights) - start)) / scale
    logs = np.log(np.maximum(weights, 1e-300))
    for ridge in (0.005, 0.05, 0.5, 5.0):
        tilt = _minimise_dual(x, logs, ridge)
        if effective_size(softmax(logs + x @ tilt)) >= _LEAST_SIZE_KEPT * size:
            return tilt / scale
    return np.zeros(len(scale))


def _minimise_dual(x: Floats, logs: Floats, ridge: float) -> Floats:
    """Damped Newton steps towards weights under which each column of `x` has mean zero."""

    def dual(tilt: Floats) -> float:
        return float(logsumexp(logs + x @ tilt) + ridge / 2 * tilt @ tilt)

    tilt = np.zeros(x.shape[1])
    for _ in range(8):
        shares = softmax(logs + x @ tilt)
        mean = shares @ x
        curvature = x.T @ (x * shares[:, None]) - np.outer(mean, mean) + ridge * np.eye(len(tilt))
        step = np.linalg.solve(curvature, mean + ridge * tilt)
        if step @ curvature @ step < 1e-8:
            break
        tilt = min((tilt - step * size for size in (1, 0.5, 0.1)), key=dual)
    return tilt
