"""Tests and limits from regression rank scores, which need no estimate of a density.

The tests are those of Gutenbrunner, Jureckova, Koenker and Portnoy (1993), and their inversion
is Koenker's (1994). Rows are independent, and arrive multiplied by their weights.
"""

from collections.abc import Callable
from copy import copy

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats
from pycqr.linear.quantile_process import trace
from pycqr.linear.simplex import Vertex

# Each score function's integral up to a level, and its variance. All have mean zero.
_SCORES: dict[str, tuple[Callable[[Floats], Floats], float]] = {
    "wilcoxon": (lambda tau: tau * (tau - 1) / 2, 1 / 12),
    "normal": (lambda tau: -np.exp(-np.square(ndtri(tau)) / 2) / np.sqrt(2 * np.pi), 1.0),
}
SCORES = ("tau", "sign", *_SCORES)


def limits(
    x: Floats,
    y: Floats,
    tau: float,
    solution: Floats,
    contrasts: Floats,
    cutoff: float,
    density: Floats | None = None,
) -> Floats:
    """For each column of `contrasts`, the two values at which the rank test reaches `cutoff`.

    A side on which the test never rejects is infinite. Without each row's `density`, the errors
    are taken to be identically distributed.
    """
    goal = (1 - tau) * x.sum(axis=0)
    optimum = Vertex(x, y, solution)
    optimum.optimise(goal)
    # The statistic is scaled by the part of the tested column that the others do not explain.
    weighted = x if density is None else x * density[:, None]
    solved = np.linalg.solve(x.T @ weighted, contrasts)
    lengths = np.linalg.norm(x @ solved, axis=0) / (contrasts * solved).sum(axis=0)
    tilts = cutoff * np.sqrt(tau * (1 - tau)) * lengths * contrasts
    return np.array(
        [
            [_limit(optimum, goal, -side * tilt, contrast, side) for side in (-1, 1)]
            for contrast, tilt in zip(contrasts.T, tilts.T, strict=True)
        ]
    )


def _limit(optimum: Vertex, goal: Floats, tilt: Floats, contrast: Floats, side: int) -> float:
    """The statistic is a step function, so interpolate between the steps around the cutoff."""
    vertex = copy(optimum)
    if not vertex.optimise(goal + tilt):
        return side * np.inf
    outer = contrast @ vertex.solution
    beyond, _ = _next_step(copy(vertex), goal + tilt, tilt, contrast)
    short, inner = _next_step(vertex, goal + tilt, -tilt, contrast)
    return float(outer if short >= 1 else inner + (outer - inner) * short / (short + beyond))


def _next_step(vertex: Vertex, goal: Floats, tilt: Floats, contrast: Floats) -> tuple[float, float]:
    """How far the goal moves before the contrast changes, and what it changes to."""
    start, distance = vertex.solution, 0.0
    rounding = 1e-11 * np.linalg.norm(contrast) * np.linalg.norm(start)
    for end in vertex.walk(goal, tilt):
        if abs(contrast @ (vertex.solution - start)) <= rounding:
            distance = end
        elif end > distance + 1e-9:  # tied rows add vertices that are optimal only in passing
            break
    return distance, float(contrast @ vertex.solution)


def statistic(
    kept: Floats,
    tested: Floats,
    y: Floats,
    tau: float,
    near: Floats,
    score: str,
    density: Floats | None = None,
) -> float:
    """Chi-squared, with a degree for each `tested` column, if only the `kept` columns matter."""
    if score in _SCORES:
        integral, variance = _SCORES[score]
        process = trace(kept, y, near, duals=True)
        # The duals are linear between the breakpoints, so the integral is a sum.
        means = np.diff(integral(process.levels)) / np.diff(process.levels)
        ranks: Floats = -np.diff(process.duals) @ means
    else:
        tau = 0.5 if score == "sign" else tau
        vertex, goal = Vertex(kept, y, near), (1 - tau) * kept.sum(axis=0)
        vertex.optimise(goal)
        ranks, variance = vertex.dual(goal) - (1 - tau), tau * (1 - tau)
    weighted = kept if density is None else kept * density[:, None]
    apart = tested - kept @ np.linalg.solve(weighted.T @ kept, weighted.T @ tested)
    sums = apart.T @ ranks
    return float(sums @ np.linalg.solve(apart.T @ apart, sums) / variance)
