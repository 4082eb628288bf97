"""Trained networks of one head and one pair of scales."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.arrays import CHUNK, Floats, Ints, chunks
from pycqr.design.population import Population
from pycqr.models.closed_form import ClosedForm, of_member
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import QuantileHead, Stack
from pycqr.response.latent_scale import ResponseMap


@dataclass(frozen=True)
class Ensemble:
    scaling: Scaling
    mapping: ResponseMap
    head: QuantileHead
    stacks: tuple[Stack, ...]
    shares: Floats
    spread: float = 1.0  # stretches the gaps, which training rows make too narrow
    start: ClosedForm | None = None  # the networks then give its residuals, over their usual size

    @property
    def members(self) -> int:
        return self.stacks[0].architecture.members

    def latent(self, rows: Population, members: Ints | None = None) -> Floats:
        """Rows by the head's taus: the members' mean, or that of the member named for each row."""
        from pycqr.nets.evaluation import predict

        latent = np.empty((len(rows), len(self.head.taus)), dtype=np.float32)
        for part in chunks(len(rows), CHUNK):
            inputs = self.scaling.apply(rows.x[part])
            named = None if members is None else members[part]
            blend = sum(
                float(share) * predict(stack, self.head, inputs, named)
                for stack, share in zip(self.stacks, self.shares, strict=True)
            )
            latent[part] = stretch(np.asarray(blend), self.head.middle, self.spread)
            if self.start:
                latent[part] *= self.start.residual_scale
                latent[part] += of_member(self.start.centres(rows[part]), named)[:, None]
        return latent

    def latent_with_members(self, rows: Population, columns: list[int]) -> Floats:
        """`latent`, followed by each member's values at these columns."""
        from pycqr.nets.evaluation import predict_with_members

        inputs = self.scaling.apply(rows.x)
        blend = sum(
            float(share) * predict_with_members(stack, self.head, inputs, columns)
            for stack, share in zip(self.stacks, self.shares, strict=True)
        )
        latent = stretch(np.asarray(blend), self.head.middle, self.spread)
        if self.start:
            centres, size = self.start.centres(rows), len(self.head.taus)
            latent *= self.start.residual_scale
            latent[:, :size] += centres.mean(axis=1)[:, None]
            latent[:, size:] += np.repeat(centres, len(columns), axis=1)
        return latent


def stretch(quantiles: Floats, middle: int, factor: float) -> Floats:
    centre = quantiles[:, middle, None]
    return centre + factor * (quantiles - centre)
