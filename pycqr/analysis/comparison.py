"""This fit against its unweighted twin and against linear quantile regression."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.analysis import evidence, models, weighting
from pycqr.analysis.state import Rows, State, linear_design, sample, saved, scratch
from pycqr.arrays import Floats
from pycqr.errors import InputError
from pycqr.estimation.linear import LinearProblem, Solver
from pycqr.estimation.quantile_net import NetFit
from pycqr.estimation.scaling import robust_spread
from pycqr.inference import scoring

THIS_FIT, WEIGHTED_LINEAR = "this fit", "linear, weighted"
_MOST_FOR_STATSMODELS = 100_000  # design entries
_FILTERS = threading.Lock()


@dataclass(frozen=True)
class Baseline:
    """Another implementation of unweighted linear quantile regression.

    `solve(x, y, tau)` returns the coefficients for a dense design of full rank.
    """

    name: str
    solve: Callable[[Floats, Floats, float], Floats]

    def __repr__(self) -> str:
        return self.name

    def solver(self, problem: LinearProblem, levels: Floats, weights: Floats) -> Floats:
        """On our conditioned design and a standardised response, so that units cannot hurt it."""
        kept = weights > 0
        x = problem.x[kept].toarray() if sparse.issparse(problem.x) else problem.x[kept]
        centre = np.median(problem.y) if problem.has_intercept else 0.0
        scale = robust_spread(problem.y - centre)
        y = (problem.y[kept] - centre) / scale
        # Design weights enter by scaling rows, which is exact for the check loss.
        x, y = x * weights[kept, None], y * weights[kept]
        solution = np.column_stack([self.solve(x, y, float(tau)) for tau in levels]) * scale
        solution[0] += centre / problem.x[0, 0] if problem.has_intercept else 0
        return solution


def _quantreg(x: Floats, y: Floats, tau: float) -> Floats:
    # Warning filters are global, and both this and the import of statsmodels change them.
    with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
        from statsmodels.regression.quantile_regression import QuantReg

        warnings.filterwarnings("ignore", module="statsmodels|pycqr.analysis.comparison")
        return QuantReg(y, x).fit(q=tau, p_tol=1e-5).params


STATSMODELS = Baseline("statsmodels", _quantreg)


@dataclass(frozen=True)
class Comparison:
    table: pd.DataFrame
    verdict: str


def choose_baseline(state: State, baseline: object) -> Baseline | None:
    """`None` stands for our own solver, which gives the same fit many times faster."""
    if isinstance(baseline, Baseline):
        return baseline
    if not isinstance(baseline, str) or baseline not in ("auto", "statsmodels", "exact"):
        raise InputError(
            f"`baseline` must be 'auto', 'statsmodels', 'exact' or pycqr.r.RQ, not {baseline!r}."
        )
    width = sum(max(len(x.fill), len(x.column.levels)) for x in state.design.blocks.values())
    is_small = state.census["source"].used * (width + 1) <= _MOST_FOR_STATSMODELS
    return STATSMODELS if baseline == "statsmodels" or (baseline == "auto" and is_small) else None


@saved("comparison")
def cross_fitted(state: State, baseline: Baseline | None) -> Comparison:
    tau, held = state.settings.levels, models.held_rows(state)
    if state.settings.method == "linear":  # refitted exactly, as its rivals are
        quantiles = {THIS_FIT: models.linear_problem(state).held_out(tau, state.data.folds)[held]}
    else:
        quantiles = {THIS_FIT: models.held_out_quantiles(state, state.levels)}
    if name := _twin_name(state):
        twin = _twin(state, True)
        quantiles[name] = (
            models.network_held_out(state, twin).quantiles(tau) if twin else quantiles[THIS_FIT]
        )
    for name, (problem, solver) in _linear_rivals(state, baseline).items():
        quantiles[name] = problem.held_out(tau, state.data.folds, solver)[held]
    where = "weighted held-out rows" if WEIGHTED_LINEAR in quantiles else "held-out rows"
    return _compare(state, quantiles, evidence.held_out(state), where)


def on_test(state: State, test: Rows, baseline: Baseline | None) -> Comparison:
    tau, design = state.settings.levels, linear_design(state)
    quantiles = {THIS_FIT: models.predict(state, test.encoded, state.levels)}
    if name := _twin_name(state):
        twin = _twin(state, False) or models.network(state)
        found = twin.model.predict(design.covariates(test.encoded))
        quantiles[name] = found[:, np.searchsorted(twin.model.levels, tau)]
    for name, (problem, solver) in _linear_rivals(state, baseline).items():
        quantiles[name] = problem.fit(tau, solver).predict(design.matrix(test.encoded))
    assert test.y is not None
    weights = np.ones(len(test)) if test.design_weights is None else test.design_weights
    return _compare(
        state, quantiles, evidence.Evidence(test.y, weights, test.clusters), "the test rows"
    )


def _twin_name(state: State) -> str:
    is_reweighted = state.has_target or state.settings.weighting != "none"
    method = state.settings.method
    return f"{method}, unweighted" if is_reweighted and method != "linear" else ""


@scratch
def _twin(state: State, cross_fit: bool) -> NetFit | None:
    """`None` when this fit was itself trained without weights."""
    if not models.temper(state):
        return None
    if state.settings.method == "net" and not cross_fit:
        return _twin(state, True)
    return models.train_network(
        state, replace(state.settings, weighting="none", temper=0.0), cross_fit
    )


def _linear_rivals(
    state: State, baseline: Baseline | None
) -> dict[str, tuple[LinearProblem, Solver]]:
    rivals: dict[str, tuple[LinearProblem, Solver]] = {}
    if weighting.inference_ratio(state) is not None:
        is_own = state.settings.method == "linear" and models.temper(state) == 1
        problem = models.linear_problem(
            state, None if is_own else weighting.inference_weights(state)
        )
        rivals[WEIGHTED_LINEAR] = problem, LinearProblem.solve
    plain = models.linear_problem(state, sample(state).source.weights)
    name = f"linear, unweighted ({baseline.name})" if baseline else "linear, unweighted"
    rivals[name] = plain, baseline.solver if baseline else LinearProblem.solve
    return rivals


def _compare(
    state: State, quantiles: dict[str, Floats], rows: evidence.Evidence, where: str
) -> Comparison:
    tau, own = state.settings.levels, quantiles[THIS_FIT]
    scores = {
        name: pd.DataFrame(scoring.score(found, own, rows.y, tau, rows.weights, rows.clusters))
        for name, found in quantiles.items()
    }
    overall = pd.DataFrame({name: score.iloc[-1] for name, score in scores.items()}).T
    tables = [score.iloc[:-1].assign(model=name, tau=tau) for name, score in scores.items()]
    table = pd.concat(tables, ignore_index=True)[["model", "tau", *overall.columns]]
    return Comparison(table, _verdict(state, overall, where))


def _verdict(state: State, overall: pd.DataFrame, where: str) -> str:
    """A difference counts at two paired standard errors of the loss averaged over levels."""

    def judge(name: str, better: str, level: str, worse: str) -> str:
        gain, error, loss = overall.loc[name, ["difference", "difference_std_error", "loss"]]
        share = abs(gain) / loss if loss else 0.0
        if abs(gain) <= 2 * error or share < 0.0005:
            return level
        return (
            f"{better} (loss {share:.1%} lower)"
            if gain > 0
            else f"{worse} (loss {share:.1%} higher)"
        )

    parts, unweighted = [], overall.index[-1]
    if state.settings.method != "linear":
        linear = overall["loss"][overall.index.str.startswith("linear")].idxmin()
        better, worse = "the network beats the best linear fit", "the network loses to a linear fit"
        parts.append(judge(str(linear), better, "a linear fit is as good as the network", worse))
        unweighted = _twin_name(state)
    if models.temper(state) and weighting.training_ratio(state) is not None:
        level = "weighting made no clear difference"
        parts.append(judge(unweighted, "weighting helped", level, "weighting hurt"))
    elif state.settings.weighting == "pretrain" and state.settings.temper == "auto":
        was_tried = any("temper" in run.name for run in models.network(state).histories)
        reason = "weighting did not help" if was_tried else "the shift is too slight to matter to"
        parts.append(f"{reason} the network, so it was trained without weights")
    elif state.settings.method == "linear" and WEIGHTED_LINEAR in overall.index:
        level = "weighting would make no clear difference"
        parts.append(
            judge(WEIGHTED_LINEAR, "this beats a weighted fit", level, "a weighted fit is better")
        )
    return f"On {where}, " + ("; ".join(parts) or "this is the unweighted linear fit itself") + "."
