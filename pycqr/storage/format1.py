"""Read format 1, by turning its description into format 2's. Format 1 will never change.

Its description is a tree of `{"type": ..., "fields": ...}`, whose root holds the results that
had been computed before saving, under keys such as `"effects (0.1, 0.9) 'ker'"`.
"""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from pycqr.inference.checking import Shares
from pycqr.inference.sampling import SamplingDesign

Node = dict[str, Any]
_OPEN = [-np.inf, np.inf]
_UNSTACKED: Node = {"shares": [], "gain": []}
_PLAIN_ROWS = {"repeat_groups": 0, "counted": 0.0, "copies": 0}
_CHECKED_TAUS = np.array([0.1, 0.5, 0.9])


def convert(root: Node, read_array: Callable[[int], Any]) -> tuple[Node, dict[str, pd.Series]]:
    """The description, and the values for each row that only format 1 kept without the data."""
    state = _untagged(root, read_array)
    settings, results, census = state["settings"], state["results"], state["census"]
    taus = settings["levels"].tolist()
    description = {
        "design": _design(state["design"]),
        "settings": {**settings, "taus": taus, "missing": state["missing"], "bounds": _OPEN},
        "counts": [
            [role, {**x, **_PLAIN_ROWS, "dropped": _pairs(x["dropped"])}]
            for role, x in census.items()
        ],
        "columns": _pairs(state["columns"]),
        "ratio": _ratio(state),
        "model": _model(settings, results),
        "recalibration": state["recalibration"] and _recalibration(state["recalibration"]),
        "answers": _answers(results, taus),
        "samples": state["rows"] and _samples(state["rows"], census),
    }
    return description, {} if state["rows"] else _per_row(results, census)


def _untagged(node: Any, read_array: Callable[[int], Any]) -> Any:
    if isinstance(node, list):
        return [_untagged(x, read_array) for x in node]
    if not isinstance(node, dict):
        return node
    if node["type"] in ("float", "array"):
        return float(node["value"]) if "value" in node else read_array(node["number"])
    fields = {name: _untagged(x, read_array) for name, x in node["fields"].items()}
    match node["type"]:
        case "tuple":
            return fields["items"]
        case "dict":
            return dict(zip(fields["keys"], fields["values"], strict=True))
        case "categorical":
            return fields["codes"]
        case "range":
            return {"name": fields["name"], "range": fields["bounds"]}
        case "labels":
            return {**fields, "zone": fields["zone"] and _zone(fields["zone"])}
        case "table":
            columns = {name: x["labels"] for name, x in fields["columns"].items()}
            return {**columns, "variable": fields["index"].get("labels", [])}
    return fields


def _zone(name: str) -> str:
    """Format 1 wrote any zone's repr, from which only these can be built again."""
    return name if name in available_timezones() or re.fullmatch(r"UTC[-+\d:]+", name) else "UTC"


def _pairs(mapping: Node) -> list[Any]:
    return list(mapping.items())


def _tree(value: Any) -> Any:
    if isinstance(value, dict):
        return {"pairs": [[key, _tree(x)] for key, x in value.items()]}
    return [_tree(x) for x in value] if isinstance(value, list) else value


def _design(design: Node) -> Node:
    formula = design["formula"]
    if "uses" in formula:
        formula = {**formula, "kind": "r", "uses": _pairs(formula["uses"])}
    else:
        formula = {**formula, "kind": "python", "state": _tree(formula["state"])}
    variables, blocks = _pairs(design["variables"]), _pairs(design["blocks"])
    return {
        "formula": formula,
        "variables": variables,
        "blocks": blocks,
        "terms": design["terms"],
        "treatment": None,
    }


def _scaling(scaling: Node) -> Node:
    return {**scaling, "factor_sizes": scaling["levels"], "warps": []}


def _stack(stack: Node) -> Node:
    shape = {**stack["architecture"], "factor_sizes": stack["architecture"]["levels"]}
    return {**stack, "architecture": shape, "parameters": _pairs(stack["parameters"])}


def _ratio(state: Node) -> Node:
    results, rows = state["results"], state["rows"] or {}
    estimate, logs = results.get("ratio"), state["row_results"].get("stage one", {})
    if estimate:
        model = estimate["model"]
        model = {**model, "scaling": _scaling(model["scaling"]), "stack": _stack(model["stack"])}
        per_row = {"source": logs.get("source"), "target": logs.get("target")}
        estimate = {**estimate, "model": model, **per_row}
    known = None
    if state["settings"]["weighting"] == "known":
        values, unit = rows.get("known_weights"), results["weight unit"]
        known = {"values": values, "unit": unit, "scaling": results["normaliser"]}
    return {"known": known, "estimate": estimate, "raked": None}


def _network(fit: Node) -> Node:
    model, steps = fit["model"], re.search(r"after ([\d,]+) steps", fit["unsettled"])
    mapping = {**model["mapping"], "extent": model["mapping"]["reach"]}
    mapping |= {"bounds": _OPEN, "warp": None, "span": _OPEN}
    ensemble = {
        "kind": "networks",
        **model,
        "scaling": _scaling(model["scaling"]),
        "mapping": mapping,
        "head": {**model["head"], "taus": model["head"]["levels"]},
        "stacks": [_stack(x) for x in model["stacks"]],
    }
    unsettled = {"diverged": not steps, "steps": int(steps[1].replace(",", "")) if steps else 0}
    log = {**fit, **_UNSTACKED, "unsettled": unsettled if fit["unsettled"] else None}
    general = [{"name": "networks", "fit": ensemble, "share": 1.0}]
    parts = {"general": general, "anchor": None, "focused": [], "region": None}
    return {"blend": {"mapping": mapping, "taus": model["head"]["levels"], **parts}, "log": log}


def _model(settings: Node, results: Node) -> Node | None:
    if "network" in results:
        network = _network(results["network"])
        if settings["method"] == "net":
            return {"kind": "network", **network}
        process = _network(results["process"]) if "process" in results else None
        single = network["blend"]["general"][0]["fit"]
        return {"kind": "paper", "network": single, "process": process, "log": network["log"]}
    lines = [
        line
        for _, fit in _cached(results, "linear")
        for line in zip(fit["levels"].tolist(), fit["coefficients"].T, strict=True)
    ]
    log = {"temper": settings["temper"], "histories": [], "unsettled": None, **_UNSTACKED}
    return {"kind": "linear", "lines": lines, "log": log} if lines else None


def _cached(results: Node, name: str) -> Iterator[tuple[str, Any]]:
    """The results under this name, each with the text of its last argument."""
    return ((key.split(" ")[-1], x) for key, x in results.items() if key.split(" ")[0] == name)


def _scores(values: Any, weights: Any) -> Node:
    order = np.argsort(values)
    return {"values": values[order], "mass": np.broadcast_to(weights, len(order))[order].cumsum()}


def _recalibration(saved: Node) -> Node:
    return {**saved, "lows": _scores(saved["lows"], 1.0), "highs": _scores(saved["highs"], 1.0)}


def _estimates(results: Node) -> Iterator[Node]:
    for estimand in ("coefficients", "effects"):
        for errors, saved in _cached(results, estimand):
            taus, across = saved["levels"].tolist(), np.moveaxis(saved["across"], 0, 2)
            are_parameters = estimand == "coefficients" or "network" in results
            within = results.get(f"covariance {tuple(taus)} {errors}") if are_parameters else None
            parts = {"across": across, "within": within, "whole": None}
            covariance = {"variances": np.diagonal(across).T, **parts}
            estimates = {**saved, "taus": taus, "covariance": covariance, "first_slope": 0}
            yield {"estimand": estimand, "errors": literal_eval(errors), "estimates": estimates}


def _answers(results: Node, taus: list[float]) -> Node:
    calibration, scores = results.get("calibration"), results.get("scores")
    if calibration:
        both = {"values": calibration["scores"], "mass": calibration["mass"]}
        # One side alone was not calibrated. Without signed scores, two sides' width is safe.
        lower, upper = (
            _scores(sign * scores["drawn"], scores["weights"]) if scores else both
            for sign in (-1, 1)
        )
        calibration = {**calibration, "both": both, "lower": lower, "upper": upper}
    shares = scores and Shares.count(
        _CHECKED_TAUS, scores["drawn"], SamplingDesign(scores["weights"], scores["clusters"])
    )
    shift, beyond = results.get("shift"), results.get("unsupported", {"rows": [], "causes": {}})
    outside = {"unsupported": int(np.sum(beyond["rows"])), "causes": _pairs(beyond["causes"])}
    ranges = [[name, np.array(ends)] for name, ends in results.get("ranges", {}).items()]
    tables = [
        pd.DataFrame({**x, "variable": 0, "arm": "", "confidence": float(confidence)}).assign(
            band_low=np.nan, band_high=np.nan
        )
        for confidence, x in _cached(results, "population")
    ]
    return {
        "support": {"ranges": ranges, "cloud": None} if "ranges" in results else None,
        "calibration": calibration,
        "precision": None,
        "shares": shares and dict(vars(shares)),
        "diagnostics": shift and {**shift, **outside},
        "performance": results.get(f"performance {tuple(taus)}"),
        "estimates": list(_estimates(results)),
        "population": {k: x.to_numpy() for k, x in pd.concat(tables).items()} if tables else None,
        "arms": None,
        "comparisons": [
            ["exact" if name == "None" else name, x] for name, x in _cached(results, "comparison")
        ],
    }


def _samples(data: Node, census: Node) -> Node:
    def sample(role: str) -> Node | None:
        if not (rows := data[role]):
            return None
        encoded = rows["encoded"]
        parts = {"variables": _pairs(encoded["table"]), "blocks": _pairs(encoded["blocks"])}
        return {
            "population": {
                **rows,
                "encoded": {**encoded, **parts, "unseen": []},
                "responses": rows["y"],
            },
            "labels": data.get(f"{role}_index"),
            "positions": census.get(role, {}).get("positions"),
        }

    roles = ("source", "target", "unlabeled", "labelled")
    return {"folds": data["folds"], "fine_folds": None, **{role: sample(role) for role in roles}}


def _per_row(results: Node, census: Node) -> dict[str, pd.Series]:
    def used(role: str) -> pd.Index:
        index, positions = pd.RangeIndex(census[role]["given"]), census[role]["positions"]
        return index if positions is None else index[positions]

    by_row = {"weights": pd.Series(results["weights"], used("source"), name="weight")}
    if "unsupported" in results:
        flags = pd.Series(results["unsupported"]["rows"], used("target"), name="unsupported")
        by_row["unsupported"] = flags.reindex(range(census["target"]["given"]), fill_value=False)
    return by_row
