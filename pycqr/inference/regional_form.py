"""The saved form of the calibrations by region."""

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.common.fields import INTEGER, NUMBER, array, items, record, require
from pycqr.inference.additive import Additive, BrokenLine
from pycqr.inference.regional import Correction, Stretch


def _four_or_none(ends: Floats) -> Floats:
    require(ends.shape in ((0,), (4,)), "a variable's ends are damaged")
    return ends


_LINE = record(
    BrokenLine,
    variable=INTEGER,
    knots=array("f", "knots"),
    values=array("f", "knots", "folds").then(np.transpose, np.transpose),
)
_ADDITIVE = record(Additive, lines=items(_LINE), mean=NUMBER)
CORRECTION_FORM = record(Correction, shift=_ADDITIVE, log_scale=_ADDITIVE, skew=_ADDITIVE)
STRETCH_FORM = record(
    Stretch,
    log_down=_ADDITIVE,
    log_up=_ADDITIVE,
    ends=items(array("f").then(np.asarray, _four_or_none)),
    excess=NUMBER,
)
