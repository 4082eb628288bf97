"""Mend a change in the response, from labelled target rows."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import effective_size
from pycqr.errors import InputError
from pycqr.fit.keeping import after_recalibration
from pycqr.fit.site_fit import site_state, with_later_rows
from pycqr.fit.smooth import learn_recalibration
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.inputs.selection import Labelled
from pycqr.questions.drift import FEWEST_TO_CHECK
from pycqr.response.latent_scale import unrefuted
from pycqr.response.observed import Response

_FEWEST_ROWS = 20  # labelled rows; a 90% interval takes 19


def recalibrated(fit: Fit, sample: Labelled) -> Fit:
    """Replace each tau by the level that the labelled responses attain on their curves.

    q(tau | x) becomes q(G^-1(tau) | x), where G is the weighted distribution of F(y_i | x_i) over
    the labelled rows (Kuleshov, Fenner and Ermon, 2018).
    """
    if fit.design.sites:
        return _with_own_sites(fit, sample)
    labelled = sample.rows
    if (size := effective_size(labelled.weights)) < FEWEST_TO_CHECK:
        raise InputError(
            f"Under their weights the labelled rows are worth {size:.1f}; at least "
            f"{FEWEST_TO_CHECK} are needed."
        )
    fit = _admitting(fit, labelled.response)
    recalibration = learn_recalibration(fit, labelled)
    return replace(fit.with_labelled(sample, recalibration), stored=after_recalibration(fit))


def fewest_to_recalibrate(fit: Fit) -> int:
    return 1 if fit.design.sites else _FEWEST_ROWS


def _with_own_sites(fit: Fit, sample: Labelled) -> Fit:
    """The rows are more readings of their sites' effects, which move as far as they support."""
    rows, sites, state = sample.rows, fit.design.sites, site_state(fit)
    assert sites is not None and state is not None
    labels = sites.named(rows.places, sample.frame)
    if np.isnan(rows.places).any() and fit.has_target:
        if state.only_place is None:
            raise InputError(
                f"The target has several {sites.noun}s, so `labelled` needs the column "
                f"{sites.name!r}."
            )
        rows = rows.at_places(np.full(len(rows), state.only_place))
    fit = _admitting(fit, rows.response)
    fit = replace(fit, stored={**after_recalibration(fit), site_state.name: state})
    return with_later_rows(fit.with_labelled(sample._replace(rows=rows), None), rows, labels)


def _admitting(fit: Fit, response: Response) -> Fit:
    """The fit without the guessed limits that these responses refute."""
    settings, (least, most) = fit.settings, response.extremes
    if settings.are_bounds_given:
        arguments.bounds(settings.bounds, response)
    settings = replace(settings, bounds=unrefuted(settings.bounds, least, most))
    return replace(fit, settings=settings, model=fit.model.admitting(least, most))
