"""This fit against its unweighted twin and against linear quantile regression."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.common.arrays import Floats, robust_spread
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.keeping import Comparison
from pycqr.fit.state import Fit
from pycqr.inference import scoring
from pycqr.linear.problem import LinearProblem, Solver
from pycqr.models.learner import Model
from pycqr.models.linear_learner import LinearModel, conditioned, with_terms
from pycqr.questions import predictions as predictions
from pycqr.questions.parameters import parameters_of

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

    def solver(self, problem: LinearProblem, taus: Floats, weights: Floats) -> Floats:
        """On our conditioned design and a standardised response, so that units cannot hurt it."""
        kept = weights > 0
        x = problem.x[kept].toarray() if sparse.issparse(problem.x) else problem.x[kept]
        centre = np.median(problem.y) if problem.has_intercept else 0.0
        scale = robust_spread(problem.y - centre)
        y = (problem.y[kept] - centre) / scale
        # Design weights enter by scaling rows, which is exact for the check loss.
        x, y = x * weights[kept, None], y * weights[kept]
        solution = np.column_stack([self.solve(x, y, float(tau)) for tau in taus]) * scale
        solution[0] += centre / problem.x[0, 0] if problem.has_intercept else 0
        return solution


def _quantreg(x: Floats, y: Floats, tau: float) -> Floats:
    # Warning filters are global, and both this and the import of statsmodels change them.
    with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
        from statsmodels.regression.quantile_regression import QuantReg

        warnings.filterwarnings("ignore", module="statsmodels|pycqr.estimands.comparison")
        return QuantReg(y, x).fit(q=tau, p_tol=1e-5).params


STATSMODELS = Baseline("statsmodels", _quantreg)


def choose_baseline(fit: Fit, baseline: object) -> Baseline | None:
    """`None` stands for our own solver, which gives the same fit many times faster."""
    if isinstance(baseline, Baseline):
        return baseline
    if not isinstance(baseline, str) or baseline not in ("auto", "statsmodels", "exact"):
        raise InputError(
            "`baseline` must be 'auto', 'statsmodels', 'exact' or "
            + phrase("quantreg")
            + f", not {baseline!r}."
        )
    width = sum(max(len(x.fill), len(x.column.levels)) for x in fit.design.blocks.values())
    is_small = fit.counts["source"].used * (width + 1) <= _MOST_FOR_STATSMODELS
    return STATSMODELS if baseline == "statsmodels" or (baseline == "auto" and is_small) else None


@memoised
def cross_fitted(fit: Fit, baseline: Baseline | None) -> Comparison:
    tau, folds, held = np.array(fit.taus), fit.samples.folds, fit.training.held_rows
    if isinstance(fit.model, LinearModel):  # refitted exactly, as its rivals are
        quantiles = {THIS_FIT: fit.model.problem.held_out(tau, folds)[held]}
    else:
        quantiles = {THIS_FIT: fit.model.held_out_quantiles(fit.taus)}
    if name := _twin_name(fit):
        quantiles[name] = _twin(fit).held_out_quantiles(fit.taus)
    for name, (problem, solver) in _linear_rivals(fit, baseline).items():
        quantiles[name] = problem.held_out(tau, folds, solver)[held]
    where = "weighted held-out rows" if WEIGHTED_LINEAR in quantiles else "held-out rows"
    return _compare(fit, quantiles, held_out_rows(fit), where)


def on_test(fit: Fit, test: Population, baseline: Baseline | None) -> Comparison:
    matrix = with_terms(fit.source).design.matrix(test.encoded)
    quantiles = {THIS_FIT: predictions.predict(fit, test, fit.taus)}
    if name := _twin_name(fit):
        quantiles[name] = _twin(fit).quantiles(test, fit.taus)
    for name, (problem, solver) in _linear_rivals(fit, baseline).items():
        solution = solver(problem, np.array(fit.taus), problem.weights)
        quantiles[name] = np.asarray(matrix @ (problem.transform @ solution))
    return _compare(fit, quantiles, test, "the test rows")


def _twin_name(fit: Fit) -> str:
    """Empty if there is no twin, or if it is one of the linear rivals."""
    is_reweighted = fit.has_target or fit.settings.weighting != "none"
    has_twin = is_reweighted and not parameters_of(fit).are_coefficients
    return f"{fit.settings.method}, unweighted" if has_twin else ""


@memoised
def _twin(fit: Fit) -> Model:
    return fit.model.unweighted() or fit.learner.fit(fit.training.unweighted())


def _linear_rivals(fit: Fit, baseline: Baseline | None) -> dict[str, tuple[LinearProblem, Solver]]:
    rivals: dict[str, tuple[LinearProblem, Solver]] = {}
    plain, ratio = conditioned(fit.source), fit.ratio
    if ratio.raw is not None:
        is_own = parameters_of(fit).are_coefficients and fit.temper == 1
        weights = fit.training_weights if is_own else ratio.inference_weights(fit.source)
        rivals[WEIGHTED_LINEAR] = replace(plain, weights=weights), LinearProblem.solve
    name = f"linear, unweighted ({baseline.name})" if baseline else "linear, unweighted"
    rivals[name] = plain, baseline.solver if baseline else LinearProblem.solve
    return rivals


def _compare(fit: Fit, quantiles: dict[str, Floats], rows: Population, where: str) -> Comparison:
    tau, own = np.array(fit.taus), quantiles[THIS_FIT]
    scores = {
        name: pd.DataFrame(scoring.score(found, own, rows.response, tau, rows.sampling))
        for name, found in quantiles.items()
    }
    overall = pd.DataFrame({name: score.iloc[-1] for name, score in scores.items()}).T
    tables = [score.iloc[:-1].assign(model=name, tau=tau) for name, score in scores.items()]
    table = pd.concat(tables, ignore_index=True)[["model", "tau", *overall.columns]]
    return Comparison(table, _verdict(fit, overall, where))


def _verdict(fit: Fit, overall: pd.DataFrame, where: str) -> str:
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
    is_linear = parameters_of(fit).are_coefficients
    if not is_linear:
        linear = overall["loss"][overall.index.str.startswith("linear")].idxmin()
        better, worse = "the network beats the best linear fit", "the network loses to a linear fit"
        parts.append(judge(str(linear), better, "a linear fit is as good as the network", worse))
        unweighted = _twin_name(fit)
    if fit.temper and fit.training.ratio.raw is not None:
        level = "weighting made no clear difference"
        parts.append(judge(unweighted, "weighting helped", level, "weighting hurt"))
    elif fit.settings.weighting == "pretrain" and fit.settings.temper == "auto":
        reason = (
            "weighting did not help"
            if fit.model.log.gain
            else "the shift is too broad to matter to"
        )
        parts.append(f"{reason} the network, so it was trained without weights")
    elif is_linear and WEIGHTED_LINEAR in overall.index:
        level = "weighting would make no clear difference"
        parts.append(
            judge(WEIGHTED_LINEAR, "this beats a weighted fit", level, "a weighted fit is better")
        )
    return f"On {where}, " + ("; ".join(parts) or "this is the unweighted linear fit itself") + "."
