"""How far the target lies from the source."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Floats
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing

BALANCE_COLUMNS = ["source", "weighted", "target", "smd_before", "smd_after"]


def area_under_curve(
    source: Floats, source_weights: Floats, target: Floats, target_weights: Floats
) -> float:
    """The chance that a target row scores above a source row, with ties counting half."""
    order = np.argsort(source)
    mass = np.r_[0, np.cumsum(source_weights[order])] / source_weights.sum()
    under = mass[np.searchsorted(source[order], target, "left")]
    through = mass[np.searchsorted(source[order], target, "right")]
    return float(np.average((under + through) / 2, weights=target_weights))


def _mean_and_variance(values: Floats, weights: Floats) -> tuple[float, float]:
    """The weighted mean and variance of the values that are present."""
    present = ~np.isnan(values)
    if not present.all():
        values, weights = values[present], weights[present]
    if not weights.any():
        return np.nan, np.nan
    mean = values[0] + np.average(values - values[0], weights=weights)
    return float(mean), float(np.average(np.square(values - mean), weights=weights))


def balance_table(
    source: Population, start: Floats, weights: Floats, target: Population, names: list[str]
) -> pd.DataFrame:
    """Means under `start` and under `weights`, and how far each lies from the target's.

    The standardised difference is (m_t - m_s) / sqrt((v_t + v_s) / 2) (Rosenbaum and Rubin, 1985),
    with the variances before weighting.
    """
    rows = {}
    for name in (x for x in names if x not in source.design.unmatched):
        values, target_values = source.encoded.table[name], target.encoded.table[name]
        sides = (values, start), (values, weights), (target_values, target.weights)
        flagged = any(is_missing(x).any() for x in (values, target_values))
        by_side = [_means(name, x, side_weights, flagged) for x, side_weights in sides]
        for label in by_side[0]:
            (before, variance), (after, _), (aim, aim_variance) = (x[label] for x in by_side)
            spread = np.sqrt((variance + aim_variance) / 2) or np.inf
            rows[label] = before, after, aim, (aim - before) / spread, (aim - after) / spread
    table = pd.DataFrame(list(rows.values()), list(rows), BALANCE_COLUMNS, dtype=float)
    return table.rename_axis("variable")


def _means(
    name: str, values: Values, weights: Floats, flagged: bool
) -> dict[str, tuple[float, float]]:
    if isinstance(values, pd.Categorical):
        codes = values.codes.astype(np.intp) + 1
        shares = np.bincount(codes, weights, len(values.categories) + 1)[1:] / weights.sum()
        means = {
            f"{name}[{x}]": (p, p * max(1 - p, 0))
            for x, p in zip(values.categories, shares, strict=True)
        }
    else:
        means = {name: _mean_and_variance(values, weights)}
    if flagged:
        means[f"{name}[missing]"] = _mean_and_variance(is_missing(values) * 1.0, weights)
    return means


def least_detectable_shift(sources: int, targets: int) -> float:
    """The gap between two means, in standard deviations, that a 5% test has 80% power for."""
    return float((ndtri(0.975) + ndtri(0.8)) * np.sqrt(1 / sources + 1 / targets))
