"""Withhold the standard errors of estimates that rest on too few rows."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, Ints
from pycqr.common.memo import memoised
from pycqr.design.cells import FEWEST_IN_CELL
from pycqr.fit.contrasts import compared
from pycqr.fit.state import Fit
from pycqr.inference.estimates import FEW_ROWS, Estimates
from pycqr.inference.tails import rows_in_tail
from pycqr.linear.interior_point import gram
from pycqr.models.linear_learner import conditioned


def too_few(rows: Floats | float, tau: Floats | float) -> Flags:
    """Not even one of so many effective rows is expected beyond the quantile."""
    return (rows < FEWEST_IN_CELL) | (rows_in_tail(rows, tau) < 1)


def flag_effects(fit: Fit, estimates: Estimates) -> Estimates:
    sizes, named, whole = _level_sizes(fit), compared(fit), fit.counts["source"].effective
    rows = [
        min(sizes[name][0][0], sizes[name][0][code or -1]) if name in sizes else whole
        for name, code in (named[term] for term in estimates.terms)
    ]
    return _flagged(estimates, too_few(np.array(rows)[:, None], np.array(estimates.taus)))


def flag_coefficients(fit: Fit, estimates: Estimates) -> Estimates:
    """Those that draw most of their variance from the rows of thin levels, under any coding."""
    smallest = _smallest_levels(fit)
    is_thin = np.zeros(estimates.values.shape, dtype=bool)
    for a, tau in enumerate(estimates.taus):
        if (rows := too_few(smallest, tau)).any():
            directions, total = _least_squares_directions(fit)
            share = np.square(conditioned(fit.source).x[rows] @ directions).sum(axis=0)
            is_thin[:, a] = share > total / 2
    return _flagged(estimates, is_thin)


def one_row_covariance(fit: Fit, tau: float) -> Floats:
    """Of the coefficients, if each thin level's quantile were only as good as one response.

    It is s^2 sum_i m_i d_i d_i' over the rows of thin levels. Row i has the weights d_i in the
    least-squares coefficients, and its level has m_i rows. s^2, the mean squared residual about
    the quantile, is the squared error of taking one response for it.
    """
    sizes = _smallest_levels(fit)
    rows = too_few(sizes, tau)
    weights = conditioned(fit.source).x[rows] @ _least_squares_directions(fit)[0]
    residuals = fit.source.response.residuals(fit.model.quantiles(fit.source, (tau,)))
    return np.mean(np.square(residuals)) * (weights.T * sizes[rows]) @ weights


def thin_levels(fit: Fit) -> dict[str, tuple[int, ...]]:
    """The codes of each factor's levels that have too few rows for any quantile."""
    thin_codes = {
        name: tuple(np.flatnonzero(too_few(counts, 0.5)).tolist())
        for name, (counts, _) in _level_sizes(fit).items()
        if fit.design.variables[name].levels
    }
    return {name: codes for name, codes in thin_codes.items() if codes}


def _flagged(estimates: Estimates, is_thin: Flags) -> Estimates:
    if not is_thin.any():
        return estimates
    notes = estimates.note_table
    return replace(estimates, notes=np.where(is_thin & (notes == ""), FEW_ROWS, notes))


def _smallest_levels(fit: Fit) -> Floats:
    """For each row, the size of the smallest level that it is in."""
    smallest = np.full(len(fit.source), float(fit.counts["source"].effective))
    for counts, codes in _level_sizes(fit).values():
        smallest = np.where(codes < 0, smallest, np.minimum(smallest, counts[codes]))
    return smallest


@memoised
def _level_sizes(fit: Fit) -> dict[str, tuple[Floats, Ints]]:
    """For each factor or two-valued number: each level's effective rows, and each row's level."""
    sizes: dict[str, tuple[Floats, Ints]] = {}
    for name, values in fit.source.without_offset.encoded.table.items():
        if isinstance(values, pd.Categorical):
            codes = values.codes
        elif len(pd.unique(values[:100])) <= 3 and len(np.unique(values[~np.isnan(values)])) == 2:
            codes = np.where(np.isnan(values), -1, values > np.nanmin(values))
        else:
            continue
        known, weights = codes[codes >= 0], fit.source.weights[codes >= 0]
        totals, squares = (np.bincount(known, x) for x in (weights, np.square(weights)))
        sizes[name] = np.round(totals**2 / np.where(squares, squares, 1), 9), codes
    return sizes


@memoised
def _least_squares_directions(fit: Fit) -> tuple[Floats, Floats]:
    """Times a row of the design, they give its weight in each coefficient; and their variances."""
    problem = conditioned(fit.source)
    directions = np.linalg.solve(gram(problem.x, np.ones(len(problem.y))), problem.transform.T)
    return directions, np.einsum("ij,ji->i", problem.transform, directions)
