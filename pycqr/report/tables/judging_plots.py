"""The tables of the plots that judge a fit: calibration, comparison and training."""

from typing import Any

import pandas as pd

from pycqr.errors import InputError
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.questions import comparison
from pycqr.questions import predictions as predictions
from pycqr.questions.held_out_fit import coverage_table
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
    rows = None if test is None else read_labelled(fit, test, "test", 2).rows
    caption = f"{len(rows):,} test rows" if rows else "Held-out source rows"
    caption += "." if rows or fit.recalibration is None else ", before recalibration."
    return CalibrationData(coverage_table(fit, taus, confidence, rows), confidence, caption)


def compare_data(
    fit: Fit, *, test: Any = None, baseline: Any = "auto", level: float = 0.95
) -> CompareData:
    confidence = arguments.probability(level, "level")
    compared = comparison.compare(fit, test, baseline)
    return CompareData(compared.with_excess(confidence), confidence, compared.verdict)


def training_data(fit: Fit) -> TrainingData:
    stages, captions = {}, ["A dot marks the least loss of each run."]
    if fit.settings.weighting == "pretrain" and (ratio := fit.ratio.estimate):
        stages["Density ratio"] = [ratio.history]
    if (log := fit.model.log).histories:
        stages["Quantiles"] = list(log.histories)
        captions += [log.unsettled.message] if log.unsettled else []
    if not stages:
        raise InputError(
            "No network was trained for this fit, so there is no 'training' plot. It applies to "
            "networks, and to an estimated density ratio."
        )
    tables = [
        pd.DataFrame({"stage": stage, "run": run.name, "step": run.steps, "loss": run.losses})
        for stage, runs in stages.items()
        for run in runs
    ]
    return TrainingData(pd.concat(tables, ignore_index=True), " ".join(captions).strip())
