"""Warn when weights leave the source unlike the population, by more than chance explains."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pycqr.common.arrays import Floats
from pycqr.design.population import Population
from pycqr.design.specification import Design
from pycqr.errors import OverlapWarning, warn
from pycqr.fit.arms import Arm, arms
from pycqr.fit.final_weights import population_weights
from pycqr.fit.state import RatioFit
from pycqr.shift.balance import balance_table

# Standardised differences: the usual limit for a regression to mend, and the usual negligible one.
_LARGE, _NEGLIGIBLE = 0.25, 0.1
_FALSE_ALARMS = 0.001  # for all the means of one table together
_MOST_ROWS = 20_000  # of the population; more would not move a difference by 0.01


def check_balance(fit: RatioFit) -> None:
    """Of the source against the target, and of each arm against the population."""
    sides: list[Arm | None] = [None] if fit.target and fit.design.matched_variables else []
    for arm in [*sides, *arms(fit)]:
        rows = fit.source[fit.training.held_rows]
        calibrated = population_weights(fit, arm)
        uses = {
            "population answers": calibrated.weights[:, 0],
            "the fit, its intervals and its effects": calibrated.shares,
        }
        # An arm's ratio serves only as the start of its calibration.
        for use, weights in list(uses.items())[: 1 if arm else None]:
            start = rows.weights * (arm.members[fit.training.held_rows] if arm else 1)
            if len(left := _imbalanced(rows, start, weights, fit.population.thinned(_MOST_ROWS))):
                _warn(left, f"the arm {arm.label!r}" if arm else "the source", use)
                break


def _imbalanced(
    rows: Population, start: Floats, weights: Floats, population: Population
) -> pd.DataFrame:
    """The means whose difference is large, or has grown by more than a negligible one."""
    table = balance_table(rows, start, weights, population, _checked(rows.design))
    sizes = [rows.sampling.effective_units(weights), population.sampling.effective_units()]
    critical = stdtrit(max(min(sizes) - 1, 1), 1 - _FALSE_ALARMS / 2 / max(len(table), 1))
    chance = critical * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    before, after = table["smd_before"].abs(), table["smd_after"].abs()
    return table[(after > chance) & ((after > _LARGE) | (after > before + _NEGLIGIBLE))]


def _checked(design: Design) -> list[str]:
    """An offset is matched as one sum, which need not balance each of several variables in it."""
    labels = design.offset.labels if design.offset else ()
    in_offset = {name for label in labels for name in design.formula.uses[label]}
    return design.matched_variables if len(in_offset) <= 1 else list(design.covariate_variables)


def _warn(left: pd.DataFrame, side: str, use: str) -> None:
    worst = left.sort_values("smd_after", key=np.abs, ascending=False).head(3)
    gaps = ", ".join(
        f"{x.smd_after:.2f} in {x.Index!r} ({x.smd_before:.2f} unweighted)"
        for x in worst.itertuples()
    )
    warn(
        f"The weights behind {use} leave {side} unlike the population, by standardised "
        f"differences of {gaps}. Those answers lean on the model there. Choose a `target` that "
        "is closer, or check any `weights` that you gave.",
        OverlapWarning,
    )
