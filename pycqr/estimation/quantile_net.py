"""A trained quantile model: a blend of stacked networks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pycqr.arrays import Covariates, Floats, Ints, chunks
from pycqr.estimation.curves import Curves
from pycqr.estimation.response import ResponseMap
from pycqr.estimation.scaling import Scaling
from pycqr.nets.specs import QuantileHead, Stack

CHUNK = 2**16


@dataclass(frozen=True)
class NetModel:
    scaling: Scaling
    mapping: ResponseMap
    head: QuantileHead
    stacks: tuple[Stack, ...]
    shares: Floats
    spread: float = 1.0  # stretches the gaps, which training rows make too narrow

    @property
    def levels(self) -> Floats:
        return self.head.levels

    def curves(self, x: Covariates, members: Ints | None = None) -> Curves:
        """From the members' mean, or from the member named for each row."""
        from pycqr.nets.evaluation import predict

        latent = np.empty((len(x), len(self.levels)), dtype=np.float32)
        for rows in chunks(len(x), CHUNK):
            inputs, named = self.scaling.apply(x[rows]), None if members is None else members[rows]
            blend = sum(
                float(share) * predict(stack, self.head, inputs, named)
                for stack, share in zip(self.stacks, self.shares, strict=True)
            )
            # Rounding can undo the order of quantiles that nearly coincide.
            latent[rows] = np.sort(stretch(np.asarray(blend), self.head.middle, self.spread))
        return Curves(ndtri(self.levels), latent, self.mapping)

    def predict(self, x: Covariates) -> Floats:
        """At the levels that it was trained on."""
        return self.mapping.response(self.curves(x).latent)


def stretch(quantiles: Floats, middle: int, factor: float) -> Floats:
    centre = quantiles[:, middle, None]
    return centre + factor * (quantiles - centre)


@dataclass(frozen=True)
class History:
    """The held-out loss during one training run."""

    name: str
    steps: Ints
    losses: Floats


@dataclass(frozen=True)
class NetFit:
    model: NetModel
    temper: float
    histories: tuple[History, ...]
    unsettled: str = ""  # why training may have stopped too soon, if it may have
