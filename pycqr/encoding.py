"""Turn a fit's state into JSON and arrays, and back. Only the listed records can be built."""

import math
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.analysis import calibration, comparison, shift, state, weighting
from pycqr.design import formulas, schema, specification, terms
from pycqr.estimation import linear, quantile_net, ratio, response, scaling, settings, weights
from pycqr.inference import conformal, estimates
from pycqr.nets import specs

# These names and each record's fields are the file format: changing one needs a new version.
RECORDS: dict[str, type] = {
    "Architecture": specs.Architecture,
    "Block": terms.Block,
    "Calibration": conformal.Calibration,
    "Census": state.Census,
    "Column": schema.Column,
    "Comparison": comparison.Comparison,
    "Control": settings.Control,
    "Data": state.Data,
    "Design": specification.Design,
    "Diagnostics": shift.Diagnostics,
    "Encoded": specification.Encoded,
    "Estimates": estimates.Estimates,
    "History": quantile_net.History,
    "LinearModel": linear.LinearModel,
    "NetFit": quantile_net.NetFit,
    "NetModel": quantile_net.NetModel,
    "Normaliser": weights.Normaliser,
    "Part": terms.Part,
    "PythonFormula": formulas.PythonFormula,
    "QuantileHead": specs.QuantileHead,
    "Ratio": weighting.Ratio,
    "RatioFit": ratio.RatioFit,
    "RatioHead": specs.RatioHead,
    "RatioModel": ratio.RatioModel,
    "Recalibration": conformal.Recalibration,
    "ResponseMap": response.ResponseMap,
    "Rows": state.Rows,
    "Scaling": scaling.Scaling,
    "Scores": calibration.Scores,
    "Settings": settings.Settings,
    "Stack": specs.Stack,
    "State": state.State,
    "Term": terms.Term,
    "Unsupported": shift.Unsupported,
}


def encode(root: Any, arrays: list[Any]) -> Any:
    """Arrays are appended to `arrays`, once each, and stand in the JSON as their numbers."""
    numbers: dict[int, int] = {}
    names = {record: name for name, record in RECORDS.items()}

    def walk(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, np.ndarray):
            if numbers.setdefault(id(value), len(arrays)) == len(arrays):
                arrays.append(value)
            return {"type": "array", "number": numbers[id(value)]}
        if is_dataclass(value):
            kept = (field.name for field in fields(value) if field.metadata.get("saved", True))
            kind, parts = names[type(value)], {name: getattr(value, name) for name in kept}
        else:
            kind, parts = _take_apart(value)
        return {"type": kind, "fields": {name: walk(part) for name, part in parts.items()}}

    return walk(root)


def decode(root: Any, read_array: Callable[[int], Any]) -> Any:
    arrays: dict[int, Any] = {}

    def walk(value: Any) -> Any:
        if isinstance(value, list):
            return [walk(item) for item in value]
        if not isinstance(value, dict):
            return value
        if value["type"] == "float":
            return float(value["value"])
        if value["type"] == "array":
            if (number := value["number"]) not in arrays:
                arrays[number] = read_array(number)
            return arrays[number]
        build = RECORDS.get(value["type"]) or _BUILDERS[value["type"]]
        return build(**{name: walk(part) for name, part in value["fields"].items()})

    return walk(root)


def _take_apart(value: Any) -> tuple[str, dict[str, Any]]:
    match value:
        case tuple():
            return "tuple", {"items": list(value)}
        case dict():
            held = value.copy()  # another thread may be adding to a cache
            return "dict", {"keys": list(held), "values": list(held.values())}
        case sparse.csr_array():
            parts = {"data": value.data, "indices": value.indices, "indptr": value.indptr}
            return "sparse", {**parts, "shape": value.shape}
        case pd.Categorical():
            return "categorical", {"codes": value.codes, "levels": value.categories.tolist()}
        case pd.DataFrame():
            return "table", {
                "index": value.index,
                "columns": {x: pd.Index(value[x]) for x in value},
            }
        case pd.RangeIndex():
            return "range", {
                "bounds": [value.start, value.stop, value.step],
                "name": _label(value.name),
            }
        case pd.MultiIndex():
            return "labels by level", {
                "levels": [value.get_level_values(k) for k in range(value.nlevels)]
            }
        case pd.Index():
            zone = getattr(value, "tz", None)
            plain = value.tz_convert(None) if zone else value
            is_array = isinstance(plain.dtype, np.dtype) and plain.dtype != object
            labels = plain.to_numpy() if is_array else [_label(x) for x in plain.tolist()]
            return "labels", {
                "labels": labels,
                "name": _label(value.name),
                "zone": zone and str(zone),
            }
    raise TypeError(f"A fit cannot hold a {type(value).__name__}.")


def _label(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float | str) else str(value)


def _labels(labels: Any, name: Any, zone: str | None) -> pd.Index:
    index = pd.Index(
        labels, name=name, dtype="str" if isinstance(labels, list) and not labels else None
    )
    return index.tz_localize("UTC").tz_convert(zone) if zone else index


_BUILDERS: dict[str, Callable[..., Any]] = {
    "tuple": lambda items: tuple(items),
    "dict": lambda keys, values: dict(zip(keys, values, strict=True)),
    "sparse": lambda data, indices, indptr, shape: sparse.csr_array((data, indices, indptr), shape),
    "categorical": lambda codes, levels: pd.Categorical.from_codes(codes, pd.Index(levels)),
    "table": lambda index, columns: pd.DataFrame({x: y.array for x, y in columns.items()}, index),
    "range": lambda bounds, name: pd.RangeIndex(*bounds, name=name),
    "labels by level": lambda levels: pd.MultiIndex.from_arrays(levels),
    "labels": _labels,
}
