"""The saved form of the sites' effects."""

from pycqr.common.fields import LABEL, NUMBER, array, items, pairs, record
from pycqr.inference.pooling import Pooling, Readings
from pycqr.inference.site_effects import Index, LaterReadings, SiteEffects
from pycqr.inference.site_scores import Noise

_BY_PLACE = array("f", "places")
_READINGS = record(
    Readings, places=_BY_PLACE, values=_BY_PLACE, noise=_BY_PLACE, x=array("f", "places", "columns")
)
_POOLING = record(
    Pooling,
    readings=_READINGS,
    variances=array("f", "parts"),
    information=array("f", "columns", "columns"),
    pull=array("f", "columns"),
)
_NOISE = record(
    Noise, spread=NUMBER, variance=NUMBER, kurtosis=NUMBER, skewness=NUMBER, correlation=NUMBER
)
SITE_EFFECTS_FORM = record(
    SiteEffects,
    poolings=items(_POOLING),
    centres=array("f", "effects"),
    noise=_NOISE,
    index=record(Index, centre=NUMBER, spread=NUMBER),
    straightening=NUMBER,
    knots=array("f", "knots"),
    within=array("f", "knots"),
    arm_shifts=array("f", "arms"),
    arm_variances=array("f", "arms"),
    pivots=pairs(NUMBER),
    absorbed=items(pairs(NUMBER)),
)
LATER_READINGS_FORM = record(
    LaterReadings, readings=items(_READINGS), counts=array("i", "places"), labels=items(LABEL)
)
