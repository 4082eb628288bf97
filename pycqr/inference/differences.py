"""Limits for a quantile or a difference of two, by inverting both distribution functions.

The errors (u, v) of the two functions at tau lie in an ellipse of Mahalanobis radius t, and the
limits are the extremes of

    Q_1(tau + u) - Q_0(tau + v)

over it. Where both quantile functions are straight, these are the usual limits from their slopes.
Where they move in steps, as for counts, the limits are whole steps. It is Woodruff's (1952) method
for two samples, which may be dependent.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from pycqr.common.arrays import Flags, Floats
from pycqr.inference.estimates import (
    FEW_ROWS,
    NOT_REACHED,
    POINT_MASS,
    Estimates,
    Ladder,
    Tabulated,
)
from pycqr.inference.moves import Moves
from pycqr.inference.quantile_errors import Quantiles

_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)
_FARTHEST_RADIUS, _BISECTIONS = 40.0, 12


@dataclass(frozen=True)
class _Side:
    """One group's quantile function, with the sign that it has in a difference."""

    sign: float
    quantiles: Quantiles
    group: int

    @property
    def terms(self) -> dict[str, Floats]:
        return {name: x[:, self.group] for name, x in self.quantiles.terms.items()}

    @property
    def added_variance(self) -> Floats:
        """The unsupported rows' part of F could be anything from none of them to all."""
        return self.quantiles.floor[self.group] + self.quantiles.guessed[self.group] ** 2 / 12

    def covariance(self, other: "_Side") -> Floats:
        """Of the two distribution functions: taus by taus."""
        shared = sum(x.T @ other.terms[name] for name, x in self.terms.items())
        return shared + np.diag(self.added_variance) * (other is self)


@dataclass(frozen=True)
class _Difference:
    sides: list[_Side]  # one or two
    bounds: tuple[float, float]
    df: float

    @cached_property
    def moves(self) -> Moves | None:
        """Both sides' replicates have the same sites' effects, which mostly cancel."""
        parts = [(x.sign, m[x.group]) for x in self.sides if (m := x.quantiles.moves)]
        if not parts:
            return None
        return Moves(np.sum([sign * x.replicates for sign, x in parts], axis=0), parts[0][1].df)

    @cached_property
    def blocks(self) -> Floats:
        """Sides by sides by taus by taus."""
        return np.array([[a.covariance(b) for b in self.sides] for a in self.sides])

    def limits(self, radii: Floats) -> Floats:
        """The two ends by taus by radii. `radii` has a row for each tau, or one for all."""
        if any(x.quantiles.reach for x in self.sides):
            return np.array([self._limits(radii, -1)[0], self._limits(radii, 1)[1]])
        return self._limits(radii, 0)

    @property
    def is_reached(self) -> Flags:
        past = (
            r.is_past(x.quantiles.values)[x.group] for x in self.sides if (r := x.quantiles.reach)
        )
        return ~np.any([np.zeros(len(self.values), dtype=bool), *past], axis=0)

    def _limits(self, radii: Floats, direction: int) -> Floats:
        """Past its follow-up, each side is taken as far in this direction as it could be."""
        variances = np.diagonal(self.blocks, axis1=2, axis2=3)
        errors = np.sqrt(np.diagonal(variances).T)
        correlation = variances[0, -1] / np.maximum(errors[0] * errors[-1], 1e-300)
        lags = 0 * correlation, np.arccos(correlation.round(12).clip(-1, 1))

        def at(angles: Floats) -> Floats:
            total = np.zeros(1)
            for side, error, lag in zip(self.sides, errors, lags, strict=False):
                quantiles = side.quantiles
                reach = radii * error[:, None] + quantiles.slack[side.group, :, None]
                moves = reach[:, :, None] * np.cos(angles - lag[:, None, None])
                values = quantiles.inverse(side.group, quantiles.taus[:, None, None] + moves)
                if reach_of_side := quantiles.reach:
                    flat = reach_of_side[[side.group]].limit(
                        values.reshape(1, -1), direction * side.sign
                    )
                    values = flat.reshape(values.shape)
                total = total + side.sign * values.clip(*self.bounds)
            return total

        with np.errstate(invalid="ignore"):  # where both are open, other angles say so
            around = at(_ANGLES)
            # The very extreme would pick out the noise of the order statistics. So take the point
            # where a fitted wave peaks, and those at which each function is farthest out.
            peak = np.angle(np.where(np.isfinite(around), around, 0) @ np.exp(1j * _ANGLES))
            angles = np.dstack(np.broadcast_arrays(peak, *(lag[:, None] for lag in lags)))
            tried = np.dstack(
                [at(angles), at(angles + np.pi), np.where(np.isinf(around), around, np.nan)]
            )
        low, high = np.fmin.reduce(tried, axis=2), np.fmax.reduce(tried, axis=2)
        values = self.values[:, None]
        low, high = np.minimum(low, values), np.maximum(high, values)
        if self.moves:
            confidences = np.minimum(2 * stdtr(self.df, radii) - 1, 1 - 1e-15)
            return self.moves.widened(values, low, high, confidences)
        return np.array([low, high])

    @property
    def values(self) -> Floats:
        return np.sum(
            [x.sign * x.quantiles.values[x.group].clip(*self.bounds) for x in self.sides], 0
        )

    def radius_to_zero(self, rungs: Floats, low: Floats, high: Floats) -> Floats:
        """The least at which the limits hold zero, in step with those at these radii."""
        edges, passed = (
            np.r_[0, rungs, max(_FARTHEST_RADIUS, rungs[-1])],
            ((low > 0) | (high < 0)).sum(axis=1),
        )
        inner, outer = edges[passed], edges[passed + 1]
        for _ in range(_BISECTIONS):
            middle = (inner + outer) / 2
            low, high = self.limits(middle[:, None])[..., 0]
            holds = ~((low > 0) | (high < 0))
            inner, outer = np.where(holds, inner, middle), np.where(holds, middle, outer)
        return (inner + outer) / 2 * (self.values != 0)

    def correlation(self) -> Floats:
        """Between taus, from the slopes. It only sets the radius of a simultaneous band."""
        slopes = np.array([x.sign * x.quantiles.slopes(x.group) for x in self.sides])
        covariance = np.einsum("at,abtu,bu->tu", slopes, self.blocks, slopes)
        if moves := self.moves:
            covariance += moves.replicates.T @ moves.replicates / len(moves.replicates)
        errors = np.sqrt(np.maximum(np.diag(covariance), 0))
        errors[errors == 0] = np.inf
        correlation = covariance / np.outer(errors, errors)
        np.fill_diagonal(correlation, 1)
        return correlation


def differences(
    signs: Mapping[str, Floats], parts: list[Quantiles], group: int, bounds: tuple[float, float]
) -> Estimates:
    """A term for each name, from the one or two `parts` whose sign is not zero.

    Terms from a sample of one name belong to the same units.
    """
    df = float(np.min([x.df[group] for x in parts]))
    is_open, df = np.isnan(df), float(np.nan_to_num(df, nan=1))
    terms = [
        _Difference([_Side(s, x, group) for s, x in zip(row, parts, strict=True) if s], bounds, df)
        for row in signs.values()
    ]
    radii = stdtrit(df, (1 + Ladder.CONFIDENCES) / 2)
    low, high = np.stack([x.limits(radii[None]) for x in terms], axis=1)
    low, high = np.minimum.accumulate(low, axis=2), np.maximum.accumulate(high, axis=2)
    to_zero = [x.radius_to_zero(radii, *ends) for x, *ends in zip(terms, low, high, strict=True)]
    p_values = 2 * stdtr(df, -np.array(to_zero))
    if is_open:  # a single cluster shows nothing of its error
        low[:], high[:], p_values[:] = -np.inf, np.inf, np.nan
    errors = ((high - low) / (2 * radii))[..., Ladder.USUAL]
    with np.errstate(invalid="ignore"):
        across = np.array(
            [x.correlation() * np.outer(e, e) for x, e in zip(terms, errors, strict=True)]
        )
    notes = np.where(np.isinf(errors), FEW_ROWS, np.where(errors > 0, "", POINT_MASS))
    is_reached = np.array([x.is_reached for x in terms])
    return Estimates(
        tuple(signs),
        tuple(parts[0].taus.tolist()),
        np.where(is_reached, [x.values for x in terms], np.nan),
        Tabulated(errors.T**2, np.moveaxis(across, 0, 2), None, None),
        df,
        np.where(is_reached, notes, NOT_REACHED),
        ladder=Ladder(low, high, p_values),
    )
