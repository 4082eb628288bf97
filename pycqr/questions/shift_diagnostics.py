"""How a population differs from the source, and how far weighting repairs it."""

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, effective_size, thinned
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.fit import overlap
from pycqr.fit.arms import Arm, arms
from pycqr.fit.final_weights import population_weights
from pycqr.fit.keeping import ArmDiagnostics, Diagnostics
from pycqr.fit.state import Fit
from pycqr.shift.balance import area_under_curve, moments

_MOST_ROWS = 200_000
_COLUMNS = ["source", "weighted", "target", "smd_before", "smd_after"]


@memoised
def diagnostics(whole: Fit, arm: Arm | None) -> Diagnostics:
    """Of the source against the target, or of one arm against the population."""
    fit = arm.fit if arm else whole
    source, target, ratio = fit.source, fit.target, fit.ratio
    weights, scaling = ratio.training_weights(source, 1.0), ratio.normaliser
    truncated = 0.0 if ratio.raw is None else np.mean(ratio.raw / scaling.before > scaling.cap)
    auc = 0.5 if target else np.nan
    if target and (logs := ratio.estimate):
        assert logs.source is not None and logs.target is not None
        own, other = thinned(len(source), _MOST_ROWS), thinned(len(target), _MOST_ROWS)
        auc = area_under_curve(
            logs.source[own], source.weights[own], logs.target[other], target.weights[other]
        )
    if fit.raked:
        auc = area_under_curve(fit.raked.raw, source.weights, fit.raked.raw, fit.population.weights)
    beyond = overlap.unsupported(fit, target) if target else None
    return Diagnostics(
        effective_size(weights),
        auc,
        float(truncated),
        _final_balance(whole, arm),
        int(beyond.rows.sum()) if beyond else 0,
        beyond.causes if beyond else {},
    )


@memoised
def of_arms(fit: Fit) -> ArmDiagnostics:
    """Each arm against the population."""
    rows, tables = [], []
    for arm in arms(fit):
        found = diagnostics(fit, arm)
        gaps = found.balance[["smd_before", "smd_after"]].abs().max().fillna(0)
        sizes = {"arm": arm.label, "nobs": int(arm.members.sum()), "ess": found.ess}
        rows.append({**sizes, "auc": found.auc, **gaps, "unsupported": arm.unsupported.rows.mean()})
        tables.append(found.balance.reset_index().assign(arm=arm.label))
    balance = pd.concat(tables, ignore_index=True)[["arm", "variable", *_COLUMNS]]
    return ArmDiagnostics(pd.DataFrame(rows), balance)


def _final_balance(fit: Fit, arm: Arm | None) -> pd.DataFrame:
    """Under the weights that population answers use."""
    if (arm or fit.target) and fit.design.blocks:
        rows, names = fit.source[fit.training.held_rows], list(fit.design.variables)
        start = rows.weights * (arm.members[fit.training.held_rows] if arm else 1)
        weights = population_weights(fit, arm).weights[:, 0]
        return balance_table(rows, start, weights, fit.population, names)
    names = [x.variable for x in fit.raked.margins] if fit.raked else []
    return balance_table(
        fit.source, fit.source.weights, fit.population.weights, fit.population, names
    )


def balance_table(
    source: Population, start: Floats, weights: Floats, target: Population, names: list[str]
) -> pd.DataFrame:
    """Means under `start` and `weights`, and their differences from the target's in pooled
    standard deviations."""
    rows = {}
    for name in (x for x in names if x != source.design.treatment):
        values, aimed = source.encoded.table[name], target.encoded.table[name]
        sides = (values, start), (values, weights), (aimed, target.weights)
        flagged = any(is_missing(x).any() for x in (values, aimed))
        found = [_means(name, x, side_weights, flagged) for x, side_weights in sides]
        for label in found[0]:
            (before, variance), (after, _), (aim, aim_variance) = (x[label] for x in found)
            spread = np.sqrt((variance + aim_variance) / 2) or np.inf
            rows[label] = before, after, aim, (aim - before) / spread, (aim - after) / spread
    table = pd.DataFrame(list(rows.values()), list(rows), _COLUMNS, dtype=float)
    return table.rename_axis("variable")


def _means(
    name: str, values: Values, weights: Floats, flagged: bool
) -> dict[str, tuple[float, float]]:
    if isinstance(values, pd.Categorical):
        codes = values.codes.astype(np.intp) + 1
        shares = np.bincount(codes, weights, len(values.categories) + 1)[1:] / weights.sum()
        found = {
            f"{name}[{x}]": (p, p * max(1 - p, 0))
            for x, p in zip(values.categories, shares, strict=True)
        }
    else:
        found = {name: moments(values, weights)}
    if flagged:
        found[f"{name}[missing]"] = moments(is_missing(values) * 1.0, weights)
    return found
