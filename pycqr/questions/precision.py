"""What confidence bands need from the rows, in a form that a saved fit keeps."""

import numpy as np

from pycqr.common.memo import memoised
from pycqr.fit import thin
from pycqr.fit.keeping import Precision
from pycqr.fit.state import Fit
from pycqr.questions.parameters import parameters_of

_MOST_ROWS = 2_000


@memoised
def precision(fit: Fit) -> Precision:
    if fit.kept_samples is None:  # a file of format 1 has none
        return fit.stored.precision or Precision(None, {})
    typical = None
    if not parameters_of(fit).are_coefficients:
        rows = fit.population.thinned(_MOST_ROWS)
        rows = rows[np.flatnonzero(fit.design.answerable(rows.encoded))]
        typical = fit.model.jackknife(rows).typical(rows.weights)
    is_whole = fit.source.thinned(_MOST_ROWS).response.is_whole
    return Precision(typical, thin.thin_levels(fit), is_whole)
