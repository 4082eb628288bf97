"""From a density ratio to the weights that training and inference use."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import Floats, mean_one


@dataclass(frozen=True)
class Normaliser:
    """Scales a ratio to mean one over the source, caps it, and scales it to mean one again."""

    before: float
    cap: float
    after: float

    @classmethod
    def learn(
        cls, raw: Floats, design_weights: Floats, cap: float | None, before: float | None = None
    ) -> "Normaliser":
        before = before or float(np.average(raw, weights=design_weights))
        cap = np.inf if cap is None else cap
        after = float(np.average(np.minimum(raw / before, cap), weights=design_weights))
        return cls(before, cap, after)

    def capped(self, raw: Floats) -> Floats:
        return np.minimum(raw / self.before, self.cap) / self.after

    def uncapped(self, raw: Floats) -> Floats:
        return raw / self.before / self.after


EVEN = Normaliser(1.0, np.inf, 1.0)


def tempered(ratio: Floats | None, power: float, design_weights: Floats) -> Floats:
    """Design weights describe the sample, so they are never tempered."""
    return mean_one(design_weights if ratio is None else design_weights * ratio**power)
