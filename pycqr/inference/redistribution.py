"""The chance of being followed up, and with it a doubly robust stand-in for a censored response.

A row seen at y, with the event d, stands for the signed measure

    (d 1_y + (1 - d) F(. | > y)) / G(y-) - integral over u < y of F(. | > u) d(1 / G(u)),

where F is its modelled distribution and G its chance of being uncensored. That has the mean of the
uncensored response's point mass if either is right (Rubin and van der Laan, 2007). With no
covariates, the rows' mean is Kaplan and Meier's estimate.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, Ints, weighted_quantile
from pycqr.inference.hazards import Baseline
from pycqr.response.censoring import Reach

# A row is lost once G is under both this, and this part of the usual G. It is weighted no further.
_LEAST_CHANCE, _LEAST_OF_USUAL = 0.05, 0.2
_HORIZON_CHANCE = 0.25  # a loss stops where the usual G falls under this
_MOST_LOST = 0.1  # of a population; its answers stop there
_FEWEST_AVERAGED, _MOST_STEPS = 4, 100


@dataclass(frozen=True)
class Losing:
    """When a row is lost, by its risk of censoring. No time is that of a single row."""

    risks: Floats  # falling
    times: Floats  # one more, for those who are never lost

    def at(self, risks: Floats) -> Floats:
        return self.times[np.searchsorted(-self.risks, -risks)]


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Of some rows. Its times are their responses times `side`, and so right-censored."""

    side: int
    times: Floats
    is_censored: Flags
    weights: Floats
    risks: Floats  # of censoring
    strata: Ints  # each has a baseline of its own

    def chances(self, times: Floats) -> Floats:
        """Rows by times: G just before each."""
        chances = np.empty(times.shape)
        for rows, own, usual in self._baselines:
            least = _least(usual.before(times[rows]))
            chances[rows] = np.maximum(
                np.exp(-own.before(times[rows]) * self.risks[rows, None]), least
            )
        return chances

    def masses(self, draws: Floats) -> tuple[Floats, Floats]:
        """On each row's own response; and on its draws from F, which are in order.

        A last column is for a point past all the responses, where F goes once its draws run out.
        """
        draws, seen = self.side * draws[:, :: self.side], self.times[:, None]
        inverses = 1 / self.chances(np.hstack([np.minimum(draws, seen), seen]))
        rises = np.diff(inverses[:, :-1], prepend=1) / np.arange(draws.shape[1], 0, -1)
        is_later = (draws > seen) & self.is_censored[:, None]
        masses = is_later * inverses[:, -1:] / np.maximum(is_later.sum(axis=1, keepdims=True), 1)
        masses -= rises.cumsum(axis=1)
        own = inverses[:, -1:] * ~self.is_censored[:, None]
        return own, np.hstack(
            [masses[:, :: self.side], 1 - own - masses.sum(axis=1, keepdims=True)]
        )

    @cached_property
    def reach(self) -> Floats:
        """The time at which each row would be lost, or else the last of its stratum."""
        reach = np.empty(len(self.times))
        for stratum, (rows, *_) in enumerate(self._baselines):
            losing = self.losing(stratum)
            reach[rows] = Losing(losing.risks, np.r_[losing.times[:-1], self.times[rows].max()]).at(
                self.risks[rows]
            )
        return reach

    def reach_of_groups(self, weights: Floats, shifts: Floats) -> Reach:
        """`weights` is rows by groups. `shifts` were added to the responses."""
        times = self.reach + self.side * shifts
        each = [weighted_quantile(times[x != 0], _MOST_LOST, np.abs(x[x != 0])) for x in weights.T]
        return Reach(self.side, self.side * np.array(each))

    def losing(self, stratum: int = 0) -> Losing:
        rows, own, usual = self._baselines[stratum]
        censored = np.sort(self.times[rows][self.is_censored[rows]])
        count = min(len(censored) // _FEWEST_AVERAGED, _MOST_STEPS)
        times = np.array([_mean(x) for x in np.array_split(censored, count)] if count else [])
        risks = -np.log(_least(usual.through(times))) / own.through(times)
        last = _mean(np.sort(self.times[rows])[-_FEWEST_AVERAGED:])
        return Losing(np.minimum.accumulate(risks), np.minimum(np.r_[times, last], last))

    def horizons_and_weights(self) -> tuple[Floats, Floats]:
        """Those of `Censoring` (Graf et al., 1999)."""
        horizons = self.reach.copy()
        for rows, _, usual in self._baselines:
            is_far = usual.hazards > -np.log(_HORIZON_CHANCE)
            horizons[rows] = np.minimum(horizons[rows], usual.times[is_far].min(initial=np.inf))
        chances = self.chances(np.minimum(self.times, horizons)[:, None])[:, 0]
        return self.side * horizons, (~self.is_censored | (self.times >= horizons)) / chances

    @cached_property
    def _baselines(self) -> list[tuple[Ints, Baseline, Baseline]]:
        """Each stratum's rows, with the hazard of censoring under their risks and under none."""
        each = []
        for rows in pd.Series(self.strata).groupby(self.strata).indices.values():
            is_censored = self.is_censored[rows]
            parts = self.times[rows], is_censored, is_censored, self.weights[rows]
            own, usual = (Baseline.learn(*parts, x) for x in (self.risks[rows], np.ones(len(rows))))
            each.append((np.asarray(rows), own, usual))
        return each


def _least(usual_hazards: Floats) -> Floats:
    return np.minimum(_LEAST_CHANCE, _LEAST_OF_USUAL * np.exp(-usual_hazards))


def _mean(ordered: Floats) -> float:
    """Exact if they are tied."""
    return float(ordered[0] + (ordered - ordered[0]).mean())
