"""How each site or period differs, and how the model does on it when it is held out."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Ints, thinned
from pycqr.common.fields import NUMBER, array, record
from pycqr.design.sites import Sites
from pycqr.errors import InputError
from pycqr.fit.keeping import kept
from pycqr.fit.site_fit import as_new_sites, later_readings, site_model
from pycqr.fit.site_readings import held_out_scores
from pycqr.fit.state import Fit
from pycqr.inference.moves import site_critical
from pycqr.models.follow_up import score_range

COVERAGE = 0.9  # of the intervals that held-out sites are checked on
_SCORES = np.linspace(-8, 8, 65)
_ROWS_FOR_UNITS = 500
_COLUMNS = [
    "rows",
    "shift",
    "shift_low",
    "shift_high",
    "scale",
    "scale_low",
    "scale_high",
    "loss",
    "coverage",
]


@dataclass(frozen=True, eq=False)
class SiteChecks:
    """`rows`, `losses` and `coverages` have an entry for each site of the source."""

    rows: Ints
    losses: Floats
    coverages: Floats
    responses: Floats  # the mean response at each of `_SCORES`, which gives a shift its units
    mean_shift: float
    new_share: float  # of the population, in sites that the source lacks


_BY_SITE = array("f", "sites")
_FORM = record(
    SiteChecks,
    rows=array("i", "sites"),
    losses=_BY_SITE,
    coverages=_BY_SITE,
    responses=array("f", "scores"),
    mean_shift=NUMBER,
    new_share=NUMBER,
)


@kept("site checks", _FORM)
def site_checks(fit: Fit) -> SiteChecks | None:
    """A site is predicted from the other sites, and a period from the earlier ones."""
    if not (sites := fit.design.sites):
        return None
    model, (rows, _, scores, _) = site_model(fit), held_out_scores(fit)
    means, variances = as_new_sites(fit)
    curves = model.moved(fit.model.held_out(), np.nan_to_num(means), np.nan_to_num(variances))
    losses = rows.response.losses(
        curves.quantiles(fit.taus).clip(*model.bounds), np.array(fit.taus)
    )
    low, high = score_range(rows, curves)
    is_covered = np.maximum(low, -high) <= ndtri((1 + COVERAGE) / 2)

    def by_site(values: Floats) -> Floats:
        means_by_place = scores.means(np.where(np.isnan(means[0]), np.nan, values))
        return pd.Series(means_by_place, scores.places).reindex(sites.places).to_numpy()

    some = thinned(len(rows), _ROWS_FOR_UNITS)
    responses = model.straight(fit.model.held_out()[some]).at(_SCORES[None])
    population = fit.population
    return SiteChecks(
        np.bincount(fit.source.site_codes),
        by_site(losses.mean(axis=1)),
        by_site(is_covered * 1.0),
        np.average(responses, axis=0, weights=rows.weights[some]),
        float(model.effects.at(sites.places)[0][0].mean()),
        float(np.average(population.site_codes < 0, weights=population.weights)),
    )


def required_sites(fit: Fit) -> tuple[Sites, SiteChecks]:
    sites, checks = fit.design.sites, fit.design.sites and site_checks(fit)
    if not (sites and checks):
        raise InputError("The fit has no sites or periods. Give `site` or `period` their column.")
    return sites, checks


def sites_table(fit: Fit, confidence: float = 0.95) -> pd.DataFrame:
    """The source's, and then any others that labelled rows have come from."""
    (sites, checks), effects = required_sites(fit), site_model(fit).effects
    known = {"rows": checks.rows, "loss": checks.losses, "coverage": checks.coverages}
    table = pd.DataFrame({"label": pd.Series(sites.labels, dtype=object), **known}).set_axis(
        sites.places
    )
    if later := later_readings.stored(fit):
        more = pd.DataFrame({"label": later.labels, "rows": later.counts}, later.readings[0].places)
        table = pd.concat([table, more[~more.index.isin(table.index)].assign(rows=0)])
        table.loc[more.index, "rows"] += more["rows"]
    means, variances = effects.at(table.index.to_numpy())
    critical = site_critical(len(sites.labels) - 1, confidence)
    for suffix, side in (("", 0), ("_low", -1), ("_high", 1)):
        shift, log_scale = (means + side * critical * np.sqrt(variances))[:2]
        table["shift" + suffix] = in_units(checks, shift)
        table["scale" + suffix] = np.exp(log_scale)
    labels, table = sites.shown(table["label"]), table[_COLUMNS].reset_index(drop=True)
    table.insert(0, f"{sites.name}_{sites.noun}" if sites.name in _COLUMNS else sites.name, labels)
    return table


def in_units(checks: SiteChecks, shifts: Floats) -> Floats:
    """How far these shifts put the median from an average site's, in the response's units."""
    responses = np.interp(np.append(checks.mean_shift, shifts), _SCORES, checks.responses)
    return responses[1:] - responses[0]
