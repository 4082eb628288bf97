"""The rows that a fit learns from, as arrays."""

from dataclasses import dataclass

import numpy as np

from pycqr.arrays import Covariates, Floats, Ints


@dataclass(frozen=True)
class Population:
    """Covariates with their design weights (mean one) and cluster numbers, where there are any."""

    x: Covariates
    design_weights: Floats | None = None
    clusters: Ints | None = None

    def __len__(self) -> int:
        return len(self.x)

    @property
    def weights(self) -> Floats:
        if self.design_weights is None:
            return np.broadcast_to(1.0, len(self))
        return self.design_weights


@dataclass(frozen=True)
class Sample:
    source: Population
    y: Floats
    folds: Ints
    target: Population | None = None
    unlabeled: Population | None = None
