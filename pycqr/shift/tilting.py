"""Tilt an estimated ratio until the weighted source has the target's means and variances.

An early-stopped network leaves part of a shift undone, which would bias every average over the
target, and a linear fit's errors assume that these means match. This is entropy balancing
(Hainmueller, 2012), held back where it would cost too much.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from pycqr.common.arrays import Floats, effective_size
from pycqr.inference.moments import calibrating_tilt
from pycqr.inference.sampling import SamplingDesign
from pycqr.nets.specs import Inputs

_MOST_FACTOR_LEVELS = 30
_MOST_INPUTS = 200
# These hold the tilt back. Each lowers the error that `benchmarks/weights.py` measures, or that
# with a target of a few dozen rows.
_ROWS_PER_MOMENT = 20
_LEAST_SIZE_KEPT = 0.6
_LEAST_SIZE_KEPT_IF_WEAK = 0.25  # the tilt is then the whole ratio, and no correction to one
_NETWORK_SHARES = (1.0, 0.5, 0.1)


@dataclass(frozen=True)
class Side:
    """The source's or the target's rows."""

    moments: Floats
    logs: Floats  # the network's held-out log ratio
    sampling: SamplingDesign

    @property
    def weights(self) -> Floats:
        return self.sampling.weights


def moments(inputs: Inputs, continuous: int, factor_sizes: tuple[int, ...]) -> Floats:
    """Each input, the square of each continuous one, and the indicators of small factors."""
    dense = inputs.dense[:, :_MOST_INPUTS]
    indicators = [
        inputs.codes[:, [j]] == np.arange(1, count)
        for j, count in enumerate(factor_sizes)
        if count <= _MOST_FACTOR_LEVELS
    ]
    return np.hstack([dense, np.square(dense[:, :continuous]), *indicators], dtype=float)


def covers_every_input(dense: int, factor_sizes: tuple[int, ...]) -> bool:
    return dense <= _MOST_INPUTS and all(count <= _MOST_FACTOR_LEVELS for count in factor_sizes)


def balance(source: Side, target: Side, may_shrink: bool) -> tuple[float, Floats, float]:
    """The share of the network's log ratio to keep, and the tilt and the offset to add to it.

    Where the moments describe the whole shift, the network adds only error, so it is turned down
    for as long as that lowers the logistic loss.
    """
    total, least = logsumexp(source.logs, b=source.weights), np.inf
    for share in _NETWORK_SHARES if may_shrink else _NETWORK_SHARES[:1]:
        weights = source.weights * np.exp(share * source.logs)
        tilt = _tilt(source.moments, weights, target.moments, target.weights)
        source_logs, target_logs = (
            share * side.logs + side.moments @ tilt for side in (source, target)
        )
        # The tilt moves weight between rows and leaves the total as it was.
        offset = float(total - logsumexp(source_logs, b=source.weights))
        loss = np.average(np.logaddexp(0, source_logs + offset), weights=source.weights)
        loss += np.average(np.logaddexp(0, -target_logs - offset), weights=target.weights)
        if loss >= least:
            break
        least, best = loss, (share, tilt, offset)
    return best


def balance_what_stands_out(source: Side, target: Side) -> Floats | None:
    """A tilt for samples that a classifier could not tell apart, as when one is small.

    Only gaps beyond what chance gives among so many moments are closed, and each only by the part
    that chance does not explain (the non-negative garrote), so equal samples keep their size.
    """
    start, own_error = source.sampling.mean_and_error(source.moments)
    aim, error = target.sampling.mean_and_error(target.moments)
    scale = source.moments.std(axis=0) + 1e-12
    # A small sample can show far too little variance, so each side has at least that of both.
    sizes = np.array([effective_size(side.weights) for side in (source, target)])
    pooled = np.average([scale**2, target.moments.var(axis=0)], 0, sizes)
    variance = np.maximum(np.square([own_error, error]), pooled / sizes[:, None]).sum(axis=0)
    chance = variance * max(2 * np.log(len(aim)), 2.0)
    chosen = (np.square(aim - start) > chance) & (scale > 1e-9)
    if not chosen.any():
        return None
    gaps = (aim - start)[chosen]
    x = (source.moments[:, chosen] - start[chosen] - gaps + chance[chosen] / gaps) / scale[chosen]
    tilt = np.zeros(len(aim))
    tilt[chosen] = _affordable_tilt(x, source.weights, _LEAST_SIZE_KEPT_IF_WEAK) / scale[chosen]
    return tilt


def _tilt(source: Floats, weights: Floats, target: Floats, target_weights: Floats) -> Floats:
    """Coefficients of the moments, to add to the log ratio that gave `weights`."""
    size = effective_size(weights)
    start = np.average(source, 0, weights)
    scale = np.sqrt((source.var(axis=0) + target.var(axis=0)) / 2) + 1e-12
    # Matching a moment also matches its sampling noise, so with many go only part of the way.
    affordable = 2 / (1 / size + 1 / effective_size(target_weights)) / _ROWS_PER_MOMENT
    share = min(1.0, np.sqrt(affordable / source.shape[1]))
    x = (source - start - share * (np.average(target, 0, target_weights) - start)) / scale
    return _affordable_tilt(x, weights, _LEAST_SIZE_KEPT) / scale


def _affordable_tilt(x: Floats, weights: Floats, least_kept: float) -> Floats:
    """Towards means of zero, as far as leaves this share of the effective size."""
    logs = np.log(np.maximum(weights, 1e-300))
    for ridge in (0.005, 0.05, 0.5, 5.0):
        tilt = calibrating_tilt(x, logs, ridge)
        if effective_size(softmax(logs + x @ tilt)) >= least_kept * effective_size(weights):
            return tilt
    return np.zeros(x.shape[1])
