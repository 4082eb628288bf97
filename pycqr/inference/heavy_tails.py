"""How much of a mean may lie in a tail that a sample has missed."""

import numpy as np

from pycqr.common.arrays import Floats

_FEWEST, _MOST = 10, 30  # rows in the tail
# The tail index from which the allowance starts, and its rate. Both were chosen on the audit.
_HEAVY, _RATE = 0.4, 3.7


def missed_tails(values: Floats) -> Floats:
    """Downwards and upwards, in the values' units.

    The k farthest of n values, past the distance d from the median, give Hill's (1975) index h. A
    Pareto tail then adds k d / n (1 - h) to the mean, most of it from rows that a sample seldom
    has, so that their variance does not show it. The allowance is a multiple of that, and is
    infinite where the tail has no mean.
    """
    gaps = values - np.median(values)
    return np.array([_missed(x[x > 0], len(values)) for x in (-gaps, gaps)])


def _missed(distances: Floats, rows: int) -> float:
    count = min(int(np.sqrt(rows)), len(distances) // 4, _MOST)
    if count < _FEWEST:
        return 0.0
    start, *farthest = np.partition(distances, -count - 1)[-count - 1 :]
    index = float(np.log(farthest / start).mean())
    if index >= 1:
        return np.inf
    return float(_RATE * max(index - _HEAVY, 0) * count / rows * start / (1 - index))
