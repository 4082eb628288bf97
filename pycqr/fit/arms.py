"""Each arm of a treatment as a source of its own, which must stand for the whole population."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Flags, Floats
from pycqr.common.memo import memoised
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.fit import overlap
from pycqr.fit.arm_ratios import arm_fits
from pycqr.fit.state import RatioFit
from pycqr.inputs.treatment import assigned
from pycqr.shift.support import REFUSED_SHARE, Unsupported


@dataclass(frozen=True, eq=False)
class Arm:
    label: str
    members: Flags  # of the source's rows
    fit: RatioFit  # stage 1 alone, from those rows to the population
    whole: RatioFit

    @property
    def weights(self) -> Floats:
        """At every source row: the ratio over the propensity in the arm, and zero outside it."""
        weights = np.zeros(len(self.members))
        weights[self.members] = self.fit.ratio.inference_weights(self.fit.source)
        return weights

    @property
    def unsupported(self) -> Unsupported:
        """The population's rows that are like none in the arm."""
        population = self.fit.population
        return overlap.unsupported(self.whole, population) | overlap.unsupported(
            self.fit, population
        )

    def given_to(self, rows: Population) -> Population:
        return assigned(rows, self.fit.source, np.zeros(len(rows), dtype=int))


@memoised
def arms(fit: RatioFit) -> tuple[Arm, ...]:
    """The reference arm comes first. There are none without a treatment."""
    return tuple(Arm(label, members, alone, fit) for label, members, alone in arm_fits(fit))


def check_arms(fit: RatioFit) -> None:
    """Refuse an arm that is nothing like the population, and warn of one that misses a part."""
    for arm in arms(fit):
        outside = arm.unsupported
        text = (
            f"The arm {arm.label!r} has no rows like {outside.rows.mean():.0%} of the population, "
            f"in {listing(outside.culprits)}"
        )
        if outside.rows.mean() >= REFUSED_SHARE:
            raise InputError(
                f"{text}, so its effect cannot be told from theirs. Leave out a variable that "
                "follows from the treatment, or choose a `target` that every arm covers."
            )
        if outside.is_material:
            warn(
                f"{text}. Its quantiles there are the model's extrapolation; choose a `target` "
                "that every arm covers.",
                OverlapWarning,
            )
