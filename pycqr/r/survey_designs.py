"""A design from R's survey package, read from the parts that its object holds."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.inference.survey_variance import Projection, SurveyRows, SurveyVariance
from pycqr.inputs.survey_parts import Draw, read_replicates, read_stages
from pycqr.inputs.surveys import Survey

_RAKING_SWEEPS = 10  # as in the survey package


def read_survey(frame: pd.DataFrame, positions: Any, design: Mapping[str, Any]) -> Survey:
    """`positions` are those of the frame's rows in the design, from 1. Weights come as a column."""
    weights = np.array(design["weights"])
    if given := design.get("replicates"):
        replicates = read_replicates(
            weights, np.array(given["weights"]), given["scales"], given["is_centred"]
        )
        variance = SurveyVariance(len(weights), replicates=replace(replicates, df=given["df"]))
    else:
        stages = read_stages([Draw(**x) for x in design["stages"]], design["lonely"])[0]
        projections = [x for step in design["calibrations"] for x in _projections(step)]
        variance = SurveyVariance(len(weights), stages, tuple(projections))
    return Survey(frame, None, SurveyRows(variance, np.array(positions, dtype=int) - 1))


def _projections(step: Mapping[str, Any]) -> list[Projection]:
    """Of a regression, of one margin's cells, or of a raking's margins in turn."""
    if "margins" in step:
        return [_projections(x)[0] for x in step["margins"]] * _RAKING_SWEEPS
    outer: Floats = np.array(step["weights"])
    inner = np.divide(1, outer, out=np.zeros(len(outer)), where=outer != 0)
    if "basis" in step:
        return [Projection(outer, inner, np.array(step["basis"]))]
    cells, before = pd.factorize(step["cells"])[0], np.array(step["before"])
    basis = 1 / np.sqrt(np.bincount(cells, before)[cells, None] + 1e-300)
    return [Projection(outer, inner * before, basis, cells)]
