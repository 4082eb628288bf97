"""Each raw variable's effect on the quantiles of any model, averaged over a population."""

from functools import lru_cache

import numpy as np

from pycqr.common.arrays import Floats, Taus, effective_size
from pycqr.design.population import Population
from pycqr.estimands.contrasts import averaged_rows, compared, contrasts, unidentified
from pycqr.estimands.fit import Fit
from pycqr.estimands.held_out import held_out_rows
from pycqr.inference.effects import Basis, corrected_effects, indicated_levels
from pycqr.inference.estimates import Covariance, Estimates
from pycqr.nets.scaling import Scaling

POINT_MASS, ALIASED, UNDEFINED = "point mass", "aliased", "undefined"
SHARE_ON_MASS = 0.25  # of the quantiles, past which errors no longer hold


def average_effects(fit: Fit, population: Population, taus: Taus) -> Estimates:
    rows = averaged_rows(fit, population)
    values, covariance = _corrected(fit, population, rows, taus)
    curves = fit.model.curves(rows)
    on_mass = np.average(np.isin(curves.quantiles(taus), curves.mapping.masses), 0, rows.weights)
    notes = np.where(np.isnan(values), UNDEFINED, np.where(on_mass > SHARE_ON_MASS, POINT_MASS, ""))
    notes[unidentified(fit)], values[unidentified(fit)] = ALIASED, np.nan
    df = effects_df(fit, population)
    return Estimates(tuple(compared(fit)), taus, values, covariance, df, notes)


def effects_df(fit: Fit, population: Population) -> float:
    size = effective_size(held_out_rows(fit, population).weights)
    return min(fit.degrees_of_freedom(), max(size, 2))


def _corrected(
    fit: Fit, population: Population, rows: Population, taus: Taus
) -> tuple[Floats, Covariance]:
    held, curves = held_out_rows(fit, population), fit.model.held_out()
    scaling = Scaling.learn(fit.source.x)
    inputs, changes = scaling.apply(held.x), list(contrasts(fit, rows))
    ends = {id(end): Population(fit.design, end) for x in changes for end in (x.low, x.high)}
    indicated = indicated_levels(inputs, [(ends[id(x.low)].x, ends[id(x.high)].x) for x in changes])
    basis = Basis.draw(inputs, scaling.continuous, indicated, fit.settings.rng("basis"))

    @lru_cache(maxsize=2)  # a factor's contrasts share their low end
    def evaluate(end: int) -> tuple[Floats, Floats]:
        return fit.model.curves(ends[end]).quantiles(taus), basis(scaling.apply(ends[end].x))

    differences, basis_differences = [], []
    for contrast in changes:
        (low, low_basis), (high, high_basis) = map(evaluate, (id(contrast.low), id(contrast.high)))
        differences.append((high - low) * contrast.scale[:, None])
        shares = np.nan_to_num(rows.weights * contrast.scale) / len(rows)
        basis_differences.append(shares @ (high_basis - low_basis))

    tau, quantiles = np.array(taus), curves.quantiles(taus)
    signs = np.where(held.y[:, None] == quantiles, 0, tau - (held.y[:, None] < quantiles))
    # A quantile inside a point mass does not answer to its row's response.
    signs[np.isin(quantiles, curves.mapping.masses)] = 0
    # Any weights remove the bias along the basis. Half-tempered ones trade variance against what
    # is left outside it.
    weights = fit.ratio_to(population).inference_weights(fit.source, 0.5)
    return corrected_effects(
        np.stack(differences, axis=1),
        np.column_stack(basis_differences),
        rows.weights,
        rows.clusters,
        basis=basis(inputs),
        penalty=basis.penalty,
        taus=tau,
        signs=signs,
        density=curves.density(tau),
        weights=weights[fit.training.held_rows],
        clusters=held.clusters,
    )
