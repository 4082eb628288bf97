"""The saved form of a density ratio."""

from dataclasses import replace
from typing import Any

from pycqr.common.fields import NUMBER, TEXT, array, items, maybe, pairs, record
from pycqr.common.memo import Deferred
from pycqr.design.margins import Margin
from pycqr.nets.specs import RatioHead
from pycqr.nets.stack_form import HISTORY_FORM, SCALING_FORM, STACK_FORM
from pycqr.shift.classifier import RatioEstimate, RatioModel
from pycqr.shift.raking import RakedRatio
from pycqr.shift.ratios import EstimatedRatio, KnownRatio, Ratio
from pycqr.shift.weights import Normaliser

_NORMALISER = record(Normaliser, before=NUMBER, cap=NUMBER, after=NUMBER)
RATIO_MODEL_FORM = record(
    RatioModel,
    scaling=SCALING_FORM,
    stack=STACK_FORM,
    head=record(RatioHead, loss=TEXT, link=TEXT, cap=NUMBER),
    slope=NUMBER,
    tilt=maybe(array("f", "moments")),
    offset=NUMBER,
)
_ESTIMATE = record(
    RatioEstimate,
    model=RATIO_MODEL_FORM,
    normaliser=_NORMALISER,
    history=HISTORY_FORM,
    source=maybe(array("f", "source rows")),
    target=maybe(array("f", "target rows")),
)
_KNOWN = record(dict, values=maybe(array("f", "rows")), unit=NUMBER, scaling=_NORMALISER)
_MARGIN = record(
    Margin,
    variable=TEXT,
    shares=pairs(NUMBER),
    mean=NUMBER,
    sd=NUMBER,
    scale=NUMBER,
    cuts=items(NUMBER),
)
_RAKED = record(
    RakedRatio,
    margins=items(_MARGIN),
    size=NUMBER,
    tilt=array("f", "moments"),
    offset=NUMBER,
    scaling=_NORMALISER,
    values=maybe(array("f", "rows")),
)


def write_ratio(ratio: Ratio, with_rows: bool) -> dict[str, Any]:
    """With the rows, an estimate that has not been trained yet is left to be trained later."""
    known = ratio if isinstance(ratio, KnownRatio) else None
    estimated = known.stand_in if known else ratio
    estimate = estimated.trained.value if isinstance(estimated, EstimatedRatio) else None
    raked = ratio if isinstance(ratio, RakedRatio) else None
    if not with_rows:
        raked = raked and replace(raked, values=None)
        known = known and replace(known, values=None)
        estimate = ratio.estimate and replace(ratio.estimate, source=None, target=None)
    return {
        "known": maybe(_KNOWN).write(known),
        "estimate": maybe(_ESTIMATE).write(estimate),
        "raked": maybe(_RAKED).write(raked),
    }


def read_ratio(node: Any, untrained: Ratio) -> Ratio:
    if node["raked"]:
        return _RAKED.read(node["raked"], {})
    estimate = maybe(_ESTIMATE).read(node["estimate"], {})
    ratio = EstimatedRatio(Deferred(estimate)) if estimate else untrained
    known = maybe(_KNOWN).read(node["known"], {})
    return KnownRatio(**known, stand_in=ratio) if known else ratio
