"""Put covariates on the scale that networks learn best from, whatever their units."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import (
    Covariates,
    Flags,
    Floats,
    Ints,
    chunks,
    require_memory,
    robust_spread,
    thinned,
)
from pycqr.common.warp import Warp
from pycqr.errors import InputError
from pycqr.nets.specs import Inputs

MOST_INPUTS = 5_000
# An input is linear up to the first, and approaches their sum. The broad real tasks need it.
_LINEAR_UP_TO = 2.0
_SOFT_RANGE = 4.0


@dataclass(frozen=True)
class Scaling:
    """Continuous columns come first, then binary ones, then a flag for each that can be missing.

    Factors that can be missing get one more level. Constant columns are left out.
    """

    columns: Ints
    centre: Floats
    scale: Floats
    continuous: int
    flagged: Ints
    factor_sizes: tuple[int, ...]
    warps: tuple[Warp | None, ...] = ()  # of the continuous columns, before they are centred

    @classmethod
    def learn(cls, x: Covariates, may_warp: bool = False) -> "Scaling":
        if (count := len(x.numeric) + len(x.codes)) > MOST_INPUTS:
            raise InputError(
                f"The formula gives the network {count:,} inputs; the limit is {MOST_INPUTS:,}."
            )
        require_memory(len(x), count, 4)
        continuous, binary, flagged, warps = [], [], [], []
        sample = thinned(len(x), 50_000)
        for j, column in enumerate(x.numeric):
            low, high = column.min(), column.max()
            if np.isnan(low):
                flagged.append(j)
                low, high = np.fmin.reduce(column), np.fmax.reduce(column)
            values = column[sample]
            values = np.append(values[~np.isnan(values)], [] if len(values) == len(x) else low)
            if ((values > low) & (values < high)).any():
                warps.append(warp := Warp.for_tails(values) if may_warp else None)
                continuous.append((j, *_centre_and_scale(warp(values) if warp else values)))
            elif high > low:
                binary.append((j, low + (high - low) * np.mean(values > low), high - low))
        columns, centre, scale = np.array([*continuous, *binary]).reshape(-1, 3).T
        factor_sizes = tuple(
            n + int(codes.min() < 0) for n, codes in zip(x.factor_sizes, x.codes, strict=True)
        )
        flags = np.array(flagged, dtype=int)
        return cls(
            columns.astype(int), centre, scale, len(continuous), flags, factor_sizes, tuple(warps)
        )

    @property
    def dense(self) -> int:
        return max(len(self.columns) + len(self.flagged), 1)  # a network needs some input

    def apply(self, *parts: Covariates) -> Inputs:
        """The parts' rows, one after another."""
        total = sum(map(len, parts))
        dense = np.zeros((total, self.dense), dtype=np.float32)
        codes = np.empty((total, len(self.factor_sizes)), dtype=np.int32)
        start = 0
        for x in parts:
            for rows in chunks(len(x), 4_096):
                block = dense[start + rows.start : start + rows.stop]
                if len(self.columns):
                    values = np.array([x.numeric[j][rows] for j in self.columns])
                    block[:, : len(self.columns)] = self._scaled(values).T
                for k, j in enumerate(self.flagged, len(self.columns)):
                    block[:, k] = np.isnan(x.numeric[j][rows])
            for j, count in enumerate(self.factor_sizes):
                codes[start : start + len(x), j] = x.codes[j] % count  # missing is the last level
            start += len(x)
        return Inputs(dense, codes)

    def _scaled(self, values: Floats) -> Floats:
        """Standardised, with the tails drawn in so that no outlier can dominate a layer."""
        for row, warp in zip(values, self.warps, strict=False):
            if warp:
                row[:] = warp(row)
        values -= self.centre[:, None]
        with np.errstate(over="ignore"):
            values /= self.scale[:, None]
        z = values.clip(-1e9, 1e9, out=values).astype(np.float32)
        absent: Flags = np.isnan(z)
        z[absent] = 0
        inner = z.clip(-_LINEAR_UP_TO, _LINEAR_UP_TO)
        z -= inner
        return inner + z / np.sqrt(1 + np.square(z / _SOFT_RANGE))


def _centre_and_scale(values: Floats) -> tuple[float, float]:
    low, centre, high = np.quantile(values, [0.25, 0.5, 0.75])
    by_quartiles, spread = (high - low) / 1.349, robust_spread(values - centre)
    # A column that is mostly one value has quartiles too close to scale by.
    return centre, by_quartiles if by_quartiles > 0.2 * spread else spread
