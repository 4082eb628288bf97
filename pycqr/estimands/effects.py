"""Each raw variable's effect on the quantiles of any model, averaged over a population."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus, chunks, effective_size
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.estimands.contrasts import averaged_rows, changes, compared, unidentified, varied_copies
from pycqr.estimands.fit import Fit
from pycqr.estimands.held_out import held_out_rows
from pycqr.inference.effects import Basis, corrected_effects, indicated_levels, smoothed_signs
from pycqr.inference.estimates import Covariance, Estimates
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import Inputs

POINT_MASS, ALIASED, UNDEFINED, FEW_ROWS = "point mass", "aliased", "undefined", "few rows"
_MOST_VALUES = 2**22  # of the basis, at a time
SHARE_ON_MASS = 0.25  # of the quantiles, past which errors no longer hold


def average_effects(
    fit: Fit, population: Population, taus: Taus, terms: tuple[str, ...] | None = None
) -> Estimates:
    rows, named = averaged_rows(fit, population), list(compared(fit))
    terms = tuple(named) if terms is None else terms
    values, covariance = _corrected(fit, population, rows, taus, terms)
    curves = fit.model.curves(rows)
    on_mass = np.average(np.isin(curves.quantiles(taus), curves.mapping.masses), 0, rows.weights)
    notes = np.where(np.isnan(values), UNDEFINED, np.where(on_mass > SHARE_ON_MASS, POINT_MASS, ""))
    terms *= rows.averaging.count
    is_aliased = unidentified(fit)[pd.Index(named).get_indexer(terms)]
    notes[is_aliased], values[is_aliased] = ALIASED, np.nan
    return Estimates(terms, taus, values, covariance, effects_df(fit, population), notes)


def effects_df(fit: Fit, population: Population) -> float:
    size = effective_size(held_out_rows(fit, population).weights)
    return min(fit.degrees_of_freedom(), max(size, 2))


def _corrected(
    fit: Fit, population: Population, rows: Population, taus: Taus, terms: tuple[str, ...]
) -> tuple[Floats, Covariance]:
    held, curves = held_out_rows(fit, population), fit.model.held_out()
    scaling, inputs, basis = _basis(fit)
    moves = list(changes(fit, rows, terms))
    ends = {id(x): (move.name, x) for move in moves for x in (move.low, move.high)}

    def evaluate(chosen: list[int]) -> Iterator[tuple[Floats, Floats]]:
        try:
            copies = varied_copies(rows, [ends[end] for end in chosen])
        except InputError:  # a change takes a transform out of its domain
            if len(chosen) > 1:
                yield from (found for end in chosen for found in evaluate([end]))
            else:
                yield np.full((len(rows), len(taus)), np.nan), np.zeros((1, len(basis.penalty)))
            return
        found = fit.model.curves(copies).quantiles(taus), basis(scaling.apply(copies.x))
        yield from zip(*(np.split(x, len(chosen)) for x in found), strict=True)

    size = max(_MOST_VALUES // (len(rows) * len(basis.penalty)), 1)
    order = list(ends)
    evaluated = (x for part in chunks(len(order), size) for x in evaluate(order[part]))
    differences, basis_differences, last_low = [], [], None
    for move in moves:
        if move.low is not last_low:  # a factor's contrasts share their low end
            last_low, (low, low_basis) = move.low, next(evaluated)
        high, high_basis = next(evaluated)
        differences.append((high - low) * move.scale[:, None])
        shares = rows.averaging.matrix * np.nan_to_num(move.scale)
        basis_differences.append(
            shares @ np.broadcast_to(high_basis - low_basis, (len(rows), len(basis.penalty)))
        )

    signs = smoothed_signs(curves, held.y, np.array(taus), fit.settings.rng("signs"))
    # Any weights remove the bias along the basis. Half-tempered ones trade variance against what
    # is left outside it.
    weights = fit.ratio_to(population).inference_weights(fit.source, 0.5)[fit.training.held_rows]
    return corrected_effects(
        np.stack(differences, axis=1),
        np.stack(basis_differences, axis=1).reshape(-1, len(basis.penalty)).T,
        rows.averaging,
        basis=basis(inputs),
        penalty=basis.penalty,
        straightness=basis.straightness,
        signs=signs,
        weights=weights,
        clusters=held.clusters,
    )


@memoised
def _basis(fit: Fit) -> tuple[Scaling, Inputs, Basis]:
    """On the inputs or on the logs of skewed ones, whichever the curves are straighter in."""
    scalings = [Scaling.learn(fit.source.x, may_warp=True)]
    if any(scalings[0].warps):
        scalings.append(Scaling.learn(fit.source.x))
    return min((_basis_on(fit, x) for x in scalings), key=lambda found: found[2].bend)


def _basis_on(fit: Fit, scaling: Scaling) -> tuple[Scaling, Inputs, Basis]:
    """On the held-out rows' inputs, with an indicator for every level that a contrast names."""
    inputs, first = scaling.apply(fit.source.x[fit.training.held_rows]), fit.source[:1]
    named = [term for term, (_, code) in compared(fit).items() if code is not None]
    moves = list(changes(fit, first, named))
    codes = np.empty((0, inputs.codes.shape[1]), dtype=int)
    with suppress(InputError):
        ends = [(move.name, x) for move in moves for x in (move.low, move.high)]
        codes = scaling.apply(varied_copies(first, ends).x).codes if ends else codes
    indicated = indicated_levels(inputs.codes, codes)
    basis = Basis.draw(inputs, scaling.continuous, indicated, fit.settings.rng("basis"))
    return scaling, inputs, basis.bent(inputs, fit.model.held_out())
