"""Confidence limits for a row's fitted quantile."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import ndtri, stdtrit

from pycqr.common.arrays import Flags, Floats, Matrix, Taus, summing
from pycqr.design.population import Population
from pycqr.design.specification import Encoded
from pycqr.fit import overlap, thin
from pycqr.fit.reach import reach_of
from pycqr.fit.site_fit import site_model
from pycqr.fit.state import Fit
from pycqr.inference.estimates import NOT_REACHED, POINT_MASS
from pycqr.inference.jackknife import POOLED_DF, Jackknife
from pycqr.inference.moves import site_critical
from pycqr.questions import precision, predictions
from pycqr.questions.parameters import DEFAULT_ERRORS, parameter_estimates, parameters_of
from pycqr.response.censoring import Reach

_USUAL = float(ndtri(0.975))


class Band(NamedTuple):
    """Each is rows by taus."""

    estimates: Floats
    errors: Floats
    low: Floats
    high: Floats


def band(fit: Fit, rows: Population, taus: Taus, confidence: float, errors: str) -> Band:
    """Limits for each row's own quantile, open as far as `bounds` allow where rows are too few.

    A linear fit's are x'b plus or minus t sqrt(x'Vx). Any other model's come from the grouped
    jackknife over its members, in `inference.jackknife`.
    """
    find = _linear if parameters_of(fit).are_coefficients else _from_members
    parts = np.empty((4, len(rows), len(taus)))

    def fill(chunk: Population, part: slice) -> None:
        shared = Band(*find(fit, chunk, taus, confidence, errors))
        parts[:, part] = (
            _at_sites(fit, chunk, taus, confidence, shared) if fit.design.sites else shared
        )

    fit.in_chunks(fill, rows)
    estimates, std_errors, low, high = parts
    is_open = _lacks_rows(fit, rows)[:, None] | thin.too_few(
        fit.counts["source"].effective, np.array(taus)
    )
    std_errors[is_open], low[is_open], high[is_open] = np.inf, -np.inf, np.inf
    if precision.precision(fit).is_whole:  # so is the true quantile, which a smooth band could miss
        np.minimum(low, low.round(), out=low)
        np.maximum(high, high.round(), out=high)
    parts[:, ~fit.design.answerable(rows.encoded)] = np.nan
    return _reached(_enclosing(fit, estimates, std_errors, low, high), reach_of(fit, rows))


def averaged_band(
    fit: Fit, copies: Population, weights: Floats, taus: Taus, confidence: float
) -> Band:
    """For the weighted mean over each block of `copies`, whose rows line up with `weights`."""
    shares, count = weights / weights.sum(), len(copies) // len(weights)
    averaging = sparse.kron(sparse.eye_array(count), shares[None], format="csr")
    estimates = averaging @ predictions.predict(fit, copies, taus)
    if parameters_of(fit).are_coefficients:
        x = averaging @ fit.design.matrix(copies.encoded)
        errors, df = linear_errors(fit, x, taus, DEFAULT_ERRORS)
    else:
        means = np.array([averaging @ x for x in _deviations(fit, copies, taus)])
        variances = np.square(means).mean(axis=0)
        errors, df = np.sqrt((variances + np.nanmean(variances, axis=0)) / 2), 2 * len(means)
    if fit.design.sites:  # the rows of one site share its error
        codes = np.unique(site_model(fit).places(copies), return_inverse=True)[1]
        by_site = summing(codes).T
        totals = [(averaging * x) @ by_site for x in adjustment_errors(fit, copies, taus).T]
        errors = np.hypot(errors, np.column_stack([sparse.linalg.norm(x, axis=1) for x in totals]))
    errors[averaging @ _lacks_rows(fit, copies) > 0.5] = np.inf
    margin = stdtrit(df, (1 + confidence) / 2) * errors
    reach = reach_of(fit, copies)
    reach = reach and replace(reach, values=averaging @ reach.values)
    return _reached(
        _enclosing(fit, estimates, errors, estimates - margin, estimates + margin), reach
    )


def replicates(fit: Fit, encoded: Encoded, taus: Taus) -> Floats:
    """A network's predictions as other samples might give them: members by rows by taus.

    The mean square of any contrast's replicates about its estimate is its variance.
    """
    rows = Population.of(fit.design, encoded)
    return predictions.predict(fit, rows, taus) + _deviations(fit, rows, taus)


def _deviations(fit: Fit, rows: Population, taus: Taus) -> Floats:
    jackknife, scores = fit.model.jackknife(rows), predictions.scores_of(fit, taus)
    return _member_errors(fit, jackknife, scores) * jackknife.directions(scores)


def _member_errors(fit: Fit, jackknife: Jackknife, scores: Floats) -> Floats:
    """In the response's units, from the width of 95% limits."""
    typical = precision.precision(fit).typical
    low, high = jackknife.limits(scores, _USUAL * jackknife.errors(scores, typical), typical)
    return (high - low) / (2 * _USUAL)


def _lacks_rows(fit: Fit, rows: Population) -> Flags:
    """Unsupported rows, and those of a level that has too few for a standard error."""
    is_lacking = overlap.beyond_source(fit, rows).rows
    for name, codes in precision.precision(fit).thin_levels.items():
        is_lacking = is_lacking | np.isin(pd.Categorical(rows.encoded.table[name]).codes, codes)
    return is_lacking


def _from_members(
    fit: Fit, rows: Population, taus: Taus, confidence: float, errors: str
) -> tuple[Floats, ...]:
    jackknife, typical, scores = (
        fit.model.jackknife(rows),
        precision.precision(fit).typical,
        predictions.scores_of(fit, taus),
    )
    in_scores = np.hypot(jackknife.errors(scores, typical), _recalibration_errors(fit, taus))
    df = min(POOLED_DF, fit.degrees_of_freedom()) if typical else jackknife.members - 1
    critical = stdtrit(df, (1 + confidence) / 2)
    low, high = jackknife.limits(scores, critical * in_scores, typical)
    std_errors = _member_errors(fit, jackknife, scores)
    if fit.recalibration:
        std_errors = np.hypot(std_errors, adjustment_errors(fit, rows, taus))
    # Inside a point mass, only wider limits may leave it.
    std_errors = np.where(std_errors > 0, std_errors, (high - low) / (2 * critical))
    is_own = fit.learner.predicts_any_tau or fit.recalibration
    estimates = jackknife.curves.at(scores[None]) if is_own else fit.model.quantiles(rows, taus)
    return estimates, std_errors, low, high


def _linear(
    fit: Fit, rows: Population, taus: Taus, confidence: float, errors: str
) -> tuple[Floats, ...]:
    std_errors, df = linear_errors(fit, fit.design.matrix(rows.encoded), taus, errors)
    if fit.recalibration:
        std_errors = np.hypot(std_errors, adjustment_errors(fit, rows, taus))
    estimates, margin = (
        predictions.predict(fit, rows, taus),
        stdtrit(df, (1 + confidence) / 2) * std_errors,
    )
    return estimates, std_errors, estimates - margin, estimates + margin


def _at_sites(fit: Fit, rows: Population, taus: Taus, confidence: float, shared: Band) -> Band:
    """Around the site's own quantile, which for a new site is nearer the median than a prediction.

    On each side, the shared model's margin and the site's add as squares.
    """
    assert fit.design.sites is not None
    critical = float(site_critical(len(fit.design.sites.labels) - 1, confidence))
    low, typical, high = site_model(fit).own_quantiles(rows, taus, critical)
    return Band(
        predictions.predict(fit, rows, taus),
        np.hypot(shared.errors, (high - low) / (2 * critical)),
        typical - np.hypot(shared.estimates - shared.low, typical - low),
        typical + np.hypot(shared.high - shared.estimates, high - typical),
    )


def linear_errors(fit: Fit, x: Matrix, taus: Taus, errors: str) -> tuple[Floats, float]:
    lines = parameter_estimates(fit, taus, errors)
    variances = np.full((x.shape[0], len(taus)), np.nan)
    for a in np.flatnonzero(
        ~np.isin(lines.note_table, [POINT_MASS, NOT_REACHED]).any(axis=0)
    ).tolist():
        products = x @ lines.covariance.between(a, a)
        variances[:, a] = (
            (x * products).sum(axis=1) if sparse.issparse(x) else np.vecdot(x, products)
        )
    return np.sqrt(np.maximum(variances, 0)), lines.df


def adjustment_errors(fit: Fit, rows: Population, taus: Taus) -> Floats:
    """Rows by taus: how far a quantile moves with one error of the site or the recalibration."""
    if fit.design.sites:
        low, _, high = site_model(fit).own_quantiles(rows, taus, 1.0)
        return (high - low) / 2
    slopes = fit.model.interval_curves(rows).slopes(predictions.scores_of(fit, taus))
    return slopes * _recalibration_errors(fit, taus)


def _recalibration_errors(fit: Fit, taus: Taus) -> Floats | float:
    """In scores: those of the labelled sample's own quantiles."""
    if not fit.recalibration:
        return 0.0
    tau = np.array(taus)
    error = np.sqrt(tau * (1 - tau) / fit.recalibration.lows.total * 2 * np.pi) * np.exp(
        ndtri(tau) ** 2 / 2
    )
    adjust = fit.recalibration.adjust
    return (adjust(ndtri(tau) + error) - adjust(ndtri(tau) - error)) / 2


def _reached(band: Band, reach: Reach | None) -> Band:
    """A line that has no error past the follow-up is known only to be past it."""
    if not reach:
        return band
    is_past = reach.is_past(band.estimates)
    low, high = (np.where(is_past & np.isnan(x), band.estimates, x) for x in (band.low, band.high))
    errors = np.where(is_past, np.inf, band.errors)
    return Band(reach.estimate(band.estimates), errors, reach.limit(low, -1), reach.limit(high, 1))


def _enclosing(fit: Fit, estimates: Floats, errors: Floats, low: Floats, high: Floats) -> Band:
    """Limits keep to `bounds`, unless the estimate itself, as on a line, does not."""
    low, high = (x.clip(*fit.settings.bounds, out=x) for x in (low, high))
    return Band(
        estimates,
        errors,
        np.minimum(low, estimates, out=low),
        np.maximum(high, estimates, out=high),
    )
