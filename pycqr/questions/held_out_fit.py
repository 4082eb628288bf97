"""How well a model does on rows that it has not seen: its loss and its coverage."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Taus, effective_size
from pycqr.common.fields import table
from pycqr.design.population import Population
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.jittered import jittered
from pycqr.fit.keeping import kept
from pycqr.fit.site_fit import sited
from pycqr.fit.state import Fit
from pycqr.inference import scoring
from pycqr.questions import predictions


def _held_out_coverage(fit: Fit, taus: Taus, weights: Floats) -> tuple[Floats, Floats]:
    """Of the jittered response, if it is rounded: on its own values nearly any quantile passes."""
    twin = jittered(fit)
    rows, quantiles = (
        held_out_rows(twin),
        sited(twin).held_out_quantiles(taus),
    )
    return scoring.coverage(
        quantiles, rows.response, np.array(taus), rows.sampling.weighted(weights)
    )


@kept("performance", table("tau loss std_error pseudo_r2 coverage coverage_std_error"))
def performance(fit: Fit) -> pd.DataFrame:
    """Cross-fitted loss and coverage at the fitted taus, weighted towards the population.

    The pseudo R-squared is 1 - loss / loss without covariates (Koenker and Machado, 1999).
    """
    rows, tau = held_out_rows(fit), np.array(fit.taus)
    quantiles = sited(fit).held_out_quantiles(fit.taus)
    loss, error = rows.sampling.mean_and_error(rows.response.losses(quantiles, tau))
    coverage, coverage_error = _held_out_coverage(fit, fit.taus, rows.weights)
    unconditional = scoring.unconditional_loss(rows.response, tau, rows.weights)
    columns = {
        "tau": tau,
        "loss": loss,
        "std_error": error,
        "pseudo_r2": 1 - loss / np.where(unconditional > 0, unconditional, np.nan),
        "coverage": coverage,
        "coverage_std_error": coverage_error,
    }
    return pd.DataFrame(columns)


def coverage_table(
    fit: Fit, taus: Taus, confidence: float, test: Population | None
) -> pd.DataFrame:
    """The share of responses below each quantile, with limits: in `test`, or in the held-out source
    with and without the ratio."""
    tau, held = np.array(taus), {}
    if test:
        quantiles = predictions.predict(fit, test, taus)
        held["test"] = test.weights, *scoring.coverage(quantiles, test.response, tau, test.sampling)
    else:
        sides = {"source": fit.source.weights[fit.training.held_rows]}
        if fit.ratio.raw is not None:
            sides = {"weighted source": held_out_rows(fit).weights, **sides}
        held = {name: (x, *_held_out_coverage(fit, taus, x)) for name, x in sides.items()}
    tables = []
    for name, (weights, coverage, error) in held.items():
        # With no response beyond a quantile, the estimated error would be zero.
        least = np.sqrt(tau * (1 - tau) / effective_size(weights))
        margin = ndtri((1 + confidence) / 2) * np.where(error > 1e-9, error, least)
        low, high = np.maximum(coverage - margin, 0), np.minimum(coverage + margin, 1)
        columns = {"sample": name, "tau": tau, "coverage": coverage}
        tables.append(pd.DataFrame({**columns, "conf_low": low, "conf_high": high}))
    return pd.concat(tables, ignore_index=True)
