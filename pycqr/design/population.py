"""Rows that stand for a population."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycqr.common.arrays import Covariates, Floats, Ints, mean_one, renumbered, thinned
from pycqr.common.memo import Memoising, memoised
from pycqr.design.specification import Design, Encoded


@dataclass(frozen=True, eq=False)
class Population(Memoising):
    """Encoded rows with their design weights, clusters and responses, where there are any."""

    design: Design
    encoded: Encoded
    design_weights: Floats | None = None
    clusters: Ints | None = None
    responses: Floats | None = None

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, rows: Any) -> "Population":
        weights, y = (x if x is None else x[rows] for x in (self.design_weights, self.responses))
        return Population(
            self.design, self.encoded[rows], weights, renumbered(self.clusters, rows), y
        )

    @property
    @memoised
    def x(self) -> Covariates:
        return self.design.covariates(self.encoded)

    @property
    def y(self) -> Floats:
        assert self.responses is not None
        return self.responses

    @property
    def weights(self) -> Floats:
        if self.design_weights is None:
            return np.broadcast_to(1.0, len(self))
        return self.design_weights

    @property
    def cluster_count(self) -> int:
        return 0 if self.clusters is None else int(self.clusters.max()) + 1

    def weighted(self, weights: Floats) -> "Population":
        return replace(self, design_weights=mean_one(weights))

    def thinned(self, most: int) -> "Population":
        return self if len(self) <= most else self[thinned(len(self), most)]
