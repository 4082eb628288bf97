"""The saved form of a blend and its parts. A new kind of part joins `_FIT`."""

from typing import Any

import numpy as np

from pycqr.common.fields import (
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    added,
    array,
    items,
    maybe,
    one_of,
    record,
    require,
)
from pycqr.inference.regional_form import CORRECTION_FORM
from pycqr.inference.representer import Basis
from pycqr.inference.ridge import Ridge
from pycqr.models.closed_form import ClosedForm, Features, Scatter
from pycqr.models.ensemble import Ensemble
from pycqr.models.kriged import ExactKriging, LocalKriging
from pycqr.models.lines import Lines
from pycqr.models.neighbours import Adjustment, Neighbours
from pycqr.models.stacking import Blend, Part, Region
from pycqr.nets.specs import QuantileHead
from pycqr.nets.stack_form import SCALING_FORM, STACK_FORM, WARP_FORM
from pycqr.response.latent_scale import ResponseMap
from pycqr.shift.ratio_form import RATIO_MODEL_FORM


def _blend(**parts: Any) -> Blend:
    fits = [part.fit for part in (*parts["general"], *parts["focused"])]
    taus = (x.head.taus if isinstance(x, Ensemble) else x.taus for x in fits)
    require(all(np.array_equal(x, parts["taus"]) for x in taus), "its arrays disagree on the taus")
    return Blend(**parts)


def _lines(members: int, **parts: Any) -> Lines:
    require(len(parts["coefficients"]) == members, "its arrays disagree on the members")
    return Lines(**parts)


RESPONSE_MAP_FORM = record(
    ResponseMap,
    centre=NUMBER,
    scale=NUMBER,
    extent=NUMBER,
    masses=array("f", "masses"),
    starts=array("f", "masses"),
    stops=array("f", "masses"),
    has_floor=FLAG,
    has_ceiling=FLAG,
    bounds=items(NUMBER),
    warp=WARP_FORM,
    span=items(NUMBER),
)
_HEAD = record(
    QuantileHead,
    taus=array("f", "taus"),
    shared=NUMBER,
    own=NUMBER,
    link=TEXT,
    smoothing=NUMBER,
    balance=NUMBER,
)


def _closed_form(**parts: Any) -> ClosedForm:
    closed = ClosedForm(**parts)
    features, sizes = closed.features, closed.features.scaling.factor_sizes
    shape = len(closed.centre.coefficients), len(features.basis.penalty)
    effects = [(shape[0], sizes[j]) for j in features.large]
    require(
        closed.centre.coefficients.shape == closed.spread.log_scale.coefficients.shape == shape
        and [x.shape for x in closed.centre.effects] == effects
        and closed.spread.shape.shape == closed.taus.shape,
        "its closed form's arrays disagree",
    )
    return closed


_BASIS = record(
    Basis,
    levels=items(array("i")),
    linear=INTEGER,
    knots=array("f"),
    pairs=items(array("i", "pairs")),
)
FEATURES_FORM = record(Features, scaling=SCALING_FORM, basis=_BASIS)
_RIDGE = record(Ridge, coefficients=array("f"), effects=items(array("f")))
_CLOSED_FORM = record(
    _closed_form,
    features=FEATURES_FORM,
    mapping=RESPONSE_MAP_FORM,
    taus=array("f"),
    centre=_RIDGE,
    spread=record(Scatter, log_scale=_RIDGE, shape=array("f")),
    residual_scale=NUMBER,
)
ENSEMBLE_FORM = record(
    Ensemble,
    scaling=SCALING_FORM,
    mapping=RESPONSE_MAP_FORM,
    head=_HEAD,
    stacks=items(STACK_FORM),
    shares=array("f", "stacks"),
    spread=NUMBER,
    start=added(maybe(_CLOSED_FORM)),
)
_LINES = record(
    _lines,
    scaling=maybe(SCALING_FORM),
    mapping=RESPONSE_MAP_FORM,
    taus=array("f", "taus"),
    coefficients=array("f", "members", "columns", "lines"),
    members=INTEGER,
)
_FIT = one_of(
    networks=(Ensemble, ENSEMBLE_FORM), lines=(Lines, _LINES), ridge=(ClosedForm, _CLOSED_FORM)
)
_PARTS = items(record(Part, name=TEXT, fit=_FIT, share=NUMBER))
BLEND_FORM = record(
    _blend,
    mapping=RESPONSE_MAP_FORM,
    taus=array("f", "taus"),
    general=_PARTS,
    anchor=maybe(TEXT),
    focused=_PARTS,
    region=maybe(record(Region, ratio=RATIO_MODEL_FORM, log_threshold=NUMBER)),
    correction=maybe(CORRECTION_FORM),
)


_KRIGING = one_of(
    local=(LocalKriging, record(LocalKriging, logs=array("f", "kernels", "logs"), gaps=array("f"))),
    exact=(ExactKriging, record(ExactKriging, logs=array("f", "kernels", "logs"))),
)
_ADJUSTMENT = record(
    Adjustment,
    kriging=_KRIGING,
    least=NUMBER,
    shape=array("f", "taus"),
    width=NUMBER,
    shares=array("f", "shapes"),
)
NEIGHBOURS_FORM = record(
    Neighbours,
    scaling=SCALING_FORM,
    positions=array("i", "rows"),
    adjustments=items(_ADJUSTMENT),
    gain=NUMBER,
)
