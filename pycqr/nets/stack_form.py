"""The saved form of networks and of their inputs' scales."""

from typing import Any

from pycqr.common.fields import (
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    array,
    items,
    maybe,
    pairs,
    record,
    require,
)
from pycqr.common.warp import Warp
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import Architecture, History, Stack

WARP_FORM = maybe(record(Warp, origin=NUMBER, knee=NUMBER))
SCALING_FORM = record(
    Scaling,
    columns=array("i", "columns"),
    centre=array("f", "columns"),
    scale=array("f", "columns"),
    continuous=INTEGER,
    flagged=array("i", "flags"),
    factor_sizes=items(INTEGER),
    warps=items(WARP_FORM),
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


def _stack(**parts: Any) -> Stack:
    members = {len(x) for x in parts["parameters"].values()}
    require(members == {parts["architecture"].members}, "its arrays disagree on the members")
    return Stack(**parts)


STACK_FORM = record(
    _stack, architecture=_ARCHITECTURE, parameters=pairs(array("f")), relevance=array("f", "inputs")
)
HISTORY_FORM = record(History, name=TEXT, steps=array("i", "checks"), losses=array("f", "checks"))
