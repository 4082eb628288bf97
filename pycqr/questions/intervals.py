"""Calibrated prediction intervals."""

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import OverlapWarning, warn
from pycqr.fit import overlap
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.keeping import kept
from pycqr.fit.reach import reach_of
from pycqr.fit.site_fit import sited
from pycqr.fit.state import Fit
from pycqr.inference.conformal import Calibration
from pycqr.inference.conformal_form import CALIBRATION_FORM
from pycqr.questions.stretching import stretch, stretched_scores

_ROWS_FOR_DISAGREEMENT = 2_000


@kept("calibration", CALIBRATION_FORM)
def calibration(fit: Fit) -> Calibration:
    rows, target = held_out_rows(fit), fit.target
    # The target's are the only rows that no member has trained on.
    disagreement = (
        sited(fit).disagreement(target.thinned(_ROWS_FOR_DISAGREEMENT)) if target else 0.0
    )
    low, high = stretched_scores(fit)
    return Calibration.learn(low, high, rows.weights, disagreement)


def intervals(fit: Fit, rows: Population, confidence: float, side: str = "both") -> Floats:
    """The two ends for each row: its own curve at the scores that held-out rows call for.

    This is weighted conformal prediction (Tibshirani et al., 2019) with the distributional score of
    Chernozhukov, Wüthrich and Zhu (2021). A warning gives the reasons for any that are open.
    """
    find_scores = _source_scores if fit.recalibration is None else _labelled_scores
    scores, reasons = find_scores(fit, rows, confidence, side)
    outside = overlap.beyond_source(fit, rows)
    if (is_open := outside.rows & fit.design.answerable(rows.encoded)).any():
        scores[is_open] = -np.inf, np.inf
        reasons.append(f"{is_open.sum():,} lie outside the source in {listing(outside.causes)}")
    if side != "both":
        scores[:, int(side == "lower")] = np.inf if side == "lower" else -np.inf
    ends = np.empty_like(scores)

    def fill(chunk: Population, part: slice) -> None:
        is_finite, curves = np.isfinite(scores[part]), sited(fit).interval_curves(chunk)
        reached = np.where(is_finite, scores[part], 0)
        if fit.recalibration is None:
            reached = stretch(fit).widened(reached, chunk.x, curves.medians)
        quantiles = curves.at(reached)
        ends[part] = np.where(is_finite, quantiles, scores[part])

    fit.in_chunks(fill, rows)
    if reach := reach_of(fit, rows):
        ends = np.hstack([reach.limit(ends[:, :1], -1), reach.limit(ends[:, 1:], 1)])
    ends = ends.clip(*fit.settings.bounds)
    ends[~fit.design.answerable(rows.encoded)] = np.nan
    if reasons:
        is_open = (ends == fit.settings.bounds).all(axis=1)
        extent = "infinite" if np.isinf(ends[is_open]).any() else "as wide as `bounds`"
        which = f"{is_open.sum():,} of {len(ends):,} intervals at level {confidence:g}"
        warn(f"{which} are {extent}: {'; '.join(reasons)}.", OverlapWarning)
    return ends


def _weights_of(fit: Fit, rows: Population) -> Floats:
    """What new rows would weigh among the calibration rows."""
    weights = fit.ratio.uncapped_at(rows, fit.settings.n_jobs)
    return np.full(len(rows), calibration(fit).typical) if weights is None else weights


def _source_scores(
    fit: Fit, rows: Population, confidence: float, side: str
) -> tuple[Floats, list[str]]:
    held = calibration(fit)
    scores, reasons = held.ends(confidence, side, _weights_of(fit, rows)), []
    if count := int(np.isinf(scores[:, 1]).sum()):
        reasons.append(
            f"for {count:,}, too few source rows are like them to calibrate this level (the "
            f"effective sample size is {held.both.total / held.typical:,.0f})"
        )
    return scores, reasons


def _labelled_scores(
    fit: Fit, rows: Population, confidence: float, side: str
) -> tuple[Floats, list[str]]:
    assert fit.recalibration is not None
    scores = np.tile(fit.recalibration.ends(confidence, side), (len(rows), 1))
    needed = int(np.ceil((1 + (side == "both")) / (1 - confidence) - 1 - 1e-9))
    reason = (
        f"the labelled rows cannot calibrate this level, which takes at least {needed:,} "
        "that the model does not rule out"
    )
    return scores, [reason] if np.isinf(scores).any() else []
