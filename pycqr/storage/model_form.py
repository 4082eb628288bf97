"""Format 3: the density ratio and the quantile model."""

from dataclasses import replace
from functools import partial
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
    pairs,
    record,
    require,
)
from pycqr.common.memo import Deferred
from pycqr.common.warp import Warp
from pycqr.design.margins import Margin
from pycqr.models.default_learner import NetworkModel
from pycqr.models.ensemble import Ensemble
from pycqr.models.learner import Model, Training, TrainingLog, Unsettled
from pycqr.models.linear_learner import LinearModel
from pycqr.models.lines import Lines
from pycqr.models.paper_learner import PaperModel, cross_fit
from pycqr.models.stacking import Blend, Part, Region
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import Architecture, History, QuantileHead, RatioHead, Stack
from pycqr.response.latent_scale import ResponseMap
from pycqr.shift.classifier import RatioEstimate, RatioModel
from pycqr.shift.raking import RakedRatio
from pycqr.shift.ratios import EstimatedRatio, KnownRatio, Ratio
from pycqr.shift.weights import Normaliser
from pycqr.storage.regional_form import CORRECTION

_WARP = maybe(record(Warp, origin=NUMBER, knee=NUMBER))
_SCALING = record(
    Scaling,
    columns=array("i", "columns"),
    centre=array("f", "columns"),
    scale=array("f", "columns"),
    continuous=INTEGER,
    flagged=array("i", "flags"),
    factor_sizes=items(INTEGER),
    warps=items(_WARP),
)
_ARCHITECTURE = record(
    Architecture,
    members=INTEGER,
    width=INTEGER,
    depth=INTEGER,
    outputs=INTEGER,
    dense=INTEGER,
    continuous=INTEGER,
    factor_sizes=items(INTEGER),
    basis=TEXT,
    basis_size=INTEGER,
    activation=TEXT,
    skip=FLAG,
    gated=FLAG,
)


def _blend(**parts: Any) -> Blend:
    fits = [part.fit for part in (*parts["general"], *parts["focused"])]
    taus = (x.taus if isinstance(x, Lines) else x.head.taus for x in fits)
    require(all(np.array_equal(x, parts["taus"]) for x in taus), "its arrays disagree on the taus")
    return Blend(**parts)


def _lines(members: int, **parts: Any) -> Lines:
    require(len(parts["coefficients"]) == members, "its arrays disagree on the members")
    return Lines(**parts)


def _stack(**parts: Any) -> Stack:
    members = {len(x) for x in parts["parameters"].values()}
    require(members == {parts["architecture"].members}, "its arrays disagree on the members")
    return Stack(**parts)


_STACK = record(
    _stack, architecture=_ARCHITECTURE, parameters=pairs(array("f")), relevance=array("f", "inputs")
)
_HISTORY = record(History, name=TEXT, steps=array("i", "checks"), losses=array("f", "checks"))
_NORMALISER = record(Normaliser, before=NUMBER, cap=NUMBER, after=NUMBER)
RATIO_MODEL = record(
    RatioModel,
    scaling=_SCALING,
    stack=_STACK,
    head=record(RatioHead, loss=TEXT, link=TEXT, cap=NUMBER),
    slope=NUMBER,
    tilt=maybe(array("f", "moments")),
    offset=NUMBER,
)
_ESTIMATE = record(
    RatioEstimate,
    model=RATIO_MODEL,
    normaliser=_NORMALISER,
    history=_HISTORY,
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
    cuts=added(items(NUMBER)),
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

_RESPONSE_MAP = record(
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
    warp=_WARP,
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
_ENSEMBLE = record(
    Ensemble,
    scaling=_SCALING,
    mapping=_RESPONSE_MAP,
    head=_HEAD,
    stacks=items(_STACK),
    shares=array("f", "stacks"),
    spread=NUMBER,
)
_LOG = record(
    TrainingLog,
    temper=NUMBER,
    histories=items(_HISTORY),
    unsettled=maybe(record(Unsettled, diverged=FLAG, steps=INTEGER)),
    shares=pairs(NUMBER),
    gain=items(NUMBER),
)
_LINES = record(
    _lines,
    scaling=maybe(_SCALING),
    mapping=_RESPONSE_MAP,
    taus=array("f", "taus"),
    coefficients=array("f", "members", "columns", "lines"),
    members=INTEGER,
)
_FIT = one_of(networks=(Ensemble, _ENSEMBLE), lines=(Lines, _LINES))
_PARTS = items(record(Part, name=TEXT, fit=_FIT, share=NUMBER))
_BLEND = record(
    _blend,
    mapping=_RESPONSE_MAP,
    taus=array("f", "taus"),
    general=_PARTS,
    anchor=maybe(TEXT),
    focused=_PARTS,
    region=maybe(record(Region, ratio=RATIO_MODEL, log_threshold=NUMBER)),
    correction=added(maybe(CORRECTION)),
)
_NETWORK = record(NetworkModel, blend=_BLEND, log=_LOG)
_PAPER = record(
    PaperModel,
    network=_ENSEMBLE,
    process=maybe(_NETWORK).then(lambda process: process.value, Deferred),
    log=_LOG,
)
_MODEL = one_of(
    network=(NetworkModel, _NETWORK),
    paper=(PaperModel, _PAPER),
    linear=(LinearModel, record(LinearModel, lines=pairs(array("f", "columns")), log=_LOG)),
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


def write_model(model: Model) -> dict[str, Any]:
    return _MODEL.write(model)


def read_model(node: Any, training: Training | None) -> Model:
    model = replace(_MODEL.read(node, {}), training=training)
    if training and isinstance(model, PaperModel):
        process = model.process.value and replace(model.process.value, training=training)
        model = replace(model, process=Deferred(process, partial(cross_fit, training)))
    return model
