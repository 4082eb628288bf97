"""The one penalised calibration: move weights until they give some moments' wanted means.

    w_i exp(h_i' t),    t minimising  log sum_i w_i exp(h_i' t) + t' P t / 2

h is each row's moments less their wanted means, and P a diagonal penalty. Without one this is
raking, or entropy balancing (Hainmueller, 2012). Its first Newton step, with 1 + h' t for the
exponential, is the regression estimator (Deville and Särndal, 1992).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from pycqr.common.arrays import Floats
from pycqr.common.centred import Centred

_LONGEST_STEP = 30.0  # in any row's log weight


@dataclass(frozen=True)
class Moments:
    """Some columns under some weights, ready for a Newton step."""

    shares: Floats
    centre: Floats
    centred: Floats
    covariance: Floats

    @classmethod
    def of(cls, values: Floats, shares: Floats) -> "Moments":
        centred = values - (centre := shares @ values)
        return cls(shares, centre, centred, centred.T @ (centred * shares[:, None]))

    def tilt(self, gaps: Floats, penalty: Floats | float) -> Floats:
        """(S + P)^-1 times the gaps in the means, where S is the covariance."""
        diagonal = np.broadcast_to(penalty, len(self.centre))
        return np.linalg.solve(self.covariance + np.diag(diagonal), gaps)


def calibrating_tilt(
    h: Floats | Centred,
    log_weights: Floats,
    penalty: float,
    steps: int = 8,
    tolerance: float = 1e-8,
) -> Floats:
    """t, by damped Newton steps."""

    def objective(tilt: Floats) -> float:
        return float(logsumexp(log_weights + h @ tilt) + penalty / 2 * tilt @ tilt)

    tilt: Floats = np.zeros(h.shape[1])
    for _ in range(steps):
        shares = softmax(log_weights + h @ tilt)
        if isinstance(h, Centred):
            moments = Moments(shares, h.totals(shares), np.empty(0), h.covariance(shares))
        else:
            moments = Moments.of(h, shares)
        gradient = moments.centre + penalty * tilt
        step = moments.tilt(gradient, penalty)
        if step @ gradient < tolerance:
            break
        # A step from almost no weight on a level can be too long by many powers of ten.
        step /= max(np.abs(h @ step).max() / _LONGEST_STEP, 1)
        tilt = min((tilt - step * size for size in (1, 0.5, 0.1)), key=objective)
    return tilt
