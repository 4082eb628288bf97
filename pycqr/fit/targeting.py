"""A fit for another target, from the parts of a fit that do not depend on its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from pycqr.common.memo import Memo
from pycqr.design.frames import as_frame, snapshot
from pycqr.design.margins import Margins
from pycqr.errors import InputError
from pycqr.fit.arms import check_arms
from pycqr.fit.imbalance import check_balance
from pycqr.fit.overlap import check_overlap
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.inputs.call import (
    Call,
    for_margins,
    named_columns,
    read_target,
    require_target_rows,
    with_folds,
)


def retargeted(fit: Fit, target: Any, weights: Any, **of_target: Any) -> Fit:
    """`of_target` holds `target_weights` and `target_counts`."""
    samples, settings = fit.samples, fit.settings
    if weights is None and settings.weighting == "known":
        raise InputError(
            "The fit's known `weights` are a ratio to its own target. For another, say whether to "
            "estimate a new one: `weights` is 'pretrain' or 'none'."
        )
    usual = settings.weighting if fit.has_target else "pretrain"
    weighting = arguments.choice(
        usual if weights is None else weights, "weights", ["pretrain", "none"]
    )
    if weighting == "none":
        settings = replace(settings, weighting="none", temper=0.0)
    elif settings.weighting != "pretrain" or (fit.raked and settings.temper == 1):
        temper: Any = "auto" if fit.learner.chooses_temper else 1.0
        temper = temper if settings.given_temper is None else settings.given_temper
        settings = replace(settings, weighting="pretrain", temper=temper)

    counts = {role: x for role, x in fit.counts.items() if role not in ("target", "labelled")}
    columns = {name: x for name, x in fit.columns.items() if name not in ("weights", *of_target)}
    margins, frames, sample = None, Memo(samples.frames), None
    if isinstance(target, Margins):
        require_target_rows(None, **of_target)
        margins, settings = target, for_margins(settings)
    else:
        frames["target"] = frame = snapshot(as_frame(target, "target"))
        columns |= named_columns(of_target, frame)
        given = of_target["target_weights"], of_target["target_counts"]
        sample, counts["target"] = read_target(fit.source, settings, columns, frame, *given)
    source = replace(samples.source, population=fit.source.bounded(settings.bounds))
    samples = replace(samples, source=source, target=sample, labelled=None, frames=frames)
    samples, counts["source"] = with_folds(samples, counts["source"], settings, bool(margins))
    begun = Fit.begin(Call(settings, samples, counts, columns, None, None, margins))
    check_overlap(begun)
    check_arms(begun)
    check_balance(begun)
    # Other folds mean other members, so nothing that was trained can be kept.
    return begun.train(fit.model if np.array_equal(samples.folds, fit.samples.folds) else None)
