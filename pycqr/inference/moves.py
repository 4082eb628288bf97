"""An error that is known from replicates, and the limits that it widens."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from pycqr.common.arrays import Floats
from pycqr.inference.estimates import largest_t

_OUTER_SHARE = 0.1  # of the replicates, whose mean is steadier than one order statistic
_USUAL = 0.975


@dataclass(frozen=True)
class Moves:
    """How some estimates would move with what is unknown of the sites. Replicates come first."""

    replicates: Floats
    df: float

    def __getitem__(self, part: int | slice) -> "Moves":
        return Moves(self.replicates[:, part], self.df)

    @cached_property
    def sides(self) -> Floats:
        """A standard error downwards and one upwards."""
        ordered, count = np.sort(self.replicates, axis=0), len(self.replicates)
        outer = int(_OUTER_SHARE * count)
        normal = ndtri((np.arange(outer) + 0.5) / count).mean()
        return np.maximum(
            [ordered[:outer].mean(axis=0), -ordered[-outer:].mean(axis=0)] / normal, 0
        )

    @property
    def errors(self) -> Floats:
        return self.sides.mean(axis=0)

    def jointly(self, confidence: float) -> Floats:
        """For each row of estimates, the confidence at which limits hold all of it at once."""
        largest = [largest_t(x.T @ x, np.inf, confidence) for x in self.replicates.swapaxes(0, 1)]
        return np.maximum(2 * ndtr(np.array(largest)) - 1, confidence)[:, None]

    def widened(
        self, values: Floats, low: Floats, high: Floats, confidence: Floats | float
    ) -> Floats:
        """Each side's two margins add as squares (Zou and Donner, 2008).

        `confidence` broadcasts against the limits, which may have one axis more than the estimates.
        """
        critical = site_critical(self.df, confidence)
        down, up = self.sides.reshape(*self.sides.shape, *[1] * (low.ndim - self.sides.ndim + 1))
        with np.errstate(invalid="ignore"):
            below, above = (
                np.hypot(values - low, critical * down),
                np.hypot(high - values, critical * up),
            )
        return np.array([values - below, values + above])


def site_critical(df: float, confidence: Floats | float) -> Floats:
    """The variances are posterior means, which allow for few sites at 95%. Others follow t."""
    return ndtri(_USUAL) * stdtrit(df, (1 + confidence) / 2) / stdtrit(df, _USUAL)
