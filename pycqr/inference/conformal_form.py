"""The saved form of conformal scores: their counts in fixed bins."""

from typing import Any

import numpy as np

from pycqr.common.fields import NUMBER, Field, Sizes, array, record, require
from pycqr.inference.conformal import BINS, Calibration, Recalibration, ScoreDistribution


def _read_scores(node: Any, sizes: Sizes) -> ScoreDistribution:
    # Format 1's reader gives the scores themselves, so that its intervals stay as they were.
    values, mass = node.get("values", BINS), array("f").read(node["mass"], {}).astype(float)
    require(values.shape == mass.shape, "its arrays disagree on the scores")
    return ScoreDistribution(values, mass)


SCORES_FORM = Field(lambda x: {"mass": x.binned().mass.astype(np.float32)}, _read_scores)
RECALIBRATION_FORM = record(
    Recalibration,
    lows=SCORES_FORM,
    highs=SCORES_FORM,
    nominal=array("f", "knots"),
    attained=array("f", "knots"),
)
CALIBRATION_FORM = record(
    Calibration, both=SCORES_FORM, lower=SCORES_FORM, upper=SCORES_FORM, typical=NUMBER
)
