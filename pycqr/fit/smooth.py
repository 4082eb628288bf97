"""A fit without its neighbours.

Effects and statements about a population rest on it. Their errors assume that a row's held-out
residual says nothing of the next row's, and neighbours would tie the two together.
"""

from dataclasses import replace

from pycqr.common.memo import memoised
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.fit.site_fit import later_readings, site_state, with_later_rows
from pycqr.fit.state import Fit
from pycqr.inference.checking import drawn_scores
from pycqr.inference.conformal import Recalibration
from pycqr.inputs.site_column import tells_sites_apart
from pycqr.models.follow_up import score_range


def smooth(fit: Fit) -> Fit:
    return _without_neighbours(fit) if fit.model.neighbour_gain else fit


def never_from_rows(settings: Settings) -> Settings:
    return replace(settings, control=replace(settings.control, neighbours=False))


@memoised
def _without_neighbours(fit: Fit) -> Fit:
    plain = replace(
        fit,
        model=fit.model.without_neighbours(),
        settings=never_from_rows(fit.settings),
        stored={name: x for name, x in fit.stored.items() if name != site_state.name},
    )
    if not (labelled := fit.samples.population("labelled")):
        return plain
    if later := later_readings.stored(fit):
        return with_later_rows(plain, labelled, later.labels)
    return replace(plain, recalibration=learn_recalibration(plain, labelled))


def learn_recalibration(fit: Fit, labelled: Population) -> Recalibration:
    """From where the labelled responses lie on this fit's own curves."""
    low, high = score_range(labelled, fit.model.interval_curves(labelled))
    drawn = drawn_scores(low, high, fit.settings.rng("recalibrate"))
    return Recalibration.learn(low, high, drawn, labelled.weights)


def settled(fit: Fit) -> Fit:
    """A new fit, less any neighbours that would count a seen site's own rows a second time."""
    if not (fit.design.sites and fit.model.neighbour_gain and tells_sites_apart(fit.source)):
        return fit
    return replace(fit, model=fit.model.without_neighbours())
