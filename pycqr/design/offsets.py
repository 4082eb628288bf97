"""The known part of every quantile: the sum of a formula's `offset()` terms."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.design.schema import Table
from pycqr.errors import InputError


@dataclass(frozen=True)
class Offset:
    """Its terms are blocks of the design that give no input to a model and no column to a line."""

    labels: tuple[str, ...]
    # If the density ratio and the calibration see the offset, the range that they clip it to.
    matched_range: tuple[float, float] | None = None

    @property
    def text(self) -> str:
        return " + ".join(self.labels)

    def total(self, blocks: Table) -> Floats:
        return np.sum([np.ravel(blocks[label]) for label in self.labels], axis=0)


def require_numbers(labels: tuple[str, ...], blocks: Table) -> None:
    for label in labels:
        if isinstance(values := blocks[label], pd.Categorical) or values.size != len(values):
            raise InputError(
                f"{label} must be one number for each row, in the response's units, not "
                "categories or several columns."
            )
