"""Which rows each member holds out, validates on and trains on."""

from collections.abc import Iterator

import numpy as np

from pycqr.common.arrays import Floats, Ints, effective_size
from pycqr.nets.specs import Validation


def assign_folds(rows: int, count: int, clusters: Ints | None, rng: np.random.Generator) -> Ints:
    """Folds of nearly equal size. The rows of a cluster share one."""
    if clusters is None:
        return rng.permutation(np.tile(np.arange(count, dtype=np.int16), rows // count + 1)[:rows])
    sizes = np.bincount(clusters)
    shuffled = rng.permutation(len(sizes))
    largest_first = shuffled[np.argsort(-sizes[shuffled], kind="stable")]
    there_and_back = np.r_[:count, count - 1 : -1 : -1].astype(np.int16)
    folds = np.empty(len(sizes), dtype=np.int16)
    folds[largest_first] = np.resize(there_and_back, len(sizes))
    return folds[clusters]


def validation_rows(
    folds: Ints, members: int, weights: Floats, most: int, rng: np.random.Generator
) -> Validation:
    """Up to `most` rows of each member's fold, in random order."""
    held = [np.flatnonzero(folds == member) for member in range(members)]
    size = min(most, max(map(len, held)))
    rows, shares = np.zeros((members, size), dtype=np.intp), np.zeros((members, size))
    for member, fold in enumerate(held):
        if len(fold):
            chosen = rng.choice(fold, min(size, len(fold)), replace=False)
            rows[member] = np.resize(chosen, size)
            shares[member, : len(chosen)] = weights[chosen] * len(fold) / len(chosen)
    return Validation(rows, shares / max(shares.sum(), 1e-300))


def batches(
    folds: Ints, members: int, weights: Floats | None, size: int, rng: np.random.Generator
) -> Iterator[Ints]:
    """Endless batches, members by rows, in which no member meets its own fold.

    Drawing rows in proportion to their weights has the same expected loss as weighting them,
    with less noise in the gradient.
    """
    streams = [
        _stream(np.flatnonzero(folds != member).astype(np.int32), weights, size, member_rng)
        for member, member_rng in enumerate(rng.spawn(members))
    ]
    while True:
        yield from np.stack([next(stream) for stream in streams], axis=1).astype(np.int64)


def _stream(
    rows: Ints, weights: Floats | None, size: int, rng: np.random.Generator
) -> Iterator[Ints]:
    """Blocks of batches, cut from one shuffled pass over the rows after another."""
    block = 32 * size
    if weights is not None and effective_size(weights) < len(weights) * (1 - 1e-9):
        mass = np.cumsum(weights[rows])
    else:
        mass = None
    passes = max(block // len(rows), 1)
    waiting = rows[:0]
    while True:
        while len(waiting) < block:
            if mass is None:
                drawn = np.tile(rows, (passes, 1))
            else:  # each row appears its expected number of times, give or take one
                marks = (np.arange(len(rows)) + rng.random((passes, 1))) * (mass[-1] / len(rows))
                drawn = rows[np.searchsorted(mass, marks).clip(max=len(rows) - 1)]
            waiting = np.concatenate([waiting, rng.permuted(drawn, axis=1, out=drawn).ravel()])
        yield waiting[:block].reshape(-1, size)
        waiting = waiting[block:]
