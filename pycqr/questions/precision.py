"""What confidence bands need from the rows, in a form that a saved fit keeps."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.fields import FLAG, INTEGER, NUMBER, items, maybe, pairs, record
from pycqr.fit import thin
from pycqr.fit.keeping import kept
from pycqr.fit.state import Fit
from pycqr.inference.jackknife import Typical
from pycqr.questions.parameters import parameters_of

_MOST_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Precision:
    typical: Typical | None  # of a network's curves, in the fit's population
    thin_levels: dict[str, tuple[int, ...]]
    is_whole: bool = False  # the responses are whole numbers, and many are tied


_TYPICAL = record(
    Typical,
    variance=NUMBER,
    spread=NUMBER,
    allows_for_bias=FLAG,
    shared_bias=NUMBER,
    shrinkage=NUMBER,
)
_FORM = record(Precision, typical=maybe(_TYPICAL), thin_levels=pairs(items(INTEGER)), is_whole=FLAG)


@kept("precision", _FORM)
def precision(fit: Fit) -> Precision:
    typical = None
    if not parameters_of(fit).are_coefficients:
        rows = fit.population.thinned(_MOST_ROWS)
        rows = rows[np.flatnonzero(fit.design.answerable(rows.encoded))]
        typical = fit.model.jackknife(rows).typical(rows.weights)
    is_whole = fit.source.thinned(_MOST_ROWS).response.is_whole
    return Precision(typical, thin.thin_levels(fit), is_whole)
