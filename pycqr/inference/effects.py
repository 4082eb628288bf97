"""Average quantile effects over the target, corrected for the network's shrinkage.

The plug-in average is moved by the source mean of a(x) (tau - 1{y <= held-out quantile}), where
a is the effect's Riesz representer, found by ridge regression on a fixed basis.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.special import ndtr, ndtri, owens_t

from pycqr.common.arrays import Flags, Floats, Ints, chunks, thinned
from pycqr.inference.averages import Averaging
from pycqr.inference.checking import drawn_scores
from pycqr.inference.curves import Curves
from pycqr.inference.estimates import Influence, cluster_sums
from pycqr.nets.specs import Inputs

MOST_CONTRASTED_LEVELS = 50  # of one factor, for contrasts and for the basis
_RIDGE = 1.0
_BEND = 0.6  # curves this far from straight, in their own spreads, get twice the least ridge
_SMOOTHING = 0.35  # in scores
_MOST_SOLVED_APART = 400  # functions in the basis


@dataclass(frozen=True)
class Basis:
    """A constant, the inputs, the levels' indicators, and random cosines of a few at a time."""

    levels: tuple[Ints, ...]
    frequencies: Floats
    phases: Floats
    bend: float = np.inf  # the curves' mean square about the linear part, in their own spreads

    @classmethod
    def draw(
        cls, inputs: Inputs, continuous: int, needed: list[Ints], rng: np.random.Generator
    ) -> "Basis":
        """`needed` holds the codes of each factor that get an indicator."""
        owners = np.r_[: inputs.dense.shape[1]]
        for j, codes in enumerate(needed, len(owners)):
            owners = np.r_[owners, np.full(len(codes), j)]
        count = int(np.clip(len(inputs) // 4, 16, 192))
        variables = int(owners.max()) + 1
        # Each cosine reads one, two or three variables; the first ones cover each in turn.
        sizes = rng.choice([1, 2, 3], count, p=[0.35, 0.45, 0.2])
        order = rng.random((variables, count))
        order[np.arange(count) % variables, np.arange(count)] = -1
        chosen = order.argsort(axis=0).argsort(axis=0) < sizes
        spread = np.where(np.arange(len(owners)) < continuous, 1.0, 1.5)[:, None]
        frequencies = rng.normal(size=(len(owners), count)) * chosen[owners] * spread
        phases = rng.uniform(0, 2 * np.pi, count)
        return cls(tuple(needed), frequencies.astype(np.float32), phases.astype(np.float32))

    def __call__(self, inputs: Inputs) -> Floats:
        values = np.ones((len(inputs), len(self.penalty)), dtype=np.float32)
        split = 1 + len(self.frequencies)
        for rows in chunks(len(inputs), 4_096):
            indicators = [inputs.codes[rows, j, None] == x for j, x in enumerate(self.levels)]
            values[rows, 1:split] = linear = np.hstack([inputs.dense[rows], *indicators])
            values[rows, split:] = np.cos(linear @ self.frequencies + self.phases)
        return values

    @property
    def penalty(self) -> Floats:
        """Curves that are nearly straight have little bias along the waves, which cost variance."""
        linear, waves = self.frequencies.shape
        ridge = _RIDGE * waves / 100 / (1 - self.straightness)
        return np.r_[np.full(1 + linear, 1e-3), np.full(waves, ridge)]

    @property
    def straightness(self) -> float:
        return 1 / (1 + ((self.bend + 1e-4) / _BEND**2) ** 2)

    def bent(self, inputs: Inputs, curves: Curves) -> "Basis":
        """With the `bend` of these curves, if the rows are enough to measure it."""
        rows, linear = thinned(len(inputs), 2_000), 1 + len(self.frequencies)
        quantiles = curves[rows].quantiles([0.16, 0.5, 0.84])
        spread = np.median(quantiles[:, 2] - quantiles[:, 0]) / 2
        if spread <= 0 or 4 * linear > len(quantiles):
            return self
        x, y = self(inputs[rows])[:, :linear].astype(float), quantiles - np.median(quantiles)
        solution = linalg.solve(x.T @ x + 1e-4 * np.eye(linear), x.T @ y, assume_a="pos")
        return replace(self, bend=float(np.square((y - x @ solution) / spread).mean()))


@dataclass(frozen=True)
class Signs:
    """Which side of its held-out quantile each response lies on: rows by taus, of mean zero."""

    quantiles: Floats
    values: Floats
    variances: Floats  # for each tau, if the model is right
    slopes: Floats  # how fast their mean falls as the quantile rises


def smoothed_signs(curves: Curves, y: Floats, taus: Floats, rng: np.random.Generator) -> Signs:
    """tau - 1{y <= quantile}, averaged over nearby levels, so that effects are smooth in tau."""
    found = drawn_scores(*curves.score_range(y), rng)
    scores, stretch = ndtri(taus), np.hypot(1, _SMOOTHING)
    means = ndtr(scores / stretch)
    values = means - ndtr((scores - found[:, None]) / _SMOOTHING)
    # A quantile inside a point mass does not answer to its row's response.
    quantiles = curves.quantiles(taus)
    values[np.isin(quantiles, curves.mapping.masses)] = 0
    tilt = _SMOOTHING / np.sqrt(2 + _SMOOTHING**2)
    variances = means * (1 - means) - 2 * owens_t(scores / stretch, tilt)
    flattening = np.exp((scores**2 - (scores / stretch) ** 2) / 2) / stretch
    return Signs(quantiles, values, variances, curves.density(taus) * flattening)


def indicated_levels(source: Ints, named: Ints) -> list[Ints]:
    """For each factor, its commonest codes and those that contrasts name."""
    commonest = (np.argsort(-np.bincount(x), kind="stable") for x in source.T)
    return [
        np.union1d(x[:MOST_CONTRASTED_LEVELS], y) for x, y in zip(commonest, named.T, strict=True)
    ]


def corrected_effects(
    differences: Floats,
    basis_differences: Floats,
    population: Averaging,
    *,
    basis: Floats,
    penalty: Floats,
    straightness: float,
    signs: Signs,
    weights: Floats,
    clusters: Ints | None,
) -> tuple[Floats, Influence]:
    """Effects, terms (once for each group) by taus, and their influence values.

    `differences` is target rows by terms by taus; `basis_differences` is the target mean of the
    same differences of the basis, basis by terms. The rest describe the source rows.
    """
    estimates = np.empty((basis_differences.shape[1], differences.shape[2]))
    source, target = [], []
    wiggles: list[Floats] = []
    typical = np.average(signs.slopes, 0, weights)
    relative = signs.slopes / typical
    # Solving at each tau would cost a wide fit more than its training did.
    is_shared = basis.shape[1] > _MOST_SOLVED_APART
    for a in range(len(typical)):
        if not (is_shared and a):
            curvature = relative.mean(axis=1) if is_shared else relative[:, a]
            unit = _representer(basis, penalty, weights * curvature, basis_differences)
        representer = unit * (weights / typical[a])[:, None]
        terms = representer * signs.values[:, [a]]
        # A few rows can all fall on one side of their quantile and so show no variance.
        expected = signs.variances[a] * (signs.values[:, a] != 0) @ representer**2
        observed = np.square(terms).sum(axis=0)
        floor = np.divide(expected, observed, out=np.ones_like(observed), where=observed > 0)
        plug_in, influence = population.influence(differences[:, :, a])
        estimates[:, a] = plug_in + terms.sum(axis=0)
        source.append(cluster_sums(terms, clusters) * np.sqrt(np.maximum(floor, 1)))
        target.append(influence)
        # Where curves are nearly straight, the part of an effect that the correction does not
        # reach is likely the network's own noise.
        centred = signs.quantiles[:, a] - np.median(signs.quantiles[:, a])
        reached = (weights * curvature * centred) @ unit
        wiggles.append(straightness * (plug_in - reached)[None])
    return estimates, Influence({"source": source, "target": target, "network": wiggles})


def _representer(basis: Floats, penalty: Floats, weights: Floats, differences: Floats) -> Floats:
    """Source rows by terms."""
    roots, products = np.sqrt(weights, dtype=np.float32)[:, None], np.zeros((len(penalty),) * 2)
    for rows in chunks(len(basis), 4_096):
        rooted = basis[rows] * roots[rows]
        products += rooted.T @ rooted
    products[np.diag_indices_from(products)] += penalty + 1e-5 * np.diag(products)
    direction = linalg.cho_solve(linalg.cho_factor(products), differences)
    size = np.abs(direction).max(axis=0) + 1e-300  # keeps float32 in range in any units
    return basis @ (direction / size).astype(np.float32) * size


def aliased(columns: Floats) -> Flags:
    """The columns that are constant or take part in an exact linear relation."""
    centred = columns - columns[0]
    centred -= centred.mean(axis=0)
    size = np.linalg.norm(centred, axis=0)
    centred /= np.where(size > 0, size, 1)
    if centred.shape[1] > 2 * len(centred):
        return np.ones(centred.shape[1], dtype=bool)
    products = centred.T @ centred
    factor, failed = linalg.lapack.dpotrf(products)
    if not failed and np.diag(factor).min() > 1e-3:  # far quicker than finding the relations
        return np.zeros(len(products), dtype=bool)
    variances, directions = np.linalg.eigh(products)
    return np.linalg.norm(directions[:, variances < 1e-11], axis=1) > 1e-4
