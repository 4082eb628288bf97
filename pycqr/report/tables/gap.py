"""A decomposition's tables, summary and plots, from the estimates that its fit stores."""

import numpy as np
import pandas as pd

from pycqr.fit.state import Fit
from pycqr.inference.estimates import Estimates
from pycqr.inputs import arguments
from pycqr.questions import answers
from pycqr.questions.counterfactual import CURVES, PARTS, REMAINDER, SHARES
from pycqr.questions.long_tables import as_table
from pycqr.report import numbers
from pycqr.report.markup import Page, Table
from pycqr.report.summary import Report, curves_table
from pycqr.report.tables import marginal, overview
from pycqr.report.tables.records import CurvesData

_MOST_COLUMNS = 9  # levels across a printed table


def parts(fit: Fit, confidence: float) -> pd.DataFrame:
    return marginal.banded(_stored(fit, PARTS), confidence).rename(columns={"term": "part"})


def curves(fit: Fit, confidence: float) -> pd.DataFrame:
    table = marginal.banded(_stored(fit, CURVES), confidence)
    return table.rename(columns={"term": "group"}).drop(columns="p_value")


def contributions(fit: Fit, confidence: float) -> pd.DataFrame:
    found, whole = _stored(fit, SHARES), _stored(fit, PARTS)
    composition = np.where(np.abs(whole.values[1]) > 2 * whole.errors[1], whole.values[1], np.nan)
    table = as_table(found, confidence).rename(columns={"term": "variable"})
    return table.assign(share=(found.values / composition).ravel(), note=table.pop("note"))


def summary(fit: Fit, confidence: float) -> Report:
    reference, _, other = _stored(fit, CURVES).terms
    facts = overview.model_facts(fit) | {
        "Gap": f"{other} minus {reference}, by {fit.columns['group']}",
        "Reference rows": overview.describe_rows(fit.counts["source"]),
        "Other rows": overview.describe_rows(fit.counts["target"]),
    }
    if count := fit.counts["target"].without_group:
        facts["Neither group"] = f"{count:,} (dropped, with a missing {fit.columns['group']})"
    facts |= dict(overview.shift_facts(fit))
    tables = [
        curves_table("Parts of the gap", parts(fit, confidence), confidence),
        _shares_table(_stored(fit, SHARES)),
    ]
    notes = [
        _meaning(fit),
        "A band holds all the levels of its part at once.",
        "Contributions come from a regression on each variable and its square. The remainder is "
        "what that leaves of the composition.",
    ]
    if answers.diagnostics(fit).unsupported > 0.01 * fit.counts["target"].size:
        notes.append(
            "For the unsupported rows the counterfactual is an extrapolation, and the limits "
            "are wider for it."
        )
    return Report(Page("Decomposition of a gap in quantiles", facts, tables, notes))


def plot_data(fit: Fit, kind: str, confidence: float) -> CurvesData:
    kinds = {"parts": parts, "contributions": contributions, "quantiles": curves}
    table = kinds[arguments.choice(kind, "kind", list(kinds))](fit, confidence)
    (reference, _, other), response = _stored(fit, CURVES).terms, fit.design.formula.response
    is_gap = kind != "quantiles"
    label = f"{response}: {other} minus {reference}" if is_gap else f"Quantile of {response}"
    return marginal.curves_data(table, confidence, label, _meaning(fit), is_gap)


def _stored(fit: Fit, estimand: str) -> Estimates:
    found = fit.stored.find_estimates(estimand, fit.taus, "")
    assert found is not None
    return found


def _meaning(fit: Fit) -> str:
    reference, _, other = _stored(fit, CURVES).terms
    return (
        f"The counterfactual has the covariates of {other}, and the response of {reference} given "
        f"them. Composition is its gap from {reference}; structure is the rest."
    )


def _shares_table(found: Estimates) -> Table:
    shown = np.unique(np.linspace(0, len(found.taus) - 1, _MOST_COLUMNS).round().astype(int))
    errors = found.errors[np.array(found.terms) != REMAINDER]
    typical = float(np.nanmax(errors, initial=0))
    rows = [
        [term, *numbers.measured(values[shown], 10 * typical)]
        for term, values in zip(found.terms, found.values, strict=True)
    ]
    header = ["variable", *(numbers.level(found.taus[a]) for a in shown)]
    return Table("Contributions to the composition, by tau", header, rows)
