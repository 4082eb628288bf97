"""The distribution of the response over a population: under each arm, and in each group."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Flags, Floats, chunks
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit import overlap
from pycqr.fit.arms import Arm, arms
from pycqr.fit.final_weights import matched_moments, population_weights
from pycqr.fit.groups import Groups
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.offset_matching import borrowed_offsets
from pycqr.fit.roughness import roughness
from pycqr.fit.site_clusters import within_sites
from pycqr.fit.site_fit import sited
from pycqr.fit.site_replicates import SiteReplicates
from pycqr.fit.smooth import smooth
from pycqr.fit.state import Fit
from pycqr.inference.calibration import Calibrated
from pycqr.inference.distribution import Distribution, draw, draws_per_row
from pycqr.models.follow_up import censoring_risks, event_draws, follow_up
from pycqr.models.learner import MOST_HELD_OUT
from pycqr.models.sited import SitedModel
from pycqr.response.shifted import ShiftedCurves
from pycqr.shift.support import is_material

_MOST_TERMS = 20_000_000  # influence values held at one time


@memoised
def distribution(fit: Fit, arm: Arm | None = None) -> Distribution:
    return _distribution(fit, arm, None)


def distributions(
    fit: Fit, arm: Arm | None, groups: Groups | None, taus: int
) -> Iterator[tuple[Distribution, int]]:
    """One for as many groups at a time as memory allows, with their number."""
    if groups is None:
        yield distribution(fit, arm), 1
        return
    rows = min(max(len(fit.source), len(fit.population)), MOST_HELD_OUT)
    for part in chunks(len(groups.labels), max(_MOST_TERMS // (rows * taus), 1)):
        of_groups = _distribution(fit, arm, groups[part])
        yield replace(of_groups, groups_are_clusters=groups.are_clusters), part.stop - part.start


def assumed_groups(fit: Fit, groups: Groups) -> Flags:
    """Groups by arms: whether other rows stood in for a group that has too few of its own."""
    members: list[Flags | None] = [arm.members for arm in arms(fit)] or [None]
    if groups.new_sites is not None:
        return np.tile(groups.new_sites[:, None], len(members))
    return np.column_stack([groups.lacking(groups.correcting_codes(fit, x)) for x in members])


def _distribution(fit: Fit, arm: Arm | None, groups: Groups | None) -> Distribution:
    """The sample's own F if the sample is the population, or else the doubly robust one.

    The rows whose residuals correct the model are the held-out source's, an arm's, a group's, or
    the labelled ones of a recalibration.
    """
    population = groups.of(fit.population) if groups else fit.population
    sites = fit.design.sites
    labelled = None if arm or sites else fit.samples.population("labelled")
    is_other = bool(arm or sites or (fit.target and fit.design.blocks))
    # Censoring may depend on the covariates, so even the source's own F needs the model.
    is_other |= bool(fit.source.response.censoring and fit.design.blocks and not labelled)
    if not (is_other or (groups and (labelled or fit.target))):
        rows = labelled or (fit.source if fit.target else population)
        if fit.target and not labelled:  # known weights, with no covariates to match
            rows = rows.weighted(fit.ratio.inference_weights(rows))
        origin = "labelled" if labelled else "source", slice(None)
        return replace(own_distribution(rows), origins=(origin, origin))

    rows, target_rows = labelled or held_out_rows(fit), population.thinned(MOST_HELD_OUT)
    weights = arm.weights[fit.training.held_rows] if arm else rows.weights
    model = sited(smooth(fit))
    held_out = model.member_curves(rows) if labelled else model.held_out()
    given_rows = arm.given_to(target_rows) if arm else target_rows
    codes = groups.correcting_codes(fit, arm.members if arm else None) if groups else None
    response = rows.response
    lent: Floats | float = 0.0
    if not (labelled or fit.design.is_offset_matched):
        offsets = borrowed_offsets(rows, weights, given_rows, codes)
        assert isinstance(held_out, ShiftedCurves)
        held_out, lent = replace(held_out, shifts=offsets), (offsets - rows.offset)[:, None]
        response = response.plus(offsets - rows.offset)
        response = replace(response, values=response.values.clip(*held_out.bounds))
    if groups or labelled:
        members = np.ones((len(rows), 1), dtype=bool)
        if groups and codes is not None:
            members = (codes[:, None] == np.arange(len(groups))) | groups.lacking(codes)
        moments = matched_moments(rows, target_rows)
        calibrated = Calibrated.learn(weights, members, *moments, target_rows.sampling)
    else:
        calibrated = population_weights(fit, arm)
    curves_of = model.member_curves if labelled else model.fold_curves
    replicates, sampling = None, rows.sampling
    if isinstance(model, SitedModel):
        stands_for_more = not (fit.has_target or (groups and groups.are_sites))
        source = fit.source[fit.training.held_rows]
        parts = model.shared.fold_curves(given_rows), source, calibrated.weights, stands_for_more
        replicates = SiteReplicates(
            model, given_rows, *parts, roughness(smooth(fit)), fit.settings.seed
        )
        calibrated, sampling = replace(calibrated, weights=replicates.weights()), within_sites(rows)
    followed = None
    if response.censoring:  # each arm and each group has its own baseline
        strata = (
            np.where(groups.lacking(codes)[codes], -1, codes) if groups and codes is not None else 0
        )
        risks = censoring_risks(labelled or fit.source)
        followed = follow_up(
            labelled or fit.source[fit.training.held_rows], np.where(weights > 0, strata, -2), risks
        )
    modelled = Distribution.modelled(
        response,
        draw(held_out),
        calibrated,
        sampling,
        draws=draw(replicates.typical_curves() if replicates else curves_of(given_rows)),
        population=target_rows.sampling,
        is_shared=not (fit.target or labelled or (groups and target_rows is not population)),
        unsupported=None if labelled else _unsupported(fit, arm, population),
        followed=followed,
        lent=lent,
    )
    origins = (
        ("target" if fit.target else "source", population.kept_by_thinning(MOST_HELD_OUT)),
        ("labelled", slice(None)) if labelled else ("source", fit.training.held_rows),
    )
    return replace(modelled, replicates=replicates, origins=origins)


def own_distribution(rows: Population) -> Distribution:
    """Of some labelled rows themselves. Censored ones get working models of their own."""
    if not rows.response.censoring:
        return Distribution.observed(rows.response, rows.sampling)
    sampling, none = rows.sampling, np.empty((len(rows), 0))
    members = sampling.codes[:, None] == np.arange(sampling.count)
    draws = event_draws(rows, sampling.codes, draws_per_row(len(rows)))
    return Distribution.modelled(
        rows.response,
        draws,
        Calibrated.learn(rows.weights, members, none, none, sampling),
        sampling,
        draws=draws,
        population=sampling,
        is_shared=True,
        unsupported=None,
        followed=follow_up(rows, sampling.codes),
    )


def _unsupported(fit: Fit, arm: Arm | None, population: Population) -> Flags | None:
    """In the groups where they are more than strays."""
    flags = (arm.unsupported if arm else overlap.unsupported(fit, fit.population)).rows
    codes = population.sampling.codes
    are_many = is_material(np.bincount(codes, flags), np.bincount(codes))
    flags = (flags & are_many[codes])[population.kept_by_thinning(MOST_HELD_OUT)]
    return flags if flags.any() else None
