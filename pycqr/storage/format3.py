"""Format 3: a whole fit as a description of plain values and arrays, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from pycqr.common.fields import TEXT, maybe, pairs, refuse_unknown_parts, require
from pycqr.design.population import Population
from pycqr.design.specification import Design, Encoded
from pycqr.fit.state import Fit, ratio_to
from pycqr.models.paper_learner import PaperModel
from pycqr.models.registry import LEARNERS
from pycqr.shift.ratios import AbsentRatio
from pycqr.storage import model_form
from pycqr.storage.answers_form import RECALIBRATION, STORED
from pycqr.storage.design_form import COUNTS, DESIGN, SETTINGS
from pycqr.storage.rows_form import samples_field
from pycqr.storage.withholding import without_rows

_PARTS = "design settings counts columns ratio model recalibration answers samples"


def describe(fit: Fit, with_rows: bool) -> dict[str, Any]:
    if not with_rows:
        fit = without_rows(fit)
    return {
        "design": DESIGN.write(fit.design),
        "settings": SETTINGS.write(fit.settings),
        "counts": COUNTS.write(fit.counts),
        "columns": pairs(TEXT).write(fit.columns),
        "ratio": model_form.write_ratio(fit.ratio, with_rows),
        "model": fit.trained and model_form.write_model(fit.trained),
        "recalibration": maybe(RECALIBRATION).write(fit.recalibration),
        "answers": STORED.write(fit.stored),
        "samples": samples_field(fit.design, fit.settings.bounds).write(fit.samples)
        if with_rows
        else None,
    }


def build(node: dict[str, Any]) -> Fit:
    """Raises `ValueError`, or whatever a malformed part leads to, if the parts do not fit."""
    refuse_unknown_parts(node, _PARTS.split())
    refuse_unknown_parts(node["ratio"], ("known", "estimate", "raked"))
    design, settings = DESIGN.read(node["design"], {}), SETTINGS.read(node["settings"], {})
    require(settings.method in LEARNERS, "its method is unknown")
    samples = maybe(samples_field(design, settings.bounds)).read(node["samples"], {})
    target = samples and samples.population("target")
    fit = Fit(
        design,
        settings,
        COUNTS.read(node["counts"], {}),
        pairs(TEXT).read(node["columns"], {}),
        model_form.read_ratio(
            node["ratio"], ratio_to(target, samples, settings) if samples else AbsentRatio()
        ),
        None,
        samples,
        maybe(RECALIBRATION).read(node["recalibration"], {}),
        STORED.read(node["answers"], {}),
    )
    if node["model"]:
        fit = replace(fit, trained=model_form.read_model(node["model"], samples and fit.training))
    _require_row_counts(fit, node["ratio"])
    _try_models(fit, has_estimate=node["ratio"]["estimate"] is not None)
    return fit


def _require_row_counts(fit: Fit, ratio: dict[str, Any]) -> None:
    if (samples := fit.kept_samples) is None:
        stored = fit.stored
        parts = stored.calibration, stored.shares, stored.diagnostics, stored.performance
        require(all(x is not None for x in parts), "it holds neither rows nor answers")
        return
    estimate, known, source = ratio["estimate"] or {}, ratio["known"] or {}, samples.source
    per_row: dict[str, list[Any]] = {
        "source": [fit.source, samples.folds, source.labels, source.positions],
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


def _try_models(fit: Fit, has_estimate: bool) -> None:
    """Running the models on made-up rows shows that all their arrays fit the design."""
    rows = _made_up_rows(fit.design)
    if has_estimate:
        assert fit.ratio.estimate is not None
        replace(fit.ratio.estimate.model, slope=1.0).log_ratio(rows.x)
    for known in (fit.stored.support, *fit.stored.arm_supports.values()):
        if known and known.ratio_limit:
            known.ratio_limit.model.log_ratio(rows.x)
    if model := fit.trained:
        require(model.quantiles(rows, fit.taus).shape == (2, len(fit.taus)), "its model is damaged")
        if isinstance(model, PaperModel) and model.process.value:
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
