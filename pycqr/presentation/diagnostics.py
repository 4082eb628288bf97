"""The tables of the plots that judge a fit: calibration, comparison and training."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr import arguments
from pycqr.analysis import comparison, evidence, models, weighting
from pycqr.analysis.state import State, sample
from pycqr.arrays import effective_size
from pycqr.errors import InputError
from pycqr.inference import scoring
from pycqr.preparation import labelled_rows
from pycqr.report.plot_tables import CalibrationData, CompareData, TrainingData

_CALIBRATION_LEVELS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


def calibration_data(
    state: State, *, test: Any = None, tau: Any = None, level: float = 0.95
) -> CalibrationData:
    confidence = arguments.probability(level, "level")
    if tau is None:
        # The paper's network predicts new rows only at the levels that it was given.
        is_limited = test is not None and state.settings.method == "paper"
        tau = state.levels if is_limited else (*state.levels, *_CALIBRATION_LEVELS)
    levels = arguments.levels(tau)
    if test is None:
        held = evidence.held_out(state)
        y, clusters, quantiles = held.y, held.clusters, models.held_out_quantiles(state, levels)
        sides = {"source": sample(state).source.weights[models.held_rows(state)]}
        if weighting.inference_ratio(state) is not None:
            sides = {"weighted source": held.weights, **sides}
        caption = "Held-out source rows"
        caption += "." if state.recalibration is None else ", before recalibration."
    else:
        rows = labelled_rows(state, test, "test", 2)
        assert rows.y is not None
        y, clusters, quantiles = rows.y, rows.clusters, models.predict(state, rows.encoded, levels)
        sides = {"test": np.ones(len(y)) if rows.design_weights is None else rows.design_weights}
        caption = f"{len(y):,} test rows."
    grid, tables = np.array(levels), []
    for name, weights in sides.items():
        coverage, error = scoring.coverage(quantiles, y, grid, weights, clusters)
        # With no response beyond a quantile, the estimated error would be zero.
        least = np.sqrt(grid * (1 - grid) / effective_size(weights))
        margin = _reach(confidence) * np.where(error > 1e-9, error, least)
        columns = {
            "sample": name,
            "tau": grid,
            "coverage": coverage,
            "conf_low": np.maximum(coverage - margin, 0),
            "conf_high": np.minimum(coverage + margin, 1),
        }
        tables.append(pd.DataFrame(columns))
    return CalibrationData(pd.concat(tables, ignore_index=True), confidence, caption)


def compare_data(
    state: State, *, test: Any = None, baseline: Any = "auto", level: float = 0.95
) -> CompareData:
    confidence = arguments.probability(level, "level")
    chosen = comparison.choose_baseline(state, baseline)
    found = (
        comparison.cross_fitted(state, chosen)
        if test is None
        else comparison.on_test(state, labelled_rows(state, test, "test", 2), chosen)
    )
    table = found.table
    own = table.groupby("tau")["loss"].transform("first")
    scale = 100 / own.where(own > 0)
    excess = table["difference"] * scale
    margin = _reach(confidence) * table["difference_std_error"] * scale
    scores = table.assign(excess=excess, excess_low=excess - margin, excess_high=excess + margin)
    return CompareData(scores, confidence, found.verdict)


def training_data(state: State) -> TrainingData:
    stages, captions = {}, ["A dot marks the least loss of each run."]
    if state.settings.weighting == "pretrain" and (ratio := weighting.estimated_ratio(state)):
        stages["Density ratio"] = [ratio.history]
    if state.settings.method != "linear":
        fit = models.network(state)
        stages["Quantiles"] = list(fit.histories)
        captions.append(fit.unsettled)
    if not stages:
        raise InputError(
            "No network was trained for this fit, so there is no 'training' plot: a linear fit "
            "is solved exactly. It applies to method='net' or 'paper', or to weights='pretrain'."
        )
    tables = [
        pd.DataFrame({"stage": stage, "run": run.name, "step": run.steps, "loss": run.losses})
        for stage, runs in stages.items()
        for run in runs
    ]
    return TrainingData(pd.concat(tables, ignore_index=True), " ".join(captions).strip())


def _reach(confidence: float) -> float:
    """Half of a confidence interval, in standard errors."""
    return float(ndtri((1 + confidence) / 2))
