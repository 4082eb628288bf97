"""Predict a row's residual from those of its nearest rows, at a cost that is linear in the rows.

    mean = k' K^-1 z,    variance = k(x, x) - k' K^-1 k

z holds the neighbours' residuals, K their covariances and k theirs with the row. This is simple
kriging on nearest neighbours (Vecchia, 1988).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from pycqr.common.arrays import Floats, Ints, chunks, thinned
from pycqr.inference.kernel import Kernel

NEIGHBOURS = 16
_SEARCHED_AXES = 10  # principal ones; a tree over more is no quicker than trying every row
_SLACK = 0.5  # a neighbour may be this much farther than the one that it stands for
_BEYOND_RADIUS = 4  # times as many are searched, when the nearest are to be passed over
_ROWS_AT_ONCE = 512
_LEAST_NUGGET = 1e-4  # of the signal; single precision would not bear less


class Search:
    """Some rows under a kernel's lengths."""

    def __init__(self, kernel: Kernel, points: Floats) -> None:
        self.kernel, self.scaled = kernel, kernel.scaled(points)
        self.axes = np.eye(points.shape[1], dtype=points.dtype)
        if points.shape[1] > _SEARCHED_AXES:
            sample = self.scaled[thinned(len(points), 2_000)]
            self.axes = np.linalg.eigh(np.cov(sample.T))[1][:, -_SEARCHED_AXES:].astype(
                points.dtype
            )
        self.tree = KDTree(self.scaled @ self.axes, balanced_tree=False)

    def distance(self, points: Floats) -> Floats:
        """From each of other rows to the nearest of these."""
        return self.tree.query(self.kernel.scaled(points) @ self.axes, eps=_SLACK)[0]

    def nearest(self, points: Floats, radii: Floats | None = None) -> Ints:
        """Rows by neighbours. With `radii`, those nearer than a row's own are passed over."""
        count, at = min(NEIGHBOURS, len(self.scaled)), self.kernel.scaled(points) @ self.axes
        if radii is None:
            return self.tree.query(at, count, eps=_SLACK)[1].reshape(len(at), count)
        searched = min(_BEYOND_RADIUS * count, len(self.scaled))
        gaps, nearest = self.tree.query(at, np.arange(searched) + 1, eps=_SLACK)
        first = np.minimum((gaps < radii[:, None]).sum(axis=1), searched - count)
        return np.take_along_axis(nearest, first[:, None] + np.arange(count), axis=1)

    def krige(
        self, points: Floats, residuals_at: Callable[[Ints], Floats], radii: Floats | None = None
    ) -> Floats:
        """Each row's mean and deviation. `residuals_at` takes positions in the searched rows."""
        nearest, scaled = self.nearest(points, radii), self.kernel.scaled(points)
        answers, residuals = np.empty((2, len(points))), residuals_at(nearest)
        for rows in chunks(len(points), _ROWS_AT_ONCE):
            blocks = _blocks(scaled[rows], self.scaled[nearest[rows]])
            mean, variance, *_ = _conditional(self.kernel.among(blocks), residuals[rows])
            answers[:, rows] = mean, np.sqrt(variance)
        return answers


@dataclass
class KernelLearner:
    """Adam on the Laplace likelihood of residuals, each given those of its neighbours."""

    kernel: Kernel
    prior: float  # the precision of the log lengths about their mean, for each row
    moments: Any = 0.0
    squares: Any = 0.0
    steps: int = 0

    def step(
        self,
        points: Floats,
        around: Floats,
        residuals: Floats,
        of_around: Floats,
        rate: float,
    ) -> float:
        """The rows' mean loss before the step. `around` is rows by neighbours by coordinates."""
        blocks = self.kernel.scaled(_blocks(points, around))
        covariance, carried = self.kernel.differentiable(blocks)
        mean, variance, kriging_weights, dual = _conditional(covariance, of_around)
        errors = np.sqrt(2 / variance) * (residuals - mean)
        of_mean = -np.sign(errors) * np.sqrt(2 / variance) / len(mean)
        of_variance = (1 - np.abs(errors)) / (2 * variance * len(mean))
        contrast = np.column_stack([np.ones(len(mean)), -kriging_weights])
        pulls = of_variance[:, None] * contrast
        pulls[:, 1:] += of_mean[:, None] * dual
        half = contrast.astype(blocks.dtype)[:, :, None] * (pulls / 2).astype(blocks.dtype)[:, None]
        gradient, logs = carried(half + half.mT), self.kernel.logs
        gradient[:-4] += self.prior * (logs[:-4] - logs[:-4].mean())

        self.steps += 1
        self.moments = 0.7 * self.moments + 0.3 * gradient
        self.squares = 0.9 * self.squares + 0.1 * gradient**2
        sizes = np.sqrt(self.squares / (1 - 0.9**self.steps)) + 1e-5
        logs = logs - rate * self.moments / (1 - 0.7**self.steps) / sizes
        logs[-1] = max(logs[-1], np.logaddexp(*logs[-4:-2]) + np.log(_LEAST_NUGGET))
        self.kernel = replace(self.kernel, logs=logs)
        return float(np.mean(np.abs(errors) + np.log(variance / 2) / 2))


def _blocks(points: Floats, around: Floats) -> Floats:
    """Each row and then its neighbours, about that row, so that no precision is lost."""
    blocks = np.zeros((len(around), 1 + around.shape[1], around.shape[2]), dtype=around.dtype)
    np.subtract(around, points[:, None], out=blocks[:, 1:])
    return blocks


def _conditional(covariance: Floats, residuals: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """The first row's mean and variance, the kriging weights K^-1 k, and K^-1 z."""
    shared = covariance[:, 1:, 0]
    solved = np.linalg.solve(covariance[:, 1:, 1:], np.stack([shared, residuals], axis=2))
    weights, total = solved[..., 0], covariance[:, 0, 0]
    variance = np.maximum(total - np.vecdot(weights, shared), _LEAST_NUGGET / 2 * total)
    return np.vecdot(weights, residuals), variance, weights, solved[..., 1]
