"""The weights behind answers for a whole population: the ratio's, calibrated to its moments."""

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.arms import Arm
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.state import RatioFit
from pycqr.inference.calibration import Calibrated
from pycqr.models.learner import MOST_HELD_OUT
from pycqr.nets.scaling import Scaling
from pycqr.shift.tilting import moments

_MOST_VALUES = 20_000_000  # of the moments


@memoised
def population_weights(fit: RatioFit, arm: Arm | None) -> Calibrated:
    """At the source's `held_rows`, in one column, and zero outside the arm. It needs no model."""
    rows, population = held_out_rows(fit), fit.population.thinned(MOST_HELD_OUT)
    weights = arm.weights[fit.training.held_rows] if arm else rows.weights
    one_group = np.ones((len(rows), 1), dtype=bool)
    return Calibrated.learn(
        weights, one_group, *matched_moments(rows, population), population.sampling
    )


def matched_moments(rows: Population, population: Population) -> tuple[Floats, Floats]:
    """Of the labelled rows and of the population's, on the scale of the former."""
    scaling, most = Scaling.learn(rows.matched_x), _MOST_VALUES // (len(rows) + len(population))
    of_rows, of_population = (
        moments(scaling.apply(x.matched_x), scaling.continuous, scaling.factor_sizes)[:, :most]
        for x in (rows, population)
    )
    return of_rows, of_population
