"""A decomposition's summary and plots."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from pycqr.inference.estimates import Estimates
from pycqr.inputs import arguments
from pycqr.questions.contributions import REMAINDER
from pycqr.questions.counterfactual import Gap
from pycqr.questions.shift_diagnostics import diagnostics
from pycqr.report import numbers
from pycqr.report.markup import Page, Table
from pycqr.report.summary import Report, curves_table
from pycqr.report.tables import marginal, overview
from pycqr.report.tables.records import CurvesData
from pycqr.shift.support import is_material

_MOST_COLUMNS = 9  # levels across a printed table


def gap_summary(gap: Gap, confidence: float) -> Report:
    fit, (reference, other) = gap.fit, gap.labels
    facts = overview.model_facts(fit) | {
        "Gap": f"{other} minus {reference}, by {gap.group}",
        "Reference rows": overview.describe_rows(fit.counts["source"]),
        "Other rows": overview.describe_rows(fit.counts["target"]),
    }
    if count := fit.counts["target"].without_group:
        facts["Neither group"] = f"{count:,} (dropped, with a missing {gap.group})"
    facts |= dict(overview.shift_facts(fit))
    tables = [
        curves_table("Parts of the gap", gap.parts_table(confidence), confidence),
        _shares_table(gap.contributions, "composition"),
        *([_shares_table(gap.structure, "structure")] if gap.structure else []),
    ]
    notes = [
        _meaning(gap),
        "A band holds all the levels of its part at once.",
        "Contributions come from a regression on each variable and its square. The remainder is "
        "what that leaves of the composition.",
    ]
    if gap.structure:
        notes.append(
            "In the structure, a number's contribution depends on where its zero lies, and "
            "the remainder holds the intercepts' difference."
        )
    if is_material(diagnostics(fit).unsupported, fit.counts["target"].size):
        notes.append(
            "For the unsupported rows the counterfactual is an extrapolation, and the limits "
            "are wider for it."
        )
    return Report(Page("Decomposition of a gap in quantiles", facts, tables, notes))


def gap_plot_data(gap: Gap, kind: str, confidence: float) -> CurvesData:
    kinds: dict[str, Callable[[float], pd.DataFrame]] = {
        "parts": gap.parts_table,
        "contributions": gap.contributions_table,
        "structure": partial(gap.contributions_table, part="structure"),
        "quantiles": gap.quantiles_table,
    }
    table = kinds[arguments.choice(kind, "kind", list(kinds))](confidence)
    (reference, other), response = gap.labels, gap.fit.design.formula.response
    is_gap = kind != "quantiles"
    label = f"{response}: {other} minus {reference}" if is_gap else f"Quantile of {response}"
    return marginal.curves_data(table, confidence, label, _meaning(gap), is_gap)


def _meaning(gap: Gap) -> str:
    reference, other = gap.labels
    return (
        f"The counterfactual has the covariates of {other}, and the response of {reference} given "
        f"them. Composition is its gap from {reference}; structure is the rest."
    )


def _shares_table(contributions: Estimates, part: str) -> Table:
    shown = np.unique(
        np.linspace(0, len(contributions.taus) - 1, _MOST_COLUMNS).round().astype(int)
    )
    errors = contributions.errors[np.array(contributions.terms) != REMAINDER]
    typical = float(np.nanmax(errors, initial=0))
    rows = [
        [term, *numbers.measured(values[shown], 10 * typical)]
        for term, values in zip(contributions.terms, contributions.values, strict=True)
    ]
    header = ["variable", *(numbers.level(contributions.taus[a]) for a in shown)]
    return Table(f"Contributions to the {part}, by tau", header, rows)
