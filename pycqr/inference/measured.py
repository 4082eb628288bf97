"""Estimated statistics, their differences, and limits that allow for a heavy tail."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import exprel, stdtrit

from pycqr.common.arrays import Flags, Floats
from pycqr.inference.moves import Moves
from pycqr.inference.quantile_errors import Errors, variance_of

_BISECTIONS, _LEAST_P = 30, 1e-15


@dataclass(frozen=True)
class Measured:
    """Everything is groups by statistics."""

    values: Floats
    errors: Errors
    moves: Moves | None
    unknown: (
        Floats  # how far down, and how far up, unsupported rows or a missed tail could move each
    )
    sizes: Floats  # the effective responses behind each group
    is_past: Flags  # it depends on responses past their follow-up

    @classmethod
    def combined(cls, signs: Iterable[float], parts: list["Measured"]) -> "Measured":
        """Terms from a sample of one name belong to the same units."""
        signed = [(sign, x) for sign, x in zip(signs, parts, strict=True) if sign]

        def summed(of: Callable[[Errors], dict[str, Floats]]) -> dict[str, Floats]:
            totals: dict[str, Any] = {}
            for sign, part in signed:
                for name, terms in of(part.errors).items():
                    totals[name] = totals.get(name, 0) + sign * terms
            return totals

        dfs: dict[str, Floats] = {}
        for _, part in signed:
            dfs |= {k: np.minimum(x, dfs.get(k, np.inf)) for k, x in part.errors.dfs.items()}
        missed = np.sum([x.errors.missed for _, x in signed], axis=0)
        moved = [(sign, x.moves) for sign, x in signed if x.moves]
        return cls(
            np.sum([sign * x.values for sign, x in signed], axis=0),
            Errors(summed(lambda x: x.terms), summed(lambda x: x.sums), missed, dfs),
            Moves(np.sum([s * x.replicates for s, x in moved], axis=0), moved[0][1].df)
            if moved
            else None,
            np.linalg.norm([x.unknown[:: int(sign)] for sign, x in signed], axis=0),
            np.minimum.reduce([x.sizes for _, x in signed]),
            np.any([x.is_past for _, x in signed], axis=0),
        )

    @property
    def std_errors(self) -> Floats:
        errors = np.hypot(self._sampling_errors, self.moves.errors if self.moves else 0)
        return np.where(np.isnan(self.values), np.nan, np.where(self._is_open, np.inf, errors))

    def limits(self, confidence: Floats | float, is_share: Flags, is_difference: bool) -> Floats:
        """With a skewed error, the long side is stretched as Hall (1992) has it to second order.

        A share's limits are Wilson's, at its effective size (Korn and Graubard, 1998).
        """
        values, errors, (skew, df) = self.values, self._sampling_errors, self._shape
        usual, heavy = (stdtrit(x, (1 + confidence) / 2) for x in (self.errors.df, df))
        long = heavy * exprel(np.minimum(2 / 3 * np.abs(skew) * heavy, 50)) + np.abs(skew) / 6
        down, up = (
            errors * np.where(skew < 0, long, usual),
            errors * np.where(skew > 0, long, usual),
        )
        low, high = self._share_limits(usual, is_difference)
        ends = np.where(is_share, [low, high], [values - down, values + up])
        if self.moves:
            ends = self.moves.widened(values, ends[0], ends[1], confidence)
        ends = np.where(
            self._is_open, [[[-np.inf]], [[np.inf]]], ends + self.unknown * [[[-1]], [[1]]]
        )
        return np.where(np.isnan(values), np.nan, ends)

    def p_values(self, is_share: Flags) -> Floats:
        """Of a difference: one minus the confidence at which its limits reach zero."""
        least, most = np.full(self.values.shape, np.log(_LEAST_P)), np.zeros(self.values.shape)
        for _ in range(_BISECTIONS):
            middle = (least + most) / 2
            low, high = self.limits(-np.expm1(middle), is_share, True)
            excludes = (low > 0) | (high < 0)
            least, most = np.where(excludes, least, middle), np.where(excludes, middle, most)
        return np.where(np.isfinite(self.std_errors), np.exp(most), np.nan)

    def _share_limits(self, critical: Floats, is_difference: bool) -> tuple[Floats, Floats]:
        """A share that no row attains is still not known to be zero."""
        share, variance, sizes = self.values, self._sampling_errors**2, self.sizes[:, None]
        if is_difference:
            margin = critical * np.sqrt(np.maximum(variance, (critical / sizes) ** 2))
            return share - margin, share + margin
        spread = (share * (1 - share)).clip(0)
        is_thin = np.minimum(share, 1 - share) * sizes < 1
        width = critical**2 * np.where(is_thin, 1 / sizes, variance / np.maximum(spread, 1e-100))
        centre, margin = share + width / 2, np.sqrt(width * spread + width**2 / 4)
        return (centre - margin) / (1 + width), (centre + margin) / (1 + width)

    @cached_property
    def _sampling_errors(self) -> Floats:
        return np.sqrt(sum(map(variance_of, self.errors.terms.values())) + self.errors.missed)

    @property
    def _is_open(self) -> Flags:
        """A single cluster shows nothing of its error."""
        return np.isnan(self.errors.df)

    @cached_property
    def _shape(self) -> tuple[Floats, Floats]:
        """The error's skewness, and its variance's degrees of freedom: few if few rows make it."""
        sums = np.concatenate(list(self.errors.sums.values()))
        sums = sums / np.sqrt(variance_of(sums) + 1e-300)
        squares = sums * sums
        excess = np.maximum(variance_of(squares) - 1 / len(sums), 1e-12)
        return (squares * sums).sum(axis=0), np.minimum(self.errors.df, 2 / excess)
