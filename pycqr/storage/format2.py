"""Read format 2, by turning its description into format 3's. Format 2 will never change.

Each field that it lacked gets the value under which the fit answers as it did when it was saved.
"""

from typing import Any

import pandas as pd

from pycqr.fit.state import Fit
from pycqr.questions.row_weights import by_source_row

Node = dict[str, Any]

_NO_LINES: Node = {"lines": [], "mean": 0.0}
_NO_STRETCH = {"log_down": _NO_LINES, "log_up": _NO_LINES, "ends": [], "excess": 0.0}


def convert(fit: Node) -> Node:
    """The description is changed in place."""
    fit["design"]["withheld"] = []
    fit["settings"] |= {"are_bounds_given": False, "given_temper": None}
    for _, counts in fit["counts"]:
        counts |= {"clusters_repeats": False, "without_group": 0}
    for margin in (fit["ratio"]["raked"] or {}).get("margins", ()):
        margin["cuts"] = []
    model = fit["model"] or {}
    if blend := (model.get("process") or model).get("blend"):
        blend["correction"] = None
    _convert_answers(fit["answers"], is_all_there_is=not fit["samples"])
    return fit


def weights_of_training(fit: Fit) -> dict[str, pd.Series]:
    """What `weights` meant in formats 1 and 2, as a stored answer."""
    return {"weights": by_source_row(fit, fit.training_weights)}


def _convert_answers(answers: Node, is_all_there_is: bool) -> None:
    answers |= {"arm_supports": [], "stretch": _NO_STRETCH}
    if support := answers["support"]:
        support |= {"ratio_limit": None, "absent_levels": []}
    if is_all_there_is and not answers["precision"]:  # format 1 had none
        answers["precision"] = {"typical": None, "thin_levels": []}
    if precision := answers["precision"]:
        precision["is_whole"] = False
        if typical := precision["typical"]:
            typical |= {"allows_for_bias": False, "shared_bias": 0.0, "shrinkage": 0.0}
    if shares := answers["shares"]:
        shares.pop("heaviest", None)  # one row's weight
    for stored in answers["estimates"]:
        stored["estimates"]["ladder"] = None
