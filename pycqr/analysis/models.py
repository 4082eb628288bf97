"""The quantile models of a fit, and their predictions on new and on held-out rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from pycqr.analysis import weighting
from pycqr.analysis.state import Levels, State, linear_design, sample, saved, scratch
from pycqr.arrays import Floats, chunks, thinned
from pycqr.design.frames import listing
from pycqr.design.specification import Encoded
from pycqr.errors import InputError
from pycqr.estimation.curves import GRID, Curves
from pycqr.estimation.linear import LinearModel, LinearProblem
from pycqr.estimation.quantile_net import CHUNK, NetFit
from pycqr.estimation.response import IDENTITY
from pycqr.estimation.settings import Settings
from pycqr.estimation.weights import tempered
from pycqr.inference.sandwich import one_step_held_out
from pycqr.progress import Progress

MOST_HELD_OUT = 200_000  # more rows add time, and no precision that a user could see
# Each level costs a linear model a fit per fold, so its intervals are built on a few.
_INTERVAL_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
_ROWS_FOR_ONE_STEP = 4  # in the thinner tail, for each column of a linear model


def train_network(state: State, settings: Settings, cross_fit: bool = False) -> NetFit:
    from pycqr.estimation.net_recipe import fit_net
    from pycqr.estimation.paper_recipe import fit_paper

    ratio = None if settings.weighting == "none" else weighting.source_ratio(state)
    with Progress(state.progress, "Quantiles") as progress:
        if settings.method == "net":
            return fit_net(sample(state), ratio, settings, progress)
        mass = 1.0 if ratio is None else weighting.truncated_mean(state)
        return fit_paper(sample(state), ratio, mass, settings, progress, cross_fit)


@saved("network")
def network(state: State) -> NetFit:
    return train_network(state, state.settings)


@saved("process")
def _paper_process(state: State) -> NetFit:
    return train_network(state, state.settings, cross_fit=True)


def process(state: State) -> NetFit:
    """The cross-fitted network over all levels. The paper's single network is neither."""
    return network(state) if state.settings.method == "net" else _paper_process(state)


def temper(state: State) -> float:
    chosen = state.settings.temper
    return network(state).temper if chosen == "auto" else chosen


@saved("weights")
def training_weights(state: State) -> Floats:
    return tempered(weighting.training_ratio(state), temper(state), sample(state).source.weights)


@scratch
def _conditioned(state: State) -> LinearProblem:
    data = sample(state)
    matrix = linear_design(state).matrix(state.data.source.encoded)
    return LinearProblem.prepare(matrix, data.y, data.source.weights)


def linear_problem(state: State, weights: Floats | None = None) -> LinearProblem:
    """Under the fit's own weights unless others are given."""
    return replace(
        _conditioned(state), weights=training_weights(state) if weights is None else weights
    )


@saved("linear")
def linear_model(state: State, levels: Levels) -> LinearModel:
    return linear_problem(state).fit(np.array(levels))


def predict(state: State, encoded: Encoded, levels: Levels) -> Floats:
    """Rows by levels, with NaN in the rows that miss something the source never did."""
    quantiles = np.empty((len(encoded), len(levels)))
    for rows in chunks(len(encoded), 4 * CHUNK):
        quantiles[rows] = _predict(state, encoded[rows], levels)
    quantiles[~state.design.answerable(encoded)] = np.nan
    return quantiles


def _predict(state: State, encoded: Encoded, levels: Levels) -> Floats:
    method, fitted = state.settings.method, state.levels
    if state.recalibration is not None:
        scores = state.recalibration.adjust(ndtri(levels))
        return interval_curves(state, encoded).at(scores[None, :])
    if method == "net":
        return curves(state, encoded).quantiles(levels)
    others = [level for level in levels if level not in fitted]
    if method == "linear" and others:
        return linear_model(state, levels).predict(state.design.matrix(encoded))
    if others:
        raise InputError(
            f"method='paper' fits only the levels that it is given, not {listing(others)}. "
            "Refit with them in `tau`, or use method='net', which answers any level."
        )
    if method == "linear":
        quantiles = linear_model(state, fitted).predict(state.design.matrix(encoded))
    else:
        quantiles = network(state).model.predict(state.design.covariates(encoded))
    return quantiles[:, [fitted.index(level) for level in levels]]


def curves(state: State, encoded: Encoded, one_member: bool = False) -> Curves:
    """With `one_member`, the members take turns, so that errors are like held-out ones."""
    if state.settings.method == "linear":
        return _linear_curves(state, encoded, tuple(GRID.tolist()))
    model = process(state).model
    turns = np.arange(len(encoded)) % model.stacks[0].architecture.members if one_member else None
    return model.curves(state.design.covariates(encoded), turns)


def interval_curves(state: State, encoded: Encoded, one_member: bool = False) -> Curves:
    """The curves on which `held_out_curves` measures scores."""
    if state.settings.method == "linear":
        return _linear_curves(state, encoded, _INTERVAL_LEVELS)
    return curves(state, encoded, one_member)


def _linear_curves(state: State, encoded: Encoded, levels: Levels) -> Curves:
    quantiles = linear_model(state, levels).predict(state.design.matrix(encoded))
    return Curves(ndtri(levels), np.sort(quantiles), IDENTITY)


def held_rows(state: State) -> Any:
    """The source rows that `held_out_curves` and `held_out_quantiles` cover."""
    return thinned(state.census["source"].used, MOST_HELD_OUT)


def network_held_out(state: State, fit: NetFit) -> Curves:
    data, rows = sample(state), held_rows(state)
    return fit.model.curves(data.source.x[rows], data.folds[rows])


@scratch
def held_out_curves(state: State) -> Curves:
    if state.settings.method != "linear":
        return network_held_out(state, process(state))
    quantiles = held_out_quantiles(state, _INTERVAL_LEVELS)
    return Curves(ndtri(_INTERVAL_LEVELS), np.sort(quantiles), IDENTITY)


@scratch
def held_out_quantiles(state: State, levels: Levels) -> Floats:
    if state.settings.method != "linear":
        return held_out_curves(state).quantiles(levels)
    problem, tau, folds = linear_problem(state), np.array(levels), state.data.folds
    if len(folds) * min(levels[0], 1 - levels[-1]) < _ROWS_FOR_ONE_STEP * problem.x.shape[1]:
        return problem.held_out(tau, folds)[held_rows(state)]
    solution = linear_model(state, levels).solution
    return one_step_held_out(problem, tau, solution, folds)[held_rows(state)]
