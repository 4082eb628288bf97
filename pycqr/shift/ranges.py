"""Where the source has rows, as a summary whose size does not depend on their number."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.cluster.vq import vq

from pycqr.common.arrays import Flags, Floats, Ints, robust_spread, thinned

_FALSE_ALARMS = 0.0005  # the chance that a row of the source's own law leaves a range, on one side
_STRAYS = 2  # so few values do not make a range
_TAIL = 20  # values that show how fast a tail thins out
_SKEWED = 1.75  # how much longer one half of a skewed variable is than the other
_LEAST_MARGIN = 0.03  # of a range's width
_MOST_SPLITS = 3
_GAP = 3.0  # a gap this many times as wide as the values on either side parts two ranges
# A narrower gap is a hole if it lacks this many rows, at the density of its sparser side, and is
# this many times the steps between the values there. On 72 real data sets, holes then took in
# under 0.05% of new rows from the same population.
_ROWS_LACKING, _STEPS_LACKING = 40, 3.5
_VALUES_BESIDE = 5  # distinct ones on each side of a gap, which show how coarse the variable is
_MOST_HOLES = 8
_ROWS_IN_HOLE = 0.15  # that the tail of each side may leave in it
_MOST_CENTRES, _ROWS_PER_CENTRE = 16, 25
_MOST_JOINT_COLUMNS = 30
_JOINT_MARGIN = 1.75  # over the distance within which nearly all source rows lie


def supported_ranges(values: Floats, columns: int) -> Floats:
    """Sorted edges, in pairs. With more `columns` each is wider, so that chance flags few rows."""
    sample = values[thinned(len(values), 50_000)]
    sample = np.sort(sample[~np.isnan(sample)])
    if not len(sample):
        return np.array([np.nanmin(values), np.nanmax(values)])
    chance = _FALSE_ALARMS / columns * len(sample)  # in rows
    edges = []
    for island in _islands(sample, _MOST_SPLITS):
        edges.append(-_limit(-island[::-1], chance))
        for below, above in pairwise(np.split(island, _holes(island))):
            start, end = _limit(below, _ROWS_IN_HOLE), -_limit(-above[::-1], _ROWS_IN_HOLE)
            edges += [start, end] if start < end else []
        edges.append(_limit(island, chance))
    return np.maximum.accumulate(edges)


def outside_ranges(values: Floats, edges: Floats) -> Flags:
    outside = (values < edges[0]) | (values > edges[-1])
    for low, high in edges[1:-1].reshape(-1, 2):
        outside |= (values > low) & (values < high)
    return outside


def _islands(ordered: Floats, splits: int) -> list[Floats]:
    """Parted at gaps such as the one before a code of 999. Strays beyond a gap are left out."""
    if not splits or len(ordered) < _TAIL:
        return [ordered]
    cut = int(np.diff(ordered).argmax()) + 1
    sides = ordered[:cut], ordered[cut:]
    larger = max(sides, key=len)
    # Between the few values of a coarse variable, a gap is no sign of anything.
    if len(np.unique(larger)) < 5 or ordered[cut] - ordered[cut - 1] < _GAP * np.ptp(larger):
        return [ordered]
    return [x for side in sides if len(side) > _STRAYS for x in _islands(side, splits - 1)]


def _holes(ordered: Floats) -> Ints:
    """The positions of the rows that follow a gap which neither chance nor rounding explains."""
    values, starts = np.unique(ordered, return_index=True)
    if len(values) < 2 * _VALUES_BESIDE:  # between so few, a gap is no sign of anything
        return starts[:0]
    steps, after = np.diff(values), starts[1:]
    around = sliding_window_view(np.pad(steps, _VALUES_BESIDE), 2 * _VALUES_BESIDE + 1)
    coarseness = np.delete(around, _VALUES_BESIDE, axis=1).max(axis=1)
    padded = np.pad(ordered, _TAIL, constant_values=(-np.inf, np.inf))
    below, above = values[:-1] - padded[after], padded[after + 2 * _TAIL - 1] - values[1:]
    spacing = np.maximum(below, above) / _TAIL
    holes = np.flatnonzero(steps > np.maximum(_STEPS_LACKING * coarseness, _ROWS_LACKING * spacing))
    return np.sort(after[holes[np.argsort(steps[holes])[-_MOST_HOLES:]]])


def _limit(ordered: Floats, chance: float) -> float:
    """The value past which an exponential tail leaves `chance` rows of a sample of this size."""
    outer, inner = _STRAYS + 1, min(_TAIL, len(ordered) // 2)
    centre, rounding = float(ordered.mean()), 1e-12 * abs(ordered[len(ordered) // 2])
    if inner <= outer:  # none of so few values lies farther out
        return centre + 3 * float(ordered.std()) + rounding
    width = np.diff(np.quantile(ordered, [0.01, 0.99]))[0] or ordered[-outer] - ordered[outer - 1]
    least = _LEAST_MARGIN * width + rounding
    if ordered[-inner] < ordered[-1]:  # a count's tail thins out by whole steps, and goes on
        least = max(least, 2 * np.diff(np.unique(ordered)).min())
    low, middle, high = np.quantile(ordered, [0.1, 0.5, 0.9])
    power = 2 if high - middle > _SKEWED * (middle - low) else 1  # a long tail thins out slowly
    start, end = (ordered[[-inner, -outer]] - ordered[0]) ** (1 / power)
    scale, exceeding = (end - start) / np.log(inner / outer), inner - outer
    # In units of a scale that is itself estimated from a few values.
    reach = exceeding * (max(outer / chance, 20) ** (1 / exceeding) - 1)
    limit, reachable = ordered[0] + (end + scale * np.array([reach, reach + 3])) ** power
    last = ordered[ordered <= max(reachable, ordered[-outer] + least)][-1]
    # In whole steps from the mean, since a fixed margin would give away the last row's value.
    beyond_last = centre + least * np.ceil((last - centre) / least + 0.5) if least else last
    return float(max(limit, beyond_last))


@dataclass(frozen=True)
class Cloud:
    """Where the source's numbers lie together: within a radius of some centres, after whitening."""

    names: tuple[str, ...]
    middle: Floats
    scale: Floats
    whitening: Floats
    centres: Floats  # each the mean of many rows
    radius: float

    @classmethod
    def learn(cls, columns: dict[str, Floats], rng: np.random.Generator) -> "Cloud | None":
        """The radius comes from rows that the centres did not."""
        rows = len(next(iter(columns.values()), ()))
        chosen = rng.permutation(np.arange(rows)[thinned(rows, 4_000)])
        sample = {name: values[chosen] for name, values in sorted(columns.items())}
        sample = {k: x for k, x in sample.items() if len(np.unique(x[~np.isnan(x)])) > 5}
        if not 2 <= len(sample) <= min(_MOST_JOINT_COLUMNS, len(chosen) // 20):
            return None
        values = np.column_stack(list(sample.values()))
        values = values[~np.isnan(values).any(axis=1)]
        if len(values) < max(100, 20 * len(sample)):
            return None
        middle = np.median(values, axis=0)
        scale = np.array([robust_spread(x) for x in (values - middle).T])
        first, second = np.array_split(_standardised(values, middle, scale), 2)
        variances, directions = np.linalg.eigh(np.cov(first.T))
        whitening = directions / np.sqrt(np.maximum(variances, 0.02))
        centres = _centres(first @ whitening)
        radius = _JOINT_MARGIN * np.quantile(vq(second @ whitening, centres)[1], 0.995)
        return cls(tuple(sample), middle, scale, whitening, centres, float(radius))

    def outside(self, values: Floats) -> Flags:
        """Rows by variables: those that put a row outside. A row with a gap is not judged."""
        points = _standardised(values, self.middle, self.scale)
        whitened = np.nan_to_num(points) @ self.whitening
        nearest, distances = vq(whitened, self.centres, check_finite=False)
        far = np.flatnonzero((distances > self.radius) & ~np.isnan(points).any(axis=1))
        pulls = np.abs((whitened[far] - self.centres[nearest[far]]) @ self.whitening.T)
        is_at_fault = np.zeros(values.shape, dtype=bool)
        is_at_fault[far] = pulls >= pulls.max(axis=1, keepdims=True) / 2
        return is_at_fault


def _standardised(values: Floats, middle: Floats, scale: Floats) -> Floats:
    """With the tails drawn in: how far out one variable lies is for its ranges to judge."""
    return np.arcsinh(((values - middle) / scale).clip(-8, 8))


def _centres(points: Floats) -> Floats:
    """A few rounds of k-means. A centre of few rows would reveal them, and is dropped."""
    centres = points[: np.clip(len(points) // _ROWS_PER_CENTRE, 1, _MOST_CENTRES)]
    for _ in range(5):
        nearest = vq(points, centres, check_finite=False)[0]
        kept = np.flatnonzero(np.bincount(nearest) >= 5)
        centres = np.array([points[nearest == k].mean(axis=0) for k in kept])
    return centres
