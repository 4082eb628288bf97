"""The part of a linear model's coefficients that makes no difference to some rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from pycqr.common.arrays import Flags, Floats, Ints, Matrix

_NIL = 1e-12  # an eigenvalue of the columns' cosines
_ROUNDING = 1e-8  # of an entry of a unit vector


@dataclass(frozen=True)
class NullSpace:
    """Columns that are zero in every row, and combinations of the others that are."""

    unused: Flags
    basis: Floats  # columns by combinations; orthonormal once the columns have unit length
    lengths: Floats

    @classmethod
    def of(cls, parts: Iterable[Matrix], within: Flags | bool = True) -> "NullSpace":
        """Of the rows of all the parts. Only the columns `within` may take part."""
        products = sum(x.T @ x.astype(float) for x in parts)
        gram = np.asarray(products.toarray() if sparse.issparse(products) else products)
        is_used = np.diag(gram) > 0
        lengths, crossed = np.sqrt(np.where(is_used, np.diag(gram), 1)), is_used & within
        cosines = gram[np.ix_(crossed, crossed)] / np.outer(lengths[crossed], lengths[crossed])
        sizes, directions = np.linalg.eigh(cosines)
        basis = np.zeros((len(gram), np.count_nonzero(sizes < _NIL)))
        basis[crossed] = directions[:, sizes < _NIL]
        basis[np.linalg.norm(basis, axis=1) < _ROUNDING] = 0
        return cls(~is_used & within, basis, lengths)

    def removed(self, coefficients: Floats, axis: int = 0) -> Floats:
        """Coefficients that give the rows the same values, with a zero for each combination."""
        kept = np.where(self.unused, 0, np.moveaxis(coefficients, axis, -1))
        if self.basis.size:
            pivots, shifts = self._echelon
            kept -= kept[..., pivots] @ shifts
            kept[..., pivots] = 0
        return np.moveaxis(kept, -1, axis)

    @cached_property
    def _echelon(self) -> tuple[Ints, Floats]:
        """Unlike a projection, it does not spread one level's huge variance over the others."""
        pivots = linalg.qr(self.basis.T, mode="r", pivoting=True)[1][: self.basis.shape[1]]
        combinations = self.basis.T / self.lengths
        return pivots, np.linalg.solve(combinations[:, pivots], combinations)

    @property
    def columns(self) -> Flags:
        """Those whose coefficient the rows do not fix."""
        return self.unused | self.basis.any(axis=1)

    def moves(self, functions: Floats) -> Flags:
        """The same for linear functions of the coefficients, one in each column."""
        scaled = functions / self.lengths[:, None]
        along = np.linalg.norm(self.basis.T @ scaled, axis=0)
        return functions[self.unused].any(axis=0) | (
            along > _ROUNDING * np.linalg.norm(scaled, axis=0)
        )
