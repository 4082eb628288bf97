"""Rows that stand for a population."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycqr.common.arrays import Covariates, Floats, Ints, mean_one, renumbered, thinned
from pycqr.common.memo import Memoising, memoised
from pycqr.design.specification import Design, Encoded
from pycqr.inference.sampling import Averaging, Raking

_FEWEST_KEPT = 30  # of a group's rows


@dataclass(frozen=True, eq=False)
class Population(Memoising):
    """Encoded rows with their design weights, clusters and responses, where there are any."""

    design: Design
    encoded: Encoded
    design_weights: Floats | None = None
    clusters: Ints | None = None
    responses: Floats | None = None
    groups: Ints | None = None  # subgroups, each of which is averaged on its own
    raking: Raking | None = None  # what the weights were made to match

    def __len__(self) -> int:
        return len(self.encoded)

    def __getitem__(self, rows: Any) -> "Population":
        per_row: list[Any] = [self.design_weights, self.responses, self.groups]
        weights, y, groups = (x if x is None else x[rows] for x in per_row)
        raking = self.raking and replace(self.raking, moments=self.raking.moments[rows])
        clusters = renumbered(self.clusters, rows)
        return Population(self.design, self.encoded[rows], weights, clusters, y, groups, raking)

    @property
    @memoised
    def x(self) -> Covariates:
        return self.design.covariates(self.encoded)

    @property
    def untreated(self) -> Covariates:
        """As `x`, with nothing that tells a row's treatment."""
        hidden = self.design.treatment
        return self.x if hidden is None else self.design.covariates(self.encoded, hidden)

    @property
    @memoised
    def averaging(self) -> Averaging:
        return Averaging(self.weights, self.clusters, self.groups, self.raking)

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
        return self if len(self) <= most else self[self.kept_by_thinning(most)]

    def kept_by_thinning(self, most: int) -> Any:
        """Each group keeps an equal part of them, or all of its rows."""
        if self.groups is None or len(self) <= most:
            return thinned(len(self), most)
        members = self.averaging.members
        each = max(most // len(members), _FEWEST_KEPT)
        return np.sort(np.concatenate([x[thinned(len(x), each)] for x in members]))
