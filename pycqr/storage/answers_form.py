"""The saved form of a fit's answers: each under its name, as its question declares it."""

from collections.abc import Mapping
from typing import Any

from pycqr.common.fields import refuse_unknown_parts, unknown_part
from pycqr.fit.keeping import DECLARED, STORED_ESTIMATES_FORM, KeptEstimates
from pycqr.questions.counterfactual import Gap

# Releases up to 0.2.1 expect these in every file. Any later answer is written only if there is one.
_ALWAYS: dict[str, Any] = {
    **dict.fromkeys(("support", "calibration", "precision", "shares", "diagnostics")),
    **dict.fromkeys(("performance", "population", "arms")),
    "comparisons": [],
}


def write_answers(answers: Mapping[str, Any]) -> dict[str, Any]:
    """Estimates share one list. What no question declares, such as each row's weight, stays out."""
    node: dict[str, Any] = {**_ALWAYS, "estimates": []}
    for name, answer in answers.items():
        if _holds_estimates(name):
            written = STORED_ESTIMATES_FORM.write(answer)
            node["estimates"] += [{"estimand": name, **x} for x in written]
        elif name in DECLARED:
            node[name] = DECLARED[name].form.write(answer)
    return node


def read_answers(node: dict[str, Any], can_compute: bool) -> dict[str, Any]:
    """An empty list stands for no answer in a file that can compute one."""
    refuse_unknown_parts(node, ["estimates", *DECLARED])
    answers = {
        name: question.form.read(node[name], {})
        for name, question in DECLARED.items()
        if node.get(name) is not None and not (can_compute and node[name] == [])
    }
    for stored in node["estimates"]:
        if not _holds_estimates(name := stored.pop("estimand")):
            raise unknown_part(name)
        answers[name] = answers.get(name, ()) + STORED_ESTIMATES_FORM.read([stored], {})
    return answers


def _holds_estimates(name: str) -> bool:
    return name in Gap.KEPT or isinstance(DECLARED.get(name), KeptEstimates)
