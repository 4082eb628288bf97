"""Bootstraps of linear quantile regression, in the solver's coordinates."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import polar

from pycqr.common.arrays import Floats, Ints, weighted_quantile
from pycqr.errors import InputError
from pycqr.inference.estimates import Analytic, Covariance
from pycqr.inference.moments import Moments
from pycqr.linear.interior_point import gram
from pycqr.linear.problem import LinearProblem
from pycqr.linear.sandwich import Matching, kernel_density, on_the_line
from pycqr.linear.simplex import Vertex, weighted_rows

METHODS = ("wxy", "xy", "jack", "pwy", "wild", "mcmb")
_REWEIGHTING = METHODS[:3]
_MOST_TRIES = 30  # for one draw; a sample may lack a rare factor level


@dataclass(frozen=True)
class Bootstrap:
    """A bootstrap with options, to give as `se` to a linear fit.

    Parameters
    ----------
    draws
        How many times to refit.
    method
        `"wxy"` gives each row an exponential weight, `"xy"` draws rows with replacement, and
        `"jack"` half of them without. `"pwy"` draws the score (Parzen, Wei and Ying, 1994),
        `"wild"` the residuals' signs (Feng, He and Hu, 2011), and `"mcmb"` one coefficient at a
        time (He and Hu, 2002). The first four draw clusters whole. The first two allow for a
        target.
    size
        The rows, or clusters, in each `"xy"` or `"jack"` sample. The draws are rescaled to match.
    cluster
        A label for each row that the fit used, in place of the fit's own clusters.
    seed
        By default the fit's seed governs the draws.
    variates
        Random numbers to use instead, with a column for each draw: weights for `"wxy"`, positions
        from 0 for `"xy"`, or uniforms for `"pwy"`. R passes its own, and so gets `rq`'s results.
        A third axis gives each tau numbers of its own, as `rq` draws them.
    """

    draws: int = 200
    method: str = "wxy"
    size: int | None = None
    cluster: Any = None
    seed: int | None = None
    variates: Any = field(default=None, compare=False, repr=False)
    _fingerprint: int = field(default=0, init=False, repr=False)  # of the variates

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"The bootstrap's method must be one of {', '.join(METHODS)}.")
        for name, least in {"draws": 2, "size": 1, "seed": 0}.items():
            value = getattr(self, name)
            is_whole = isinstance(value, int | np.integer) and value >= least
            if not is_whole and (value is not None or name == "draws"):
                raise InputError(f"The bootstrap's {name} must be a whole number from {least}.")
        if self.size is not None and self.method not in ("xy", "jack"):
            raise InputError("Only the bootstraps 'xy' and 'jack' take a sample size.")
        if self.variates is not None:
            object.__setattr__(self, "_fingerprint", hash(np.asarray(self.variates).tobytes()))
        if self.cluster is not None:
            if np.ndim(self.cluster) != 1 or pd.isna(np.asarray(self.cluster)).any():
                raise InputError("The bootstrap's `cluster` must hold a label for each row.")
            codes = pd.factorize(np.asarray(self.cluster))[0]
            object.__setattr__(self, "cluster", tuple(codes.tolist()))  # so that it can be a key

    @property
    def is_by_tau(self) -> bool:
        return np.ndim(self.variates) == 3

    def at_tau(self, position: int) -> "Bootstrap":
        """With the variates of one tau. A tau beyond those that were drawn for takes the last."""
        variates = np.asarray(self.variates)
        return replace(self, variates=variates[..., min(position, variates.shape[2] - 1)])

    def __str__(self) -> str:
        clusters = "" if self.cluster is None else f" of {max(self.cluster) + 1:,} clusters"
        return f"{self.method}, {self.draws:,} draws{clusters}"


@dataclass(frozen=True)
class Resampler:
    problem: LinearProblem
    taus: Floats
    solution: Floats
    clusters: Ints | None
    matching: Matching | None
    options: Bootstrap

    def run(self, rng: np.random.Generator) -> Floats:
        """Draws by columns by taus, on any joblib back end."""
        from joblib import Parallel, delayed

        self._check()
        seeds = rng.integers(2**63, size=self.options.draws)
        if self.options.method == "mcmb":
            return np.stack([self._chain(a, seeds) for a in range(len(self.taus))], axis=2)
        groups = np.array_split(np.arange(len(seeds)), min(8, len(seeds)))
        tasks = (delayed(self._replicates)(group, seeds[group]) for group in groups)
        return np.concatenate(Parallel()(tasks))

    def _check(self) -> None:
        method = self.options.method
        if self.matching is not None and method not in _REWEIGHTING:
            raise InputError(f"The bootstrap {method!r} cannot allow for a target. Use 'wxy'.")
        if self.clusters is not None and method in ("wild", "mcmb"):
            raise InputError(f"The bootstrap {method!r} cannot allow for clusters. Use 'wxy'.")
        if self.matching is not None and self._size < self._units:
            raise InputError("With a target, a bootstrap needs samples of full size. Use 'wxy'.")
        if not 0 < self._size <= self._units - (method == "jack"):
            raise InputError(f"Samples of {self._size:,} cannot be drawn from {self._units:,}.")
        given, shape = self.options.variates, (self._size, self.options.draws)
        is_usable = method in ("wxy", "xy", "pwy") and self.clusters is None
        if given is not None and not (is_usable and np.shape(given) == shape):
            raise InputError(
                f"`variates` needs the shape {shape}, and 'wxy', 'xy' or 'pwy' on rows."
            )

    @property
    def _units(self) -> int:
        return len(self.problem.y) if self.clusters is None else int(self.clusters.max()) + 1

    @property
    def _size(self) -> int:
        # A jackknife that leaves out few rows overstates a quantile's error.
        return self.options.size or self._units // (2 if self.options.method == "jack" else 1)

    @cached_property
    def _residuals(self) -> Floats:
        return self.problem.y[:, None] - self.problem.x @ self.solution

    @cached_property
    def _signs(self) -> Floats:
        on_line = on_the_line(self.problem.y, self._residuals)
        return np.where(on_line, 0, self.taus - (self._residuals < 0))

    @cached_property
    def _rows(self) -> tuple[Floats, Floats]:
        return weighted_rows(self.problem)

    def _replicates(self, numbers: Ints, seeds: Ints) -> Floats:
        special: dict[str, Any] = {"pwy": self._tilted, "wild": self._wild}
        draw = special.get(self.options.method, self._reweighted)
        solutions, variates = [], self.options.variates
        for number, rng in zip(numbers, map(np.random.default_rng, seeds), strict=True):
            first = None if variates is None else np.asarray(variates)[:, number]
            tries = (draw(rng, None if again else first) for again in range(_MOST_TRIES))
            if (solution := next((x for x in tries if x is not None), None)) is None:
                raise InputError(
                    "The bootstrap's samples keep leaving a coefficient without rows. Use 'wxy'."
                )
            solutions.append(solution)
        return np.array(solutions)

    def _reweighted(self, rng: np.random.Generator, given: Any) -> Floats | None:
        problem, units, size, method = self.problem, self._units, self._size, self.options.method
        if method == "wxy":
            counts = rng.exponential(size=units) if given is None else given
            scale = 1.0
        else:
            chosen = rng.choice(units, size, replace=method == "xy") if given is None else given
            counts = np.bincount(chosen, minlength=units).astype(float)
            scale = np.sqrt(size / (units if method == "xy" else units - size))
        weights: Floats = problem.weights * _by_row(counts, self.clusters)
        if not weights.all() and np.linalg.cond(gram(problem.x, weights)) > 1e12:
            return None
        if self.matching is not None:
            weights = _rematched(weights, problem.weights, self.matching, rng)
        return self.solution + scale * (problem.solve(self.taus, weights) - self.solution)

    @cached_property
    def _vertices(self) -> list[Vertex]:
        return [Vertex(*self._rows, solution) for solution in self.solution.T]

    def _tilted(self, rng: np.random.Generator, given: Any) -> Floats | None:
        """With clusters, this is Hagemann's (2017) wild gradient bootstrap."""
        x = self._rows[0]
        if self.clusters is None:
            uniforms = rng.random(len(x)) if given is None else given
            signs = self.taus - (uniforms[:, None] < self.taus)
        else:
            signs = self._signs * rng.choice([-1, 1], self._units)[self.clusters, None]
        vertices, goals = list(map(copy, self._vertices)), (signs + 1 - self.taus).T @ x
        if all(vertex.optimise(goal) for vertex, goal in zip(vertices, goals, strict=True)):
            return np.column_stack([vertex.solution for vertex in vertices])
        return None

    @cached_property
    def _sizes(self) -> Floats:
        """The residuals' sizes, restored for the pull of each row on the fit."""
        weights, residuals = self.problem.weights, self._residuals
        leverage = np.square(np.linalg.qr(self._rows[0])[0]).sum(axis=1, keepdims=True)
        densities = [
            np.average(kernel_density(column, weights, tau, 1.0), weights=weights)
            for column, tau in zip(residuals.T, self.taus, strict=True)
        ]
        return np.abs(residuals + leverage * (self.taus - (residuals < 0)) / densities)

    def _wild(self, rng: np.random.Generator, _: None) -> Floats:
        is_below = rng.random((len(self.problem.y), 1)) < self.taus
        factors = 2 * np.where(is_below, -self.taus, 1 - self.taus)
        responses = self.problem.x @ self.solution + factors * self._sizes
        pairs = zip(responses.T, self.taus[:, None], strict=True)
        return np.column_stack([replace(self.problem, y=y).solve(tau) for y, tau in pairs])

    def _chain(self, a: int, seeds: Ints) -> Floats:
        """On orthogonal columns, so that successive draws are nearly independent."""
        x, triangle = np.linalg.qr(self._rows[0])
        (rows, columns), position = x.shape, triangle @ self.solution[:, a]
        residuals = self._rows[1] - x @ position
        scores = x * self._signs[:, [a]]
        scores = (scores - scores.mean(axis=0)) * np.sqrt(rows / (rows - columns))
        positions = []
        for rng in map(np.random.default_rng, seeds):
            for j, column in enumerate(x.T):
                score = scores[rng.integers(rows, size=rows), j].sum()
                sizes, used = np.abs(column), np.abs(column) > 1e-12
                mass = self.taus[a] * column.sum() + sizes[column < 0].sum() - score
                ratios = residuals[used] / column[used]
                step = weighted_quantile(ratios, mass / sizes.sum(), sizes[used])
                position[j] += step
                residuals -= step * column
            positions.append(position.copy())
        return np.linalg.solve(triangle, np.array(positions).T).T


def covariance(solutions: Floats, contrasts: Floats) -> Covariance:
    draws = contrasts.T @ solutions
    draws -= draws.mean(axis=0)
    return Analytic(lambda a, b: draws[:, :, a].T @ draws[:, :, b] / (len(draws) - 1))


def covariance_by_tau(
    separate: Floats, shared: Callable[[], Floats], contrasts: Floats
) -> Covariance:
    """Each tau's own covariance, from `separate` draws, which say nothing of how taus covary.

    That comes from draws that all taus share, whitened and then given each tau's own covariance.
    """

    @cache
    def joint() -> Covariance:
        centred = ((x - x.mean(axis=0)).transpose(2, 0, 1) for x in (shared(), separate))
        matched = [polar(x)[0] @ polar(y)[1] for x, y in zip(*centred, strict=True)]
        return covariance(np.stack(matched, axis=2), contrasts)

    within = covariance(separate, contrasts)
    return Analytic(lambda a, b: (within if a == b else joint()).between(a, b))


def _rematched(
    weights: Floats, original: Floats, matching: Matching, rng: np.random.Generator
) -> Floats:
    """One Newton step of estimating the ratio again: tilt the weights after the means."""
    target = matching.sampling
    units = target.cluster_count or len(matching.target)
    drawn = target.weights * _by_row(rng.exponential(size=units), target.clusters)
    moved = (_shares(drawn) - _shares(target.weights)) @ matching.target
    moved -= matching.is_active * (_shares(weights) - _shares(original)) @ matching.source
    moments = Moments.of(matching.source[:, 1:], _shares(weights))
    tilt = moments.centred @ moments.tilt(moved[1:], 1e-12)
    return weights * np.exp(np.clip(matching.temper * tilt, -2, 2))


def _shares(weights: Floats) -> Floats:
    return weights / weights.sum()


def _by_row(values: Floats, clusters: Ints | None) -> Floats:
    return values if clusters is None else values[clusters]
