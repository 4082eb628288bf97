"""This fit against its unweighted twin and against linear quantile regression."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Floats
from pycqr.common.fields import TEXT, pairs, record, table
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.keeping import kept
from pycqr.fit.site_fit import sited
from pycqr.fit.state import Fit
from pycqr.inference import scoring
from pycqr.linear.problem import LinearProblem, Solver
from pycqr.models.learner import Model
from pycqr.models.linear_learner import LinearModel, conditioned, with_terms
from pycqr.models.offset import inner_model
from pycqr.questions import predictions as predictions
from pycqr.questions.baselines import Baseline, choose_baseline
from pycqr.questions.labelled import read_labelled
from pycqr.questions.parameters import parameters_of

THIS_FIT, WEIGHTED_LINEAR = "this fit", "linear, weighted"


@dataclass(frozen=True, eq=False)
class Comparison:
    table: pd.DataFrame
    verdict: str

    def with_excess(self, confidence: float) -> pd.DataFrame:
        """With each model's extra loss as a percentage of this fit's, and its limits."""
        losses = self.table.groupby("tau")["loss"].transform("first")
        scale = 100 / losses.where(losses > 0)
        excess = self.table["difference"] * scale
        margin = ndtri((1 + confidence) / 2) * self.table["difference_std_error"] * scale
        return self.table.assign(
            excess=excess, excess_low=excess - margin, excess_high=excess + margin
        )


_COLUMNS = "model tau loss std_error coverage difference difference_std_error"
_FORM = pairs(record(Comparison, table=table(_COLUMNS, texts="model"), verdict=TEXT))


@kept("comparisons", _FORM)
def _by_baseline(fit: Fit) -> dict[str, Comparison]:
    """They take long, so none is made for a file. Those that format 1 stored are passed on."""
    return {}


def compare(fit: Fit, test: Any, baseline: Any) -> Comparison:
    """On the labelled target rows `test`, or else on held-out source rows."""
    chosen = choose_baseline(fit, baseline)
    if test is not None:
        return _on_test(fit, read_labelled(fit, test, "test", 2).rows, chosen)
    return _by_baseline(fit).get(chosen.name if chosen else "exact") or _cross_fitted(fit, chosen)


@memoised
def _cross_fitted(fit: Fit, baseline: Baseline | None) -> Comparison:
    tau, folds, held = np.array(fit.taus), fit.samples.folds, fit.training.held_rows
    model, offset = inner_model(fit.model), fit.source.offset[held, None]
    if (
        isinstance(model, LinearModel) and not fit.design.sites
    ):  # refitted exactly, as its rivals are
        quantiles = {THIS_FIT: model.problem.held_out(tau, folds)[held] + offset}
    else:
        quantiles = {THIS_FIT: sited(fit).held_out_quantiles(fit.taus)}
    if name := _twin_name(fit):
        quantiles[name] = _twin(fit).held_out_quantiles(fit.taus)
    for name, (problem, solver) in _linear_rivals(fit, baseline).items():
        quantiles[name] = problem.held_out(tau, folds, solver)[held] + offset
    where = "weighted held-out rows" if WEIGHTED_LINEAR in quantiles else "held-out rows"
    return _compare(fit, quantiles, held_out_rows(fit), where)


def _on_test(fit: Fit, test: Population, baseline: Baseline | None) -> Comparison:
    matrix = with_terms(fit.source).design.matrix(test.encoded)
    quantiles = {THIS_FIT: predictions.predict(fit, test, fit.taus)}
    if name := _twin_name(fit):
        quantiles[name] = _twin(fit).quantiles(test, fit.taus)
    for name, (problem, solver) in _linear_rivals(fit, baseline).items():
        solution = solver(problem, np.array(fit.taus), problem.weights)
        quantiles[name] = np.asarray(matrix @ (problem.transform @ solution)) + test.offset[:, None]
    return _compare(fit, quantiles, test, "the test rows")


def _twin_name(fit: Fit) -> str:
    """Empty if there is no twin, or if it is one of the linear rivals."""
    is_reweighted = fit.has_target or fit.settings.weighting != "none"
    has_twin = is_reweighted and not parameters_of(fit).are_coefficients
    return f"{fit.settings.method}, unweighted" if has_twin else ""


@memoised
def _twin(fit: Fit) -> Model:
    twin = fit.model.unweighted() or fit.learner.fit(fit.training.unweighted())
    return sited(replace(fit, model=twin, stored={}))


def _linear_rivals(fit: Fit, baseline: Baseline | None) -> dict[str, tuple[LinearProblem, Solver]]:
    rivals: dict[str, tuple[LinearProblem, Solver]] = {}
    plain, ratio = conditioned(fit.source), fit.ratio
    if ratio.raw is not None:
        is_own = parameters_of(fit).are_coefficients and fit.temper == 1
        weights = fit.training_weights if is_own else ratio.inference_weights(fit.source)
        rivals[WEIGHTED_LINEAR] = replace(plain, weights=weights), type(plain).solve
    name = f"linear, unweighted ({baseline.name})" if baseline else "linear, unweighted"
    rivals[name] = plain, baseline.solver if baseline else type(plain).solve
    return rivals


def _compare(fit: Fit, quantiles: dict[str, Floats], rows: Population, where: str) -> Comparison:
    """Each model's mean check loss, and its paired difference from this fit's.

    The difference's error is that of a weighted mean under the rows' design, as in Diebold and
    Mariano's (1995) test.
    """
    tau, of_this_fit = np.array(fit.taus), quantiles[THIS_FIT]
    scores = {
        name: pd.DataFrame(scoring.score(rival, of_this_fit, rows.response, tau, rows.sampling))
        for name, rival in quantiles.items()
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

    parts, unweighted, noun = [], overall.index[-1], fit.learner.noun
    is_linear = parameters_of(fit).are_coefficients
    if not is_linear:
        linear = overall["loss"][overall.index.str.startswith("linear")].idxmin()
        better, worse = f"{noun} beats the best linear fit", f"{noun} loses to a linear fit"
        parts.append(judge(str(linear), better, f"a linear fit is as good as {noun}", worse))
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
        parts.append(f"{reason} {noun}, so it was trained without weights")
    elif is_linear and WEIGHTED_LINEAR in overall.index:
        level = "weighting would make no clear difference"
        parts.append(
            judge(WEIGHTED_LINEAR, "this beats a weighted fit", level, "a weighted fit is better")
        )
    return f"On {where}, " + ("; ".join(parts) or "this is the unweighted linear fit itself") + "."
