"""`decompose`: how much of the gap between two groups is composition."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.api import caller_scope, cqr
from pycqr.common.arrays import Flags
from pycqr.design.frames import as_frame
from pycqr.design.schema import factorize
from pycqr.design.specification import read_response
from pycqr.errors import InputError
from pycqr.estimands.decomposition import decomposed
from pycqr.estimands.fit import Fit
from pycqr.inputs import arguments
from pycqr.inputs.call import read_formula
from pycqr.inputs.two_groups import TwoGroups
from pycqr.results.decomposition import Decomposition

_DECILES = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_SET_HERE = ("target", "target_weights", "target_counts", "unlabeled", "treatment")


def decompose(
    formula: str,
    data: Any,
    group: str,
    *,
    reference: Any = None,
    tau: ArrayLike = _DECILES,
    **options: Any,
) -> Decomposition:
    """Split the gap between two groups' quantiles into composition and structure.

    The counterfactual population has the other group's covariates, and the reference group's law
    of the response given them. Composition is its quantile minus the reference's, and structure
    is the other group's minus its.

    Parameters
    ----------
    formula
        The response and the covariates, without the group.
    data
        The rows of both groups.
    group
        The column that tells the two apart.
    reference
        The reference group. By default, the first level.
    tau
        The levels.
    **options
        As in `cqr`, such as `method`, `survey_weights` and `cluster`. A cluster may have rows in
        both groups.
    """
    frame = as_frame(data, "data")
    if not isinstance(group, str):
        raise InputError(f"`group` must be a column's name, not a {type(group).__name__}.")
    if taken := [name for name in _SET_HERE if options.get(name) is not None]:
        raise InputError(f"A decomposition takes no `{taken[0]}`: its target is the other group.")
    if str(options.get("weights")) not in ("None", "none", "pretrain"):
        raise InputError(
            "A decomposition estimates its own ratio. Give design weights as `survey_weights`."
        )
    per_row = {name: options.pop(name, None) for name in ("survey_weights", "cluster")}
    parsed = read_formula(formula, frame, {**per_row, "group": group}, caller_scope(), True)
    if not parsed.uses:
        raise InputError("A decomposition needs covariates, whose composition may differ.")
    groups = TwoGroups.read(parsed, frame, group, reference, options.get("missing"))
    for name, given in per_row.items():
        if given is not None and not isinstance(given, str):
            frame[f".{name}"], per_row[name] = (
                arguments.per_row(given, name, frame, "data"),
                f".{name}",
            )
    own, other = frame[groups.is_reference], frame[groups.is_other & ~groups.lacks_response]
    language: Any = parsed
    aimed = {"target": other, "target_weights": per_row["survey_weights"]}
    fit = cqr(language, own, tau=tau, **aimed, **per_row, **options)._fit

    assert fit.samples.target is not None
    own, other = (
        rows if sample.positions is None else rows.iloc[sample.positions]
        for rows, sample in ((own, fit.samples.source), (other, fit.samples.target))
    )
    clusters = None
    if cluster := per_row["cluster"]:
        codes = pd.factorize(factorize(cluster, pd.concat([own[cluster], other[cluster]]))[0])[0]
        clusters = codes[: len(own)], codes[len(own) :]
    fit.columns["group"] = group
    y = read_response(parsed, other, "data")
    fit = _with_dropped(fit, frame.index[groups.is_other], groups.lacks_response[groups.is_other])
    return Decomposition(decomposed(fit, y, groups.labels, clusters))


def _with_dropped(fit: Fit, labels: pd.Index, lacks_response: Flags) -> Fit:
    """Count the other group's rows without a response, which the fit was never given."""
    sample, counts = fit.samples.target, fit.counts["target"]
    if not (sample and lacks_response.any()):
        return fit
    kept = np.flatnonzero(~lacks_response)
    positions = kept if sample.positions is None else kept[sample.positions]
    samples = replace(fit.samples, target=replace(sample, labels=labels, positions=positions))
    dropped = {"a missing response": int(lacks_response.sum()), **counts.dropped}
    counts = replace(counts, given=len(labels), dropped=dropped)
    return replace(fit, kept_samples=samples, counts={**fit.counts, "target": counts})
