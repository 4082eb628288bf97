"""The monotone map between the response and the latent scale that networks are trained on.

Quantiles pass through a monotone map unchanged, so this costs nothing and does three things:
it removes the units, draws in extreme values, and spreads each point mass over an interval,
so that a quantile inside the mass comes back exactly on it.
"""

from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats, Ints, robust_spread, thinned

_LINEAR_RANGE = 8.0


def _none() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class ResponseMap:
    centre: float
    scale: float
    extent: float  # the farthest that the source went; the map is linear beyond it
    masses: Floats = field(default_factory=_none)  # the values that hold a point mass
    starts: Floats = field(default_factory=_none)  # each one's interval on the latent scale
    stops: Floats = field(default_factory=_none)
    has_floor: bool = False  # a mass at the least value, such as zero, is a bound
    has_ceiling: bool = False

    @classmethod
    def learn(cls, y: Floats) -> "ResponseMap":
        sample = y[thinned(len(y), 100_000)]
        centre = float(np.median(sample))
        scale = robust_spread(sample - centre)
        low, high = y.min(), y.max()
        plain = cls(centre, scale, float(max(high - centre, centre - low) / scale))
        values, counts = np.unique(sample, return_counts=True)
        found = np.flatnonzero(_point_masses(counts))
        if not len(found):
            return plain
        shares = np.cumsum(np.r_[0, counts]) / len(sample)
        widths = np.diff(ndtri(0.01 + 0.98 * shares))[found]
        position = plain._compress(values[found])
        # No response lies between neighbouring masses, so no quantile should either.
        between = np.diff(position) * np.where(np.diff(found) == 1, 1e-6, 1)
        starts = np.cumsum(np.r_[position[0], widths[:-1] + between])
        starts -= widths[position < 0].sum() + widths[position == 0].sum() / 2
        starts += (np.diff(position) - between)[position[1:] <= 0].sum()
        masses = values[found]
        ends = bool(masses[0] == low), bool(masses[-1] == high)
        return cls(centre, scale, plain.extent, masses, starts, starts + widths, *ends)

    def latent(self, y: Floats, rng: np.random.Generator) -> Floats:
        """For training: a response in a point mass lands anywhere in the mass's interval."""
        low, high = self._interval(y)
        return low + (high - low) * rng.random(len(y)) if len(self.masses) else low

    def latent_range(self, y: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest latent value that map to each response."""
        low, high = self._interval(y)
        if self.has_floor:
            low[y <= self.masses[0]] = high[y < self.masses[0]] = -np.inf
        if self.has_ceiling:
            high[y >= self.masses[-1]] = low[y > self.masses[-1]] = np.inf
        return low, high

    def response(self, latent: Floats) -> Floats:
        latent = np.asarray(latent, dtype=float)
        if not len(self.masses):
            return self._expand(latent)
        least = self.starts[0] if self.has_floor else -np.inf
        latent = latent.clip(least, self.stops[-1] if self.has_ceiling else np.inf)
        knots = np.column_stack([self.starts, self.stops]).ravel()
        y = self._expand(_extend(latent, knots, np.repeat(self._compress(self.masses), 2)))
        # Rounding must not move a value past a mass, nor off it.
        passed = np.searchsorted(self.starts, latent, side="right")
        fences = np.r_[-np.inf, self.masses, np.inf]
        inside = latent <= np.r_[-np.inf, self.stops][passed]
        return np.where(inside, fences[passed], y.clip(fences[passed], fences[passed + 1]))

    def _interval(self, y: Floats) -> tuple[Floats, Floats]:
        compressed = self._compress(y)
        if not len(self.masses):
            return compressed, compressed
        # Between masses, run from the end of one interval to the start of the next.
        passed = np.searchsorted(self.masses, y, side="right")
        below, above = np.maximum(passed - 1, 0), np.minimum(passed, len(self.masses) - 1)
        position = self._compress(self.masses)
        span = position[above] - position[below]
        slope = np.ones(len(y))
        np.divide(self.starts[above] - self.stops[below], span, out=slope, where=span > 0)
        origin = np.where(passed == 0, self.starts[0], self.stops[below])
        high = origin + (compressed - position[below]) * slope
        return np.where(y == self.masses[below], self.starts[below], high), high

    def _compress(self, y: Floats) -> Floats:
        z = (y - self.centre) / self.scale
        inner = z.clip(-self.extent, self.extent)
        slope = np.hypot(1, self.extent / _LINEAR_RANGE)
        return _LINEAR_RANGE * np.arcsinh(inner / _LINEAR_RANGE) + (z - inner) / slope

    def _expand(self, compressed: Floats) -> Floats:
        edge = _LINEAR_RANGE * np.arcsinh(self.extent / _LINEAR_RANGE)
        inner = compressed.clip(-edge, edge)
        slope = np.hypot(1, self.extent / _LINEAR_RANGE)
        z = _LINEAR_RANGE * np.sinh(inner / _LINEAR_RANGE) + (compressed - inner) * slope
        return self.centre + self.scale * z


IDENTITY = ResponseMap(0.0, 1.0, 0.0)


def _point_masses(counts: Ints) -> Flags:
    """Which distinct values are so frequent that they are more than rounding."""
    shares = counts / counts.sum()
    found = (shares >= 0.1) & (counts >= 5)
    if found.any() and len(counts) <= min(50, counts.sum() / 4):  # counts or ratings
        return shares >= 0.005
    for end, next_to in ((0, 1), (-1, -2)) if len(counts) > 1 else ():  # a censored end
        found[end] |= shares[end] >= 0.03 and counts[end] >= max(5, 3 * counts[next_to])
    return found | (shares == 1)


def _extend(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolate linearly, and go on with slope one outside the knots."""
    return np.interp(x, knots, values) + x - x.clip(knots[0], knots[-1])
