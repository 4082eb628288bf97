"""Exact linear quantile regression, as `quantreg::rq` solves it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Taus
from pycqr.common.fields import array, one_of, pairs, record
from pycqr.common.memo import Memoising, memoised
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.inference.tails import rows_in_tail
from pycqr.linear.portnoy import CensoredProblem
from pycqr.linear.problem import LinearProblem, by_fold
from pycqr.linear.sandwich import one_step_without_folds
from pycqr.models.learner import LOG_FORM, Learner, Model, Training, TrainingLog
from pycqr.response.curves import GRID, Curves
from pycqr.response.latent_scale import IDENTITY

# Each tau costs a fit for each fold, so intervals are built on a few.
_INTERVAL_TAUS = (0.05, 0.25, 0.5, 0.75, 0.95)
_ROWS_FOR_ONE_STEP = 4  # in the thinner tail, for each column


@dataclass(frozen=True, eq=False)
class LinearModel(Memoising, Model):
    """`lines` holds the coefficients at some taus. Others are solved from the rows on request."""

    lines: dict[float, Floats]
    log: TrainingLog
    training: Training | None = None

    @property
    @memoised
    def problem(self) -> LinearProblem:
        training = self.require_training()
        return replace(conditioned(training.source), weights=training.weights(self.log.temper))

    def solution(self, taus: Taus) -> Floats:
        """In the problem's coordinates, with a column for each tau."""
        if wanted := [tau for tau in taus if tau not in self.memo]:
            self.memo.update(zip(wanted, self.problem.solve(np.array(wanted)).T, strict=True))
        return np.column_stack([self.memo[tau] for tau in taus])

    def coefficients(self, taus: Taus) -> Floats:
        lines = dict(self.lines)
        if wanted := tuple(tau for tau in taus if tau not in lines):
            solved = zip(wanted, self.solution(wanted).T, strict=True)
            lines |= {tau: self.problem.transform @ column for tau, column in solved}
        return np.column_stack([lines[tau] for tau in taus])

    def completed(self) -> "LinearModel":
        taus = tuple(GRID.tolist())
        return replace(
            self, lines=self.lines | dict(zip(taus, self.coefficients(taus).T, strict=True))
        )

    def quantiles(self, rows: Population, taus: Taus) -> Floats:
        return np.asarray(rows.design.matrix(rows.encoded) @ self.coefficients(taus))

    def curves(self, rows: Population) -> Curves:
        return Curves(ndtri(GRID), np.sort(self.quantiles(rows, tuple(GRID.tolist()))), IDENTITY)

    def interval_curves(self, rows: Population) -> Curves:
        return _interval_curves(self.quantiles(rows, _INTERVAL_TAUS))

    def disagreement(self, rows: Population) -> float:
        return 0.0

    @memoised
    def held_out(self) -> Curves:
        return _interval_curves(self.held_out_quantiles(_INTERVAL_TAUS))

    def fold_curves(self, rows: Population) -> Curves:
        lines = self.problem.transform @ self._without_folds(_INTERVAL_TAUS)
        turns = np.arange(len(rows)) % len(lines)
        return _interval_curves(by_fold(rows.design.matrix(rows.encoded), lines, turns))

    @memoised
    def held_out_quantiles(self, taus: Taus) -> Floats:
        training = self.require_training()
        return by_fold(self.problem.x, self._without_folds(taus), training.folds)[
            training.held_rows
        ]

    @memoised
    def _without_folds(self, taus: Taus) -> Floats:
        folds, problem = self.require_training().folds, self.problem
        is_thin = rows_in_tail(len(folds), taus).min() < _ROWS_FOR_ONE_STEP * problem.x.shape[1]
        if is_thin or isinstance(problem, CensoredProblem):
            return problem.without_folds(np.array(taus), folds)
        return one_step_without_folds(problem, np.array(taus), self.solution(taus), folds)


_FORM = record(LinearModel, lines=pairs(array("f", "columns")), log=LOG_FORM)


class LinearLearner(Learner):
    description = "exact linear quantiles"
    model_form = one_of(linear=(LinearModel, _FORM))
    noun = "the linear fit"
    can_forget = True
    default_missing = "drop"
    most_taus = 2_000
    clusters_repeats = False  # with no target, its errors are rq's

    def fit(self, training: Training) -> LinearModel:
        taus, temper = training.settings.taus, training.settings.temper
        assert temper != "auto"
        model = LinearModel({}, TrainingLog(temper), training)
        model.lines.update(zip(taus, model.coefficients(taus).T, strict=True))
        return model

    def prepare(self, source: Population) -> Population:
        return with_terms(source)

    def fewest_rows(self, source: Population) -> int:
        return len(source.design.column_names) + 1

    def check(self, source: Population) -> None:
        # A factor with one level has no contrasts, so its terms would vanish without a word.
        blocks = source.design.blocks.items()
        names = [x for x, b in blocks if len(b.column.levels) == 1 and not b.has_missing]
        names += np.array(source.design.column_names)[conditioned(source).aliased].tolist()
        if names:
            raise InputError(
                f"{listing(names, 8)} is aliased: constant, or a linear combination of the terms "
                "before it, so its coefficient is not identified. Drop it from the formula."
            )


def with_terms(source: Population) -> Population:
    """Under a design that has the linear model's columns, which a network's lacks."""
    return source if source.design.terms else _with_terms(source)


@memoised
def _with_terms(source: Population) -> Population:
    return replace(source, design=source.design.with_terms(source.encoded))


@memoised
def conditioned(source: Population) -> LinearProblem:
    """The linear problem of these rows, under their design weights and less any offset."""
    matrix = with_terms(source).design.matrix(source.encoded)
    problem = LinearProblem.prepare(matrix, source.without_offset.response.values, source.weights)
    if censoring := source.response.censoring:
        return CensoredProblem(**vars(problem), is_censored=censoring.rows, side=censoring.side)
    return problem


def _interval_curves(quantiles: Floats) -> Curves:
    """Never quite flat, or a response with no noise would have no score but an infinite one."""
    scores, ordered = ndtri(_INTERVAL_TAUS), np.sort(quantiles)
    return Curves(scores, ordered + 1e-12 * np.abs(ordered[:, [2]]) * scores, IDENTITY)
