"""Quantiles of the response over a whole population, in each group and under each arm."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, Taus, chunks
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit import overlap
from pycqr.fit.arms import Arm, arms
from pycqr.fit.final_weights import matched_moments, population_weights
from pycqr.fit.groups import Groups
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.state import Fit
from pycqr.inference.calibration import Calibrated
from pycqr.inference.distribution import Distribution, Quantiles, draw
from pycqr.models.learner import MOST_HELD_OUT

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
        yield _distribution(fit, arm, groups[part]), part.stop - part.start


def assumed_groups(fit: Fit, groups: Groups) -> Flags:
    """Groups by arms: whether other rows stood in for a group that has too few of its own."""
    members: list[Flags | None] = [arm.members for arm in arms(fit)] or [None]
    return np.column_stack([groups.lacking(groups.correcting_codes(fit, x)) for x in members])


def _distribution(fit: Fit, arm: Arm | None, groups: Groups | None) -> Distribution:
    population = groups.of(fit.population) if groups else fit.population
    labelled = None if arm else fit.samples.population("labelled")
    is_other = arm is not None or (fit.target is not None and bool(fit.design.blocks))
    if not (is_other or (groups and (labelled or fit.target))):
        rows = labelled or (fit.source if fit.target else population)
        if fit.target and not labelled:  # known weights, with no covariates to match
            rows = rows.weighted(fit.ratio.inference_weights(rows))
        return Distribution.observed(rows.response, rows.sampling)

    rows, aimed = labelled or held_out_rows(fit), population.thinned(MOST_HELD_OUT)
    weights = arm.weights[fit.training.held_rows] if arm else rows.weights
    held_out = fit.model.member_curves(rows) if labelled else fit.model.held_out()
    curves = fit.model.member_curves(arm.given_to(aimed) if arm else aimed)
    if groups or labelled:
        members = np.ones((len(rows), 1), dtype=bool)
        if groups:
            codes = groups.correcting_codes(fit, arm.members if arm else None)
            members = (codes[:, None] == np.arange(len(groups))) | groups.lacking(codes)
        moments = matched_moments(rows, aimed)
        calibrated = Calibrated.learn(weights, members, *moments, aimed.sampling)
    else:
        calibrated = population_weights(fit, arm)
    return Distribution.modelled(
        rows.response,
        draw(held_out),
        calibrated,
        rows.sampling,
        draws=draw(curves),
        population=aimed.sampling,
        is_shared=not (fit.target or labelled or (groups and aimed is not population)),
        unsupported=None if labelled else _unsupported(fit, arm, population),
    )


def _unsupported(fit: Fit, arm: Arm | None, population: Population) -> Flags | None:
    """In the groups where they are more than strays."""
    flags = (arm.unsupported if arm else overlap.unsupported(fit, fit.population)).rows
    codes = population.sampling.codes
    is_material = overlap.is_material(np.bincount(codes, flags), np.bincount(codes))
    flags = (flags & is_material[codes])[population.kept_by_thinning(MOST_HELD_OUT)]
    return flags if flags.any() else None


def population_quantiles(
    fit: Fit, taus: Taus, confidence: float, groups: Groups | None = None, band: bool = False
) -> pd.DataFrame:
    """With a treatment, `arm` says under which. The rows are by group, then arm, then tau."""
    tau, found = np.array(taus), []
    are_clusters = bool(groups and groups.are_clusters)
    for arm in arms(fit) or (None,):
        parts = [
            _columns(fit, part, part.quantiles(tau, are_clusters), confidence, band)[:count]
            for part, count in distributions(fit, arm, groups, len(taus))
        ]
        found.append(np.concatenate(parts))
    values = np.stack(found, axis=1)
    names = ["estimate", "std_error", "conf_low", "conf_high", *["band_low", "band_high"] * band]
    table = pd.DataFrame(values.reshape(-1, len(names)), columns=names)
    table.insert(0, "tau", np.resize(tau, len(table)))
    if labels := [arm.label for arm in arms(fit)]:
        table.insert(0, "arm", np.resize(np.repeat(labels, len(taus)), len(table)))
    return table


def _columns(
    fit: Fit, found: Distribution, quantiles: Quantiles, confidence: float, band: bool
) -> Floats:
    """Groups by taus by columns. The error is read from the limits, as Woodruff's (1952) is."""
    tau = quantiles.taus
    margin = quantiles.margin(confidence)
    ends = [*found.limits(tau, margin)]
    ends += found.limits(tau, quantiles.band_margin(confidence)) if band else ()
    ends = [side(x, quantiles.values) for x, side in zip(ends, cycle([np.minimum, np.maximum]))]
    with np.errstate(invalid="ignore"):
        errors = np.where(ends[0] < ends[1], (ends[1] - ends[0]) / 2, 0.0)
        errors *= np.where(np.isfinite(errors) & (margin > 0), quantiles.errors / margin, 1)
    values, *ends = (x.clip(*fit.settings.bounds) for x in (quantiles.values, *ends))
    return np.stack([values, errors, *ends], axis=2)
