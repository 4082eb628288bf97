"""Sparse columns less their centres, which would be dense if they were written out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats


@dataclass(frozen=True)
class Centred:
    raw: sparse.csr_array
    centre: Floats

    @property
    def shape(self) -> tuple[int, int]:
        return self.raw.shape

    def __getitem__(self, rows: Any) -> "Centred":
        return replace(self, raw=self.raw[rows])

    def __matmul__(self, right: Floats) -> Floats:
        return self.raw @ right - self.centre @ right

    def totals(self, weights: Floats) -> Floats:
        """The transpose times one column of weights, or several."""
        return self.raw.T @ weights - np.multiply.outer(self.centre, weights.sum(axis=0))

    def covariance(self, shares: Floats) -> Floats:
        means = self.raw.T @ shares
        return (self.raw.T @ sparse.diags_array(shares) @ self.raw).toarray() - np.outer(
            means, means
        )

    def dense(self) -> Floats:
        return self.raw.toarray() - self.centre
