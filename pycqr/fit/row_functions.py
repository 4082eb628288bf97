"""A user's function of the response and of the rows, as they were given."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints, chunks
from pycqr.errors import InputError
from pycqr.fit.arms import Arm
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Distribution
from pycqr.inference.measuring import RowFunction
from pycqr.inputs.statistic_choice import called

_ROWS_AT_ONCE = 100_000


class OfOwnFrames(partial[Any]):
    """From a front that keeps the frames itself.

    It gets the rows with their labels, the sample that they are from, and, if they were given an
    arm, the label of a source row in that arm.
    """


def row_function(
    fit: Fit, arm: Arm | None, distribution: Distribution, name: str, function: Callable[..., Any]
) -> RowFunction:
    def evaluate(origin: int, rows: Ints | slice, responses: Floats) -> Floats:
        role, kept = distribution.origins[origin]
        frame, values = _frame(fit, role).iloc[kept].iloc[rows], []
        donor = None
        if arm and origin == 0:
            first = _frame(fit, "source")[fit.design.treatment].iloc[
                np.flatnonzero(arm.members)[:1]
            ]
            donor = first.index[0]
            frame = frame.assign(**{str(fit.design.treatment): first.repeat(len(frame)).array})
        for part in chunks(responses.shape[1], max(_ROWS_AT_ONCE // len(frame), 1)):
            copies = frame.iloc[np.tile(np.arange(len(frame)), part.stop - part.start)]
            y = pd.Series(responses[:, part].T.ravel())
            if isinstance(function, OfOwnFrames):
                given: tuple[Any, ...] = y, copies, role, donor
            else:
                given = y, copies.reset_index(drop=True)
            values.append(called(function, "of", len(y), *given).reshape(-1, len(frame)))
        if not np.isfinite(stacked := np.vstack(values).T).all():
            raise InputError(f"{name!r} in `of` is missing or infinite in some rows of the {role}.")
        return stacked

    return evaluate


def _frame(fit: Fit, role: str) -> pd.DataFrame:
    """The usable rows. A saved fit has only the formula's columns."""
    sample, frame = getattr(fit.samples, role), fit.samples.frames.get(role)
    if frame is None:
        return pd.DataFrame(sample.population.encoded.table, range(len(sample.population)))
    return frame if sample.positions is None else frame.iloc[sample.positions]
