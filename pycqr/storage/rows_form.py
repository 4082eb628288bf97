"""Format 3: the rows, which only `include_data=True` writes."""

from dataclasses import replace
from datetime import timedelta, timezone
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.common.fields import (
    FLAG,
    INTEGER,
    LABEL,
    Field,
    Sizes,
    added,
    array,
    items,
    maybe,
    pairs,
    record,
    require,
)
from pycqr.design.population import Population
from pycqr.design.schema import Column, Unseen, Values
from pycqr.design.specification import Design, Encoded
from pycqr.inference.survey_variance import (
    Projection,
    Replicates,
    Stage,
    SurveyRows,
    SurveyVariance,
)
from pycqr.inputs.samples import Sample, Samples
from pycqr.response.censoring import Censoring
from pycqr.response.observed import Response

_UNSEEN = pairs(record(Unseen, rows=array("b", "rows"), levels=items(LABEL)))
_BY_ROW, _BY_STRATUM = array("f", "rows"), array("f", "strata")
_STAGE = record(Stage, units=array("i"), strata=array("i"), sizes=_BY_STRATUM, scales=_BY_STRATUM)
_PROJECTION = record(
    Projection,
    outer=_BY_ROW,
    inner=_BY_ROW,
    basis=array("f", "rows", "columns"),
    cells=maybe(array("i", "rows")),
)
_REPLICATES = record(
    Replicates,
    factors=array("f", "rows", "replicates"),
    scales=array("f", "replicates"),
    is_centred=FLAG,
    df=INTEGER,
)
_VARIANCE = record(
    SurveyVariance,
    rows=INTEGER,
    stages=items(_STAGE),
    projections=items(_PROJECTION),
    replicates=maybe(_REPLICATES),
)
_CENSORING = record(
    Censoring,
    side=INTEGER,
    rows=array("b", "rows"),
    completed=_BY_ROW,
    horizons=_BY_ROW,
    weights=_BY_ROW,
)
_SURVEY = record(SurveyRows, variance=_VARIANCE, positions=array("i"))


def samples_field(design: Design, bounds: tuple[float, float]) -> Field:
    def build(
        encoded: Encoded,
        design_weights: Floats | None,
        clusters: Ints | None,
        responses: Any,
        places: Floats | None = None,
        survey: SurveyRows | None = None,
        censoring: Censoring | None = None,
    ) -> Population:
        rows = Population.of(design, replace(encoded, places=places)).sampled(
            clusters=clusters, survey=survey
        )
        rows = rows if design_weights is None else rows.sampled(weights=design_weights)
        return (
            rows
            if responses is None
            else replace(rows, known_response=Response(responses, bounds, censoring))
        )

    def parts(rows: Population) -> SimpleNamespace:
        return SimpleNamespace(
            encoded=rows.encoded,
            design_weights=rows.weights if np.ptp(rows.weights) else None,
            clusters=rows.sampling.clusters,
            responses=rows.known_response and rows.response.values,
            places=rows.encoded.places,
            survey=rows.sampling.survey,
            censoring=rows.known_response and rows.response.censoring,
        )

    population = record(
        build,
        encoded=Field(_write_encoded, partial(_read_encoded, design)),
        design_weights=maybe(array("f", "rows")),
        clusters=maybe(array("i", "rows")),
        responses=maybe(array("f", "rows")),
        censoring=added(maybe(_CENSORING)),
        survey=added(maybe(_SURVEY)),
        places=added(maybe(array("f", "rows"))),
    ).then(parts, lambda rows: rows)
    sample = record(Sample, population=population, labels=maybe(INDEX), positions=maybe(array("i")))
    others = dict.fromkeys(("target", "unlabeled", "labelled"), maybe(sample))
    return record(
        Samples,
        source=sample,
        folds=array("i", "rows"),
        fine_folds=maybe(array("i", "rows")),
        **others,
    )


def _write_encoded(encoded: Encoded) -> dict[str, Any]:
    """A factor is written as its codes. A block that is a bare column is not written twice."""

    def plain(values: Values) -> Any:
        return values.codes if isinstance(values, pd.Categorical) else values

    table = encoded.table
    return {
        "rows": len(encoded),
        "unseen": _UNSEEN.write(encoded.unseen),
        "variables": [[name, plain(x)] for name, x in table.items()],
        "blocks": [[k, None if x is table.get(k) else plain(x)] for k, x in encoded.blocks.items()],
    }


def _read_encoded(design: Design, node: Any, sizes: Sizes) -> Encoded:
    def values(column: Column, saved: Any) -> Values:
        require(len(saved) == node["rows"], "its arrays disagree on the rows")
        if column.kind != "factor":
            return array("f").read(saved, {})
        require(((saved >= -1) & (saved < len(column.levels))).all(), "a factor's code is unknown")
        return column.categorical(saved)

    sizes["rows"], variables, blocks = node["rows"], dict(node["variables"]), dict(node["blocks"])
    table = {name: values(column, variables[name]) for name, column in design.variables.items()}
    evaluated = {
        label: table[label] if blocks[label] is None else values(block.column, blocks[label])
        for label, block in design.blocks.items()
    }
    return Encoded(node["rows"], table, evaluated, _UNSEEN.read(node["unseen"], {}))


def _write_index(index: pd.Index) -> dict[str, Any]:
    if isinstance(index, pd.MultiIndex):
        return {"levels": [_write_index(index.get_level_values(k)) for k in range(index.nlevels)]}
    if isinstance(index, pd.RangeIndex):
        return {"name": _label(index.name), "range": [index.start, index.stop, index.step]}
    zone = getattr(index, "tz", None)
    plain = index.tz_convert(None) if zone else index
    is_array = isinstance(plain.dtype, np.dtype) and plain.dtype != object
    labels = plain.to_numpy() if is_array else [_label(x) for x in plain.tolist()]
    return {"name": _label(index.name), "labels": labels, "zone": zone and _zone(zone)}


def _zone(zone: Any) -> str | float:
    """Its IANA name, or its fixed offset in seconds. Any other zone's instants are kept in UTC."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    return offset.total_seconds() if (offset := zone.utcoffset(None)) else "UTC"


def _label(value: Any) -> Any:
    return value if value is None or isinstance(value, int | float | str) else str(value)


def _read_index(node: Any, sizes: Sizes) -> pd.Index:
    if "levels" in node:
        return pd.MultiIndex.from_arrays([_read_index(x, sizes) for x in node["levels"]])
    if "range" in node:
        return pd.RangeIndex(*node["range"], name=node["name"])
    index, zone = pd.Index(node["labels"], name=node["name"]), node["zone"]
    if not zone:
        return index
    zone = zone if isinstance(zone, str) else timezone(timedelta(seconds=zone))
    return index.tz_localize("UTC").tz_convert(zone)


INDEX = Field(_write_index, _read_index)
