"""Whether the source can speak for a row: the one test that every answer uses."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import CHUNK, Flags, Floats, chunks
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.design.cells import FEWEST_IN_CELL
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.fit.arm_ratios import arm_fits
from pycqr.fit.keeping import RatioLimit, Support
from pycqr.fit.state import Fit
from pycqr.shift.classifier import RatioModel
from pycqr.shift.ranges import Cloud, outside_ranges, supported_ranges

_STRAY_SHARE = 0.01
_REFUSED_SHARE = 0.95
_ROWS_TO_WARN_BY = 5_000
_LEAST_RATIO_LIMIT = 20  # a small source may have no row at a ratio that is still ordinary
_LIMIT_STEP = 0.25  # in the log ratio. An exact limit would give one source row's covariates.


@dataclass(frozen=True)
class Unsupported:
    rows: Flags
    by_cause: dict[str, Flags]  # each variable at fault, and its rows

    @property
    def causes(self) -> dict[str, int]:
        """The number of rows for each variable at fault."""
        return {name: int(rows.sum()) for name, rows in self.by_cause.items() if rows.any()}

    @property
    def is_material(self) -> bool:
        return bool(is_material(self.rows.sum(), len(self.rows)))

    def __or__(self, other: "Unsupported") -> "Unsupported":
        merged = {name: x | self.by_cause.get(name, False) for name, x in other.by_cause.items()}
        return Unsupported(self.rows | other.rows, self.by_cause | merged)


def is_material(count: Any, rows: Any) -> Any:
    """More than the stray rows that any new sample has."""
    return (count > _STRAY_SHARE * rows) & (count > 2)


@memoised
def unsupported(fit: Fit, population: Population) -> Unsupported:
    """A population's rows whose covariates are like none in the source. It has no treatment."""
    return _outside(support(fit), population, fit.settings.n_jobs)


def beyond_source(fit: Fit, rows: Population) -> Unsupported:
    """The same for rows as they are given: with a treatment, their own arm must hold them too."""
    outside = _outside(support(fit), rows, fit.settings.n_jobs)
    if not (supports := arm_supports(fit)):
        return outside
    given = _treatments(rows)
    no_arm = ~(np.isin(given, list(supports)) | np.isnan(given))
    outside |= Unsupported(no_arm, {str(fit.design.treatment): no_arm})
    for treatment, of_arm in supports.items():
        members = given == treatment
        for name, flags in _outside(of_arm, rows[members], fit.settings.n_jobs).by_cause.items():
            in_arm = members.copy()
            in_arm[members] = flags
            outside |= Unsupported(in_arm, {name: in_arm})
    return outside


@memoised
def support(fit: Fit) -> Support:
    """It does not depend on `weights`, and a saved fit keeps it."""
    if fit.stored.support:
        return fit.stored.support
    return replace(_from_source(fit), ratio_limit=_ratio_limit(fit))


@memoised
def arm_supports(fit: Fit) -> dict[float, Support]:
    if fit.stored.support:
        return fit.stored.arm_supports
    return {float(_treatments(arm.source)[0]): support(arm) for *_, arm in arm_fits(fit)}


@memoised
def _from_source(fit: Fit) -> Support:
    """The part that needs no target."""
    numbers, absent = {}, {}
    for name, values in fit.source.encoded.table.items():
        if name == fit.design.treatment:
            continue
        if not isinstance(values, pd.Categorical):
            numbers[name] = values
        elif codes := np.setdiff1d(range(len(values.categories)), pd.unique(values.codes)).tolist():
            absent[name] = tuple(codes)
    ranges = {name: supported_ranges(x, len(numbers)) for name, x in numbers.items()}
    return Support(ranges, Cloud.learn(numbers, fit.settings.rng("support")), None, absent)


def _ratio_limit(fit: Fit) -> RatioLimit | None:
    """Likelier in the target than any but a stray source row, and by a factor of e."""
    estimate, target = fit.ratio.estimate, fit.target
    if not (target and estimate and estimate.model.slope):
        return None
    assert estimate.source is not None and estimate.target is not None
    rarest = np.quantile(estimate.source, 1 - 2 / len(estimate.source), method="higher")
    limit = max(_LIMIT_STEP * np.ceil((rarest + 1) / _LIMIT_STEP), np.log(_LEAST_RATIO_LIMIT))
    over = target[estimate.target > limit]
    over = over[~_outside(_from_source(fit), over, 1).rows]
    if not over:
        return None
    causes = _blame(fit, estimate.model, over.thinned(200))
    return RatioLimit(estimate.model, float(limit), tuple(causes))


def _outside(known: Support, population: Population, n_jobs: int | None) -> Unsupported:
    """A row is blamed on combinations of variables only if no single one is at fault."""
    table, count = population.encoded.table, len(population)
    causes = {k: outside_ranges(np.asarray(table[k]), x) for k, x in known.ranges.items()}
    causes |= {
        k: np.isin(pd.Categorical(table[k]).codes, x) for k, x in known.absent_levels.items()
    }
    outside = Unsupported(np.any([np.zeros(count, dtype=bool), *causes.values()], axis=0), causes)
    for name, unseen in population.encoded.unseen.items():
        outside |= Unsupported(unseen.rows, {name: unseen.rows})
    if cloud := known.cloud:
        apart = np.zeros((count, len(cloud.names)), dtype=bool)
        for part in chunks(count, CHUNK):
            values = np.column_stack([table[name][part] for name in cloud.names])
            apart[part] = cloud.outside(values) & ~outside.rows[part, None]
        outside |= Unsupported(apart.any(axis=1), dict(zip(cloud.names, apart.T, strict=True)))
    if limit := known.ratio_limit:
        over = (limit.model.log_ratio(population.x, None, n_jobs) > limit.log_limit) & ~outside.rows
        outside |= Unsupported(over, dict.fromkeys(limit.causes, over))
    return outside


def _treatments(rows: Population) -> Floats:
    """As numbers: a level stands as its code."""
    values = rows.encoded.table[str(rows.design.treatment)]
    if isinstance(values, pd.Categorical):
        return np.where(values.codes < 0, np.nan, values.codes)
    return values


def warn_of_extrapolation(fit: Fit, rows: Population) -> None:
    """A sample of many rows tells enough."""
    sample = rows.thinned(_ROWS_TO_WARN_BY)
    found = beyond_source(fit, sample[~sample.encoded.with_unseen()])
    if found.causes and found.rows.mean() > _STRAY_SHARE:
        warn(
            f"{found.rows.mean():.0%} of the rows lie outside the source in "
            f"{listing(found.causes)}, so their quantiles are extrapolations.",
            OverlapWarning,
        )


def warn_of_unseen(rows: Population) -> None:
    if count := int(rows.encoded.with_unseen().sum()):
        warn(
            f"{count:,} of {len(rows):,} rows have levels that the source lacks, and get no "
            f"answer: {rows.encoded.describe_unseen()}.",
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


def check_overlap(fit: Fit) -> None:
    """Refuse a target that lies outside the source, and warn of one that partly does."""
    if not fit.target:
        return
    found = _outside(_from_source(fit), fit.target, 1)
    if found.rows.mean() < _REFUSED_SHARE:  # or else no ratio is worth training
        found = unsupported(fit, fit.target)
    count, share = int(found.rows.sum()), float(found.rows.mean())
    culprits = listing(sorted(found.causes, key=lambda name: -found.causes[name]), 12)
    if share >= _REFUSED_SHARE:
        raise InputError(
            f"The target lies outside the source in {culprits} ({share:.0%} of its rows), so no "
            "reweighting can help. Check that the units agree, or leave out a variable that only "
            "says which sample a row is from."
        )
    unseen = fit.target.encoded.describe_unseen()
    if found.is_material or unseen:
        levels = f" Levels that the source lacks: {unseen}." if unseen else ""
        warn(
            f"{count:,} target rows ({share:.1%}) lie outside the source in {culprits}. Their "
            "quantiles are extrapolations; " + phrase("unsupported") + " marks them." + levels,
            OverlapWarning,
        )


def _blame(fit: Fit, model: RatioModel, rows: Population) -> list[str]:
    """The variables that, when swapped for source values, make these rows look most ordinary."""
    source, design = fit.source.encoded, fit.design
    donors = fit.settings.rng("blame").integers(len(source), size=len(rows))
    before, drops = model.log_ratio(rows.x), {}
    for name, values in source.table.items():
        try:
            swapped = design.vary(rows.encoded, {name: values[donors]})
        except InputError:  # a transform of several variables is undefined for the mixture
            continue
        drops[name] = float(np.mean(before - model.log_ratio(design.covariates(swapped))))
    most = max(drops.values(), default=0)
    return [name for name, drop in drops.items() if drop >= min(most, most / 2)] or list(
        source.table
    )
