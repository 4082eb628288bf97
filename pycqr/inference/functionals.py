"""Statistics of a distribution, each with its influence function.

Each takes several distributions at once, and gives their values and, at each of their atoms, the
influence function up to a constant. The mean of that over an estimate's error is the error of the
statistic, to first order.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from pycqr.common.arrays import Floats

Influenced = tuple[Floats, Floats]


@dataclass(frozen=True)
class Atoms:
    """Distributions by atoms, in order. A doubly robust estimate can have negative masses."""

    values: Floats
    masses: Floats
    cdf: Floats  # made monotone
    bessel: Floats | float = 1.0  # n / (n - 1) for a sample's own variance

    @classmethod
    def of_samples(cls, samples: Floats) -> "Atoms":
        masses = np.full(samples.shape, 1 / samples.shape[1])
        return cls(np.sort(samples), masses, masses.cumsum(axis=1))

    def mean(self, of_atoms: Floats) -> Floats:
        return np.vecdot(self.masses, of_atoms)


@dataclass(frozen=True)
class Statistic:
    name: str
    at: float
    of: Callable[[Atoms], Influenced]
    bounds: tuple[float, float] | None = None  # if they are not the response's


def mean(atoms: Atoms) -> Influenced:
    return atoms.mean(atoms.values), atoms.values


def standard_deviation(atoms: Atoms) -> Influenced:
    """Where negative masses in a far tail leave no variance, it is that of the monotone F."""
    squares = np.square(atoms.values - atoms.mean(atoms.values)[:, None])
    squares *= np.reshape(atoms.bessel, (-1, 1))
    variance, monotone = atoms.mean(squares), np.diff(atoms.cdf.clip(0, 1), prepend=0)
    value = np.sqrt(np.where(variance > 0, variance, np.vecdot(monotone, squares)))
    return value, squares / (2 * np.where(value > 0, value, np.inf))[:, None]


def share_below(line: float, atoms: Atoms) -> Influenced:
    """F(z), which counts responses on the line."""
    is_below = atoms.values <= line
    return np.where(is_below, atoms.cdf, 0).max(axis=1).clip(0, 1), is_below * 1.0


def poverty_gap(line: float, atoms: Atoms) -> Influenced:
    """E max(1 - Y / z, 0), for a positive line (Foster, Greer and Thorbecke, 1984)."""
    gaps = np.maximum(1 - atoms.values / (line if line > 0 else np.nan), 0)
    return atoms.mean(gaps), gaps


def shortfall(tau: float, atoms: Atoms) -> Influenced:
    """q + E max(Y - q, 0) / (1 - tau), or its mirror under the median (Acerbi and Tasche, 2002).

    That is the mean of the quantiles beyond tau, also with ties. The error of q does not move it.
    """
    positions = (atoms.cdf < tau - 1e-12).sum(axis=1).clip(max=atoms.cdf.shape[1] - 1)
    quantiles = np.take_along_axis(atoms.values, positions[:, None], 1)
    gaps = atoms.values - quantiles
    beyond = np.minimum(gaps, 0) / tau if tau < 0.5 else np.maximum(gaps, 0) / (1 - tau)
    return quantiles[:, 0] + atoms.mean(beyond), beyond


def gini(atoms: Atoms) -> Influenced:
    """E|Y - Y'| / 2 E Y, for a positive mean. The influence is that of Monti (1991)."""
    values, average = atoms.values, atoms.mean(atoms.values)[:, None]
    below, partial_means = atoms.masses.cumsum(axis=1), (atoms.masses * values).cumsum(axis=1)
    distances = values * (2 * below - 1) + average - 2 * partial_means
    average = np.where(average > 0, average, np.nan)
    value = atoms.mean(distances / (2 * average))
    return value, (distances - value[:, None] * values) / average


def quintile_ratio(atoms: Atoms) -> Influenced:
    """The top fifth's mean over the bottom fifth's, if that is positive."""
    (top, of_top), (bottom, of_bottom) = shortfall(0.8, atoms), shortfall(0.2, atoms)
    bottom = np.where(bottom > 1e-9 * np.abs(top), bottom, np.nan)
    return top / bottom, (of_top - (top / bottom)[:, None] * of_bottom) / bottom[:, None]


def chosen(below: tuple[float, ...], taus: tuple[float, ...], inequality: bool) -> list[Statistic]:
    """In the order of their table."""
    positive = 0.0, np.inf
    statistics = [
        Statistic("mean", np.nan, mean),
        Statistic("sd", np.nan, standard_deviation, positive),
    ]
    statistics += shares_below(below)
    statistics += [Statistic("poverty_gap", x, partial(poverty_gap, x), positive) for x in below]
    statistics += [Statistic("shortfall", x, partial(shortfall, x)) for x in taus]
    if inequality:
        statistics.append(Statistic("gini", np.nan, gini, positive))
        statistics.append(Statistic("quintile_ratio", np.nan, quintile_ratio, (1.0, np.inf)))
    return statistics


def shares_below(lines: tuple[float, ...]) -> list[Statistic]:
    return [Statistic("share_below", x, partial(share_below, x), (0.0, 1.0)) for x in lines]
