"""Conditional quantiles and distribution functions at new rows."""

import numpy as np
from scipy.special import ndtr, ndtri

from pycqr.common.arrays import Floats, Taus
from pycqr.design.population import Population
from pycqr.fit.reach import reach_of
from pycqr.fit.site_fit import sited
from pycqr.fit.state import Fit


def scores_of(fit: Fit, taus: Taus) -> Floats:
    """Where each level lies along a row's curve, after any recalibration."""
    return fit.recalibration.adjust(ndtri(taus)) if fit.recalibration else ndtri(taus)


def predict(fit: Fit, rows: Population, taus: Taus) -> Floats:
    """Rows by taus, with NaN in the rows that miss something the source never did."""
    quantiles = np.empty((len(rows), len(taus)))

    def fill(chunk: Population, part: slice) -> None:
        if fit.recalibration is None:
            quantiles[part] = sited(fit).quantiles(chunk, taus)
        else:
            scores = scores_of(fit, taus)
            quantiles[part] = (
                sited(fit).interval_curves(chunk).at(scores[None, :]).clip(*fit.settings.bounds)
            )

    fit.in_chunks(fill, rows)
    quantiles[~fit.design.answerable(rows.encoded)] = np.nan
    return quantiles


def reported(fit: Fit, rows: Population, taus: Taus) -> Floats:
    """As `predict`, and infinite where follow-up does not reach them."""
    quantiles, reach = predict(fit, rows, taus), reach_of(fit, rows)
    return reach.estimate(quantiles) if reach else quantiles


def cdf(fit: Fit, rows: Population, y: Floats) -> Floats:
    """P(Y <= y | x): the level at which the row's own curve reaches y."""
    chances = np.empty(len(rows))

    def fill(chunk: Population, part: slice) -> None:
        if fit.recalibration is None:
            chances[part] = sited(fit).curves(chunk).cdf(y[part])
        else:
            scores = sited(fit).interval_curves(chunk).score_range(y[part])[1]
            chances[part] = ndtr(fit.recalibration.undo(scores))

    fit.in_chunks(fill, rows)
    if reach := reach_of(fit, rows):
        chances[reach.is_past(y[:, None])[:, 0]] = np.nan
    least, most = fit.settings.bounds
    chances[y < least], chances[y >= most] = 0, 1
    chances[np.isnan(y) | ~fit.design.answerable(rows.encoded)] = np.nan
    return chances
