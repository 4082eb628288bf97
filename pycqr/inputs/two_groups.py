"""Split one frame into the reference group and the other group of a decomposition."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags
from pycqr.design.formulas import Formula
from pycqr.design.frames import column, listing
from pycqr.design.margins import spelt
from pycqr.design.schema import factorize, is_missing, level_order
from pycqr.design.specification import response_table
from pycqr.errors import InputError


@dataclass(frozen=True)
class TwoGroups:
    name: str
    labels: tuple[str, str]  # the reference's first
    is_reference: Flags
    is_other: Flags
    lacks_response: Flags

    @classmethod
    def read(
        cls, formula: Formula, frame: pd.DataFrame, name: str, reference: Any, missing: Any
    ) -> "TwoGroups":
        """Rows without a group are in neither."""
        if name in {
            *formula.response_variables,
            *(x for used in formula.uses.values() for x in used),
        }:
            raise InputError(
                f"{name!r} defines the groups, so it cannot be in the formula too. Leave it out."
            )
        values = column(frame, name, "data")
        codes, labels = factorize(name, values)
        used = [x for x in np.unique(codes[codes >= 0]).tolist() if labels[x] is not None]
        if not isinstance(values.dtype, pd.CategoricalDtype):
            used.sort(key=lambda code: level_order(labels[code]))
        levels = [labels[code] for code in used]
        if len(levels) != 2:
            raise InputError(
                f"A decomposition compares two groups, but {name!r} has {len(levels):,}: "
                f"{listing(levels)}. Keep the rows of two."
            )
        if reference is not None:
            if not np.isscalar(reference) or spelt(reference) not in map(spelt, levels):
                raise InputError(
                    f"`reference` must be one of {listing(levels)}, not {reference!r}."
                )
            used = used if spelt(reference) == spelt(levels[0]) else used[::-1]
        first, second = (codes == code for code in used)
        absent = np.any([is_missing(x) for x in response_table(formula, frame, "data").values()], 0)
        if missing == "raise" and (count := (absent | ~(first | second)).sum()):
            raise InputError(f"{name!r} or the response is missing in {count:,} rows of `data`.")
        return cls(name, (str(labels[used[0]]), str(labels[used[1]])), first, second, absent)
