"""A fit's sites or periods: their effects, learned from held-out rows, and the model with them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.common.fields import NUMBER, array, maybe, record
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.keeping import kept
from pycqr.fit.site_readings import FARTHEST, held_out_scores, scores_on
from pycqr.fit.state import Fit
from pycqr.inference.site_effects import LaterReadings, SiteEffects, of_rows, straightened
from pycqr.inference.site_effects_form import LATER_READINGS_FORM, SITE_EFFECTS_FORM
from pycqr.inference.site_scores import SiteScores
from pycqr.inputs.site_column import tells_sites_apart
from pycqr.inputs.treatment import treatments
from pycqr.models.learner import Model
from pycqr.models.sited import SitedModel
from pycqr.response.curves import Curves

_NEXT_PERIOD, _ONE_NEW_SITE = 1.0, -1.0


@dataclass(frozen=True, eq=False)
class SiteState:
    effects: SiteEffects
    arms: Floats  # the treatment's value in each arm, or its level's code
    only_place: float | None  # of the population, if it has just one


_FORM = record(
    SiteState, effects=SITE_EFFECTS_FORM, arms=array("f", "arms"), only_place=maybe(NUMBER)
)


@kept("sites", _FORM)
def site_state(fit: Fit) -> SiteState | None:
    if not (sites := fit.design.sites):
        return None
    rows, straightening, scores, _ = held_out_scores(fit)
    arms: Any = np.zeros(1)
    codes = None
    if fit.design.treatment:
        arms = np.unique(treatments(rows))
        codes = np.searchsorted(arms, treatments(rows))
    curves = fit.model.held_out()
    effects = SiteEffects.learn(scores, curves, straightening, sites.is_ordered, codes)
    if tells_sites_apart(fit.source):
        effects = effects.absorbing((scores, curves), _trained(fit, rows, straightening))
    places = np.unique(fit.population.places)
    return SiteState(effects, arms, float(places[0]) if len(places) == 1 else None)


@kept("labelled sites", LATER_READINGS_FORM)
def later_readings(fit: Fit) -> LaterReadings | None:
    """A recalibration stores them. There are none to compute."""
    return None


def _trained(fit: Fit, rows: Population, straightening: float) -> tuple[SiteScores, Curves]:
    curves = fit.model.interval_curves(rows)
    scores = scores_on(fit, rows, straightened(curves, straightening))
    return SiteScores(scores, rows.places, rows.sampling), curves


def sited(fit: Fit) -> Model:
    """The model that answers for rows, which knows their sites if the fit has any."""
    return site_model(fit) if fit.design.sites else fit.model


@memoised
def site_model(fit: Fit) -> SitedModel:
    state, sites = site_state(fit), fit.design.sites
    assert state is not None and sites is not None
    effects, unnamed = state.effects, _NEXT_PERIOD if sites.is_ordered else _ONE_NEW_SITE
    if later := later_readings.stored(fit):
        effects, places = effects.updated(later), later.readings[0].places
        if len(places) == 1 and np.isnan(state.only_place or 0):
            unnamed = float(places[0])  # they are a sample of a target that did not name it
    return SitedModel(
        fit.model,
        effects,
        unnamed,
        fit.settings.bounds,
        partial(_arm_codes, state.arms),
        partial(_own_effects, fit),
        partial(_judged_effects, fit),
        fit.model.log,
        fit.model.training,
    )


def with_later_rows(fit: Fit, rows: Population, labels: tuple[Any, ...]) -> Fit:
    """The fit with these labelled rows as more readings of their sites, in place of any earlier."""
    stored = {name: x for name, x in fit.stored.items() if name != later_readings.name}
    model = site_model(replace(fit, stored=stored) if later_readings.stored(fit) else fit)
    places, effects = model.places(rows), model.effects
    shared = fit.model.member_curves(rows)
    curves, leverage = model.straight(shared), effects.leverage(places, shared)
    scores = scores_on(fit, rows, curves) - effects.arm_shifts[model.arms(rows)]
    later = LaterReadings.of(SiteScores(scores, places, rows.sampling), leverage, effects, labels)
    return replace(fit, stored={**stored, later_readings.name: later})


def as_new_sites(fit: Fit) -> tuple[Floats, Floats]:
    """The effects at the held-out rows, as other sites or earlier periods predict them."""
    rows, effects, arms = _held_out_parts(fit)
    means, variances = effects.held_out(rows.places)
    means[0] += effects.arm_shifts[arms]
    indices = effects.index.of(fit.model.held_out())
    return held_out_scores(fit).on_members(of_rows(means, indices), of_rows(variances, indices**2))


def _held_out_parts(fit: Fit) -> tuple[Population, SiteEffects, Ints | int]:
    rows, state = held_out_scores(fit).rows, site_state(fit)
    assert state is not None
    return rows, state.effects, _arm_codes(state.arms, rows)


@memoised
def _own_effects(fit: Fit) -> tuple[Floats, Floats]:
    """At the held-out rows, with the row or its cluster left out of its site's effects."""
    (rows, effects, arms), scores = _held_out_parts(fit), held_out_scores(fit).scores
    (means, variances), noise = effects.at(rows.places), effects.noise
    means[0] += effects.arm_shifts[arms]
    leverage = effects.leverage(rows.places, fit.model.held_out())
    centres = of_rows(means, leverage)[0]
    standard = (scores.scores - centres) / (noise.spread * np.exp(means[1]))
    misses = scores.clipped(noise.spread) - centres
    # For each effect: what a row says of it, and the weight of that in its site's reading.
    spreads = scores.means(leverage**2)[scores.codes] + 1e-12
    parts: dict[int, tuple[Floats, Floats | float]] = {
        0: (misses, 1.0),
        1: ((np.minimum(standard**2, FARTHEST**2) - 1) / 2, 1.0),
        3: (misses * leverage / spreads, leverage**2 / spreads),
    }
    for k, (gaps, weights) in parts.items():
        readings = effects.poolings[k].readings
        noises = pd.Series(readings.noise, readings.places).reindex(rows.places, fill_value=np.inf)
        gains = np.minimum(variances[k] / noises.to_numpy(), 0.99)
        left = 1 - gains * scores.of_cells(weights)
        means[k] -= gains * scores.of_cells(gaps) / left
        variances[k] /= left
    return held_out_scores(fit).on_members(
        of_rows(means, leverage), of_rows(variances, leverage**2)
    )


@memoised
def _judged_effects(fit: Fit) -> tuple[Floats, Floats]:
    """Held-out scores describe the population, so its sites are held out whole if it is new."""
    own = _own_effects(fit)
    if not is_mostly_new(fit):
        return own
    new = as_new_sites(fit)
    is_first = np.isnan(new[0][0])  # nothing came before the first period
    return np.where(is_first, own[0], new[0]), np.where(is_first, own[1], new[1])


def is_mostly_new(fit: Fit) -> bool:
    return bool(np.average(fit.population.site_codes < 0, weights=fit.population.weights) > 0.5)


def _arm_codes(arms: Floats, rows: Population) -> Ints | int:
    """A row in no arm gets no answer, so any will do."""
    if len(arms) == 1:
        return 0
    return np.searchsorted(arms, treatments(rows)).clip(max=len(arms) - 1)
