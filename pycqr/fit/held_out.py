"""Held-out source rows, which every statement about a population is checked against."""

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.jittered import jittered
from pycqr.fit.state import Fit
from pycqr.inference import scoring


@memoised
def held_out_rows(fit: Fit) -> Population:
    """The rows that the model has held-out curves for, weighted to stand for the population."""
    rows = fit.training.held_rows
    return fit.source[rows].weighted(fit.ratio.inference_weights(fit.source)[rows])


def held_out_coverage(fit: Fit, taus: Taus, weights: Floats) -> tuple[Floats, Floats]:
    """Of the jittered response, if it is rounded: on its own values nearly any quantile passes."""
    smooth = jittered(fit)
    rows, quantiles = (
        held_out_rows(smooth),
        smooth.model.held_out_quantiles(taus),
    )
    return scoring.coverage(
        quantiles, rows.response, np.array(taus), rows.sampling.weighted(weights)
    )


@memoised
def performance(fit: Fit) -> pd.DataFrame:
    """Cross-fitted loss, pseudo R-squared and coverage at the fitted taus."""
    rows, tau = held_out_rows(fit), np.array(fit.taus)
    quantiles = fit.model.held_out_quantiles(fit.taus)
    loss, error = rows.sampling.mean_and_error(rows.response.losses(quantiles, tau))
    coverage, coverage_error = held_out_coverage(fit, fit.taus, rows.weights)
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
