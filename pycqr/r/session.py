"""The R that rpy2 embeds: starting it, calling it, and passing it plain values."""

import atexit
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from pycqr.design.r_vectors import rpy2_array
from pycqr.errors import InputError


@cache
def interface() -> Any:
    """rpy2's low level. Its converters are avoided: they lose NAs, and users can change them."""
    try:
        from rpy2 import rinterface

        rinterface.initr()
    except Exception as error:  # with no R, rpy2 fails in several ways while it is imported
        raise ImportError(
            f"pycqr.r needs R 4.4 or later and rpy2 ({error}). Install R and run "
            "`pip install rpy2`, or make the environment in pycqr's environment.yml."
        ) from None
    return rinterface


@cache
def function(source: str) -> Any:
    """An R function from our own source text. Users' values reach it only as arguments."""
    r = interface()
    return r.baseenv["eval"](r.parse(source), r.baseenv)


def require_package(name: str, cure: str) -> None:
    if not function("function(name) requireNamespace(name, quietly = TRUE)")(name)[0]:
        raise ImportError(f"This needs the R package {name}. {cure}")


def call(source: str, *arguments: Any) -> Any:
    """R's errors become `InputError`, without being printed first."""
    guard = function("function(f, ...) tryCatch(list(f(...)), error = conditionMessage)")
    result = guard(function(source), *map(write, arguments))
    if isinstance(result, interface().StrSexpVector):
        raise InputError(f"R refused: {result[0]}")
    return result[0]


def write(value: Any) -> Any:
    """The output of `pycqr.r.values.plain` as R objects, by reticulate's rules."""
    r = interface()
    if value is None or isinstance(value, r.Sexp):
        return r.NULL if value is None else value
    if isinstance(value, np.ndarray):
        return _array(value)
    if isinstance(value, bytearray):
        # rpy2 copies raw vectors a byte at a time, so they cross as integers.
        words = np.frombuffer(value + bytes(-len(value) % 4), np.int32)
        return function("function(x, n) writeBin(x, raw())[seq_len(n)]")(_array(words), len(value))
    if isinstance(value, Mapping):
        items = r.ListSexpVector([write(item) for item in value.values()])
        return function("`names<-`")(items, r.StrSexpVector(list(value)))
    if callable(value):
        return expose(value)
    vectors = {
        bool: r.BoolSexpVector,
        int: r.IntSexpVector,
        float: r.FloatSexpVector,
        str: r.StrSexpVector,
    }
    items = value if isinstance(value, list) else [value]
    if len(kinds := set(map(type, items))) == 1 and (kind := kinds.pop()) in vectors:
        return vectors[kind](items)
    return r.ListSexpVector([write(item) for item in value])


def read(value: Any) -> Any:
    """R objects as Python's, by reticulate's rules: an array for a `dim`, a scalar for length 1."""
    kind = value.typeof.name
    if kind == "NILSXP":
        return None
    if kind == "CLOSXP":
        return lambda *arguments: read(value(*map(write, arguments)))
    if kind == "RAWSXP":
        words = function("function(x) readBin(c(x, raw(3)), 0L, length(x) %/% 4 + 1)")(value)
        return rpy2_array(words).tobytes()[: len(value)]
    attributes = set(value.list_attrs())
    if kind == "VECSXP":
        items = [read(item) for item in value]
        return dict(zip(value.names, items, strict=True)) if "names" in attributes else items
    if "dim" in attributes:
        return rpy2_array(value).reshape(tuple(value.do_slot("dim")), order="F")
    return value[0] if len(value) == 1 else list(value)


@cache
def expose(python: Callable[..., Any]) -> Any:
    """A Python function that R can call. R does not keep it alive, so the cache must."""
    atexit.register(expose.cache_clear)  # while rpy2 can still release it
    return interface().rternalize(lambda *arguments: write(python(*map(read, arguments))))


def _array(values: Any) -> Any:
    kind = "double" if values.dtype.kind == "f" else "integer"
    vector = function("vector")(kind, values.size)
    if values.size:
        np.asarray(vector.memoryview())[:] = values.ravel(order="F")
    if values.ndim > 1:
        vector.do_slot_assign("dim", write(list(values.shape)))
    return vector
