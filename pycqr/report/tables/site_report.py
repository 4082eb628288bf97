"""What the summary and the plot show of a fit's sites or periods."""

from collections.abc import Iterator

import numpy as np

from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.questions.site_table import COVERAGE, required_sites, sites_table
from pycqr.questions.site_warnings import few_sites
from pycqr.report.tables.records import SitesData

_MOST_NAMED = 40


def facts(fit: Fit) -> Iterator[tuple[str, str]]:
    if not fit.design.sites:
        return
    sites, checks = required_sites(fit)
    shifts = sites_table(fit)["shift"][: len(sites.labels)]
    text = f"{len(shifts):,} of {sites.name}, shifted by {shifts.min():.3g} to {shifts.max():.3g}"
    new = f"; {checks.new_share:.0%} of the target is in new ones" * fit.has_target
    yield f"{sites.noun.capitalize()}s", text + new
    if np.isfinite(coverages := checks.coverages).any():
        yield (
            f"Held-out {sites.noun}s",
            f"check loss {np.nanmean(checks.losses):.3g}; {COVERAGE:.0%} intervals cover "
            f"{np.nanmean(coverages):.0%} ({np.nanmin(coverages):.0%} to "
            f"{np.nanmax(coverages):.0%})",
        )


def notes(fit: Fit) -> Iterator[str]:
    if sites := fit.design.sites:
        yield (
            f"Effects are those of the model that all {sites.noun}s share, with errors "
            f"clustered by {sites.noun}. Predictions and population answers add each "
            f"{sites.noun}'s own part."
        )
        if why := few_sites(sites):
            yield why


def sites_data(fit: Fit, *, level: float = 0.95) -> SitesData:
    sites, confidence = required_sites(fit)[0], arguments.probability(level, "level")
    table = sites_table(fit, confidence)
    table = table.set_axis(["label", *table.columns[1:]], axis=1).astype({"label": str})
    if not sites.is_ordered:
        table = table.sort_values("shift", kind="stable", ignore_index=True)
    step = -(-len(table) // (_MOST_NAMED // 3)) if sites.is_ordered else 1
    is_named = (np.arange(len(table)) % step == 0) & (sites.is_ordered or len(table) <= _MOST_NAMED)
    others = "the earlier ones" if sites.is_ordered else "the others"
    return SitesData(
        table.assign(label=table["label"].where(is_named, "")),
        sites.name + ("" if sites.is_ordered else ", in order of shift"),
        f"Shift in {fit.design.formula.response}",
        COVERAGE,
        f"Shifts and scales are shrunken, with {confidence:.0%} limits. Coverage is of "
        f"{COVERAGE:.0%} intervals for a {sites.noun} that is predicted from {others}.",
    )
