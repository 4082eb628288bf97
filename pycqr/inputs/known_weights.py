"""Refuse known weights that plainly are not the ratio of this target to this source."""

import numpy as np

from pycqr.common.arrays import Floats, thinned
from pycqr.design.distances import Metric
from pycqr.design.population import Population
from pycqr.errors import InputError

_MOST_ROWS = 20_000
# A gap between means must be this many standard errors, and this many standard deviations.
_ERRORS, _DEVIATIONS = 4.5, 0.25
_LEAST_LEFT = 0.8  # of the gaps; even the true ratio leaves some where the source is thin


def require_ratio(weights: Floats, source: Population, target: Population) -> None:
    source, target = source.without_offset, target.without_offset
    if not source.design.variables:
        return
    weights = weights[thinned(len(source), _MOST_ROWS)]
    source, target = source.thinned(_MOST_ROWS), target.thinned(_MOST_ROWS)
    metric = Metric.learn(source.encoded.table)
    source_points, target_points = (
        metric.points(rows.encoded.table)[0] for rows in (source, target)
    )
    aim, aim_error = target.sampling.mean_and_error(target_points)
    mean, error = source.weighted(source.weights * weights).sampling.mean_and_error(source_points)
    before, after = np.abs(np.average(source_points, 0, source.weights) - aim), np.abs(mean - aim)
    spread = np.sqrt((source_points.var(axis=0) + target_points.var(axis=0)) / 2)
    is_plain = (after > _ERRORS * np.hypot(error, aim_error)) & (after > _DEVIATIONS * spread)
    if is_plain.any() and np.linalg.norm(after) > _LEAST_LEFT * np.linalg.norm(before):
        worst = np.argmax(np.where(is_plain, after / (spread + 1e-12), 0))
        raise InputError(
            f"`weights` is taken as the density ratio of target to source, but it leaves "
            f"{metric.names[worst]!r} {after[worst] / spread[worst]:.1f} standard deviations from "
            "the target's mean. If these are sampling weights, pass them as `survey_weights`. To "
            "train on them as they are, set `temper` to 1."
        )
