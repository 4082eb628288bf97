"""A simulation design with known truth, and one draw from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pycqr.errors import InputError

Sampler = Callable[[np.random.Generator, int], pd.DataFrame]


@dataclass(frozen=True)
class Design:
    """Two populations of covariates that share one law of the response.

    The response is drawn by applying `quantile` to uniform levels, so the data and the truth
    they are scored against cannot disagree.

    Parameters
    ----------
    name
        The design's label in a study's table.
    source, target
        Functions `(rng, n)` that return a DataFrame of `n` covariate rows.
    ratio
        A function of a frame: each row's target density over its source density.
    quantile
        A function `(frame, tau)`, where `tau` is an array with one level per row: each row's
        conditional quantile of the response. It must not decrease in `tau`.
    bounded
        Whether the ratio is bounded. The paper's estimators truncate it when it is not.
    """

    name: str
    source: Sampler = field(repr=False)
    target: Sampler = field(repr=False)
    ratio: Callable[[pd.DataFrame], ArrayLike] = field(repr=False)
    quantile: Callable[[pd.DataFrame, NDArray[np.float64]], ArrayLike] = field(repr=False)
    bounded: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise InputError(f"A design's name must be a non-empty string, not {self.name!r}.")
        for part in ("source", "target", "ratio", "quantile"):
            if not callable(getattr(self, part)):
                raise InputError(f"`{part}` of design {self.name!r} must be a function.")


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """One draw from a design.

    Attributes
    ----------
    source
        Labelled source rows. The response is the column `y`.
    target
        Target rows for stage 1. Their response is there only for scoring.
    unlabeled
        Further source rows, without a response.
    test
        Fresh labelled target rows for scoring.
    """

    design: Design
    source: pd.DataFrame
    target: pd.DataFrame
    unlabeled: pd.DataFrame
    test: pd.DataFrame

    @property
    def formula(self) -> str:
        """The response on every covariate."""
        names = map(str, self.unlabeled.columns)
        return "y ~ " + " + ".join(c if c.isidentifier() else f"`{c}`" for c in names)

    def ratio(self, frame: pd.DataFrame) -> pd.Series:
        """The true density ratio, target over source, at each row."""
        values = self.design.ratio(self._covariates(frame))
        return pd.Series(per_row(values, frame, "ratio"), index=frame.index, name="ratio")

    @overload
    def quantile(self, frame: pd.DataFrame, tau: float) -> pd.Series: ...
    @overload
    def quantile(self, frame: pd.DataFrame, tau: Sequence[float] | NDArray) -> pd.DataFrame: ...
    def quantile(self, frame: pd.DataFrame, tau: ArrayLike) -> pd.Series | pd.DataFrame:
        """True conditional quantiles: a Series for one level, a column per level for several."""
        covariates = self._covariates(frame)
        columns = {
            level: per_row(
                self.design.quantile(covariates, np.full(len(frame), level)), frame, "quantile"
            )
            for level in checked_levels(tau)
        }
        table = pd.DataFrame(columns, index=frame.index)
        return table if np.ndim(tau) else table.iloc[:, 0]

    def _covariates(self, frame: pd.DataFrame) -> pd.DataFrame:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"`frame` must be a pandas DataFrame, not {type(frame).__name__}.")
        if absent := [c for c in self.unlabeled.columns if c not in frame.columns]:
            raise InputError(f"`frame` lacks the covariates {absent}.")
        return frame[self.unlabeled.columns]

    def __repr__(self) -> str:
        return (
            f"Simulation({self.design.name!r}: {len(self.source):,} source, "
            f"{len(self.target):,} target, {len(self.unlabeled):,} unlabeled "
            f"and {len(self.test):,} test rows)"
        )


def per_row(values: ArrayLike, frame: pd.DataFrame, part: str) -> NDArray[np.float64]:
    """What a design's function returned, as one float per row."""
    array = np.asarray(values, dtype=float)
    if array.shape != (len(frame),):
        raise InputError(
            f"The design's `{part}` must return one number per row, "
            f"but gave shape {array.shape} for {len(frame)} rows."
        )
    return array


def checked_levels(tau: ArrayLike) -> list[float]:
    """The levels as floats, sorted and without duplicates, as a fit holds them."""
    message = f"`tau` must be one or more levels strictly between 0 and 1, not {tau!r}."
    try:
        levels = np.asarray(tau, dtype=float)
    except (TypeError, ValueError):
        raise InputError(message) from None
    if levels.ndim > 1 or not levels.size or not np.all((levels > 0) & (levels < 1)):
        raise InputError(message)
    return [float(level) for level in np.unique(levels)]


def checked_count(value: object, name: str, least: int) -> int:
    """The value as an int. Whole floats pass because R's numbers are floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"`{name}` must be a whole number of at least {least}, not {value!r}.")
    return int(value)
