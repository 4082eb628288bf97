"""Format 3: a whole fit as a description of plain values and arrays, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from pycqr.common.fields import TEXT, maybe, pairs, refuse_unknown_parts, require, unknown_part
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.design.specification import Design, Encoded
from pycqr.errors import InputError
from pycqr.fit.keeping import StoredEstimates
from pycqr.fit.overlap import arm_supports, support
from pycqr.fit.smooth import smooth
from pycqr.fit.state import Fit, RatioFit, ratio_to
from pycqr.inference.conformal_form import RECALIBRATION_FORM
from pycqr.models.offset import inner_model
from pycqr.models.paper_learner import PaperModel
from pycqr.models.registry import LEARNERS
from pycqr.questions.counterfactual import Gap
from pycqr.shift.ratio_form import read_ratio, write_ratio
from pycqr.shift.ratios import AbsentRatio
from pycqr.storage.answers_form import read_answers, write_answers
from pycqr.storage.design_form import COUNTS, DESIGN, SETTINGS
from pycqr.storage.rows_form import samples_field
from pycqr.storage.withholding import refuse_thin_labelled, withheld

Saved = RatioFit | Gap  # a `Fit` is a `RatioFit` too

_PARTS = "design settings counts columns ratio model recalibration answers samples"
_NEEDED_WITHOUT_ROWS = {"calibration", "shares", "diagnostics", "performance"}


def describe(saved: Saved, with_rows: bool) -> dict[str, Any]:
    fit = saved.fit if isinstance(saved, Gap) else saved
    if names := [type(x).__name__ for x in fit.settings.learners]:
        raise InputError(
            f"A file holds no code, so it cannot hold {listing(names)} from `learners`. Use "
            "pickle, which keeps the rows too, or bring that model's predictions with offset()."
        )
    if not with_rows:
        refuse_thin_labelled(fit)
    if isinstance(fit, Fit) and fit.has_rows and not with_rows:
        fit = withheld(smooth(fit))
    answers, columns = dict(fit.stored), dict(fit.columns)
    if isinstance(saved, Gap):
        columns["group"] = saved.group
        parts = {name: getattr(saved, x) for name, x in Gap.KEPT.items()}
        answers |= {name: (StoredEstimates("", x),) for name, x in parts.items() if x}
    model, recalibration = (fit.model, fit.recalibration) if isinstance(fit, Fit) else (None, None)
    rows_form = samples_field(fit.design, fit.settings.bounds)
    return {
        "design": DESIGN.write(fit.design),
        "settings": SETTINGS.write(fit.settings),
        "counts": COUNTS.write(fit.counts),
        "columns": pairs(TEXT).write(columns),
        "ratio": write_ratio(fit.ratio, with_rows),
        "model": maybe(fit.learner.model_form).write(model),
        "recalibration": maybe(RECALIBRATION_FORM).write(recalibration),
        "answers": write_answers(answers),
        "samples": rows_form.write(fit.samples) if with_rows else None,
    }


def build(node: dict[str, Any]) -> Saved:
    """Raises `ValueError`, or whatever a malformed part leads to, if the parts do not fit."""
    refuse_unknown_parts(node, _PARTS.split())
    refuse_unknown_parts(node["ratio"], ("known", "estimate", "raked"))
    design, settings = DESIGN.read(node["design"], {}), SETTINGS.read(node["settings"], {})
    if settings.method not in LEARNERS:
        raise unknown_part(settings.method)
    samples = maybe(samples_field(design, settings.bounds)).read(node["samples"], {})
    untrained = (
        ratio_to(samples.population("target"), samples, settings) if samples else AbsentRatio()
    )
    counts, columns = COUNTS.read(node["counts"], {}), pairs(TEXT).read(node["columns"], {})
    ratio, answers = (
        read_ratio(node["ratio"], untrained),
        read_answers(node["answers"], bool(samples)),
    )
    group = columns.pop("group", None)
    of_gap = {x: answers.pop(name)[0].estimates for name, x in Gap.KEPT.items() if name in answers}
    stage_one = RatioFit(design, settings, counts, columns, ratio, samples, answers)
    if samples:
        _require_row_counts(stage_one, node["ratio"])
    else:
        require(answers.keys() >= _NEEDED_WITHOUT_ROWS, "it holds neither rows nor answers")
    _try_ratios(stage_one, has_estimate=node["ratio"]["estimate"] is not None)
    if not node["model"]:
        return stage_one
    model = stage_one.learner.model_form.read(node["model"], {})
    recalibration = maybe(RECALIBRATION_FORM).read(node["recalibration"], {})
    fit = stage_one.with_model(model.with_training(samples and stage_one.training), recalibration)
    _try_model(fit)
    return Gap(fit, group, **of_gap) if group else fit


def _require_row_counts(fit: RatioFit, ratio: dict[str, Any]) -> None:
    samples, estimate, known = fit.samples, ratio["estimate"] or {}, ratio["known"] or {}
    per_row: dict[str, list[Any]] = {
        "source": [fit.source, samples.folds, samples.source.labels, samples.source.positions],
        "target": [fit.target, samples.target and samples.target.positions, estimate.get("target")],
    }
    per_row["source"] += [
        estimate.get("source"),
        known.get("values"),
        fit.raked and fit.raked.values,
    ]
    for role, parts_of_role in per_row.items():
        sizes = {len(x) for x in parts_of_role if x is not None}
        wanted = {fit.counts[role].size} if role in fit.counts else set()
        require(sizes == wanted, f"its arrays disagree on the {role}'s rows")


def _try_ratios(fit: RatioFit, has_estimate: bool) -> None:
    """Running a model on made-up rows shows that all its arrays fit the design."""
    rows = _made_up_rows(fit.design)
    if has_estimate:
        assert fit.ratio.estimate is not None
        replace(fit.ratio.estimate.model, slope=1.0).log_ratio(rows.ratio_x)
    for known in (support.stored(fit), *(arm_supports.stored(fit) or {}).values()):
        if known and known.ratio_limit:
            known.ratio_limit.model.log_ratio(rows.ratio_x)


def _try_model(fit: Fit) -> None:
    rows, model = _made_up_rows(fit.design), fit.model
    require(model.quantiles(rows, fit.taus).shape == (2, len(fit.taus)), "its model is damaged")
    if isinstance(inner := inner_model(model), PaperModel) and inner.process.value:
        model.curves(rows)


def _made_up_rows(design: Design) -> Population:
    """Each number's median, with each factor's first level and then its last."""
    blocks = {
        label: block.column.categorical(np.array([0, len(block.column.levels) - 1]))
        if block.is_factor
        else np.tile(block.fill, (2, 1))
        for label, block in design.blocks.items()
    }
    return Population.of(design, Encoded(2, {}, blocks))
