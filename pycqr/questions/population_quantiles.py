"""Quantiles of the response over a whole population, in each group and under each arm."""

from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.common.fields import NUMBER, table
from pycqr.fit.arms import arms
from pycqr.fit.distributions import assumed_groups, distribution, distributions
from pycqr.fit.groups import Groups
from pycqr.fit.keeping import KEPT_CONFIDENCES, KeptTables, declining, kept
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Distribution
from pycqr.inference.quantile_errors import Quantiles
from pycqr.questions.long_tables import with_reach_notes
from pycqr.questions.site_warnings import read_population_groups

_BAND = ["band_low", "band_high"]
_FORM = table("arm tau estimate std_error conf_low conf_high band_low band_high confidence", "arm")


def quantiles_table(fit: Fit, taus: Taus, confidence: float, by: Any, band: bool) -> pd.DataFrame:
    """With a treatment, a column of its name says under which arm."""
    groups = None if by is None else read_population_groups(fit, by)
    quantiles = None if groups else _from_file(fit, taus, confidence, band)
    if quantiles is None:
        with declining("population quantiles"):
            quantiles = _from_rows(fit, taus, confidence, groups, band)
    if (name := fit.design.treatment) and name not in quantiles:
        quantiles = quantiles.rename(columns={"arm": name})
    quantiles = with_reach_notes(fit, quantiles)
    return groups.lead(quantiles, assumed_groups(fit, groups)) if groups else quantiles


def _to_keep(fit: Fit) -> pd.DataFrame:
    # Limits can be rows' own responses, so bands are kept only where the summary shows them.
    band = bool(fit.raked or fit.design.treatment)
    blanks: dict[str, object] = {} if fit.design.treatment else {"arm": ""}
    blanks |= {} if band else dict.fromkeys(_BAND, np.nan)
    tables = [
        _from_rows(fit, fit.taus, x, None, band).assign(confidence=x, **blanks)
        for x in KEPT_CONFIDENCES
    ]
    return pd.concat([POPULATION_QUANTILES.stored(fit), *tables], ignore_index=True)


POPULATION_QUANTILES: KeptTables[pd.DataFrame] = KeptTables(
    "population", _FORM, _to_keep, of_population=True
)


@kept("farthest tau", NUMBER)
def farthest_tau(fit: Fit) -> float | None:
    """That a censored response's follow-up reaches, under every arm."""
    each = (
        [distribution(fit, x) for x in arms(fit) or (None,)]
        if fit.source.response.censoring
        else []
    )
    levels = []
    for x in each:
        if reach := x.reach:
            is_past = reach.is_past(x.values[None])[0]
            past = np.diff(x.reported[0], prepend=0)[is_past].sum().clip(0, 1)
            levels.append((past, 1 - past if reach.side > 0 else past))
    return float(max(levels)[1]) if levels else None


def _from_file(fit: Fit, taus: Taus, confidence: float, band: bool) -> pd.DataFrame | None:
    if (stored := POPULATION_QUANTILES.stored(fit)) is None:
        return None
    stored = stored[stored["confidence"] == confidence]
    if band:  # it holds the taus that it was made for
        stored = stored.dropna(subset="band_low")
    if set(taus) - set(stored["tau"]) or (band and set(stored["tau"]) - set(taus)):
        return None
    stored = stored[stored["tau"].isin(taus)].drop_duplicates(["arm", "tau"])
    stored = stored.iloc[np.lexsort((stored["tau"], pd.factorize(stored["arm"])[0]))]
    unwanted = ["confidence", *["arm"] * (not fit.design.treatment), *_BAND * (not band)]
    return stored.drop(columns=unwanted).reset_index(drop=True)


def _from_rows(
    fit: Fit, taus: Taus, confidence: float, groups: Groups | None, band: bool
) -> pd.DataFrame:
    """Q(tau) = inf {t: F(t) >= tau}, for the doubly robust F of `inference.distribution`.

    The rows are by group, then arm, then tau.
    """
    tau, by_arm = np.array(taus), []
    for arm in arms(fit) or (None,):
        parts = [
            _columns(fit, part, part.quantiles(tau), confidence, band)[:count]
            for part, count in distributions(fit, arm, groups, len(taus))
        ]
        by_arm.append(np.concatenate(parts))
    values = np.stack(by_arm, axis=1)
    names = ["estimate", "std_error", "conf_low", "conf_high", *["band_low", "band_high"] * band]
    table = pd.DataFrame(values.reshape(-1, len(names)), columns=names)
    table.insert(0, "tau", np.resize(tau, len(table)))
    if labels := [arm.label for arm in arms(fit)]:
        table.insert(0, "arm", np.resize(np.repeat(labels, len(taus)), len(table)))
    return table


def _columns(
    fit: Fit, distribution: Distribution, quantiles: Quantiles, confidence: float, band: bool
) -> Floats:
    """Groups by taus by columns. The error is read from the limits, as Woodruff's (1952) is."""
    margin = quantiles.margin(confidence)
    ends = [*distribution.limits(quantiles, margin)]
    ends += distribution.limits(quantiles, quantiles.band_margin(confidence)) if band else ()
    ends = [side(x, quantiles.values) for x, side in zip(ends, cycle([np.minimum, np.maximum]))]
    with np.errstate(invalid="ignore"):
        errors = np.where(ends[0] < ends[1], (ends[1] - ends[0]) / 2, 0.0)
        errors *= np.where(np.isfinite(errors) & (margin > 0), quantiles.errors / margin, 1)
    if moves := quantiles.moves:
        errors = np.hypot(errors, moves.errors)
        ends[:2] = moves.widened(quantiles.values, ends[0], ends[1], confidence)
        if band:
            ends[2:] = moves.widened(quantiles.values, ends[2], ends[3], moves.jointly(confidence))
        if fit.source.response.is_whole:  # so is the true quantile
            ends = [side(x.round(9)) for x, side in zip(ends, cycle([np.ceil, np.floor]))]
            ends = [
                side(x, quantiles.values) for x, side in zip(ends, cycle([np.minimum, np.maximum]))
            ]
    values = quantiles.values
    if reach := quantiles.reach:
        ends = [reach.limit(x, direction) for x, direction in zip(ends, cycle([-1, 1]))]
        errors = np.where(np.isinf(ends[reach.side > 0]), np.inf, errors)
        values, errors = np.where(reach.is_past(values), np.nan, [values, errors])
    values, *ends = (x.clip(*fit.settings.bounds) for x in (values, *ends))
    return np.stack([values, errors, *ends], axis=2)
