"""Find source rows that repeat each other, so that a fold can hold them out together.

A held-out row whose twin was trained on is predicted too well. Held-out rows should be as new to
a member as the target's rows are to the fit.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pycqr.common.arrays import Floats, Ints, thinned
from pycqr.design.distances import Metric, squared_distances
from pycqr.design.population import Population

_FEWEST_GROUPS = 20
_LARGEST_MEAN_SIZE = 20  # larger groups are the levels of a design, which new rows will share
_LEAST_EXCESS = 0.1  # the share of rows that must have a twin beyond what new rows have
_MOST_HASHED_COLUMNS = 50  # beyond this, only rows that agree in every column are twins
_MOST_LINKED_ROWS = 6_000  # linkage is quadratic
_PROBES, _NEIGHBOURS = 200, 15


def repeat_groups(
    source: Population, target: Population | None, rng: np.random.Generator
) -> Ints | None:
    """A group for each row, or `None` if rows can be held out one by one."""
    if not source.encoded.table or len(source) < 2 * _FEWEST_GROUPS:
        return None
    groups = _exact_groups(source, target, rng)
    if len(source) > _MOST_LINKED_ROWS:
        return groups
    near = _near_groups(source, target, np.arange(len(source)) if groups is None else groups)
    return groups if near is None else near


def _exact_groups(
    source: Population, target: Population | None, rng: np.random.Generator
) -> Ints | None:
    """Rows that agree in every variable, or in all but one, as one mix does at several ages."""
    if len(source) > 50_000 and not _may_repeat(source.thinned(30_000)):
        return None
    source_hashes, rows = _hashes(source), len(source)
    # With no target, rows put together from shuffled columns show what chance gives.
    new = _hashes(target.thinned(5_000)) if target else _shuffled(source_hashes, rng)
    candidates = list(zip(_keys(source_hashes), _keys(new), strict=True))
    if not target:  # a row that is there twice, in a sample with a single covariate
        whole = [*source_hashes, pd.util.hash_array(source.response.values)]
        candidates.append((np.sum(whole, axis=0), np.sum(_shuffled(whole, rng), axis=0)))
    best, most = None, _LEAST_EXCESS
    for keys, new_keys in candidates:
        if len(keys) > 50_000 and _are_distinct(keys[thinned(len(keys), 30_000)]):
            continue
        groups, distinct = pd.factorize(keys)
        twinned = np.mean(np.bincount(groups)[groups] > 1)
        met = np.mean(pd.Index(distinct).get_indexer(new_keys) >= 0)
        is_fine = len(distinct) >= max(_FEWEST_GROUPS, rows / _LARGEST_MEAN_SIZE)
        is_fine = is_fine and bool(target or not _hides_levels(source, groups))
        if is_fine and met < twinned / (2 if target else 5) and twinned - met > most:
            best, most = groups, twinned - met
    return best


def _hides_levels(source: Population, groups: Ints) -> bool:
    """Whether holding a group out would take its level of some factor away, as in a panel.

    A new row gets an answer only if its level is known, so that would be no likeness of one.
    """
    is_twinned = np.bincount(groups)[groups] > 1
    for codes in source.x.codes:
        spans = pd.Series(groups).groupby(codes).transform("nunique").to_numpy()
        if np.mean(is_twinned & (spans == 1)) > is_twinned.mean() / 2:
            return True
    return False


def _hashes(rows: Population) -> list[Ints]:
    """One for each value of each variable. Their sum over variables identifies a row."""
    hashes = []
    for j, (_, values) in enumerate(sorted(rows.encoded.table.items())):
        numbers = values.codes.astype(float) if isinstance(values, pd.Categorical) else values
        hashes.append(pd.util.hash_array(pd.util.hash_array(numbers + 0.0) + np.uint64(j)))
    return hashes


def _shuffled(hashes: list[Ints], rng: np.random.Generator) -> list[Ints]:
    return [x[rng.integers(len(x), size=2_000)] for x in hashes]


def _keys(hashes: list[Ints]) -> Iterator[Ints]:
    whole = np.sum(hashes, axis=0)
    yield whole
    if 2 < len(hashes) <= _MOST_HASHED_COLUMNS:
        yield from (whole - x for x in hashes)


def _may_repeat(sample: Population) -> bool:
    """A quick look, since a large sample seldom repeats itself."""
    return not all(map(_are_distinct, _keys(_hashes(sample))))


def _are_distinct(keys: Ints) -> bool:
    return len(pd.unique(keys)) == len(keys)


def _near_groups(source: Population, target: Population | None, groups: Ints) -> Ints | None:
    """Rows far nearer to each other than new rows are to any, by average linkage.

    A row's closeness is its distance to the nearest source row over that to a farther one, which
    does not depend on how densely its region is sampled.
    """
    metric, probes = Metric.learn(source.encoded.table), thinned(len(source), _PROBES)
    points = metric.points(source.encoded.table)[0]
    distances = np.sqrt(squared_distances(points[probes], points))

    def closeness(distances: Floats, is_own: Floats | bool = False) -> Floats:
        scale = np.partition(distances, _NEIGHBOURS, axis=1)[:, _NEIGHBOURS]
        return np.where(is_own, np.inf, distances).min(axis=1) / (scale + 1e-6)

    def held_out(groups: Ints) -> Floats:
        return closeness(distances, groups[probes, None] == groups)

    if not target:
        source_points = held_out(groups)
        is_twinned = (
            len(metric.numbers) > 2
            and np.mean((source_points > 1e-4) & (source_points < 0.05)) > 0.3
        )
        return _twins(points) if is_twinned else None
    target_points = metric.points(target.thinned(_PROBES).encoded.table)[0]
    wanted = np.median(closeness(np.sqrt(squared_distances(target_points, points))))
    if np.median(held_out(groups)) > min(0.75 * wanted, wanted - 0.15):
        return None
    tree = linkage(points, "average")
    for size in (1.5, 2, 3, 4.5, 7, 10):
        count = max(int(len(points) / size), _FEWEST_GROUPS)
        merged = _merged(groups, fcluster(tree, count, "maxclust"))
        if np.median(held_out(merged)) >= 0.9 * wanted:
            break
    return merged if merged.max() + 1 >= _FEWEST_GROUPS else None


def _twins(points: Floats) -> Ints | None:
    distances = squared_distances(points, points)
    scale = np.partition(distances, _NEIGHBOURS, axis=1)[:, [_NEIGHBOURS]]
    count, groups = connected_components(coo_array(distances <= 0.01 * scale), directed=False)
    return groups if count >= _FEWEST_GROUPS else None


def _merged(first: Ints, second: Ints) -> Ints:
    """The finest groups that split neither of these, numbered as they are met."""
    size = len(first)
    links = coo_array((np.ones(size), (first, size + second)), shape=(2 * size + 1,) * 2)
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]
