"""What stage 1 says of single rows: their weights, their ratio and their support.

A default file keeps none of it. Files of formats 1 and 2 stored some, which stands.
"""

from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.design.frames import as_frame
from pycqr.fit import overlap
from pycqr.fit.requests import new_rows, source_index
from pycqr.fit.state import RatioFit
from pycqr.inputs import arguments
from pycqr.inputs.call import call_weights
from pycqr.shift.ratios import KnownRatio


def source_weights(fit: RatioFit) -> pd.Series:
    if "weights" in fit.stored:
        return fit.stored["weights"].copy()
    return by_source_row(fit, fit.ratio.training_weights(fit.source, 1.0))


def by_source_row(fit: RatioFit, weights: Floats) -> pd.Series:
    return pd.Series(weights, source_index(fit), name="weight", copy=True)


def ratio_at(fit: RatioFit, newdata: Any) -> pd.Series:
    """The `weights` function or column where that applies to the rows, or else the estimate."""
    ratio, frame, column = fit.ratio, as_frame(newdata, "newdata"), fit.columns.get("weights")
    if isinstance(ratio, KnownRatio) and (ratio.function or column in frame.columns):
        known = call_weights(ratio.function, frame) if ratio.function else column
        given = arguments.per_row(known, "weights", frame, "newdata")
        raw = arguments.numbers(given, "weights")
        arguments.weights(given.dropna(), "weights")  # only a missing weight may give NaN
        values = ratio.normaliser.capped(raw / ratio.unit)
    else:
        values = ratio.at(new_rows(fit, frame)[1])
    return pd.Series(values, frame.index, name="density_ratio")


def unsupported_rows(fit: RatioFit) -> pd.Series | None:
    """For each row of the target's frame; `None` if they were not kept."""
    if "target" not in fit.counts:
        return pd.Series([], dtype=bool, name="unsupported")
    if "unsupported" in fit.stored:
        return fit.stored["unsupported"].copy()
    if not (fit.has_rows and (target := fit.samples.target)):
        return None
    flags = np.zeros(fit.counts["target"].given, dtype=bool)
    used = slice(None) if target.positions is None else target.positions
    flags[used] = overlap.unsupported(fit, target.population).rows
    return pd.Series(flags, target.labels, name="unsupported")
