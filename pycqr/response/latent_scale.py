"""The monotone map between the response and the latent scale that networks are trained on.

Quantiles pass through a monotone map unchanged, so this costs nothing and does three things:
it removes the units, draws in extreme values, and spreads each point mass over an interval,
so that a quantile inside the mass comes back exactly on it.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Flags, Floats, Ints, robust_spread, thinned
from pycqr.common.warp import Warp

# In robust standard deviations. Values beyond are drawn in, or one gross response would swamp the
# held-out loss in single precision. Saved models depend on it.
_LINEAR_RANGE = 8.0
_VEIL, _FEWEST_TIED = 1.1, 4  # an end's distance from the median is rounded up to a power of this
UNBOUNDED = (-np.inf, np.inf)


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
    bounds: tuple[float, float] = UNBOUNDED  # of the response
    warp: Warp | None = None  # comes before the centre and the scale
    span: tuple[float, float] = UNBOUNDED  # of the source's responses

    @classmethod
    def learn(
        cls, y: Floats, bounds: tuple[float, float] = UNBOUNDED, warp: Warp | None = None
    ) -> "ResponseMap":
        sample, low, high = y[thinned(len(y), 100_000)], y.min(), y.max()
        span = _veiled(sample, float(low), bounds[0]), _veiled(sample, float(high), bounds[1])
        warped, ends = (warp(x) if warp else x for x in (sample, np.array(span)))
        centre = float(np.median(warped))
        scale = robust_spread(warped - centre)
        plain = cls(centre, scale, float(np.abs(ends - centre).max() / scale), bounds=bounds)
        plain = replace(plain, warp=warp, span=span)
        values, counts = np.unique(sample, return_counts=True)
        at_masses = np.flatnonzero(_point_masses(counts))
        if not len(at_masses):
            return plain
        shares = np.cumsum(np.r_[0, counts]) / len(sample)
        widths = np.diff(ndtri(0.01 + 0.98 * shares))[at_masses]
        position = plain._compress(values[at_masses])
        # No response lies between neighbouring masses, so no quantile should either.
        between = np.diff(position) * np.where(np.diff(at_masses) == 1, 1e-6, 1)
        starts = np.cumsum(np.r_[position[0], widths[:-1] + between])
        starts -= widths[position < 0].sum() + widths[position == 0].sum() / 2
        starts += (np.diff(position) - between)[position[1:] <= 0].sum()
        masses = values[at_masses]
        return replace(
            plain,
            masses=masses,
            starts=starts,
            stops=starts + widths,
            has_floor=bool(masses[0] == low),
            has_ceiling=bool(masses[-1] == high),
        )

    def admitting(self, least: float, most: float) -> "ResponseMap":
        """Without the bounds, or the masses' standing as bounds, that these responses refute."""
        return replace(
            self,
            bounds=unrefuted(self.bounds, least, most),
            has_floor=self.has_floor and bool(least >= self.masses[0]),
            has_ceiling=self.has_ceiling and bool(most <= self.masses[-1]),
        )

    def latent(self, y: Floats, rng: np.random.Generator) -> Floats:
        """For training: a response in a point mass lands anywhere in the mass's interval."""
        low, high = self.interval(y)
        return low + (high - low) * rng.random(len(y)) if len(self.masses) else low

    def latent_range(self, y: Floats) -> tuple[Floats, Floats]:
        """The least and the greatest latent value that map to each response."""
        low, high = self.interval(y)
        if self.has_floor:
            low[y <= self.masses[0]] = high[y < self.masses[0]] = -np.inf
        if self.has_ceiling:
            high[y >= self.masses[-1]] = low[y > self.masses[-1]] = np.inf
        least, most = self.bounds
        if np.isfinite(self.bounds).any():
            low, high = np.where(y <= least, -np.inf, low), np.where(y >= most, np.inf, high)
            low[y > most], high[y < least] = np.inf, -np.inf
        return low, high

    def response(self, latent: Floats) -> Floats:
        return self._near_bounds(self._unbounded(np.asarray(latent, dtype=float))).clip(
            *self.bounds
        )

    def recast(self, latent: Floats, other: "ResponseMap") -> Floats:
        """Values on the `other` latent scale, on this one. Maps with point masses are shared."""
        is_same = (self.centre, self.scale, self.warp) == (other.centre, other.scale, other.warp)
        return (
            latent if is_same else self._compress(other._unbounded(np.asarray(latent, dtype=float)))
        )

    def _near_bounds(self, y: Floats, undo: bool = False) -> Floats:
        """Past the last response, approach a bound that no row attains, never meeting it."""
        for bound, last in zip(self.bounds, self.span, strict=True):
            if np.isfinite(bound) and (gap := last - bound) and np.isfinite(gap):
                past = np.maximum((last - y) / gap, 0)  # in lengths of the gap
                moved = past / np.maximum(1 - past, 1e-12) if undo else past / (1 + past)
                y = np.where(past > 0, last - gap * moved, y)
        return y

    def _unbounded(self, latent: Floats) -> Floats:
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

    def interval(self, y: Floats) -> tuple[Floats, Floats]:
        compressed = self._compress(self._near_bounds(y, undo=True))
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
        if self.warp:  # linear beyond the source, where an exponential would run away
            inner, (down, up) = y.clip(*self.span), self.warp.slope(np.array(self.span))
            y = self.warp(inner) + (y - inner) * np.where(y < inner, down, up)
        z = (y - self.centre) / self.scale
        inner = z.clip(-self.extent, self.extent)
        slope = np.hypot(1, self.extent / _LINEAR_RANGE)
        return _LINEAR_RANGE * np.arcsinh(inner / _LINEAR_RANGE) + (z - inner) / slope

    def _expand(self, compressed: Floats) -> Floats:
        edge = _LINEAR_RANGE * np.arcsinh(self.extent / _LINEAR_RANGE)
        inner = compressed.clip(-edge, edge)
        slope = np.hypot(1, self.extent / _LINEAR_RANGE)
        z = _LINEAR_RANGE * np.sinh(inner / _LINEAR_RANGE) + (compressed - inner) * slope
        y = self.centre + self.scale * z
        if not self.warp:
            return y
        ends = np.array(self.span)
        inner, (down, up) = y.clip(*self.warp(ends)), self.warp.slope(ends)
        return self.warp.undo(inner) + (y - inner) / np.where(y < inner, down, up)


IDENTITY = ResponseMap(0.0, 1.0, 0.0)


def unrefuted(bounds: tuple[float, float], least: float, most: float) -> tuple[float, float]:
    low, high = bounds
    return low if least >= low else -np.inf, high if most <= high else np.inf


def _veiled(y: Floats, end: float, bound: float) -> float:
    """A little past the last response, which a saved fit must not give away, unless it is tied."""
    middle = np.median(y)
    if end in (bound, middle) or np.count_nonzero(y == end) >= _FEWEST_TIED:
        return float(end)
    unit = np.copysign(robust_spread(y - middle), end - middle)
    veiled = middle + unit * _VEIL ** np.ceil(np.emath.logn(_VEIL, (end - middle) / unit))
    if (bound - veiled) * unit > 0:
        return float(veiled)
    left = np.floor(np.emath.logn(_VEIL, (end - bound) / (middle - bound)))
    return float(bound + (middle - bound) * _VEIL**left)


def _point_masses(counts: Ints) -> Flags:
    """Which distinct values are so frequent that they are more than rounding."""
    shares = counts / counts.sum()
    is_mass = (shares >= 0.1) & (counts >= 5)
    if is_mass.any() and len(counts) <= min(50, counts.sum() / 4):  # counts or ratings
        return shares >= 0.005
    for end, next_to in ((0, 1), (-1, -2)) if len(counts) > 1 else ():  # a censored end
        is_mass[end] |= shares[end] >= 0.03 and counts[end] >= max(5, 3 * counts[next_to])
    return is_mass | (shares == 1)


def _extend(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Interpolate linearly, and go on with slope one outside the knots."""
    return np.interp(x, knots, values) + x - x.clip(knots[0], knots[-1])
