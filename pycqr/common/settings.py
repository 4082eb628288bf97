"""The choices that a fit is made with."""

from bisect import bisect
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np

from pycqr.common.arrays import Taus
from pycqr.common.messages import phrase
from pycqr.errors import InputError

Method = Literal["net", "paper", "linear"]

_RANGES = {
    "width": (1, 2_048),
    "depth": (1, 16),
    "members": (2, 32),
    "steps": (1, 10**8),
    "batch_size": (2, 2**16),
    "ratio_width": (1, 2_048),
    "ratio_steps": (1, 10**8),
}


@dataclass(frozen=True)
class Control:
    """Rare options. Each one left as `None` is chosen from the method and the number of rows.

    Parameters
    ----------
    width, depth
        Units in a hidden layer of the quantile network, and the number of such layers.
    members
        Networks in the ensemble, which is also the number of cross-fitting folds.
    steps
        The most steps in one training run. When given, no longer run follows the first ones.
    batch_size
        Rows that a member sees in a step.
    learning_rate
        Adam's rate for `"net"`, with Muon's in proportion; SGD's first rate for `"paper"`.
    ratio_loss
        `"logistic"` (the default, except for `"paper"`) or `"least_squares"` (the paper's).
    ratio_width, ratio_steps
        As `width` and `steps`, for the ratio network.
    neighbours
        Whether `"net"` may predict from the source's own rows, which it then needs in its file.
    """

    width: int | None = None
    depth: int | None = None
    members: int | None = None
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    ratio_loss: Literal["logistic", "least_squares"] | None = None
    ratio_width: int | None = None
    ratio_steps: int | None = None
    neighbours: bool = True

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            if (value := getattr(self, name)) is None and name != "neighbours":
                continue
            if name in _RANGES:
                low, high = _RANGES[name]
                valid = is_number(value) and float(value).is_integer() and low <= value <= high
                wanted = f"a whole number from {low} to {high:,}"
            elif name == "neighbours":
                valid, wanted = isinstance(value, bool | np.bool_), "true or false"
            elif name == "learning_rate":
                valid, wanted = is_number(value) and value > 0, "a positive number"
            else:
                valid = isinstance(value, str) and value in ("logistic", "least_squares")
                wanted = "'logistic' or 'least_squares'"
            if not valid:
                raise InputError(
                    phrase("control") + f"'s `{name}` must be {wanted}, not {value!r}."
                )
            if name in _RANGES:
                object.__setattr__(self, name, int(value))


@dataclass(frozen=True)
class Settings:
    taus: Taus
    method: str
    weighting: Literal["pretrain", "known", "none"]
    temper: float | Literal["auto"]
    truncate: float | Literal["auto"] | None
    missing: str
    seed: int
    control: Control
    bounds: tuple[float, float] = (-np.inf, np.inf)  # of the response
    are_bounds_given: bool = False  # or else guessed from the source, until other rows refute them
    given_temper: float | None = None  # the call's, which `retarget` goes back to
    learners: tuple[Any, ...] = ()  # the user's own regressors, unfitted
    device: str = "cpu"
    n_jobs: int | None = None
    progress: bool | str = False

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that no result depends on what was computed before it."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def folds(self, rows: int) -> int:
        """Large samples lose little by holding out more, and fewer members run faster."""
        return self.control.members or 5 - bisect((10_000, 50_000, 200_000), rows)


def is_number(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, Real):
        return False
    return isinstance(value, Integral) or bool(np.isfinite(float(value)))
