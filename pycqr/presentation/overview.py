"""A fit in words: the repr, and the facts, tables and notes of the summary."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from pycqr.analysis import effects, evidence, models, shift, weighting
from pycqr.analysis.state import Census, State, sample
from pycqr.arrays import effective_size
from pycqr.estimation.weights import tempered
from pycqr.inference.effects import MOST_LEVELS
from pycqr.report import markup, numbers
from pycqr.report.summary import Summary

_METHODS = {
    "net": "network ensemble",
    "paper": "the paper's network",
    "linear": "exact linear quantiles",
}
_ERRORS = {"ker": "kernel sandwich", "nid": "local sandwich", "boot": "bootstrap"}
_FLAGS = {
    effects.POINT_MASS: (
        "many quantiles sit on a value that the response repeats, where standard errors do not hold"
    ),
    effects.ALIASED: "the source never varies this term apart from the others",
    effects.UNDEFINED: "the variable cannot be moved, or moving it leaves a transform's domain",
}
_SAMPLES = {"source": "Source rows", "target": "Target rows", "unlabeled": "Unlabelled rows"}


def brief(state: State) -> str:
    """Only what the fit already knows, so that printing it starts no work."""
    rows = ", ".join(f"{census.used:,} {role}" for role, census in state.census.items())
    facts = _model_facts(state) | {"Rows": rows, "Weights": _weights(state)}
    if state.settings.weighting != "none":
        if state.rows is None:
            size = shift.diagnostics(state).ess
        else:  # with known weights, the diagnostics would train a ratio for their AUC
            design = sample(state).source.weights
            size = effective_size(tempered(weighting.source_ratio(state), 1.0, design))
        facts["Effective size"] = _effective(state, size)
    return "\n".join([_title(state), *markup.fact_lines(facts)])


def summary(state: State, confidence: float, errors: str) -> Summary:
    """Built only from what a fit saved without its data keeps."""
    estimates = effects.parameters(state, state.levels, errors)
    table = effects.as_table(estimates, confidence)
    equality = None
    if 2 <= len(state.levels) <= effects.MOST_COMPARED_LEVELS and state.design.blocks:
        equality = effects.equality_table(estimates)
    samples = [
        (role, x.given, x.used, x.filled_in, x.clusters, x.has_design_weights)
        for role, x in state.census.items()
    ]
    found = shift.diagnostics(state)
    unsupported = float(shift.unsupported(state).rows.mean()) if state.has_target else np.nan
    facts = {
        **_model_facts(state),
        **{_SAMPLES[role]: _rows(census) for role, census in state.census.items()},
        "Weights": _weights(state),
        **dict(_shift_facts(state)),
        "Std errors": _errors(state, errors),
    }
    return Summary(
        title=_title(state),
        facts=facts,
        samples=pd.DataFrame(
            samples, columns=["sample", "given", "used", "filled_in", "clusters", "design_weights"]
        ),
        shift={
            "ess": found.ess,
            "auc": found.auc,
            "truncated": found.truncated,
            "unsupported": unsupported,
        },
        confidence=confidence,
        estimand="Coefficients" if state.settings.method == "linear" else "Average effects",
        effects=table,
        equality=equality,
        performance=evidence.performance(state, state.levels).copy(),
        notes=(*_reading_notes(state), *_cautions(state, table, equality)),
    )


def population(state: State) -> str:
    """Whom effects and held-out scores describe."""
    if weighting.can_estimate(state):
        return "the target"
    return "the weighted source" if _is_weighted(state) else "the source"


def _is_weighted(state: State) -> bool:
    return state.settings.weighting == "known" or state.census["source"].has_design_weights


def _title(state: State) -> str:
    title = "Quantile regression" + (" under covariate shift" if state.has_target else "")
    return title + ("" if state.recalibration is None else ", recalibrated")


def _model_facts(state: State) -> dict[str, str]:
    method = state.settings.method
    return {
        "Formula": state.design.formula.text,
        "Method": f"{method} ({_METHODS[method] if state.design.blocks else 'sample quantiles'})",
        "Levels": numbers.levels(state.levels),
    }


def _rows(census: Census) -> str:
    parts = [f"{census.used:,}"]
    if census.dropped:
        reasons = ", ".join(f"{count:,} with {why}" for why, count in census.dropped.items())
        parts = [f"{census.used:,} of {census.given:,} (dropped {reasons})"]
    if census.filled_in:
        parts.append(f"{census.filled_in:,} with missing covariates filled in")
    if census.clusters:
        parts.append(f"{census.clusters:,} clusters")
    if census.has_design_weights:
        parts.append("design weights")
    return "; ".join(parts)


def _weights(state: State) -> str:
    settings = state.settings
    if settings.weighting != "known":
        text = "design weights only" if _is_weighted(state) else "none"
        if state.has_target and not state.design.blocks:
            return f"{text}, as there are no covariates to match the target on"
        if settings.weighting == "none":
            return text + (" in training; inference is for the target" if state.has_target else "")
    column = f" ({state.columns['weights']})" if "weights" in state.columns else ""
    text = f"known{column}" if settings.weighting == "known" else "estimated density ratio"
    temper = models.temper(state)
    how = ["chosen by held-out risk"] if settings.temper == "auto" else []
    how += [] if temper else ["trained unweighted"]
    return f"{text}, temper {temper:g}" + (f" ({': '.join(how)})" if how else "")


def _effective(state: State, size: float) -> str:
    return f"{size:,.0f} rows ({size / state.census['source'].used:.0%} of the source)"


def _shift_facts(state: State) -> Iterator[tuple[str, str]]:
    found = shift.diagnostics(state)
    if state.has_target or _is_weighted(state):
        capped = f"; {numbers.share(found.truncated)} of weights truncated"
        yield "Effective size", _effective(state, found.ess) + (capped if found.truncated else "")
    if not weighting.can_estimate(state):
        return
    yield "Shift", f"AUC {found.auc:.2f} (0.5 is no shift, 1 no overlap)"
    gaps = found.balance[["smd_before", "smd_after"]].abs().fillna(0)
    before, after = (f"{gaps[x].max():.2f} ({gaps[x].idxmax()})" for x in gaps)
    yield "Balance", f"largest standardised difference {before}; weighted, {after}"
    beyond = shift.unsupported(state)
    text = "no target rows"
    if count := int(beyond.rows.sum()):
        text = f"{count:,} target row{'s' * (count > 1)} ({numbers.share(beyond.rows.mean())})"
    if causes := sorted(beyond.causes.items(), key=lambda cause: -cause[1]):
        text += ", outside the source in " + ", ".join(f"{x} ({n:,})" for x, n in causes[:8])
        text += f" and {len(causes) - 8} more" if len(causes) > 8 else ""
    yield "Unsupported", text


def _errors(state: State, errors: str) -> str:
    is_linear = state.settings.method == "linear"
    text = f"{_ERRORS[errors]} ({errors})" if is_linear else "cross-fitted, bias-corrected"
    return text + (", cluster-robust" if state.census["source"].clusters else "")


def _reading_notes(state: State) -> Iterator[str]:
    formula, whom = state.design.formula, population(state)
    if state.settings.method != "linear":
        units = "per unit of a number"
        kinds = {variable.kind for variable in state.design.variables.values()}
        units += ", per day of a date or duration" if kinds & {"date", "duration"} else ""
        units += ", or from a factor's first level" if "factor" in kinds else ""
        yield f"An effect is the change in the quantile {units}, averaged over {whom}."
    yield (
        f"Held-out scores are cross-fitted and describe {whom}. Coverage is the share of "
        "responses below the quantile, and should be near tau."
    )
    if [formula.response.strip("`")] != list(formula.response_variables):
        yield (
            f"The response is transformed: predictions, effects and losses are on the scale of "
            f"{formula.response}."
        )


def _cautions(state: State, table: pd.DataFrame, equality: pd.DataFrame | None) -> Iterator[str]:
    if state.recalibration is not None:
        yield (
            "The fit was recalibrated on labelled target rows. Its predictions follow them; the "
            "tables above still describe the source's model."
        )
    if state.settings.method != "linear":
        for name, variable in state.design.variables.items():
            if len(variable.levels) > MOST_LEVELS:
                yield (
                    f"{name} has {len(variable.levels):,} levels. The fit uses them all; effects "
                    f"are listed for the {MOST_LEVELS - 1} commonest, against the first."
                )
        if unsettled := models.network(state).unsettled:
            yield unsettled
    for flag in table["note"].unique():
        if flag:
            yield f"Marked '{flag}': {_FLAGS.get(flag, 'no standard error can be given')}."
    if equality is not None and not equality["df"].all():
        yield "Equality across levels is not tested for marked terms, nor jointly for very many."
