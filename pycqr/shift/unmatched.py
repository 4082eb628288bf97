"""Warn of covariates that bear on the response and that the margins leave as in the source."""

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from pycqr.common.arrays import Floats
from pycqr.design.distances import Metric
from pycqr.design.frames import listing
from pycqr.design.margins import Margin, moments
from pycqr.design.population import Population
from pycqr.errors import OverlapWarning, warn

_MOST_ROWS = 5_000
# With this share of the variance, a shift of half a standard deviation in the covariate moves the
# response by a tenth of one.
_LEAST_EXPLAINED = 0.04
_SIGNIFICANCE = 0.001  # strict, since every covariate is tested


def warn_of_unmatched(source: Population, margins: tuple[Margin, ...]) -> None:
    """By the partial F test of each, in a regression of the response's ranks on what is matched."""
    rows, treatment = source.thinned(_MOST_ROWS), source.design.treatment
    others = rows.design.variables.keys() - {treatment, *(x.variable for x in margins)}
    if not others or not np.ptp(rows.response.values):
        return
    table, ranks = rows.encoded.table, pd.Series(rows.response.values).rank().to_numpy()
    known = np.column_stack([np.ones(len(rows)), moments(margins, table).dense()])
    if treatment:
        known = np.hstack([known, _columns(rows, treatment)])
    names = [name for name in rows.design.variables if name in others]
    blocks = [ranks[:, None], *(_columns(rows, name) for name in names)]
    stacked = np.hstack(blocks)
    slopes, _, known_rank, _ = np.linalg.lstsq(known, stacked)
    left = stacked - known @ slopes
    left[:, np.abs(left).max(axis=0) < 1e-8] = 0  # what the margins fix already
    response, *residuals = np.hsplit(left, np.cumsum([x.shape[1] for x in blocks[:-1]]))
    important = []
    for name, x in zip(names, residuals, strict=True):
        slopes, _, rank, _ = np.linalg.lstsq(x, response, 1e-8)
        explained, df = np.square(x @ slopes).sum(), len(rows) - known_rank - rank
        if df > 0 and explained > _LEAST_EXPLAINED * len(rows) * ranks.var():
            noise = max(np.square(response - x @ slopes).sum() / df, 1e-12)
            important += [name] * bool(fdtrc(rank, df, explained / rank / noise) < _SIGNIFICANCE)
    if important:
        warn(
            f"The response depends on {listing(important, 8)}, which the margins leave out. The "
            "target is taken to be like the source there, and no limit allows for a difference.",
            OverlapWarning,
        )


def _columns(rows: Population, name: str) -> Floats:
    """A factor's commonest levels, or a number and its square."""
    table = {name: rows.encoded.table[name]}
    if not (metric := Metric.learn(table)).names:
        return np.zeros((len(rows), 1))
    points = metric.points(table)[0]
    return np.hstack([points, points**2]) if metric.numbers else points
