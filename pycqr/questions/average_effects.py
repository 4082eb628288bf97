"""Each raw variable's effect on the quantiles of any model, averaged over a population."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats, Ints, Taus, chunks, effective_size
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.fit import jittered
from pycqr.fit.contrasts import averaged_rows, changes, compared, unidentified, varied_copies
from pycqr.fit.group_model import knowing_groups
from pycqr.fit.groups import Groups
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.reach import reach_of
from pycqr.fit.smooth import smooth
from pycqr.fit.state import Fit
from pycqr.inference.estimates import (
    ALIASED,
    NOT_REACHED,
    POINT_MASS,
    UNDEFINED,
    Estimates,
    Influence,
)
from pycqr.inference.one_step import Placement, Residuals, residuals, score_points
from pycqr.inference.representer import Basis, Representer, indicated_levels
from pycqr.inference.sampling import SamplingDesign
from pycqr.models.follow_up import censoring_risks, follow_up
from pycqr.models.learner import Model
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import Inputs

_MOST_VALUES = 2**22  # of the basis, at a time
SHARE_ON_MASS = 0.25  # of the quantiles, past which errors no longer hold
_ERRORS_FROM_MASS = 1.0  # a quantile this near to a mass counts as on it
_SHARE_NOT_REACHED = 0.5  # of the quantiles; an effect needs the typical row's to be reached
_POINTS = 24  # on each censored row's curve
_FEWEST_OWN_ROWS, _ROWS_PER_TERM = 20, 2  # for a group to tell its own effects


def average_effects(
    fit: Fit, taus: Taus, terms: tuple[str, ...] | None = None, groups: Groups | None = None
) -> Iterator[tuple[Estimates, Flags]]:
    """The mean of q(tau | x + step) - q(tau | x - step), per unit, for each group in turn.

    A factor's step runs from its first level to another. The model's mean is corrected by held-out
    residuals, as in `inference.one_step` (Chaudhuri, Doksum and Samarov, 1997). With each group's
    estimates come the terms for which the whole source had to stand in.
    """
    fit, terms = smooth(fit), tuple(compared(fit)) if terms is None else terms
    rows, model = averaged_rows(fit, groups), jittered.jittered(fit).model
    corrector = _Corrector.learn(fit, model, np.array(taus), groups)
    scores = corrector.scores[rows.sampling.codes]
    differences, basis_differences = _differences(fit, model, rows, scores, terms)
    curves = model.curves(rows)
    # Chance can lift a fitted quantile off a mass, and its error would then be far too small.
    reach = _ERRORS_FROM_MASS * corrector.score_errors[rows.sampling.codes]
    nearby = [curves.on_mass(scores + x) for x in (-reach, 0, reach)]
    on_mass = rows.sampling.matrix @ np.any(nearby, axis=0)
    is_past = np.zeros(on_mass.shape, dtype=bool)
    if followed := reach_of(fit, rows):
        is_past = rows.sampling.matrix @ followed.is_past(curves.at(scores)) > _SHARE_NOT_REACHED
    is_aliased = unidentified(fit)[pd.Index(list(compared(fit))).get_indexer(terms)]
    for group, members in enumerate(rows.sampling.members):
        values, samples, df, is_assumed = corrector.corrections(group, basis_differences[group])
        means = [rows.sampling.influence(x, members) for x in differences]
        values += np.column_stack([mean for mean, _ in means])
        samples["target"] = [influence for _, influence in means]
        notes = np.where(on_mass[group] > SHARE_ON_MASS, POINT_MASS, "")
        notes = np.where(is_past[group], NOT_REACHED, np.where(np.isnan(values), UNDEFINED, notes))
        values[:, is_past[group]] = np.nan
        notes[is_aliased], values[is_aliased] = ALIASED, np.nan
        yield Estimates(terms, taus, values, Influence(samples), df, notes), is_assumed


def group_effects(fit: Fit, taus: Taus, groups: Groups) -> Iterator[tuple[Estimates, Flags]]:
    """As `average_effects`, with a model that knows the groups if the formula does not."""
    has_own = [rows is not None for rows in own_rows(fit, groups, groups.source_codes)]
    if not (groups.is_outside and any(has_own)):
        return average_effects(fit, taus, None, groups)
    knowing = average_effects(knowing_groups(fit, groups), taus, None, groups)
    if all(has_own):
        return knowing
    pairs = zip(average_effects(fit, taus, None, groups), knowing, strict=True)
    return (pair[is_own] for pair, is_own in zip(pairs, has_own, strict=True))


def effects_df(sampling: SamplingDesign) -> float:
    """The degrees of freedom of errors from rows with this design."""
    units = (
        sampling.survey.df + 1
        if sampling.survey
        else sampling.cluster_count or len(sampling.weights)
    )
    return float(min(max(units - 1, 1), max(effective_size(sampling.weights), 2)))


def own_rows(fit: Fit, groups: Groups, codes: Ints) -> list[Ints | None]:
    """The positions in `codes` of each group, if they are enough to tell its effects."""
    positions = pd.Series(codes).groupby(codes).indices
    fewest = min(max(_FEWEST_OWN_ROWS, _ROWS_PER_TERM * len(compared(fit))), len(codes))
    clusters = None if groups.are_clusters else fit.source.sampling.clusters
    enough = {
        code: rows
        for code, rows in positions.items()
        if len(rows) >= fewest and (clusters is None or np.ptp(clusters[rows]))
    }
    return [enough.get(code) for code in range(len(groups))]


@dataclass(frozen=True)
class _Corrector:
    """The held-out rows, placed group by group."""

    basis: Basis
    basis_values: Floats
    rows: Population  # weighted to the population
    weights: Floats  # for the representer
    residuals: Residuals
    group_rows: list[Ints | None]
    are_clusters: bool
    scores: Floats  # groups by taus
    score_errors: Floats

    @classmethod
    def learn(cls, fit: Fit, model: Model, taus: Floats, groups: Groups | None) -> "_Corrector":
        rows, held = held_out_rows(fit), fit.training.held_rows
        # A network was trained with each mass spread out, so it needs no jitter.
        scored = fit if isinstance(model, jittered.Smoothed) else jittered.jittered(fit)
        points = score_points(scored.model.held_out(), scored.source.response[held])
        # Any weights remove the bias along the basis. The root of the ratio leaves little outside
        # it, at less variance than the whole ratio would add.
        weights = fit.ratio.inference_weights(fit.source, 0.5)[held]
        group_rows: list[Ints | None] = [None]
        if groups:
            is_held = np.zeros(len(fit.source), dtype=bool)
            is_held[held] = True
            positions = np.cumsum(is_held) - 1
            group_rows = own_rows(fit, groups, np.where(is_held, groups.source_codes, -1))
            group_rows = [None if x is None else positions[x] for x in group_rows]
        whole = Placement.learn(points, weights, taus)
        placed = [
            whole if x is None else Placement.learn(points[x], weights[x], taus) for x in group_rows
        ]
        scores, densities = (np.tile(x, (len(rows), 1)) for x in (whole.scores, whole.densities))
        for members, placement in zip(group_rows, placed, strict=True):
            if members is not None:
                scores[members], densities[members] = placement.scores, placement.densities
        _, inputs, basis = _basis(fit)
        masses = None
        if rows.response.censoring:
            points, masses = _redistributed(scored, points)
        return cls(
            basis,
            basis(inputs),
            rows,
            weights,
            residuals(model.held_out(), points, taus, scores, densities, masses),
            group_rows,
            bool(groups and groups.are_clusters),
            np.array([placement.scores for placement in placed]),
            np.array([placement.errors for placement in placed]),
        )

    @cached_property
    def _whole(self) -> Representer:
        return Representer(self.basis, self.basis_values, self.weights)

    def corrections(
        self, group: int, differences: Floats
    ) -> tuple[Floats, dict[str, list[Floats]], float, Flags]:
        """Terms by taus, their influence values and degrees of freedom, and the terms for which
        the whole source stood in: those that do not vary within the group, or all of a small one's.
        """
        values: Floats = np.zeros((differences.shape[1], self.scores.shape[1]))
        samples, is_told, df = {}, np.zeros(len(values), dtype=bool), effects_df(self.rows.sampling)
        if (members := self.group_rows[group]) is not None:
            of_group = Representer(self.basis, self.basis_values[members], self.weights[members])
            representer, is_told = of_group.solve(differences)
            sampling = self.rows.sampling[members]
            sampling = (
                replace(sampling, clusters=None, survey=None) if self.are_clusters else sampling
            )
            values, samples["group"] = self.residuals[members].corrections(
                representer * is_told, sampling
            )
            df = min(df, effects_df(sampling))
        if not is_told.all():
            representer = self._whole.solve(differences)[0] * ~is_told
            of_whole, samples["source"] = self.residuals.corrections(
                representer, self.rows.sampling
            )
            values += of_whole
        return values, samples, df, ~is_told


def _redistributed(fit: Fit, points: Floats) -> tuple[Floats, Floats]:
    """The scores and the masses that stand for each held-out row of a censored source."""
    followed = follow_up(fit.source[fit.training.held_rows], risks=censoring_risks(fit.source))
    grid = ndtri((np.arange(_POINTS) + 0.5) / _POINTS)[None]
    own, of_grid = followed.masses(fit.model.held_out().at(grid))
    grid = np.append(grid, followed.side * np.inf)
    own = np.repeat(own / points.shape[1], points.shape[1], axis=1)
    return np.hstack([points, np.tile(grid, (len(points), 1))]), np.hstack([own, of_grid])


def _differences(
    fit: Fit, model: Model, rows: Population, scores: Floats, terms: tuple[str, ...]
) -> tuple[Floats, Floats]:
    """The model's, as taus by rows by terms; and the basis's means, as groups by basis by terms."""
    scaling, _, basis = _basis(fit)
    moves, width = list(changes(fit, rows, terms)), len(basis.penalty)
    ends = {id(x): (move.name, x) for move in moves for x in (move.low, move.high)}
    is_shared = not np.ptp(scores, axis=0).any()

    def evaluate(chosen: list[int]) -> Iterator[tuple[Floats, Floats]]:
        try:
            copies = varied_copies(rows, [ends[end] for end in chosen])
        except InputError:  # a change takes a transform out of its domain
            if len(chosen) > 1:
                yield from (pair for end in chosen for pair in evaluate([end]))
            else:
                yield np.full(scores.shape, np.nan), np.zeros((1, width))
            return
        at = scores[:1] if is_shared else np.tile(scores, (len(chosen), 1))
        values = model.curves(copies).at(at), basis(scaling.apply(copies.x))
        yield from zip(*(np.split(x, len(chosen)) for x in values), strict=True)

    order, size = list(ends), max(_MOST_VALUES // (len(rows) * width), 1)
    evaluated = (x for part in chunks(len(order), size) for x in evaluate(order[part]))
    of_model, of_basis, last_low = [], [], None
    for move in moves:
        if move.low is not last_low:  # a factor's contrasts share their low end
            last_low, (low, low_basis) = move.low, next(evaluated)
        high, high_basis = next(evaluated)
        of_model.append((high - low).T * move.scale)
        shares = rows.sampling.matrix * np.nan_to_num(move.scale)
        of_basis.append(shares @ np.broadcast_to(high_basis - low_basis, (len(rows), width)))
    return np.stack(of_model, axis=2), np.stack(of_basis, axis=2)


@memoised
def _basis(fit: Fit) -> tuple[Scaling, Inputs, Basis]:
    """On the inputs or on the logs of skewed ones, whichever the curves are straighter in."""
    scalings = [Scaling.learn(fit.source.x, may_warp=True)]
    if any(scalings[0].warps):
        scalings.append(Scaling.learn(fit.source.x))
    return min((_basis_on(fit, x) for x in scalings), key=lambda candidate: candidate[2].bend)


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
    basis = Basis.learn(inputs, scaling.continuous, indicated)
    return scaling, inputs, basis.bent(inputs, jittered.jittered(fit).model.held_out().unshifted)
