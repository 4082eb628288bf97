"""Quantiles along one variable, with the others held fixed or averaged over."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from pycqr.common.arrays import Flags, Floats, Taus
from pycqr.design.population import Population
from pycqr.design.schema import Values
from pycqr.errors import InputError
from pycqr.fit.contrasts import averaged_rows
from pycqr.fit.state import Fit
from pycqr.questions import bands, predictions
from pycqr.questions.parameters import DEFAULT_ERRORS

_MOST_AVERAGED = 200  # rows


def quantile_profile(
    fit: Fit,
    along: Mapping[str, Values],
    held: Mapping[str, Values],
    panel: Mapping[str, Values],
    taus: Taus,
    confidence: float | None,
) -> Floats:
    """The partial dependence mean_i q(tau | v, x_i) at each value v (Friedman, 2001).

    `along` has one variable's values, or is empty. `held` and `panel` have one value for each of
    theirs, and the mean is over the population's rows in the panel. The result is the estimate, its
    error and its two limits, each as values by taus. It is NaN outside a transform's domain.
    """
    design, fixed = fit.design, {**held, **panel}
    rows = _averaged(fit, panel, bool(design.variables.keys() - {*along, *fixed}))

    def copies(places: list[int]) -> Population:
        each = np.repeat(places, len(rows))
        changes = {name: x[0 * each] for name, x in fixed.items()}
        changes |= {name: x[each] for name, x in along.items()}
        tiled = rows.encoded[np.tile(np.arange(len(rows)), len(places))]
        return Population.of(design, design.vary(tiled, changes) if changes else tiled)

    places = list(range(max(map(len, along.values()), default=1)))
    profile = np.full((4, len(places), len(taus)), np.nan)
    try:
        varied = copies(places)
    except InputError:
        defined = []
        for place in places:
            with suppress(InputError):
                defined += [place] * bool(copies([place]))
        varied = copies(places := defined or places)
    if confidence is None:
        each = predictions.reported(fit, varied, taus).reshape(len(places), len(rows), -1)
        profile[0, places] = np.average(each, 1, rows.weights)
    elif len(rows) == 1:
        profile[:, places] = bands.band(fit, varied, taus, confidence, DEFAULT_ERRORS)
    else:
        profile[:, places] = bands.averaged_band(fit, varied, rows.weights, taus, confidence)
    return profile


def mean_offset(fit: Fit, panel: Mapping[str, Values]) -> float:
    """What a profile along a variable that the offset does not read owes to the offset."""
    rows = _averaged(fit, panel, has_others=True)
    return float(np.average(rows.offset, weights=rows.weights))


def rows_at(rows: Population, values: Mapping[str, Values]) -> Flags:
    matches = np.ones(len(rows), dtype=bool)
    for name, value in values.items():
        matches &= np.asarray(rows.encoded.table[name] == value[0])
    return matches


def _averaged(fit: Fit, panel: Mapping[str, Values], has_others: bool) -> Population:
    """Among the rows that effects are averaged over. One will do if no variable is left to vary."""
    rows = averaged_rows(fit)
    usable = (rows.weights > 0) & fit.design.answerable(rows.encoded)
    if (usable & rows_at(rows, panel)).any():
        usable &= rows_at(rows, panel)
    return rows[np.flatnonzero(usable)].thinned(_MOST_AVERAGED if has_others else 1)
