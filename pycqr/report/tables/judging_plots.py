"""The tables of the plots that judge a fit: calibration, comparison and training."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Taus, effective_size
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.fit.held_out import held_out_coverage, held_out_rows
from pycqr.fit.state import Fit
from pycqr.inference import scoring
from pycqr.inputs import arguments
from pycqr.questions import answers, comparison
from pycqr.questions import predictions as predictions
from pycqr.questions.labelled import read_labelled
from pycqr.report.tables.records import CalibrationData, CompareData, TrainingData

_CALIBRATION_TAUS = (0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95)


def calibration_data(
    fit: Fit, *, test: Any = None, tau: Any = None, level: float = 0.95
) -> CalibrationData:
    confidence = arguments.probability(level, "level")
    if tau is None:
        # The paper's network predicts new rows only at the levels that it was given.
        is_limited = test is not None and not fit.learner.predicts_any_tau
        tau = fit.taus if is_limited else (*fit.taus, *_CALIBRATION_TAUS)
    taus = arguments.taus(tau)
    if test is None:
        held = held_out_rows(fit)
        find = partial(held_out_coverage, fit, taus)
        sides = {"source": fit.source.weights[fit.training.held_rows]}
        if fit.ratio.raw is not None:
            sides = {"weighted source": held.weights, **sides}
        caption = "Held-out source rows"
        caption += "." if fit.recalibration is None else ", before recalibration."
    else:
        rows = read_labelled(fit, test, "test", 2).rows
        quantiles = predictions.predict(fit, rows, taus)
        find = partial(_on_test, quantiles, rows, taus)
        sides = {"test": rows.weights}
        caption = f"{len(rows):,} test rows."
    grid, tables = np.array(taus), []
    for name, weights in sides.items():
        coverage, error = find(weights)
        # With no response beyond a quantile, the estimated error would be zero.
        least = np.sqrt(grid * (1 - grid) / effective_size(weights))
        margin = _half_width(confidence) * np.where(error > 1e-9, error, least)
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
    fit: Fit, *, test: Any = None, baseline: Any = "auto", level: float = 0.95
) -> CompareData:
    confidence = arguments.probability(level, "level")
    chosen = comparison.choose_baseline(fit, baseline)
    found = (
        answers.comparison(fit, chosen)
        if test is None
        else comparison.on_test(fit, read_labelled(fit, test, "test", 2).rows, chosen)
    )
    table = found.table
    own = table.groupby("tau")["loss"].transform("first")
    scale = 100 / own.where(own > 0)
    excess = table["difference"] * scale
    margin = _half_width(confidence) * table["difference_std_error"] * scale
    scores = table.assign(excess=excess, excess_low=excess - margin, excess_high=excess + margin)
    return CompareData(scores, confidence, found.verdict)


def training_data(fit: Fit) -> TrainingData:
    stages, captions = {}, ["A dot marks the least loss of each run."]
    if fit.settings.weighting == "pretrain" and (ratio := fit.ratio.estimate):
        stages["Density ratio"] = [ratio.history]
    if (log := fit.model.log).histories:
        stages["Quantiles"] = list(log.histories)
        captions += [log.unsettled.message] if log.unsettled else []
    if not stages:
        raise InputError(
            "No network was trained for this fit, so there is no 'training' plot: a linear fit "
            "is solved exactly. It applies to networks, and to an estimated density ratio."
        )
    tables = [
        pd.DataFrame({"stage": stage, "run": run.name, "step": run.steps, "loss": run.losses})
        for stage, runs in stages.items()
        for run in runs
    ]
    return TrainingData(pd.concat(tables, ignore_index=True), " ".join(captions).strip())


def _half_width(confidence: float) -> float:
    """Half of a confidence interval, in standard errors."""
    return float(ndtri((1 + confidence) / 2))


def _on_test(
    quantiles: Floats, rows: Population, taus: Taus, weights: Floats
) -> tuple[Floats, Floats]:
    return scoring.coverage(quantiles, rows.response, np.array(taus), rows.sampling)
