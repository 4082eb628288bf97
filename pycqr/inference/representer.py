"""The weights on source rows that turn any smooth function into its average difference.

That is the Riesz representer a(x) of an effect. On a basis b, with weights w and a ridge L, it is

    a(x_i) = w_i b(x_i)' (sum_k w_k b(x_k) b(x_k)' + L)^-1 d,

where d is the population's mean difference of b (Chernozhukov, Newey and Singh, 2022). The basis
is fixed by the data, and depends on no seed and on no order of the variables.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from pycqr.common.arrays import Flags, Floats, Ints, chunks, thinned
from pycqr.nets.specs import Inputs
from pycqr.response.curves import Curves

MOST_CONTRASTED_LEVELS = 50  # of one factor, for contrasts and for the basis
_MOST_STEPS = 5  # along each number
_MOST_BENDS, _ROWS_PER_BEND = 200, 4  # functions that are not linear
_STEP_SLOPE = 1.5  # per standard deviation
_LINEAR_RIDGE, _BEND_RIDGE = 1e-3, 0.15
_BEND = 0.6  # curves this far from straight, in their own spreads, get twice the least ridge
_MOST_MISSED = 0.1  # of a linear difference; beyond it, the rows do not vary enough to tell


@dataclass(frozen=True)
class Basis:
    """A constant, the inputs and the levels' indicators; soft steps; and products of pairs.

    A saved closed form holds coefficients on these very functions.
    """

    levels: tuple[Ints, ...]
    linear: int  # the number of the first kind
    knots: Floats  # steps by continuous inputs
    pairs: tuple[Ints, Ints]
    bend: float = np.inf  # the curves' mean square about the linear part, in their own spreads

    @classmethod
    def learn(cls, inputs: Inputs, continuous: int, levels: Sequence[Ints]) -> "Basis":
        """`levels` holds the codes of each factor that get an indicator."""
        dense = inputs.dense.shape[1]
        owners = np.repeat(np.arange(dense + len(levels)), [*[1] * dense, *map(len, levels)])
        room = min(len(inputs) // _ROWS_PER_BEND, _MOST_BENDS)
        steps = min(room // max(continuous, 1), _MOST_STEPS)
        values = inputs.dense[thinned(len(inputs), 20_000), :continuous]
        knots = np.quantile(values, (np.arange(steps) + 0.5) / max(steps, 1), axis=0)
        # All the pairs or none, so that no variable is favoured; failing that, the numbers' pairs.
        is_pair = owners[:, None] < owners
        for count in (len(owners), dense, 0):
            if is_pair[:count, :count].sum() <= room - knots.size:
                break
        first, second = np.nonzero(is_pair[:count, :count])
        return cls(tuple(levels), 1 + len(owners), knots.astype(np.float32), (first, second))

    def __call__(self, inputs: Inputs) -> Floats:
        values = np.ones((len(inputs), len(self.penalty)), dtype=np.float32)
        (first, second), end = self.pairs, self.linear + self.knots.size
        for rows in chunks(len(inputs), 4_096):
            indicators = [inputs.codes[rows, j, None] == x for j, x in enumerate(self.levels)]
            values[rows, 1 : self.linear] = linear = np.hstack([inputs.dense[rows], *indicators])
            steps = np.tanh(_STEP_SLOPE * (linear[:, None, : self.knots.shape[1]] - self.knots))
            values[rows, self.linear : end] = steps.reshape(len(linear), -1)
            bounded = np.tanh(linear)
            values[rows, end:] = bounded[:, first] * bounded[:, second]
        return values

    @property
    def penalty(self) -> Floats:
        """Curves that are nearly straight have little bias along the bends, which cost variance."""
        ridge = _BEND_RIDGE * (1 + (_BEND**2 / (self.bend + 1e-4)) ** 2)
        bends = self.knots.size + len(self.pairs[0])
        return np.r_[np.full(self.linear, _LINEAR_RIDGE), np.full(bends, ridge)]

    def bent(self, inputs: Inputs, curves: Curves) -> "Basis":
        """With the `bend` of these curves, if the rows are enough to measure it."""
        rows = thinned(len(inputs), 2_000)
        quantiles = curves[rows].quantiles([0.16, 0.5, 0.84])
        spread = np.median(quantiles[:, 2] - quantiles[:, 0]) / 2
        if spread <= 0 or 4 * self.linear > len(quantiles):
            return self
        x, y = self(inputs[rows])[:, : self.linear].astype(float), quantiles - np.median(quantiles)
        solution = linalg.solve(x.T @ x + 1e-4 * np.eye(self.linear), x.T @ y, assume_a="pos")
        return replace(self, bend=float(np.square((y - x @ solution) / spread).mean()))


class Representer:
    """Among some rows, whose values of the basis are given."""

    def __init__(self, basis: Basis, values: Floats, weights: Floats) -> None:
        self.basis, self.values, self.weights = basis, values, weights / weights.mean()
        roots = np.sqrt(self.weights, dtype=np.float32)[:, None]
        products = np.zeros((values.shape[1],) * 2)
        for rows in chunks(len(values), 4_096):
            rooted = values[rows] * roots[rows]
            products += rooted.T @ rooted
        self.ridge = basis.penalty + 1e-5 * np.diag(products)
        self.factor = linalg.cho_factor(products + np.diag(self.ridge))

    def solve(self, differences: Floats) -> tuple[Floats, Flags]:
        """Rows by terms; and for each term, whether these rows vary enough to tell its effect."""
        direction, linear = linalg.cho_solve(self.factor, differences), slice(self.basis.linear)
        missed = np.abs(self.ridge[linear, None] * direction[linear]).sum(axis=0)
        is_told = missed <= _MOST_MISSED * np.abs(differences[linear]).sum(axis=0)
        size = np.abs(direction).max(axis=0) + 1e-300  # keeps float32 in range in any units
        unit = self.values @ (direction / size).astype(np.float32)
        return unit * size * self.weights[:, None], is_told


def indicated_levels(source: Ints, named: Ints) -> list[Ints]:
    """For each factor, its commonest codes and those that contrasts name."""
    commonest = (np.argsort(-np.bincount(x), kind="stable") for x in source.T)
    return [
        np.union1d(x[:MOST_CONTRASTED_LEVELS], y) for x, y in zip(commonest, named.T, strict=True)
    ]
