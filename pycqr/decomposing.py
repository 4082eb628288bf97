"""`decompose`: how much of the gap between two groups is composition."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.api import caller_scope, cqr
from pycqr.common.arrays import Flags
from pycqr.common.memo import Memo
from pycqr.common.settings import Control
from pycqr.decomposition import Decomposition
from pycqr.design.formulas import Formula
from pycqr.design.frames import as_frame, snapshot
from pycqr.design.schema import factorize
from pycqr.design.specification import Design, read_response
from pycqr.errors import InputError
from pycqr.fit.site_clusters import sites_lie_in_clusters
from pycqr.fit.state import Fit
from pycqr.fit.two_samples import Units
from pycqr.inputs import arguments
from pycqr.inputs.call import design_columns, read_formula
from pycqr.inputs.samples import Sample
from pycqr.inputs.selection import Selection
from pycqr.inputs.surveys import Survey
from pycqr.inputs.two_groups import TwoGroups
from pycqr.models.follow_up import followed_up
from pycqr.models.registry import LEARNERS
from pycqr.questions.counterfactual import decomposed
from pycqr.response.observed import Response
from pycqr.result import state_of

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
        The rows of both groups, or a `survey` of them.
    group
        The column that tells the two apart.
    reference
        The reference group. By default, the first level.
    tau
        The levels.
    **options
        As in `cqr`, such as `method`, `survey_weights` and `cluster`. A cluster may have rows in
        both groups.

    Examples
    --------
    >>> births = pycqr.datasets.load("births").source
    >>> gap = pycqr.decompose("weight ~ weeks + mother_age", births, "sex", method="linear")
    >>> parts = gap.table()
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
    reserved = {**per_row, "group": group, **{x: options.get(x) for x in ("site", "period")}}
    parsed = read_formula(formula, frame, reserved | design_columns(data), caller_scope(), True)
    if not parsed.uses:
        raise InputError("A decomposition needs covariates, whose composition may differ.")
    groups = TwoGroups.read(parsed, frame, group, reference, options.get("missing"))
    for name, given in per_row.items():
        if given is not None and not isinstance(given, str):
            frame[f".{name}"], per_row[name] = (
                arguments.per_row(given, name, frame, "data"),
                f".{name}",
            )
    design = replace(data, frame=frame) if isinstance(data, Survey) else None
    weights = design.weights if design and design.weights is not None else per_row["survey_weights"]
    left_out = _left_out(parsed, frame, groups, weights, options)
    is_kept = ~np.any(list(left_out.values()), axis=0)
    reference_rows, other = frame[groups.is_reference], frame[groups.is_other & is_kept]
    if other.empty:
        raise InputError(f"Every row of the group {groups.labels[1]!r} misses a value.")
    control = options.get("control") or Control()
    if isinstance(control, Control):  # no part of a decomposition uses neighbours
        options["control"] = replace(control, neighbours=False)
    language: Any = parsed
    source = design.subset(groups.is_reference) if design else reference_rows
    target = design.subset(groups.is_other & is_kept) if design else other
    of_target = {"target": target, "target_weights": per_row["survey_weights"]}
    fit = state_of(cqr(language, source, tau=tau, **of_target, **per_row, **options))
    if fit.design.sites and sites_lie_in_clusters(fit.source):
        raise InputError(
            "A decomposition with `site` or `period` takes no clusters that hold them whole."
        )

    assert fit.samples.target is not None
    reference_rows, other = (
        rows if sample.positions is None else rows.iloc[sample.positions]
        for rows, sample in ((reference_rows, fit.samples.source), (other, fit.samples.target))
    )
    clusters = None
    if cluster := per_row["cluster"]:
        codes = pd.factorize(
            factorize(cluster, pd.concat([reference_rows[cluster], other[cluster]]))[0]
        )[0]
        clusters = codes[: len(reference_rows)], codes[len(reference_rows) :]
    fit = _with_other_group(
        fit, read_response(fit.design, other, "data")[1], frame, groups, left_out
    )
    return Decomposition(decomposed(fit, groups, Units.of(fit, clusters)))


def _left_out(
    formula: Formula, frame: pd.DataFrame, groups: TwoGroups, weights: Any, options: dict[str, Any]
) -> dict[str, Flags]:
    """The rows to drop from the other group, by reason, as `cqr` drops them from the reference.

    It would keep them all as its target, and the two groups would then be selected differently.
    """
    left_out = {"a missing response": groups.lacks_response}
    learner = LEARNERS[arguments.choice(options.get("method", "net"), "method", list(LEARNERS))]
    if (options.get("missing") or learner.default_missing) == "drop":
        rows = Selection(frame, "data")
        rows.attach(survey_weights=weights)
        rows.keep_columns(formula, with_response=False)
        rows.drop(groups.lacks_response | ~(groups.is_reference | groups.is_other), "gaps")
        rows.drop_unweighted()
        encoded, is_incomplete = Design.learn(formula, rows.frame)[1], np.zeros(len(frame), bool)
        formula.forget()
        used = slice(None) if rows.positions is None else rows.positions
        is_incomplete[used] = encoded.missing(encoded.blocks)
        left_out["missing covariates"] = is_incomplete
    return left_out


def _with_other_group(
    fit: Fit, response: Response, frame: pd.DataFrame, groups: TwoGroups, left_out: dict[str, Flags]
) -> Fit:
    """With its responses, and a count of its rows that the fit was never given."""
    sample, counts, is_other = fit.samples.target, fit.counts["target"], groups.is_other
    assert sample is not None
    dropped = {why: int(rows[is_other].sum()) for why, rows in left_out.items()}
    kept = np.flatnonzero(~np.any(list(left_out.values()), axis=0)[is_other])
    positions = kept if sample.positions is None else kept[sample.positions]
    sample = Sample(
        followed_up(replace(sample.population, known_response=response)),
        frame.index[is_other],
        positions,
    )
    counts = replace(
        counts,
        given=int(is_other.sum()),
        dropped=dict(Counter(dropped) + Counter(counts.dropped)),
        censored=int(response.censoring.rows.sum()) if response.censoring else None,
        without_group=int((~(is_other | groups.is_reference)).sum()),
    )
    frames = Memo(fit.samples.frames, target=snapshot(frame[is_other]))
    samples = replace(fit.samples, target=sample, frames=frames)
    return fit.on(samples, counts={**fit.counts, "target": counts})
