"""How a population differs from the source, and how far weighting repairs it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.common.arrays import effective_size, thinned
from pycqr.common.fields import INTEGER, NUMBER, pairs, record, table
from pycqr.fit import overlap
from pycqr.fit.arms import Arm, arms
from pycqr.fit.final_weights import population_weights
from pycqr.fit.keeping import kept
from pycqr.fit.state import RatioFit
from pycqr.shift.balance import BALANCE_COLUMNS, area_under_curve, balance_table

_MOST_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Diagnostics:
    ess: float
    auc: float
    truncated: float
    balance: pd.DataFrame
    unsupported: int  # target rows
    causes: dict[str, int]  # each variable at fault, and in how many of them


@dataclass(frozen=True, eq=False)
class ArmDiagnostics:
    overlap: pd.DataFrame  # a row for each arm
    balance: pd.DataFrame  # and for each variable in it


_MEANS = " ".join(BALANCE_COLUMNS)
_FORM = record(
    Diagnostics,
    ess=NUMBER,
    auc=NUMBER,
    truncated=NUMBER,
    balance=table(f"variable {_MEANS}", texts="variable").then(
        lambda x: x.reset_index(), lambda x: x.set_index("variable")
    ),
    unsupported=INTEGER,
    causes=pairs(INTEGER),
)
_ARMS_FORM = record(
    ArmDiagnostics,
    overlap=table("arm nobs ess auc smd_before smd_after unsupported", "arm", whole="nobs"),
    balance=table(f"arm variable {_MEANS}", texts="arm variable"),
)


@kept("diagnostics", _FORM)
def diagnostics(fit: RatioFit) -> Diagnostics:
    return _diagnostics(fit, None)


def effective_rows(fit: RatioFit) -> float:
    """As in `diagnostics`, which for known weights would train a ratio to find their AUC."""
    stored = diagnostics.stored(fit)
    return stored.ess if stored else effective_size(fit.ratio.training_weights(fit.source, 1.0))


def unsupported_share(fit: RatioFit) -> float:
    return 0.0 if fit.raked else diagnostics(fit).unsupported / fit.counts["target"].size


def _diagnostics(whole: RatioFit, arm: Arm | None) -> Diagnostics:
    """Of the source against the target, or of one arm against the population."""
    fit = arm.fit if arm else whole
    source, target, ratio = fit.source, fit.target, fit.ratio
    weights, scaling = ratio.training_weights(source, 1.0), ratio.normaliser
    truncated = 0.0 if ratio.raw is None else np.mean(ratio.raw / scaling.before > scaling.cap)
    auc = 0.5 if target else np.nan
    if target and (logs := ratio.estimate):
        assert logs.source is not None and logs.target is not None
        of_source, of_target = thinned(len(source), _MOST_ROWS), thinned(len(target), _MOST_ROWS)
        auc = area_under_curve(
            logs.source[of_source],
            source.weights[of_source],
            logs.target[of_target],
            target.weights[of_target],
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


@kept("arms", _ARMS_FORM)
def arm_diagnostics(fit: RatioFit) -> ArmDiagnostics | None:
    """Each arm against the population, if there is a treatment."""
    if not fit.design.treatment:
        return None
    rows, tables = [], []
    for arm in arms(fit):
        of_arm = _diagnostics(fit, arm)
        gaps = of_arm.balance[["smd_before", "smd_after"]].abs().max().fillna(0)
        sizes = {"arm": arm.label, "nobs": int(arm.members.sum()), "ess": of_arm.ess}
        rows.append(
            {**sizes, "auc": of_arm.auc, **gaps, "unsupported": arm.unsupported.rows.mean()}
        )
        tables.append(of_arm.balance.reset_index().assign(arm=arm.label))
    balance = pd.concat(tables, ignore_index=True)[["arm", "variable", *BALANCE_COLUMNS]]
    return ArmDiagnostics(pd.DataFrame(rows), balance)


def _final_balance(fit: RatioFit, arm: Arm | None) -> pd.DataFrame:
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
