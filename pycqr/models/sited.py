"""A model that all sites share, with each row's curve moved to its own site or period."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Ints, Taus
from pycqr.design.population import Population
from pycqr.inference.site_effects import SiteEffects, of_rows, straightened
from pycqr.models.learner import Model, Training, TrainingLog
from pycqr.response.curves import Curves


@dataclass(frozen=True, eq=False)
class SitedModel(Model):
    """Its curves are mixtures over what is unknown of the site, so a new site's are the wider."""

    shared: Model
    effects: SiteEffects
    unnamed: float  # the place of rows that have none
    bounds: tuple[float, float]
    arms: Callable[[Population], Ints | int]
    # At the held-out rows: with the row's own left out, and as far as the population is new.
    own_effects: Callable[[], tuple[Floats, Floats]]
    judged_effects: Callable[[], tuple[Floats, Floats]]
    log: TrainingLog
    training: Training | None

    def places(self, rows: Population) -> Floats:
        return np.nan_to_num(rows.places, nan=self.unnamed)

    def effects_at(self, rows: Population, curves: Curves) -> tuple[Floats, Floats]:
        """The means and the variances, as three by rows, on the shared model's own `curves`."""
        places = self.places(rows)
        (means, variances), leverage = (
            self.effects.at(places),
            self.effects.leverage(places, curves),
        )
        means[0] += self.effects.arm_shifts[self.arms(rows)]
        means[:2] -= self.effects.absorbed_at(places)
        return of_rows(means, leverage), of_rows(variances, leverage**2)

    def straight(self, curves: Curves) -> Curves:
        return straightened(curves, self.effects.straightening)

    def moved(self, curves: Curves, means: Floats, variances: Floats) -> Curves:
        scores = self.effects.scores(curves.scores, means[..., None], variances[..., None])
        return replace(curves, latent=np.sort(self.straight(curves).latent_at(scores)))

    def curves(self, rows: Population) -> Curves:
        return self._at_sites(rows, self.shared.curves(rows))

    def quantiles(self, rows: Population, taus: Taus) -> Floats:
        return self.curves(rows).quantiles(taus).clip(*self.bounds)

    def own_quantiles(self, rows: Population, taus: Taus, reach: float) -> Floats:
        """The site's own and not the mixture's, between those at `reach` errors to each side."""
        curves, scores = self.shared.curves(rows), ndtri(taus)
        means, variances = (x[..., None] for x in self.effects_at(rows, curves))
        centres = self.effects.scores(scores, means)
        margins = reach * self.effects.errors(scores, means, variances)
        return np.array([self.straight(curves).at(centres + k * margins) for k in (-1, 0, 1)])

    def interval_curves(self, rows: Population) -> Curves:
        return self._at_sites(rows, self.shared.interval_curves(rows))

    def member_curves(self, rows: Population) -> Curves:
        return self._at_sites(rows, self.shared.member_curves(rows))

    def held_out(self) -> Curves:
        return self.moved(self.shared.held_out(), *self.own_effects())

    def held_out_quantiles(self, taus: Taus) -> Floats:
        curves = self.moved(self.shared.held_out(), *self.judged_effects())
        return curves.quantiles(taus).clip(*self.bounds)

    def disagreement(self, rows: Population) -> float:
        return self.shared.disagreement(rows) / self.effects.noise.spread**2

    def _at_sites(self, rows: Population, curves: Curves) -> Curves:
        return self.moved(curves, *self.effects_at(rows, curves))
