"""How far a fit's intervals are widened or narrowed in each region."""

import numpy as np

from pycqr.common.arrays import Floats, thinned
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.keeping import kept
from pycqr.fit.site_fit import sited
from pycqr.fit.state import Fit
from pycqr.inference import additive
from pycqr.inference.regional import Stretch
from pycqr.inference.regional_form import STRETCH_FORM
from pycqr.models.follow_up import completed_on, score_range


@kept("stretch", STRETCH_FORM)
def stretch(fit: Fit) -> Stretch:
    """Learned from held-out rows, under their design weights alone; see `Stretch`."""
    held, curves = fit.training.held_rows, sited(fit).held_out()
    chosen = thinned(len(curves), additive.MOST_ROWS)
    rows, folds, curves = fit.source[held][chosen], fit.samples.folds[held][chosen], curves[chosen]
    candidates = additive.Candidates(rows.x, curves.medians, rows.sampling, folds)
    return Stretch.learn(candidates, rows.x, curves, completed_on(rows, curves))


def stretched_scores(fit: Fit) -> Floats:
    """The least and the greatest score at which each held-out row's curve meets its response."""
    held, curves = fit.training.held_rows, sited(fit).held_out()
    rows, folds = fit.source[held], fit.samples.folds[held]
    scores = np.column_stack(score_range(held_out_rows(fit), curves))
    return stretch(fit).narrowed(scores, rows.x, curves.medians, folds).T
