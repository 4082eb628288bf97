"""The effects that follow from a linear model's coefficients, over a population or its groups."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Flags, Floats, Ints, Taus
from pycqr.design.population import Population
from pycqr.fit import jittered
from pycqr.fit.contrasts import averaged_rows, compared, contrasts
from pycqr.fit.groups import Groups
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.state import Fit
from pycqr.inference.estimates import (
    NOT_REACHED,
    POINT_MASS,
    UNDEFINED,
    Analytic,
    Estimates,
    Influence,
    Summed,
)
from pycqr.inputs.samples import Sample, Samples
from pycqr.linear.interior_point import gram, scale_rows
from pycqr.linear.portnoy import CensoredProblem
from pycqr.linear.resampling import Bootstrap
from pycqr.models.linear_learner import with_terms
from pycqr.questions import coefficients
from pycqr.questions.average_effects import effects_df, own_rows
from pycqr.shift.ratios import AbsentRatio


def linear_effects(
    fit: Fit, taus: Taus, errors: Any, groups: Groups | None = None
) -> Iterator[tuple[Estimates, Flags]]:
    """d'b(tau) for each group in turn, where d is its mean change in the design's columns.

    A covariate that the offset also reads adds its mean change in the offset.
    A group with rows of its own gets the same model, fitted to those rows alone. With each group's
    estimates come the terms for which the whole source had to stand in.
    """
    terms, rows = tuple(compared(fit)), averaged_rows(fit, groups)
    group_rows = own_rows(fit, groups, groups.source_codes) if groups else [None]
    if not terms:
        nothing = np.empty((0, len(taus))), Analytic(lambda *_: np.eye(0)), 1.0
        yield from [(Estimates((), taus, *nothing), np.zeros(0, dtype=bool))] * len(group_rows)
        return
    by_row = _design_differences(fit, rows)
    means = _group_means(rows, by_row)
    directions, stacked = np.nan_to_num(means), sparse.vstack(by_row, format="csr")
    whole, known = _smooth_enough(fit, taus), _offset_differences(fit, rows)
    of_whole = _Lines(whole, taus, errors, effects_df(held_out_rows(fit).sampling), stacked)
    for group, members in enumerate(rows.sampling.members):
        is_told, parts = np.zeros(len(terms), dtype=bool), []
        if groups and (source_rows := group_rows[group]) is not None:
            lines = of_whole
            if len(source_rows) < len(fit.source):
                alone = _smooth_enough(_fitted_to(fit, source_rows, groups.are_clusters), taus)
                df = effects_df(alone.source.sampling)
                lines = _Lines(
                    alone, taus, _among(errors, source_rows), min(df, of_whole.df), stacked
                )
            is_told = lines.can_tell(directions[group])
            parts.append((lines, is_told))
        if not is_told.all():
            parts.append((of_whole, ~is_told))
        effects = [x.effects(rows, members, directions[group], known, used) for x, used in parts]
        values = np.sum([x.values for x in effects], axis=0)
        values[np.isnan(means[group]).any(axis=0)] = np.nan
        notes = np.where(is_told[:, None], effects[0].note_table, effects[-1].note_table)
        notes = np.where(np.isnan(values), UNDEFINED, notes)
        values[notes == NOT_REACHED], covariance = np.nan, effects[0].covariance
        if len(effects) > 1:
            covariance = Summed(covariance, effects[1].covariance)
        yield Estimates(terms, taus, values, covariance, effects[0].df, notes), ~is_told


def _design_differences(fit: Fit, rows: Population) -> list[Any]:
    """For each term, how the linear model's columns change in each row."""
    design = with_terms(fit.source).design
    return [
        sparse.csr_array(scale_rows(design.matrix(x.high) - design.matrix(x.low), x.scale))
        for x in contrasts(fit, rows)
    ]


def _offset_differences(fit: Fit, rows: Population) -> Floats:
    """Rows by terms: how the offset changes."""
    if not (offset := fit.design.offset):
        return np.zeros((len(rows), len(compared(fit))))
    changes = [
        (offset.total(x.high.blocks) - offset.total(x.low.blocks)) * x.scale
        for x in contrasts(fit, rows)
    ]
    return np.nan_to_num(np.reshape(changes, (len(changes), len(rows))).T)


def offset_effects(fit: Fit) -> Floats:
    """For each term, the part of its effect that passes through the offset."""
    rows = averaged_rows(fit)
    return np.asarray(rows.sampling.matrix @ _offset_differences(fit, rows))[0]


def mean_differences(fit: Fit) -> Floats:
    """Columns by terms: a linear model's effects are its coefficients times this."""
    rows = averaged_rows(fit)
    return _group_means(rows, _design_differences(fit, rows))[0]


def _group_means(rows: Population, by_row: list[Any]) -> Floats:
    """Groups by columns by terms."""
    return np.stack([(rows.sampling.matrix @ x).toarray() for x in by_row], axis=2)


class _Lines:
    """One linear fit at some taus, ready to give the effects of many groups."""

    def __init__(self, fit: Fit, taus: Taus, errors: Any, df: float, by_row: Any) -> None:
        """`by_row` holds the design's differences, for one term after another."""
        self.fit, self.model, self.df, self.by_row = fit, coefficients.linear_model(fit), df, by_row
        self.beta = self.model.coefficients(taus)
        axes = np.eye(self.model.problem.x.shape[1])
        self.solution = coefficients.along(fit, self.model, taus, errors, axes)
        self.block = cache(self.solution.covariance.between)

    def can_tell(self, directions: Floats) -> Flags:
        """For each column, whether it lies in the span of the design's rows."""
        problem, source = self.model.problem, self.fit.source
        if not problem.aliased.any():
            return np.ones(directions.shape[1], dtype=bool)
        matrix = source.design.matrix(source.encoded)
        products = sparse.csr_array(problem.x.T @ matrix).toarray()
        spanned = np.linalg.solve(gram(problem.x, np.ones(len(source))), products)
        along = problem.transform.T @ directions
        missed = np.abs(spanned.T @ along - directions)[problem.aliased]
        sizes = np.abs(directions) + np.outer(
            np.linalg.norm(spanned, axis=0), np.linalg.norm(along, axis=0)
        )
        return (missed <= 1e-7 * sizes[problem.aliased]).all(axis=0)

    def effects(
        self, rows: Population, members: Ints, directions: Floats, known: Floats, used: Flags
    ) -> Estimates:
        """Zero, with no variance, for the terms that are not `used`. `known` is the offset's."""
        along = self.model.problem.transform.T @ (directions * used)
        values = np.zeros((len(self.beta.T), len(rows), len(used)))
        of_members = self.by_row[(members[:, None] + len(rows) * np.arange(len(used))).ravel()]
        slopes = np.nan_to_num(of_members @ self.beta).T
        values[:, members] = (slopes.reshape(len(slopes), len(members), -1) + known[members]) * used
        means = [rows.sampling.influence(x, members) for x in values]
        covariance = Summed(
            Analytic(lambda a, b: along.T @ self.block(a, b) @ along),
            Influence({"target": [influence for _, influence in means]}),
        )
        effects, taus = np.column_stack([mean for mean, _ in means]), self.solution.taus
        notes, problem = coefficients.mass_notes(self.model, taus), self.model.problem
        if isinstance(problem, CensoredProblem):
            is_known = problem.is_identified(np.array(taus), self.model.solution(taus), along)
            notes = np.where(is_known, notes, NOT_REACHED)
        return Estimates((), taus, effects, covariance, self.df, notes)


def _smooth_enough(fit: Fit, taus: Taus) -> Fit:
    """Where the lines stick to a rounded response's values, only a jittered fit has slopes."""
    notes = coefficients.mass_notes(coefficients.linear_model(fit), taus)
    return jittered.jittered(fit) if (notes == POINT_MASS).any() else fit


def _among(errors: Any, rows: Ints) -> Any:
    """A bootstrap's options for the whole source, as they apply to some of its rows."""
    if not isinstance(errors, Bootstrap):
        return errors
    clusters = None if errors.cluster is None else np.array(errors.cluster)[rows]
    return replace(errors, cluster=clusters, size=None, variates=None)


def _fitted_to(fit: Fit, rows: Ints, is_one_cluster: bool) -> Fit:
    """The same model and weights on some of the source's rows. The weights are taken as fixed."""
    source = fit.source[rows].weighted(fit.training_weights[rows])
    source = source.sampled(clusters=None, survey=None) if is_one_cluster else source
    settings = replace(fit.settings, weighting="none", temper=0.0)
    samples = Samples(Sample(source), fit.samples.folds[rows])
    return fit.on(samples, settings=settings, ratio=AbsentRatio()).train()
