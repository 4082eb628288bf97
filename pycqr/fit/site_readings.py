"""The scores of the source's held-out responses, from which its sites' effects are learned."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Floats, robust_spread, thinned
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.state import Fit
from pycqr.inference.checking import drawn_scores
from pycqr.inference.site_effects import straightened
from pycqr.inference.site_scores import SiteScores
from pycqr.inputs.site_column import is_held_out_by_site, tells_sites_apart
from pycqr.response.curves import Curves


class HeldOutScores(NamedTuple):
    rows: Population
    straightening: float
    scores: SiteScores  # on the straightened curves, with `of_folds` undone
    # Each member lacks the sites of its fold, which shifts and scales its curves by chance. That is
    # no part of a site's effects, unless its covariates tell the site. Two by rows.
    of_folds: Floats

    def on_members(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """From effects on the model's curves to those on each row's held-out curve."""
        shift, scale = self.of_folds
        moved = np.stack([shift + scale * means[0], means[1] + np.log(scale), means[2]])
        return moved, np.stack([scale**2 * variances[0], *variances[1:]])


@memoised
def held_out_scores(fit: Fit) -> HeldOutScores:
    rows, curves = fit.source[fit.training.held_rows], fit.model.held_out()
    scores = _scored(fit, rows, curves)
    of_folds = _of_folds(fit, rows, 0.0)
    share = _undone(scores, of_folds).analysis_of_variance()[0]
    scores = _scored(fit, rows, straightened(curves, share))
    of_folds = _of_folds(fit, rows, share)
    return HeldOutScores(rows, share, _undone(scores, of_folds), of_folds)


def _of_folds(fit: Fit, rows: Population, straightening: float) -> Floats:
    """Where the model's quartiles lie on the held-out curves, on average over each fold."""
    if not is_held_out_by_site(fit.source) or tells_sites_apart(fit.source):
        return np.array([np.zeros(len(rows)), np.ones(len(rows))])
    some, model = thinned(len(rows), _ROWS_FOR_FOLDS), fit.model.without_neighbours()
    folds = fit.samples.folds[fit.training.held_rows]
    held_out, whole = (
        straightened(x, straightening)
        for x in (model.held_out()[some], model.interval_curves(rows[some]))
    )
    places = np.array([held_out.latent_score(x) for x in whole.latent_at(_QUARTILES[None]).T])
    by_fold = pd.DataFrame(places.T.clip(-FARTHEST, FARTHEST)).groupby(folds[some]).mean()
    low, high = by_fold.reindex(folds).to_numpy().T
    scales = np.nan_to_num((high - low) / np.ptp(_QUARTILES), nan=1).clip(*_FOLD_SCALES)
    return np.array([np.nan_to_num(low + high) / 2, scales])


def _undone(scores: SiteScores, of_folds: Floats) -> SiteScores:
    return replace(scores, scores=(scores.scores - of_folds[0]) / of_folds[1])


def scores_on(fit: Fit, rows: Population, curves: Curves) -> Floats:
    """A censored row is drawn around its own site's mean, or all sites would look too alike."""
    low, high = rows.response.score_range(curves)
    codes, shifts = pd.factorize(rows.places, use_na_sentinel=False)[0], np.zeros(len(rows))
    for _ in range(_CENSORED_PASSES if rows.response.censoring else 1):
        scores = shifts + drawn_scores(low - shifts, high - shifts, fit.settings.rng("sites"))
        scores = scores.clip(-_FARTHEST_SCORE, _FARTHEST_SCORE)
        shifts = (np.bincount(codes, scores.clip(-FARTHEST, FARTHEST)) / (np.bincount(codes) + 2))[
            codes
        ]
    return scores


def _scored(fit: Fit, rows: Population, curves: Curves) -> SiteScores:
    """So that one gross response in a site of its own does not make all sites differ."""
    scores = scores_on(fit, rows, curves)
    farthest = FARTHEST * robust_spread(scores)
    return SiteScores(scores.clip(-farthest, farthest), rows.places, rows.sampling)


_QUARTILES, _FOLD_SCALES, _ROWS_FOR_FOLDS = ndtri([0.25, 0.75]), (0.25, 4.0), 5_000
FARTHEST, _FARTHEST_SCORE = 4.0, 12.0  # in spreads of the source's scores, and for any score
_CENSORED_PASSES = 8
