"""A trained quantile model: a blend of stacked networks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import CHUNK, Covariates, Floats, Ints, chunks
from pycqr.inference.curves import Curves
from pycqr.inference.response import ResponseMap
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import QuantileHead, Stack


@dataclass(frozen=True)
class Ensemble:
    scaling: Scaling
    mapping: ResponseMap
    head: QuantileHead
    stacks: tuple[Stack, ...]
    shares: Floats
    spread: float = 1.0  # stretches the gaps, which training rows make too narrow

    @property
    def members(self) -> int:
        return self.stacks[0].architecture.members

    def curves(self, x: Covariates, members: Ints | None = None) -> Curves:
        """From the members' mean, or from the member named for each row."""
        from pycqr.nets.evaluation import predict

        latent = np.empty((len(x), len(self.head.taus)), dtype=np.float32)
        for rows in chunks(len(x), CHUNK):
            inputs, named = self.scaling.apply(x[rows]), None if members is None else members[rows]
            blend = sum(
                float(share) * predict(stack, self.head, inputs, named)
                for stack, share in zip(self.stacks, self.shares, strict=True)
            )
            # Rounding can undo the order of quantiles that nearly coincide.
            latent[rows] = np.sort(stretch(np.asarray(blend), self.head.middle, self.spread))
        return Curves(ndtri(self.head.taus), latent, self.mapping)

    def predict(self, x: Covariates) -> Floats:
        """At the taus that it was trained on."""
        return self.mapping.response(self.curves(x).latent)


def stretch(quantiles: Floats, middle: int, factor: float) -> Floats:
    centre = quantiles[:, middle, None]
    return centre + factor * (quantiles - centre)
