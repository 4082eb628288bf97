"""A fit in words: the repr, and the facts, tables and notes of the summary."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pycqr.fit.state import Fit
from pycqr.inference.estimates import (
    ALIASED,
    FEW_ROWS,
    MOST_COMPARED_TAUS,
    NOT_REACHED,
    POINT_MASS,
    UNDEFINED,
)
from pycqr.inference.representer import MOST_CONTRASTED_LEVELS
from pycqr.inputs.samples import RowCounts
from pycqr.questions.held_out_fit import performance
from pycqr.questions.long_tables import as_table, equality_table
from pycqr.questions.parameters import parameter_estimates, parameters_of
from pycqr.questions.shift_diagnostics import diagnostics, effective_rows, unsupported_share
from pycqr.report import markup, numbers
from pycqr.report.summary import Summary
from pycqr.report.tables import marginal, site_report
from pycqr.shift.balance import least_detectable_shift

_FLAGS = {
    POINT_MASS: (
        "many quantiles sit on a value that the response repeats, where standard errors do not hold"
    ),
    FEW_ROWS: "too few rows lie beyond this quantile, in the sample or in a factor's level",
    NOT_REACHED: "too many of these quantiles lie past the follow-up",
    ALIASED: "the source never varies this term apart from the others",
    UNDEFINED: "the variable cannot be moved, or moving it leaves a transform's domain",
}
_SAMPLES = {
    "source": "Source rows",
    "target": "Target rows",
    "unlabeled": "Unlabelled rows",
    "labelled": "Labelled rows",
}


def brief(fit: Fit) -> str:
    """Only what the fit already knows, so that printing it starts no work."""
    rows = ", ".join(f"{counts.used:,} {role}" for role, counts in fit.counts.items())
    facts = model_facts(fit) | {"Rows": rows, "Weights": _weights(fit)}
    if fit.settings.weighting != "none":
        facts["Effective size"] = _effective(fit, effective_rows(fit))
    return "\n".join([_title(fit), *markup.fact_lines(facts)])


def summary(fit: Fit, confidence: float, errors: str, by: Any = None) -> Summary:
    """Built only from what a fit saved without its data keeps."""
    estimates = parameter_estimates(fit, fit.taus, errors)
    table = as_table(estimates, confidence)
    equality = None
    if 2 <= len(fit.taus) <= MOST_COMPARED_TAUS and fit.design.covariate_blocks:
        equality = equality_table(estimates)
    samples = [
        (role, x.given, x.used, x.filled_in, x.clusters, x.has_design_weights)
        for role, x in fit.counts.items()
    ]
    shift = diagnostics(fit)
    unsupported = unsupported_share(fit) if "target" in fit.counts else np.nan
    facts = {
        **model_facts(fit),
        **dict(_stack_facts(fit)),
        **{_SAMPLES[role]: describe_rows(counts) for role, counts in fit.counts.items()},
        **dict(site_report.facts(fit)),
        **dict(marginal.facts(fit)),
        "Weights": _weights(fit),
        **dict(shift_facts(fit)),
        "Std errors": _errors(fit, errors),
    }
    tables = marginal.summary_tables(fit, confidence, by)
    return Summary(
        title=_title(fit),
        facts=facts,
        samples=pd.DataFrame(
            samples, columns=["sample", "given", "used", "filled_in", "clusters", "design_weights"]
        ),
        shift={
            "ess": shift.ess,
            "auc": shift.auc,
            "truncated": shift.truncated,
            "unsupported": unsupported,
        },
        confidence=confidence,
        estimand=parameters_of(fit).title,
        effects=table,
        equality=equality,
        performance=performance(fit).copy(),
        notes=(
            *marginal.notes(fit, tables),
            *_reading_notes(fit),
            *site_report.notes(fit),
            *_cautions(fit, table, equality),
        ),
        populations=tables,
    )


def population(fit: Fit) -> str:
    """Whom effects and held-out scores describe."""
    if _has_shift(fit):
        return "the target"
    return "the weighted source" if _is_weighted(fit) else "the source"


def too_few_to_tell(sources: int, targets: int) -> str:
    gap = least_detectable_shift(sources, targets)
    return f"; too few rows to tell a shift under {gap:.1f} standard deviations" * bool(gap > 0.35)


def _has_shift(fit: Fit) -> bool:
    return fit.has_target and bool(fit.design.matched_variables)


def _is_weighted(fit: Fit) -> bool:
    return fit.settings.weighting == "known" or fit.counts["source"].has_design_weights


def _title(fit: Fit) -> str:
    title = "Quantile regression" + (" under covariate shift" if fit.has_target else "")
    return title + (", recalibrated" if fit.recalibration or "labelled" in fit.counts else "")


def model_facts(fit: Fit) -> dict[str, str]:
    method = fit.settings.method
    description = fit.learner.description if fit.design.covariate_blocks else "sample quantiles"
    description += ", plus the offset" * bool(fit.design.offset)
    return {
        "Formula": fit.design.formula.text,
        "Method": f"{method} ({description})",
        "Levels": numbers.levels(fit.taus),
    }


def describe_rows(counts: RowCounts) -> str:
    parts = [f"{counts.used:,}"]
    if counts.dropped:
        reasons = ", ".join(f"{count:,} with {why}" for why, count in counts.dropped.items())
        parts = [f"{counts.used:,} of {counts.given:,} (dropped {reasons})"]
    if counts.filled_in:
        parts.append(f"{counts.filled_in:,} with missing covariates filled in")
    if counts.clusters:
        parts.append(f"{counts.clusters:,} clusters")
    if counts.survey:
        parts.append(f"{counts.survey}, with {counts.survey_df:,} degrees of freedom")
    if counts.repeat_groups:
        treated = "clustered and held out" if counts.clusters_repeats else "held out"
        parts.append(f"repeated or near-repeated, so {treated} in {counts.repeat_groups:,} groups")
    if counts.copies:
        parts.append(f"cells of a table with a total of {counts.counted:,.6g}")
    if counts.has_design_weights:
        parts.append("design weights")
    return "; ".join(parts)


def _weights(fit: Fit) -> str:
    settings = fit.settings
    if settings.weighting != "known":
        text = "design weights only" if _is_weighted(fit) else "none"
        if fit.has_target and not fit.design.matched_variables:
            return f"{text}, as there are no covariates to match the target on"
        if settings.weighting == "none":
            return text + (" in training; inference is for the target" if fit.has_target else "")
    column = f" ({fit.columns['weights']})" if "weights" in fit.columns else ""
    text = f"known{column}" if settings.weighting == "known" else "estimated density ratio"
    text = "raked to the target's margins" if fit.raked else text
    if settings.temper != "auto":
        return f"{text}, temper {fit.temper:g}" + ("" if fit.temper else " (trained unweighted)")
    log = fit.model.log
    if not fit.temper:
        why = (
            "they did not clearly help"
            if log.gain
            else "the shift is too broad or the sample too small to gain"
        )
        return f"{text}, temper 0 (trained unweighted: {why})"
    if not log.gain:  # a fit of format 1
        return f"{text}, temper {fit.temper:g} (chosen by held-out loss)"
    gain, error = log.gain
    return f"{text}, temper {fit.temper:.2g}; held-out loss {gain:.1%} lower (error {error:.1%})"


def _stack_facts(fit: Fit) -> Iterator[tuple[str, str]]:
    if shares := sorted(fit.model.log.shares.items(), key=lambda part: -part[1]):
        yield "Stack", ", ".join(f"{name} {share:.0%}" for name, share in shares)
    if gain := fit.model.neighbour_gain:
        yield "Neighbours", f"predictions use the source's own rows; held-out loss {gain:.0%} lower"
    if np.isfinite(fit.settings.bounds).any():
        origin = "" if fit.settings.are_bounds_given else ", as in every source row"
        yield "Bounds", "{:g} to {:g}".format(*fit.settings.bounds) + origin


def _effective(fit: Fit, size: float) -> str:
    return f"{size:,.0f} rows ({size / fit.counts['source'].used:.0%} of the source)"


def shift_facts(fit: Fit) -> Iterator[tuple[str, str]]:
    shift = diagnostics(fit)
    if fit.has_target or _is_weighted(fit):
        capped = f"; {numbers.share(shift.truncated)} of weights truncated"
        yield "Effective size", _effective(fit, shift.ess) + (capped if shift.truncated else "")
    if not _has_shift(fit) or fit.raked or shift.balance.empty:
        return
    yield (
        "Shift",
        f"AUC {shift.auc:.2f} (0.5 is no shift, 1 no overlap)"
        + too_few_to_tell(fit.counts["source"].size, fit.counts["target"].size),
    )
    gaps = shift.balance[["smd_before", "smd_after"]].abs().fillna(0)
    before, after = (f"{gaps[x].max():.2f} ({gaps[x].idxmax()})" for x in gaps)
    yield "Balance", f"largest standardised difference {before}; weighted, {after}"
    text = "no target rows"
    if count := shift.unsupported:
        text = f"{count:,} target row{'s' * (count > 1)} ({numbers.share(unsupported_share(fit))})"
    if causes := sorted(shift.causes.items(), key=lambda cause: -cause[1]):
        text += ", outside the source in " + ", ".join(f"{x} ({n:,})" for x, n in causes[:8])
        text += f" and {len(causes) - 8} more" if len(causes) > 8 else ""
    yield "Unsupported", text


def _errors(fit: Fit, errors: str) -> str:
    text = parameters_of(fit).describe_errors(errors)
    counts = fit.counts["source"]
    if sites := fit.design.sites:
        return f"{text}, clustered by {sites.noun}"
    if counts.survey:
        return f"{text}, under the survey's design"
    if counts.clusters_repeats:
        return f"{text}, with repeated rows clustered"
    return text + (", cluster-robust" if counts.clusters else "")


def _reading_notes(fit: Fit) -> Iterator[str]:
    formula, whom = fit.design.formula, population(fit)
    if not parameters_of(fit).are_coefficients:
        units = "per unit of a number"
        kinds = {variable.kind for variable in fit.design.variables.values()}
        units += ", per day of a date or duration" if kinds & {"date", "duration"} else ""
        units += ", or from a factor's first level" if "factor" in kinds else ""
        yield f"An effect is the change in the quantile {units}, averaged over {whom}."
    if fit.model.neighbour_gain:
        yield (
            "Predictions, intervals and held-out scores include the correction from neighbours. "
            "Effects and population answers come from the smooth part of the model."
        )
    yield (
        f"Held-out scores are cross-fitted and describe {whom}. Coverage is the share of "
        "responses below the quantile, and should be near tau."
    )
    if offset := fit.design.offset:
        yield (
            f"Every quantile includes {offset.text}. It has no coefficient, and an effect includes "
            "it only through a covariate that it also reads."
        )
        if "target" in fit.counts and not fit.design.is_offset_matched:
            yield "The source is not reweighted to the target's offset, which is taken as exact."
    if [formula.response.strip("`")] != list(formula.response_variables) and not formula.censoring:
        yield (
            f"The response is transformed: predictions, effects and losses are on the scale of "
            f"{formula.response}."
        )


def _cautions(fit: Fit, table: pd.DataFrame, equality: pd.DataFrame | None) -> Iterator[str]:
    if fit.recalibration is not None:
        is_weighted = "labelled" in fit.counts and fit.counts["labelled"].has_design_weights
        yield (
            "The fit was recalibrated on labelled target rows, with "
            f"{'their design' if is_weighted else 'equal'} weights. Its predictions follow them; "
            "the tables above still describe the source's model."
        )
    if not parameters_of(fit).are_coefficients:
        for name, variable in fit.design.variables.items():
            if len(variable.levels) > MOST_CONTRASTED_LEVELS:
                yield (
                    f"{name} has {len(variable.levels):,} levels. The fit uses them all; effects "
                    f"are listed for the {MOST_CONTRASTED_LEVELS - 1} commonest, against the first."
                )
    if unsettled := fit.model.log.unsettled:
        yield unsettled.message
    for flag in table["note"].unique():
        if flag:
            yield f"Marked '{flag}': {_FLAGS.get(flag, 'no standard error can be given')}."
    if equality is not None and not equality["df"].all():
        yield "Equality across levels is not tested for marked terms, nor jointly for very many."
