"""The saved form of tabulated estimates."""

from typing import Any

import numpy as np

from pycqr.common.fields import INTEGER, NUMBER, TEXT, array, items, maybe, record, require
from pycqr.inference.estimates import Estimates, Ladder, Tabulated


def _estimates(**parts: Any) -> Estimates:
    shape, notes = parts["values"].shape, np.array(parts["notes"], dtype=str)
    require(shape == (len(parts["terms"]), len(parts["taus"])), "its estimates lack labels")
    require(shape == parts["covariance"].variances.T.shape, "its estimates lack variances")
    return Estimates(**{**parts, "notes": notes.reshape(shape)})


_COVARIANCE = record(
    Tabulated,
    variances=array("f", "taus", "terms"),
    across=maybe(array("f", "taus", "taus", "terms")),
    within=maybe(array("f", "taus", "terms", "terms")),
    whole=maybe(array("f", "taus", "taus", "terms", "terms")),
)
_LADDER = record(
    Ladder,
    low=array("f", "terms", "taus", "confidences"),
    high=array("f", "terms", "taus", "confidences"),
    p_values=array("f", "terms", "taus"),
)
ESTIMATES_FORM = record(
    _estimates,
    terms=items(TEXT),
    taus=items(NUMBER),
    values=array("f", "terms", "taus"),
    covariance=_COVARIANCE,
    df=NUMBER,
    notes=items(items(TEXT)),
    first_slope=INTEGER,
    joint=maybe(items(NUMBER)),
    ladder=maybe(_LADDER),
)
