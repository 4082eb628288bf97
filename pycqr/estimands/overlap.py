"""Whether the source can speak for a population."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycqr.common.arrays import CHUNK, Flags, chunks
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.estimands.fit import Fit
from pycqr.inference.support import Cloud, Support, outside_ranges, supported_ranges
from pycqr.ratio.classifier import RatioModel

_STRAY_SHARE = 0.01
_ROWS_TO_WARN_BY = 5_000


@dataclass(frozen=True)
class Unsupported:
    rows: Flags
    causes: dict[str, int]  # each variable at fault, and in how many rows

    @property
    def is_material(self) -> bool:
        return bool(is_material(self.rows.sum(), len(self.rows)))


def is_material(count: Any, rows: Any) -> Any:
    """More than the stray rows that any new sample has."""
    return (count > _STRAY_SHARE * rows) & (count > 2)


@memoised
def support(fit: Fit) -> Support:
    if fit.stored.support:
        return fit.stored.support
    numbers = {k: x for k, x in fit.source.encoded.table.items() if isinstance(x, np.ndarray)}
    numbers.pop(fit.design.treatment or "", None)
    ranges = {name: supported_ranges(x, len(numbers)) for name, x in numbers.items()}
    return Support(ranges, Cloud.learn(numbers, fit.settings.rng("support")))


def beyond_source(fit: Fit, population: Population) -> Unsupported:
    """Rows that lie farther from the source's than chance puts a row, or have a level it lacks."""
    known, encoded = support(fit), population.encoded
    found = {k: outside_ranges(np.asarray(encoded.table[k]), x) for k, x in known.ranges.items()}
    found |= {name: unseen.rows for name, unseen in encoded.unseen.items()}
    rows = np.any([np.zeros(len(population), dtype=bool), *found.values()], axis=0)
    if cloud := known.cloud:
        apart = np.zeros((len(rows), len(cloud.names)), dtype=bool)
        for part in chunks(len(rows), CHUNK):
            values = np.column_stack([encoded.table[name][part] for name in cloud.names])
            apart[part] = cloud.outside(values) & ~rows[part, None]
        found |= {name: found[name] | x for name, x in zip(cloud.names, apart.T, strict=True)}
        rows = rows | apart.any(axis=1)
    return Unsupported(rows, {name: int(x.sum()) for name, x in found.items() if x.any()})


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


@memoised
def unsupported(fit: Fit, population: Population) -> Unsupported:
    """Rows beyond a variable's range, or in a gap or a corner that the source lacks."""
    found, logs = beyond_source(fit, population), fit.ratio_to(population).estimate
    if logs is None or not logs.model.slope:
        return found
    assert logs.source is not None and logs.target is not None
    # Likelier in the target than any but a stray source row, and by a wide margin.
    rarest = np.quantile(logs.source, 1 - 2 / len(logs.source), method="higher")
    isolated = (logs.target > max(rarest + 1, np.log(20))) & ~found.rows
    causes = dict(found.causes)
    if isolated.any():
        for name in _blame(fit, logs.model, population[isolated].thinned(200)):
            causes[name] = causes.get(name, 0) + int(isolated.sum())
    return Unsupported(found.rows | isolated, causes)


def check_overlap(fit: Fit) -> None:
    """Refuse a target that lies outside the source, and warn of one that partly does."""
    if not fit.target:
        return
    found = beyond_source(fit, fit.target)
    if found.rows.mean() < 0.95 and fit.settings.weighting == "pretrain":
        found = unsupported(fit, fit.target)
    count, share = int(found.rows.sum()), float(found.rows.mean())
    culprits = listing(sorted(found.causes, key=lambda name: -found.causes[name]), 12)
    if share >= 0.95:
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
    return [name for name, drop in drops.items() if drop >= min(most, most / 2)]
