"""A fit's test of support, and the warnings and refusals that follow from it."""

import numpy as np

from pycqr.common.fields import pairs
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.design.cells import FEWEST_IN_CELL
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.fit.arm_ratios import arm_fits
from pycqr.fit.keeping import kept
from pycqr.fit.state import RatioFit
from pycqr.inputs.treatment import treatments
from pycqr.shift.support import REFUSED_SHARE, STRAY_SHARE, SUPPORT_FORM, Support, Unsupported

_ROWS_TO_WARN_BY = 5_000
_YEARS = 1800, 2200


@kept("support", SUPPORT_FORM)
def support(fit: RatioFit) -> Support:
    """It does not depend on `weights`."""
    known, target, estimate = _of_source(fit), fit.target, fit.ratio.estimate
    if not (target and estimate and estimate.model.slope):
        return known
    return known.with_ratio_limit(fit.source, target, estimate, fit.settings.rng("blame"))


@kept("arm_supports", pairs(SUPPORT_FORM))
def arm_supports(fit: RatioFit) -> dict[float, Support]:
    """By the treatment's value, or its level's code."""
    return {float(treatments(arm.source)[0]): support(arm) for *_, arm in arm_fits(fit)}


@memoised
def _of_source(fit: RatioFit) -> Support:
    return Support.learn(fit.source, fit.settings.rng("support"))


@memoised
def unsupported(fit: RatioFit, population: Population) -> Unsupported:
    """A population's rows whose covariates are like none in the source. It has no treatment."""
    return support(fit).outside(population, fit.settings.n_jobs)


def beyond_source(fit: RatioFit, rows: Population) -> Unsupported:
    """The same for rows as they are given: with a treatment, their own arm must hold them too."""
    outside = support(fit).outside(rows, fit.settings.n_jobs)
    if not (supports := arm_supports(fit)):
        return outside
    given = treatments(rows)
    no_arm = ~(np.isin(given, list(supports)) | np.isnan(given))
    outside |= Unsupported(no_arm, {str(fit.design.treatment): no_arm})
    for treatment, of_arm in supports.items():
        members = given == treatment
        for name, flags in of_arm.outside(rows[members], fit.settings.n_jobs).by_cause.items():
            in_arm = members.copy()
            in_arm[members] = flags
            outside |= Unsupported(in_arm, {name: in_arm})
    return outside


def warn_of_extrapolation(fit: RatioFit, rows: Population) -> None:
    """A sample of many rows tells enough."""
    sample = rows.thinned(_ROWS_TO_WARN_BY)
    outside = beyond_source(fit, sample[~sample.encoded.with_unseen()])
    if outside.causes and outside.rows.mean() > STRAY_SHARE:
        warn(
            f"{outside.rows.mean():.0%} of the rows lie outside the source in "
            f"{listing(outside.causes)}, so their quantiles are extrapolations.",
            OverlapWarning,
        )


def warn_of_unseen(rows: Population) -> None:
    if count := int(rows.encoded.with_unseen().sum()):
        warn(
            f"{count:,} of {len(rows):,} rows have levels that the source lacks, and get no "
            f"answer: {rows.encoded.describe_unseen()}.",
            OverlapWarning,
        )
    if (sites := rows.design.sites) and (count := int(np.isin(rows.places, sites.withheld).sum())):
        warn(
            f"{count:,} of {len(rows):,} rows are answered as if their {sites.noun} were "
            f"new: it had under {FEWEST_IN_CELL} source rows, whose responses a fit that is "
            "kept without its data must not give away.",
            OverlapWarning,
        )
    if count := int(rows.design.withholds(rows.encoded).sum()):
        cells = [
            ":".join(x.usual) for x in rows.design.withheld if x.hold(rows.encoded.blocks).any()
        ]
        warn(
            f"{count:,} of {len(rows):,} rows get no answer: their level of {listing(cells)} had "
            f"under {FEWEST_IN_CELL} source rows, whose responses a fit that is kept without its "
            "data must not give away. Merge rare levels, or keep the data with the fit.",
            OverlapWarning,
        )


def check_overlap(fit: RatioFit) -> None:
    """Refuse a target that lies outside the source, and warn of one that partly does."""
    if not fit.target:
        return
    outside = _of_source(fit).outside(fit.target)
    if outside.rows.mean() < REFUSED_SHARE:  # or else no ratio is worth training
        outside = unsupported(fit, fit.target)
    count, share = int(outside.rows.sum()), float(outside.rows.mean())
    culprits = listing(outside.culprits, 12)
    if share >= REFUSED_SHARE and (times := [x for x in outside.culprits if _is_later(fit, x)]):
        raise InputError(
            f"The target's {times[0]!r} runs past the source's, so no reweighting can help. To "
            "forecast, take it out of the formula and pass "
            + phrase("argument", "period", times[0])
            + ", grouped into months or years if few rows share a date."
        )
    if share >= REFUSED_SHARE:
        raise InputError(
            f"The target lies outside the source in {culprits} ({share:.0%} of its rows), so no "
            "reweighting can help. Check that the units agree, or leave out a variable that only "
            "says which sample a row is from."
        )
    unseen = fit.target.encoded.describe_unseen()
    if outside.is_material or unseen:
        levels = f" Levels that the source lacks: {unseen}." if unseen else ""
        warn(
            f"{count:,} target rows ({share:.1%}) lie outside the source in {culprits}. Their "
            "quantiles are extrapolations; " + phrase("unsupported") + " marks them." + levels,
            OverlapWarning,
        )


def _is_later(fit: RatioFit, name: str) -> bool:
    """Whether it is a date, or whole numbers that could be years, and mostly past the source's."""
    variable = fit.design.variables.get(name)
    if variable is None or variable.kind not in ("date", "number"):
        return False
    earlier, later = (np.asarray(x.encoded.table[name]) for x in (fit.source, fit.population))
    both = np.r_[earlier, later]
    are_years = (
        not np.nansum(both % 1) and _YEARS[0] <= np.nanmin(both) <= np.nanmax(both) <= _YEARS[1]
    )
    return (variable.kind == "date" or are_years) and bool(np.nanmedian(later) > np.nanmax(earlier))
