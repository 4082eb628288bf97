"""The source's sites or periods: their checks, and whether folds must keep them whole."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.common.memo import memoised
from pycqr.design.formulas import Formula
from pycqr.design.frames import column
from pycqr.design.population import Population
from pycqr.design.schema import Values
from pycqr.design.sites import Sites
from pycqr.errors import InputError
from pycqr.inputs.samples import Sample

FEWEST_SITES = 4  # with three, the variance between them has no finite estimate
MOST_PERIODS = 2_000  # their covariance is a dense matrix
_FEWEST_WITHIN = 10  # degrees of freedom within sites
_TELLING = 0.5  # of a covariate's variance that lies between sites, summed over the covariates


def site_argument(site: Any, period: Any, frame: pd.DataFrame) -> dict[str, str]:
    """Whichever of the two was given, with its column."""
    given = {name: x for name, x in (("site", site), ("period", period)) if x is not None}
    if len(given) > 1:
        raise InputError(
            "Give `site` or `period`, not both. For the next period of the same sites, put the "
            "site in the formula as a factor. For a new site, put the period there."
        )
    for argument, name in given.items():
        if not isinstance(name, str):
            raise InputError(f"`{argument}` must be a column's name, not a {type(name).__name__}.")
        column(frame, name, "data")
    return given


def refuse_in_formula(formula: Formula, given: dict[str, str]) -> None:
    used = {*formula.response_variables, *(x for names in formula.uses.values() for x in names)}
    for argument, name in given.items():
        if name in used:
            raise InputError(
                f"{name!r} is both the `{argument}` and a variable of the model, which could then "
                f"not answer for a new {argument}. Leave it out of the formula."
            )


def with_sites(sample: Sample, frame: pd.DataFrame, given: dict[str, str]) -> Population:
    """The source, under a design that knows its sites or periods."""
    source = sample.population
    for argument, name in given.items():
        used = frame[[name]].iloc[slice(None) if sample.positions is None else sample.positions]
        sites = Sites.learn(name, used[name], argument == "period")
        _require_enough(sites, len(source))
        places = sites.read(used, "data")
        codes, table = sites.codes(places), source.encoded.table
        constants = tuple(x for x, values in table.items() if _is_constant(values, codes))
        design = replace(source.design, sites=replace(sites, constants=constants))
        source = replace(source, design=design).at_places(places)
    return source


def is_held_out_by_site(source: Population) -> bool:
    """Held-out rows should be as new as a new site's, unless one site is most of the source."""
    if not source.design.sites:
        return False
    return bool(np.bincount(source.site_codes).max() <= len(source) / 2) or tells_sites_apart(
        source
    )


@memoised
def tells_sites_apart(source: Population) -> bool:
    """Whether a model could learn a site's own responses from its covariates."""
    codes, x = source.site_codes, source.x
    chance = codes.max() / (len(source) - 1)
    shares = [_share_between(values, codes) for values in x.numeric]
    excess = sum(shares) - chance * len(shares)
    for levels in x.codes:
        cells = pd.DataFrame({"site": codes, "level": levels + 1}).value_counts()
        site, level = (cells.index.get_level_values(k) for k in (0, 1))
        totals = np.bincount(codes)[site] * np.bincount(levels + 1)[level]
        excess += (cells**2 / totals).sum() - 1 - chance * (level.nunique() - 1)
    assert source.design.sites is not None
    return bool(source.design.sites.constants or excess > _TELLING * (1 - chance))


def _require_enough(sites: Sites, rows: int) -> None:
    count, noun = len(sites.labels), sites.noun
    if count < FEWEST_SITES:
        raise InputError(
            f"`{noun}` has {count} {noun}{'s' * (count != 1)} in `data`; learning how much {noun}s "
            f"differ takes at least {FEWEST_SITES}. Leave `{noun}` out, and test the fit on "
            "labelled target rows."
        )
    coarser = "such as months or years" if sites.is_ordered else "such as regions"
    if rows - count < _FEWEST_WITHIN:
        raise InputError(
            f"`{noun}` has {count:,} values in {rows:,} rows, so what {noun}s share cannot be told "
            f"from noise. Group them, {coarser}."
        )
    if sites.is_ordered and count > MOST_PERIODS:
        raise InputError(
            f"`period` has {count:,} values; the limit is {MOST_PERIODS:,}. Group them, {coarser}."
        )


def _is_constant(values: Values, codes: Ints) -> bool:
    """Within every site, but not over all of them."""
    if isinstance(values, pd.Categorical):
        values = np.where(values.codes < 0, np.nan, values.codes)
    ends = pd.Series(values).groupby(codes).agg(["min", "max"]).dropna()
    return bool((ends["min"] == ends["max"]).all() and ends["min"].nunique() > 1)


def _share_between(values: Floats, codes: Ints) -> float:
    centred = np.nan_to_num(values - np.nanmean(values))
    between = np.square(np.bincount(codes, centred)) / np.bincount(codes)
    return float(between.sum() / (centred @ centred or 1))
