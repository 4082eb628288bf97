"""The labelled source rows that every statement about the target is checked against."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr.analysis import models, weighting
from pycqr.analysis.state import Levels, State, sample, saved, scratch
from pycqr.arrays import Floats, Ints, mean_one, pinball
from pycqr.inference import scoring
from pycqr.inference.estimates import mean_and_error


@dataclass(frozen=True)
class Evidence:
    y: Floats
    weights: Floats  # that make these rows stand for the target
    clusters: Ints | None


def clusters_among(clusters: Ints | None, rows: Any) -> Ints | None:
    return None if clusters is None else pd.factorize(clusters[rows])[0]


@scratch
def held_out(state: State) -> Evidence:
    data, rows = sample(state), models.held_rows(state)
    weights = mean_one(weighting.inference_weights(state)[rows])
    return Evidence(data.y[rows], weights, clusters_among(data.source.clusters, rows))


@saved("performance")
def performance(state: State, levels: Levels) -> pd.DataFrame:
    """Cross-fitted loss, pseudo R-squared and coverage, weighted towards the target."""
    rows, tau = held_out(state), np.array(levels)
    quantiles = models.held_out_quantiles(state, levels)
    loss, error = mean_and_error(
        pinball(rows.y[:, None] - quantiles, tau), rows.weights, rows.clusters
    )
    coverage, coverage_error = scoring.coverage(quantiles, rows.y, tau, rows.weights, rows.clusters)
    unconditional = scoring.unconditional_loss(rows.y, tau, rows.weights)
    columns = {
        "tau": tau,
        "loss": loss,
        "std_error": error,
        "pseudo_r2": 1 - loss / np.where(unconditional > 0, unconditional, np.nan),
        "coverage": coverage,
        "coverage_std_error": coverage_error,
    }
    return pd.DataFrame(columns)
