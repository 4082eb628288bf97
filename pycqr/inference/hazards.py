"""Cox's (1972) proportional hazards, for a time to an event or to censoring.

    P(end > t | x) = exp(-H(t) exp(x'b))

Times are right-censored here, and at a tied time events come before censoring.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from pycqr.common.arrays import Flags, Floats, Ints, summing

_NEWTON_STEPS, _MOST_JUMP_STEPS = 8, 30
_FIRST_PENALTIES, _PENALTY_RANGE = (3.0, 30.0), (0.05, 1e5)  # of linear columns, and of bends
MOST_LOG_RISK = 12.0


def ranks_of(times: Floats, is_censored: Flags) -> Ints:
    return np.unique(
        2 * np.unique(times, return_inverse=True)[1] + is_censored, return_inverse=True
    )[1]


def coefficients(x: Floats, linear: int, ranks: Ints, is_end: Flags, weights: Floats) -> Floats:
    """Of Breslow's partial likelihood, under a ridge for the first `linear` columns and another.

    The two maximise the evidence (MacKay, 1992). Those who end together at the very last, as at the
    close of a study, say nothing of who ends first.
    """
    weights = weights / weights.mean()
    ends, by_rank = weights * (is_end & (ranks < ranks.max())), summing(ranks)
    counts, kinds = by_rank @ ends, (np.arange(x.shape[1]) >= linear).astype(int)
    b, penalties, has_end = np.zeros(x.shape[1]), np.array(_FIRST_PENALTIES), counts > 0

    def objective(b: Floats) -> float:
        logs = (x @ b).clip(-100, 100)
        at_risk = _from_last(by_rank @ (weights * np.exp(logs)))
        return float(ends @ logs - counts @ np.log(at_risk) - penalties[kinds] @ b**2 / 2)

    for _ in range(_NEWTON_STEPS if has_end.any() else 0):
        risks = weights * np.exp((x @ b).clip(-100, 100))
        at_risk = _from_last(by_rank @ risks)
        expected = risks * np.cumsum(counts / at_risk)[ranks]
        means = (_from_last((by_rank * risks).tocsr() @ x) / at_risk[:, None])[has_end]
        of_rows, of_means = x * np.sqrt(expected)[:, None], means * np.sqrt(counts[has_end, None])
        covariance = linalg.inv(
            of_rows.T @ of_rows - of_means.T @ of_means + np.diag(penalties[kinds])
        )
        step, before = covariance @ (x.T @ (ends - expected) - penalties[kinds] * b), objective(b)
        b = next((b + step / k for k in (1, 2, 4, 16) if objective(b + step / k) >= before), b)
        fitted = np.bincount(kinds, 1 - penalties[kinds] * np.diag(covariance), 2)
        penalties = (fitted / (np.bincount(kinds, b**2, 2) + 1e-12)).clip(*_PENALTY_RANGE)
    return b


@dataclass(frozen=True)
class Baseline:
    """H, at the times at which it rises."""

    times: Floats
    hazards: Floats

    @classmethod
    def learn(
        cls, times: Floats, is_censored: Flags, is_end: Flags, weights: Floats, risks: Floats
    ) -> "Baseline":
        """Kalbfleisch and Prentice's (1973), which is Kaplan and Meier's if all risks are equal."""
        ranks = ranks_of(times, is_censored)
        rising, first, codes = np.unique(ranks[is_end], return_index=True, return_inverse=True)
        at_risk = _from_last(np.bincount(ranks, weights * risks))[rising]
        weights, risks = weights[is_end], risks[is_end]
        jumps = np.bincount(codes, weights) / at_risk
        for _ in range(_MOST_JUMP_STEPS):
            ending = -np.expm1(-jumps[codes] * risks)
            excess = np.bincount(codes, weights * risks / ending) - at_risk
            is_open = excess > 1e-13 * at_risk
            if not is_open.any():
                break
            slopes = np.bincount(codes, weights * (risks / ending) ** 2 * (1 - ending))
            jumps += np.divide(
                excess, slopes, out=np.zeros(len(jumps)), where=is_open & (slopes > 0)
            )
        return cls(times[is_end][first], np.cumsum(jumps))

    def before(self, times: Floats) -> Floats:
        return np.r_[0, self.hazards][np.searchsorted(self.times, times)]

    def through(self, times: Floats) -> Floats:
        return np.r_[0, self.hazards][np.searchsorted(self.times, times, "right")]

    def drawn(self, after: Floats, rises: Floats, last: float) -> Floats:
        """The times at which H has risen by so much since `after`, with H made continuous.

        Past the `last` time that was seen, log H goes on at its slope over the later ends. On the
        scale of log time that is Weibull's law.
        """
        times, hazards = np.r_[self.times, last], np.r_[self.hazards, self.hazards[-1:]]
        if len(times) < 2:
            return np.full(np.shape(rises), np.nextafter(last, np.inf))
        early, late = (int(x * (len(self.times) - 1)) for x in (0.3, 0.9))
        span = max(last - times[0], 1e-9 * abs(last))
        slope = (
            (times[late] - times[early]) / np.log(hazards[late] / hazards[early])
            if late > early
            else span
        )
        reached = np.interp(after, times, hazards, left=0) + rises
        tail = last + np.minimum(slope * np.log(reached / hazards[-1]), 2 * span)
        return np.where(reached < hazards[-1], np.interp(reached, hazards, times), tail)


def _from_last(values: Floats) -> Floats:
    return np.cumsum(values[::-1], axis=0)[::-1]
