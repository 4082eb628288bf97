"""A logarithmic scale for skewed or heavy-tailed values, chosen from the values themselves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pycqr.common.arrays import Floats

_LEAST_SKEW = 2.0  # the longer tail over the shorter, from the median
_LONG_TAIL = 3.3  # in robust standard deviations; a normal law's 2% point lies at 2.05


@dataclass(frozen=True)
class Warp:
    """asinh((x - origin) / knee): linear within a knee of the origin, and logarithmic beyond."""

    origin: float
    knee: float

    @classmethod
    def for_skew(cls, values: Floats, least_tail: float = 0.0) -> "Warp | None":
        """One that makes the tails equally long. A change of units or origin changes nothing."""
        tail = float(np.clip(3 / len(values), 0.02, 0.25))
        low, middle, high = np.quantile(values, [tail, 0.5, 1 - tail])
        if middle - low > _LEAST_SKEW * (high - middle):
            mirrored = cls.for_skew(-values, least_tail)
            return mirrored and cls(-mirrored.origin, mirrored.knee)
        if high - middle <= max(_LEAST_SKEW * (middle - low), least_tail):
            return None
        if middle == low:  # most values are the least one
            return cls(float(low), float(np.median(values[values > low]) - low))
        # The origin of a lognormal law with these three quantiles (Stedinger, 1980).
        gap = (middle - low) ** 2 / (high + low - 2 * middle)
        return cls(float(low - gap), float(gap))

    @classmethod
    def for_tails(cls, values: Floats) -> "Warp | None":
        """One for values that run so far out, on either side, that a network would level off.

        Real covariates need the skewed one, and Student's or Cauchy's tails the symmetric one.
        """
        lower, middle, upper = np.quantile(values, [0.25, 0.5, 0.75])
        spread = (upper - lower) / 1.349
        is_heavy = spread and np.sum(np.abs(values - middle) > 6 * spread) > 2 + len(values) / 500
        symmetric = cls(float(middle), float(2 * spread)) if is_heavy else None
        return cls.for_skew(values, _LONG_TAIL * spread) or symmetric

    def __call__(self, values: Floats) -> Floats:
        return np.arcsinh((values - self.origin) / self.knee)

    def undo(self, warped: Floats) -> Floats:
        return self.origin + self.knee * np.sinh(warped)

    def slope(self, values: Any) -> Any:
        return 1 / np.hypot(self.knee, values - self.origin)
