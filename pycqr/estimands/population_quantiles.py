"""Quantiles of the response over a whole population."""

import numpy as np
import pandas as pd

from pycqr.common.arrays import Taus, effective_size, thinned
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.estimands import overlap
from pycqr.estimands.fit import Fit
from pycqr.estimands.held_out import held_out_rows
from pycqr.inference.estimates import Estimates
from pycqr.inference.population import Distribution, Draws
from pycqr.learners.protocol import MOST_HELD_OUT

_MOST_DRAWS = 2_000_000  # from the rows' modelled distributions, in all


@memoised
def distribution(fit: Fit, population: Population) -> tuple[Distribution, float]:
    """The population's distribution function, and the degrees of freedom behind it."""
    labelled = fit.samples.labelled
    if labelled is None:
        rows, curves = held_out_rows(fit, population), fit.model.held_out()
        df = fit.degrees_of_freedom()
    else:
        rows, curves = labelled.population, fit.model.member_curves(labelled.population)
        df = max(rows.cluster_count - 1, 1) if rows.cluster_count else len(rows) - 1
    df = max(min(df, effective_size(rows.weights) - 1), 1)
    aimed, rng = population.thinned(MOST_HELD_OUT), fit.settings.rng("population")
    is_modelled = bool(fit.design.blocks) and (fit.has_target or population is not fit.population)
    count = int(np.clip(_MOST_DRAWS // (len(rows) + len(aimed)), 4, 50)) if is_modelled else 0
    own, other, beyond = Draws.take(curves, rows.weights, rows.clusters, count, rng), None, None
    if is_modelled:
        curves = fit.model.member_curves(aimed)
        other = Draws.take(curves, aimed.weights, aimed.clusters, count, rng)
        if labelled is None and (outside := overlap.unsupported(fit, population)).is_material:
            beyond = outside.rows[thinned(len(outside.rows), MOST_HELD_OUT)]
    return Distribution.estimate(rows.y, own, other, beyond), df


def population_quantiles(
    fit: Fit, population: Population, taus: Taus, confidence: float
) -> pd.DataFrame:
    found, df = distribution(fit, population)
    values, influence, low, high = found.inference(np.array(taus), confidence, df)
    errors = Estimates(("quantile",), taus, values[None], influence, df).errors[0]
    values, low, high = (x.clip(*fit.settings.bounds) for x in (values, low, high))
    columns = {"estimate": values, "std_error": errors, "conf_low": low, "conf_high": high}
    return pd.DataFrame({"tau": taus, **columns})
