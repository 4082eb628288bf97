"""A covariance between rows, with a length for each variable, and its gradient.

    k(x, x') = a M(r) + b exp(-c r) + g 1{same row},    r^2 = sum_j (x_j - x'_j)^2 / l_j^2

M is Matérn's 5/2 correlation, for smooth detail. The exponential is for rough detail, and the
nugget g for noise (Stein, 1999).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Floats, Ints

_ROOT_FIVE = 5**0.5


@dataclass(frozen=True)
class Kernel:
    """`logs` holds log(1 / l) for each variable, and then the logs of a, b, c and g."""

    logs: Floats
    owners: Ints  # the variable of each coordinate; a factor has several

    def scaled(self, points: Floats) -> Floats:
        return points * np.exp(self.logs[self.owners]).astype(points.dtype)

    @property
    def signal(self) -> float:
        return float(np.exp(self.logs[-4:-2]).sum())

    @property
    def nugget(self) -> float:
        return float(np.exp(self.logs[-1]))

    def at(self, distances: Floats) -> Floats:
        smooth, rough = self._parts(distances)[:2]
        return np.add(smooth, rough, out=smooth)

    def among(self, scaled: Floats) -> Floats:
        """The covariance matrix of some rows, or of each block of rows in a stack."""
        return self._with_nugget(self.at(distances(scaled, scaled)))

    def differentiable(self, scaled: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """`among`, and what carries a loss's symmetric gradient in that matrix on to `logs`."""
        r = distances(scaled, scaled)
        smooth, rough, decay = self._parts(r)
        rate = float(np.exp(self.logs[-2]))

        def gradient(of_matrix: Floats) -> Floats:
            of_rough = of_matrix * rough
            # The derivative in r, over r.
            pulls = of_matrix * decay * (-5 / 3) * (1 + _ROOT_FIVE * r)
            pulls -= of_rough * rate / np.where(r > 1e-3, r, np.inf)
            by_coordinate = 2 * scaled * (scaled * pulls.sum(-1)[..., None] - pulls @ scaled)
            totals = by_coordinate.reshape(-1, len(self.owners)).sum(axis=0)
            of_lengths = np.bincount(self.owners, totals, len(self.logs) - 4)
            of_nugget = self.nugget * np.trace(of_matrix, 0, -2, -1).sum()
            of_parts = np.vdot(of_matrix, smooth), of_rough.sum(), -rate * np.vdot(of_rough, r)
            return np.r_[of_lengths, of_parts, of_nugget]

        return self._with_nugget(smooth + rough), gradient

    def _parts(self, r: Floats) -> tuple[Floats, Floats, Floats]:
        smooth, rough, rate = np.exp(self.logs[-4:-1]).tolist()
        x = _ROOT_FIVE * r
        decay = smooth * np.exp(-x)
        return decay * (1 + x * (1 + x / 3)), rough * np.exp(-rate * r), decay

    def _with_nugget(self, matrix: Floats) -> Floats:
        diagonal = np.arange(matrix.shape[-1])
        matrix[..., diagonal, diagonal] = self.signal + self.nugget
        return matrix


def distances(first: Floats, second: Floats) -> Floats:
    """Between each row of one and each of the other, or of each pair of blocks."""
    squares = first @ (-2 * second.mT)
    squares += np.vecdot(first, first)[..., None]
    squares += np.vecdot(second, second)[..., None, :]
    return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)
