"""A population's responses as they would be under other effects of its sites.

This is the parametric bootstrap of small-area estimation (Molina and Rao, 2010). A site's
`fit.roughness` adds to it, except as far as the site's own rows are enough to correct that.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from pycqr.common.arrays import GOLDEN, Floats, Ints, summing
from pycqr.design.population import Population
from pycqr.inference.pooling import balanced_draws
from pycqr.inference.site_effects import of_rows
from pycqr.models.sited import SitedModel
from pycqr.response.curves import Curves

_REPLICATES = 200
_DRAWS_IN_ALL, _FEWEST_DRAWS, _MOST_DRAWS = 8_000, 120, 2_000  # in a replicate, and of one group


@dataclass(frozen=True, eq=False)
class SiteReplicates:
    model: SitedModel
    rows: Population  # in their groups, under one arm
    shared: Curves  # at those rows
    source: Population  # the rows that correct the estimate
    calibrated: Floats  # their weights, by group
    stands_for_more: bool  # the sites are taken as a sample of others like them
    roughness: float
    seed: int

    @property
    def df(self) -> float:
        return len(self._seen) - 1.0

    def typical_curves(self) -> Curves:
        """One site is not a mixture of sites, so a group keeps only the variety that it has."""
        means, variances = self._effects
        others = 1 - self._shares[self._codes, self.rows.sampling.codes]
        return self.model.moved(self.shared, means, variances * others.clip(0, 1))

    def weights(self) -> Floats:
        """Of the correcting rows: as calibrated, but more on those of the group's own sites."""
        own = self._counted / np.maximum(self._summing @ self._counted, 1e-300)[self._source_codes]
        return own * (self._shares * self._trust)[self._source_codes] + self._borrowed

    def __call__(self, group: int) -> tuple[Ints, Floats]:
        """Some equally likely rows, and their responses: as estimated, then in each replicate."""
        sampling, effects = self.rows.sampling, self.model.effects
        count = int(np.clip(_DRAWS_IN_ALL // sampling.count, _FEWEST_DRAWS, _MOST_DRAWS))
        members, marks = sampling.members[group], (np.arange(count) + 0.5) / count
        members = members[np.argsort(self._codes[members], kind="stable")]
        picks = np.searchsorted(np.cumsum(sampling.shares[members]), marks)
        chosen = members[picks.clip(max=len(members) - 1)]
        (own, common), curves, codes = self._errors, self.shared[chosen], self._codes[chosen]
        # What a site's own rows correct is counted in the error of that correction.
        left = np.sqrt(1 - self._trust[codes, group, None] ** 2)
        leverage = effects.leverage(self._places[codes], curves)[:, None]
        errors = of_rows(own[:, codes] * left + common[:, [group]], leverage)
        moved = self._effects[0][:, chosen, None] + np.pad(errors, [(0, 0), (0, 0), (1, 0)])
        scores = ndtri(marks[(np.arange(count) * GOLDEN % 1).argsort().argsort()])[:, None]
        responses = self.model.straight(curves).at(effects.scores(scores, moved))
        return chosen, self._roughened(responses.clip(*self.model.bounds).T, group)

    def _roughened(self, responses: Floats, group: int) -> Floats:
        """Each response is replaced by the one whose rank is its own plus a Brownian bridge."""
        unmet = self._shares[:, group] * (1 - self._trust[:, group])
        count, order = responses.shape[1], np.argsort(responses)
        rng = np.random.default_rng([self.seed, 0])
        steps = balanced_draws(np.full(count, count**-0.5), _REPLICATES, rng)
        bridges = np.pad(np.cumsum(steps - steps.mean(axis=0), axis=0), [(0, 0), (1, 0)]).T
        reach = np.sqrt(self.roughness * (unmet @ unmet)) * count
        ranks = np.sort(np.arange(count) + reach * bridges).round().astype(int).clip(0, count - 1)
        ordered = np.take_along_axis(responses, order, 1)
        np.put_along_axis(responses, order, np.take_along_axis(ordered, ranks, 1), 1)
        return responses

    @cached_property
    def _effects(self) -> tuple[Floats, Floats]:
        return self.model.effects_at(self.rows, self.shared)

    @property
    def _seen(self) -> Floats:
        assert self.rows.design.sites is not None
        return self.rows.design.sites.places

    @cached_property
    def _places(self) -> Floats:
        return np.union1d(self.model.places(self.rows), self._seen)

    @cached_property
    def _codes(self) -> Ints:
        return np.searchsorted(self._places, self.model.places(self.rows))

    @cached_property
    def _source_codes(self) -> Ints:
        return np.searchsorted(self._places, self.source.places)

    @cached_property
    def _summing(self) -> sparse.csr_array:
        """Places by correcting rows."""
        return summing(self._source_codes, len(self._places))

    @cached_property
    def _shares(self) -> Floats:
        """Places by groups: of the group's population."""
        sampling = self.rows.sampling
        entries = sampling.shares, (self._codes, sampling.codes)
        return sparse.csr_array(entries, shape=(len(self._places), sampling.count)).toarray()

    @cached_property
    def _counted(self) -> Floats:
        return (self.calibrated != 0) * self.source.weights[:, None]

    @cached_property
    def _trust(self) -> Floats:
        """Places by groups: the weight of a site's own residuals."""
        totals, squares = self._summing @ self._counted, self._summing @ self._counted**2
        odds = self.roughness * totals**2 / np.maximum(squares, 1e-300)
        return odds / (1 + odds)

    @cached_property
    def _borrowed(self) -> Floats:
        return self.calibrated * (1 - (self._shares * self._trust).sum(axis=0))

    @cached_property
    def _errors(self) -> tuple[Floats, Floats]:
        """Effects by places by replicates, and effects by groups by replicates.

        The source's residuals correct the estimate, and so take off its own sites' mean error.
        """
        effects, places, rng = self.model.effects, self._places, np.random.default_rng(self.seed)
        own = np.array([x.errors(places, _REPLICATES, rng) for x in effects.poolings])
        others = np.array([x.prior_draws(places, _REPLICATES, rng) for x in effects.poolings])
        arm = int(np.max(self.model.arms(self.rows)))
        deviations = np.full(len(places), np.sqrt(effects.arm_variances[arm]))
        rng = np.random.default_rng([self.seed, 1, arm])
        for draws in own, others:
            draws[0] += balanced_draws(deviations, _REPLICATES, rng)
        common = self._shares.T @ others * self.stands_for_more
        return own, common - (self._summing @ self._borrowed).T @ own
