"""Fill in what target rows miss from similar source rows, so that all of it is spoken for."""

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, chunks
from pycqr.design.distances import Metric, squared_distances
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing, take
from pycqr.design.specification import Encoded

_MOST_DONORS = 1_000
_NEIGHBOURS = 5  # a donor is the nearest of this share of the source, so about one of so many


def filled_in(target: Encoded, source: Population, rng: np.random.Generator) -> Encoded:
    """A hot deck: each row that the fit cannot answer for borrows from one donor."""
    design, source_table = source.design, source.encoded.table
    gaps: dict[str, Flags] = {}
    for label, used in design.formula.uses.items():
        if label in target.unseen:
            gaps |= {name: gaps.get(name, False) | target.unseen[label].rows for name in used}
        if not design.blocks[label].has_missing:
            gaps |= {name: gaps.get(name, False) | is_missing(target.table[name]) for name in used}
    for name in target.unseen.keys() & source_table.keys():
        gaps[name] = gaps.get(name, False) | target.unseen[name].rows
    gaps = {name: rows for name, rows in gaps.items() if rows.any()}
    needy = np.flatnonzero(np.any(list(gaps.values()), axis=0))
    metric, donors = Metric.learn(source_table), np.zeros(len(target), dtype=int)
    size = int(np.clip(len(source) // _NEIGHBOURS, 2, _MOST_DONORS))
    chances = source.weights / source.weights.sum()
    for part in chunks(len(needy), max(len(needy) // 200, 1)):
        pool = rng.choice(len(source), size, p=chances if np.ptp(chances) else None)
        points, present = metric.points(take(target.table, needy[part]))
        distances = squared_distances(points, metric.points(take(source_table, pool))[0], present)
        donors[needy[part]] = pool[distances.argmin(axis=1)]
    changes = {
        name: _mixed(target.table[name], source_table[name][donors], x) for name, x in gaps.items()
    }
    return design.vary(target, changes)


def _mixed(values: Values, donated: Values, rows: Flags) -> Values:
    if isinstance(values, pd.Categorical):
        codes = np.where(rows, pd.Categorical(donated).codes, values.codes)
        return pd.Categorical.from_codes(codes, dtype=values.dtype)
    return np.where(rows, donated, values)
