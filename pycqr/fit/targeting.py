"""Attach a target to a source: the one way by which `cqr`, `retarget` and `decompose` get one."""

from dataclasses import replace
from typing import Any

import numpy as np

from pycqr.common.memo import Memo
from pycqr.common.settings import Settings
from pycqr.design.frames import as_frame, snapshot
from pycqr.design.margins import Margins
from pycqr.design.specification import Design
from pycqr.errors import InputError
from pycqr.fit.arms import check_arms
from pycqr.fit.imbalance import check_balance
from pycqr.fit.offset_matching import with_offset_settled
from pycqr.fit.overlap import check_overlap
from pycqr.fit.smooth import settled
from pycqr.fit.state import Fit, RatioFit, ratio_to
from pycqr.inputs import arguments
from pycqr.inputs.call import Call, named_columns, require_target_rows
from pycqr.inputs.known_weights import require_ratio
from pycqr.inputs.surveys import Survey
from pycqr.inputs.target import for_margins, read_target, with_folds
from pycqr.models.registry import LEARNERS
from pycqr.shift.raking import rake
from pycqr.shift.ratios import KnownRatio, Ratio
from pycqr.shift.weights import Normaliser

_ROLES = ("source", "target", "unlabeled")


def attach_target(call: Call, target: Any, target_weights: Any, target_counts: Any) -> RatioFit:
    """Read the target, deal the folds, find the ratio, and refuse or warn where it cannot serve.

    `target` is a frame, margins or `None`.
    """
    of_target = {"target_weights": target_weights, "target_counts": target_counts}
    require_target_rows(target, **of_target)
    margins = target if isinstance(target, Margins) else None
    settings = for_margins(call.settings) if margins else call.settings
    counts, columns, sample, frame = dict(call.counts), dict(call.columns), None, None
    if not (target is None or margins):
        frame = snapshot(as_frame(target, "target"))
        columns |= named_columns(of_target, frame)
        sample, counts["target"] = read_target(
            call.samples.source.population,
            settings,
            columns,
            target if isinstance(target, Survey) else frame,
            target_weights,
            target_counts,
        )
    samples = replace(call.samples, target=sample, frames=Memo(call.samples.frames, target=frame))
    samples, counts["source"] = with_folds(samples, counts["source"], settings, bool(margins))
    counts = {role: counts[role] for role in _ROLES if role in counts}

    def stage_one(design: Design) -> RatioFit:
        rows = samples.under(design)
        ratio = _ratio(replace(call, settings=settings, samples=rows), margins)
        return RatioFit(design, settings, counts, columns, ratio, rows)

    fit = with_offset_settled(samples.source.population, stage_one)
    check_overlap(fit)
    check_arms(fit)
    check_balance(fit)
    return fit


def retargeted(fit: Fit, target: Any, weights: Any, target_weights: Any, target_counts: Any) -> Fit:
    """The fit for another target. What was trained without the ratio is kept."""
    source = replace(fit.samples.source, population=fit.source.bounded(fit.settings.bounds))
    of_old_target = "target", "labelled", "weights", "target_weights", "target_counts"
    call = Call(
        _reweighted(fit, weights),
        replace(fit.samples, source=source, labelled=None),
        {role: x for role, x in fit.counts.items() if role not in of_old_target},
        {name: x for name, x in fit.columns.items() if name not in of_old_target},
    )
    target = target if isinstance(target, Margins | Survey) else as_frame(target, "target")
    begun = attach_target(call, target, target_weights, target_counts)
    # Other folds mean other members, so nothing that was trained can be kept.
    return settled(
        begun.train(fit.model if np.array_equal(begun.samples.folds, fit.samples.folds) else None)
    )


def _ratio(call: Call, margins: Margins | None) -> Ratio:
    samples, settings = call.samples, call.settings
    source, target = samples.source.population, samples.population("target")
    if margins:
        return rake(source, margins, None if settings.truncate == "auto" else settings.truncate)
    estimated = ratio_to(target, samples, settings)
    if call.known_weights is None:
        return estimated
    if target and settings.given_temper is None:
        require_ratio(call.known_weights, source, target)
    unit = float(call.known_weights.max())
    values = call.known_weights / unit
    usual = LEARNERS[settings.method].ratio_recipe.known_cap(len(source))
    cap = usual if settings.truncate == "auto" else settings.truncate
    scaling = Normaliser.learn(values, source.weights, cap)
    return KnownRatio(values, unit, scaling, estimated, call.weight_function)


def _reweighted(fit: Fit, weights: Any) -> Settings:
    """The settings that `cqr` would have chosen for the new target."""
    settings = fit.settings
    if weights is None and settings.weighting == "known":
        raise InputError(
            "The fit's known `weights` are a ratio to its own target. For another, say whether to "
            "estimate a new one: `weights` is 'pretrain' or 'none'."
        )
    usual = settings.weighting if fit.has_target else "pretrain"
    if (
        arguments.choice(usual if weights is None else weights, "weights", ["pretrain", "none"])
        == "none"
    ):
        return replace(settings, weighting="none", temper=0.0)
    if settings.weighting == "pretrain" and not (fit.raked and settings.temper == 1):
        return settings
    temper: Any = "auto" if fit.learner.chooses_temper else 1.0
    temper = temper if settings.given_temper is None else settings.given_temper
    return replace(settings, weighting="pretrain", temper=temper)
