"""The one test of whether a source can speak for a row. A saved fit keeps it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import CHUNK, Flags, Floats, chunks
from pycqr.common.fields import INTEGER, NUMBER, TEXT, array, items, maybe, pairs, record
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.shift.classifier import RatioEstimate, RatioModel
from pycqr.shift.ranges import Cloud, outside_ranges, supported_ranges
from pycqr.shift.ratio_form import RATIO_MODEL_FORM

STRAY_SHARE = 0.01  # of a new sample's rows, which chance alone can put outside
REFUSED_SHARE = 0.95  # of a population; with so much outside, no reweighting can help
_LEAST_RATIO_LIMIT = 20  # a small source may have no row at a ratio that is still ordinary
_LIMIT_STEP = 0.25  # in the log ratio. An exact limit would give one source row's covariates.
_ROWS_TO_BLAME_BY = 200


@dataclass(frozen=True)
class Unsupported:
    rows: Flags
    by_cause: dict[str, Flags]  # each variable at fault, and its rows

    @property
    def causes(self) -> dict[str, int]:
        """The number of rows for each variable at fault."""
        return {name: int(rows.sum()) for name, rows in self.by_cause.items() if rows.any()}

    @property
    def culprits(self) -> list[str]:
        """The variables at fault, the worst first."""
        return sorted(self.causes, key=lambda name: -self.causes[name])

    @property
    def is_material(self) -> bool:
        return bool(is_material(self.rows.sum(), len(self.rows)))

    def __or__(self, other: "Unsupported") -> "Unsupported":
        merged = {name: x | self.by_cause.get(name, False) for name, x in other.by_cause.items()}
        return Unsupported(self.rows | other.rows, self.by_cause | merged)


def is_material(count: Any, rows: Any) -> Any:
    """More than the stray rows that any new sample has."""
    return (count > STRAY_SHARE * rows) & (count > 2)


@dataclass(frozen=True, eq=False)
class RatioLimit:
    """The source has no rows where the ratio is over this. It shows holes of any shape."""

    model: RatioModel
    log_limit: float
    causes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Support:
    """Where a source, or one of its arms, has rows."""

    ranges: dict[str, Floats]  # of each number: edges, in pairs
    cloud: Cloud | None
    ratio_limit: RatioLimit | None = None  # kept only if some of the target is over it
    absent_levels: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their codes

    @classmethod
    def learn(cls, source: Population, rng: np.random.Generator) -> "Support":
        """The part that needs no target. An offset is known, so it may take any value."""
        numbers: dict[str, Floats] = {}
        constants: dict[str, Floats] = {}
        absent = {}
        for name, values in source.without_offset.encoded.table.items():
            if name == source.design.treatment:
                continue
            if not isinstance(values, pd.Categorical):
                (constants if name in source.design.unmatched else numbers)[name] = values
            elif codes := np.setdiff1d(
                range(len(values.categories)), pd.unique(values.codes)
            ).tolist():
                absent[name] = tuple(codes)
        ranges = {name: supported_ranges(x, len(numbers)) for name, x in numbers.items()}
        ranges |= {name: _around_sites(x) for name, x in constants.items()}
        return cls(ranges, Cloud.learn(numbers, rng), None, absent)

    def with_ratio_limit(
        self,
        source: Population,
        target: Population,
        estimate: RatioEstimate,
        rng: np.random.Generator,
    ) -> "Support":
        """Also outside: a row whose ratio is e times that of any but a stray source row."""
        assert estimate.source is not None and estimate.target is not None
        rarest = np.quantile(estimate.source, 1 - 2 / len(estimate.source), method="higher")
        limit = max(_LIMIT_STEP * np.ceil((rarest + 1) / _LIMIT_STEP), np.log(_LEAST_RATIO_LIMIT))
        over = target[estimate.target > limit]
        if not (over := over[~self.outside(over).rows]):
            return self
        causes = _blame(source, estimate.model, over.thinned(_ROWS_TO_BLAME_BY), rng)
        return replace(self, ratio_limit=RatioLimit(estimate.model, float(limit), tuple(causes)))

    def outside(self, population: Population, n_jobs: int | None = 1) -> Unsupported:
        """A row is blamed on combinations of variables only if no single one is at fault."""
        table, count = population.encoded.table, len(population)
        causes = {k: outside_ranges(np.asarray(table[k]), x) for k, x in self.ranges.items()}
        causes |= {
            k: np.isin(pd.Categorical(table[k]).codes, x) for k, x in self.absent_levels.items()
        }
        outside = Unsupported(
            np.any([np.zeros(count, dtype=bool), *causes.values()], axis=0), causes
        )
        for name, unseen in population.encoded.unseen.items():
            outside |= Unsupported(unseen.rows, {name: unseen.rows})
        if cloud := self.cloud:
            apart = np.zeros((count, len(cloud.names)), dtype=bool)
            for part in chunks(count, CHUNK):
                values = np.column_stack([table[name][part] for name in cloud.names])
                apart[part] = cloud.outside(values) & ~outside.rows[part, None]
            outside |= Unsupported(apart.any(axis=1), dict(zip(cloud.names, apart.T, strict=True)))
        if limit := self.ratio_limit:
            over = (
                limit.model.log_ratio(population.ratio_x, None, n_jobs) > limit.log_limit
            ) & ~outside.rows
            outside |= Unsupported(over, dict.fromkeys(limit.causes, over))
        return outside


def _around_sites(values: Floats) -> Floats:
    """A few sites' constants leave gaps, and a new site's often lies a little beyond them."""
    least, most = np.nanmin(values), np.nanmax(values)
    return np.array([least, most]) + np.array([-1, 1]) * (most - least)


def _blame(
    source: Population, model: RatioModel, rows: Population, rng: np.random.Generator
) -> list[str]:
    """The variables that, when swapped for source values, make these rows look most ordinary."""
    design, table = source.design, source.encoded.table
    donors = rng.integers(len(source), size=len(rows))
    before, drops = model.log_ratio(rows.ratio_x), {}
    for name, values in table.items():
        try:
            swapped = design.vary(rows.encoded, {name: values[donors]})
        except InputError:  # a transform of several variables is undefined for the mixture
            continue
        after = model.log_ratio(Population.of(design, swapped).ratio_x)
        drops[name] = float(np.mean(before - after))
    most = max(drops.values(), default=0)
    return [name for name, drop in drops.items() if drop >= min(most, most / 2)] or list(table)


_EDGES = array("f").then(np.asarray, lambda edges: edges.reshape(-1, 2).ravel())
_CLOUD = record(
    lambda centres, **parts: Cloud(centres=centres.reshape(-1, len(parts["names"])), **parts),
    names=items(TEXT),
    middle=array("f", "variables"),
    scale=array("f", "variables"),
    whitening=array("f", "variables", "variables"),
    centres=array("f").then(np.ravel, np.asarray),
    radius=NUMBER,
)
SUPPORT_FORM = record(
    Support,
    ranges=pairs(_EDGES),
    cloud=maybe(_CLOUD),
    ratio_limit=maybe(
        record(RatioLimit, model=RATIO_MODEL_FORM, log_limit=NUMBER, causes=items(TEXT))
    ),
    absent_levels=pairs(items(INTEGER)),
)
