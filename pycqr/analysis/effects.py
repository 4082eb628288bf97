"""Coefficients and target-averaged effects, with their covariances."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.analysis import evidence, models, weighting
from pycqr.analysis.contrasts import audience, compared, contrasts, unidentified
from pycqr.analysis.state import (
    Levels,
    State,
    degrees_of_freedom,
    linear_design,
    sample,
    saved,
    scratch,
)
from pycqr.arrays import Floats, effective_size
from pycqr.estimation.interior_point import scale_rows
from pycqr.estimation.response import ResponseMap
from pycqr.inference import sandwich
from pycqr.inference.effects import Basis, corrected_effects, indicated_levels
from pycqr.inference.estimates import Covariance, Estimates, mean_influence

DEFAULT_ERRORS = "ker"
MOST_COMPARED_LEVELS = 19  # beyond this, covariances between levels are not computed
POINT_MASS, ALIASED, UNDEFINED = "point mass", "aliased", "undefined"
_SHARE_ON_MASS = 0.25


def parameters(state: State, levels: Levels, errors: str) -> Estimates:
    """Coefficients for a linear fit, average effects for a network."""
    is_linear = state.settings.method == "linear"
    return coefficients(state, levels, errors) if is_linear else effects(state, levels, errors)


@saved("coefficients")
def coefficients(state: State, levels: Levels, errors: str) -> Estimates:
    problem = models.linear_problem(state)
    return Estimates.collect(
        state.design.column_names,
        np.array(levels),
        models.linear_model(state, levels).coefficients,
        _coefficient_covariance(state, levels, errors),
        degrees_of_freedom(state, problem.x.shape[1]),
        across_levels=len(levels) <= MOST_COMPARED_LEVELS and problem.x.shape[1] <= 500,
        notes=_linear_notes(state, levels),
        first_slope=int(problem.has_intercept),
    )


@saved("effects")
def effects(state: State, levels: Levels, errors: str) -> Estimates:
    terms = list(compared(state))
    notes = np.full((len(terms), len(levels)), "", dtype=object)
    values, covariance = _effects(state, levels, errors)
    if terms and state.settings.method == "linear":
        notes[:] = _linear_notes(state, levels)
    elif terms:
        rows = audience(state)
        quantiles = models.curves(state, rows.encoded).quantiles(levels)
        on_mass = np.isin(quantiles, models.process(state).model.mapping.masses)
        notes[:, np.average(on_mass, 0, rows.weights) > _SHARE_ON_MASS] = POINT_MASS
    notes[np.isnan(values)] = UNDEFINED
    if terms and state.settings.method != "linear":
        notes[unidentified(state)] = ALIASED
    values = np.where(notes == ALIASED, np.nan, values)
    df = min(degrees_of_freedom(state), max(effective_size(evidence.held_out(state).weights), 2))
    across = len(levels) <= MOST_COMPARED_LEVELS
    return Estimates.collect(
        terms, np.array(levels), values, covariance, df, across_levels=across, notes=notes
    )


@saved("covariance")
def level_covariances(state: State, levels: Levels, errors: str) -> Floats:
    """Of `parameters`, within each level."""
    if state.settings.method == "linear":
        covariance = _coefficient_covariance(state, levels, errors)
    else:
        covariance = _effects(state, levels, errors)[1]
    blocks = np.array([covariance(a, a) for a in range(len(levels))])
    is_flagged = np.isnan(parameters(state, levels, errors).errors.T)
    blocks[is_flagged[:, :, None] | is_flagged[:, None, :]] = np.nan
    return blocks


def as_table(estimates: Estimates, confidence: float) -> pd.DataFrame:
    low, high = estimates.limits(confidence)
    columns = {
        "term": pd.Series(
            np.repeat(np.array(estimates.terms, dtype=object), len(estimates.levels)), dtype="str"
        ),
        "tau": np.tile(estimates.levels, len(estimates.terms)),
        "estimate": estimates.values.ravel(),
        "std_error": estimates.errors.ravel(),
        "conf_low": low.ravel(),
        "conf_high": high.ravel(),
        "p_value": estimates.p_values.ravel(),
        "note": pd.Series([note for term in estimates.notes for note in term], dtype="str"),
    }
    return pd.DataFrame(columns)


def equality_table(estimates: Estimates) -> pd.DataFrame:
    table = pd.DataFrame(estimates.equality(), columns=["statistic", "df", "p_value"])
    table.insert(0, "term", [*estimates.terms, "(all)"])
    return table[table["term"] != "Intercept"].reset_index(drop=True)


@scratch
def design_differences(state: State) -> list[Any]:
    """For each term, how the linear model's columns change in each row of the audience."""
    design = linear_design(state)
    return [
        sparse.csr_array(scale_rows(design.matrix(x.high) - design.matrix(x.low), x.scale))
        for x in contrasts(state)
    ]


def mean_differences(state: State) -> Floats:
    """Columns by terms: a linear model's effects are its coefficients times this."""
    weights = audience(state).weights
    return np.column_stack([x.T @ weights / weights.sum() for x in design_differences(state)])


def _effects(state: State, levels: Levels, errors: str) -> tuple[Floats, Covariance]:
    if not compared(state):
        return np.empty((0, len(levels))), lambda a, b: np.empty((0, 0))
    if state.settings.method == "linear":
        return _linear_effects(state, levels, errors)
    return _network_effects(state, levels)


def _network_effects(state: State, levels: Levels) -> tuple[Floats, Covariance]:
    design, model = state.design, models.process(state).model
    rows, held, curves = audience(state), evidence.held_out(state), models.held_out_curves(state)
    inputs = model.scaling.apply(sample(state).source.x[models.held_rows(state)])
    changes = list(contrasts(state))
    ends = {id(end): design.covariates(end) for x in changes for end in (x.low, x.high)}
    indicated = indicated_levels(inputs, [(ends[id(x.low)], ends[id(x.high)]) for x in changes])
    basis = Basis.draw(inputs, model.scaling.continuous, indicated, state.settings.rng("basis"))

    @lru_cache(maxsize=2)  # a factor's contrasts share their low end
    def evaluate(end: int) -> tuple[Floats, Floats]:
        return model.curves(ends[end]).quantiles(levels), basis(model.scaling.apply(ends[end]))

    differences, basis_differences = [], []
    for contrast in changes:
        (low, low_basis), (high, high_basis) = map(evaluate, (id(contrast.low), id(contrast.high)))
        differences.append((high - low) * contrast.scale[:, None])
        shares = np.nan_to_num(rows.weights * contrast.scale) / len(rows.weights)
        basis_differences.append(shares @ (high_basis - low_basis))

    tau, quantiles = np.array(levels), curves.quantiles(levels)
    signs = np.where(held.y[:, None] == quantiles, 0, tau - (held.y[:, None] < quantiles))
    # A quantile inside a point mass does not answer to its row's response.
    signs[np.isin(quantiles, model.mapping.masses)] = 0
    # Any weights remove the bias along the basis. Half-tempered ones trade variance against what
    # is left outside it.
    return corrected_effects(
        np.stack(differences, axis=1),
        np.column_stack(basis_differences),
        rows.weights,
        rows.clusters,
        basis=basis(inputs),
        penalty=basis.penalty,
        levels=tau,
        signs=signs,
        density=curves.density(tau),
        weights=weighting.inference_weights(state, 0.5)[models.held_rows(state)],
        clusters=held.clusters,
    )


def _linear_effects(state: State, levels: Levels, errors: str) -> tuple[Floats, Covariance]:
    rows, beta = audience(state), models.linear_model(state, levels).coefficients
    by_row = np.stack([change @ beta for change in design_differences(state)], axis=2)
    means = [mean_influence(by_row[:, a], rows.weights, rows.clusters) for a in range(len(levels))]
    directions = models.linear_problem(state).transform.T @ np.nan_to_num(mean_differences(state))
    of_fit = _linear_covariance(state, levels, errors, directions)
    values = np.column_stack([mean for mean, _ in means])
    return values, lambda a, b: of_fit(a, b) + means[a][1].T @ means[b][1]


def _coefficient_covariance(state: State, levels: Levels, errors: str) -> Covariance:
    return _linear_covariance(state, levels, errors, models.linear_problem(state).transform.T)


def _linear_covariance(state: State, levels: Levels, errors: str, directions: Floats) -> Covariance:
    problem, clusters, matching = (
        models.linear_problem(state),
        state.data.source.clusters,
        _matching(state),
    )
    if errors == "boot":
        return sandwich.bootstrap(_draws(state, levels), directions)
    solution = models.linear_model(state, levels).solution
    is_robust = (
        clusters is not None
        or matching is not None
        or state.has_target
        or state.census["source"].has_design_weights
    )
    return sandwich.sandwich(
        problem, np.array(levels), solution, directions, errors, clusters, matching, is_robust
    )


@scratch
def _draws(state: State, levels: Levels) -> Floats:
    rng, clusters = state.settings.rng("bootstrap"), state.data.source.clusters
    return sandwich.resample(
        models.linear_problem(state), np.array(levels), clusters, _matching(state), rng
    )


def _matching(state: State) -> sandwich.Matching | None:
    source, target = sample(state).source, sample(state).target
    ratio = weighting.estimated_ratio(state) if state.settings.weighting == "pretrain" else None
    if not (ratio and target):
        return None
    model = ratio.model
    own, aimed = (model.moments(model.scaling.apply(side.x)) for side in (source, target))
    own, aimed = (np.column_stack([np.ones(len(x)), x]) for x in (own, aimed))
    temper = models.temper(state)
    return sandwich.Matching(own, aimed, target.weights, target.clusters, temper, model.slope > 0)


def _linear_notes(state: State, levels: Levels) -> Any:
    """Flag the levels at which many fitted quantiles lie on a point mass of the response."""
    problem = models.linear_problem(state)
    mapping = ResponseMap.learn(problem.y)
    fitted = problem.x @ models.linear_model(state, levels).solution
    on_mass = np.zeros(fitted.shape, dtype=bool)
    for mass in mapping.masses:
        on_mass |= np.abs(fitted - mass) < 1e-7 * mapping.scale
    return np.where(np.average(on_mass, 0, problem.weights) > _SHARE_ON_MASS, POINT_MASS, "")
