"""Plain descriptions of networks, their data and their training. Nothing here needs torch."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pycqr.common.arrays import Floats, Ints

ONE_HOT_UP_TO = 128  # a factor with more levels is embedded
EMBEDDING_SIZE = 8


@dataclass(frozen=True)
class Inputs:
    """Scaled columns in float32, and factor codes from zero. Each has a row per observation."""

    dense: Floats
    codes: Ints

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: Any) -> "Inputs":
        return Inputs(self.dense[rows], self.codes[rows])


@dataclass(frozen=True)
class Architecture:
    """`members` networks of one shape, held in one tensor and run together."""

    members: int
    width: int
    depth: int
    outputs: int
    dense: int
    continuous: int  # the leading dense columns, which the basis expands
    factor_sizes: tuple[int, ...]
    basis: Literal["steps", "waves"] = "steps"
    basis_size: int = 0
    activation: Literal["silu", "relu"] = "silu"
    skip: bool = False  # a linear path from the inputs to the first output
    gated: bool = True

    @property
    def spans(self) -> list[int]:
        """How many first-layer rows each input takes, before the basis."""
        factors = [size if size <= ONE_HOT_UP_TO else EMBEDDING_SIZE for size in self.factor_sizes]
        return [1] * self.dense + factors


@dataclass(frozen=True)
class Stack:
    """A network's parameters. The first axis of each array runs over the members."""

    architecture: Architecture
    parameters: dict[str, Floats]
    relevance: Floats  # a fixed multiplier on each input

    def __getitem__(self, members: slice) -> "Stack":
        parameters = {name: array[members] for name, array in self.parameters.items()}
        shape = replace(self.architecture, members=len(parameters["weight0"]))
        return Stack(shape, parameters, self.relevance)


@dataclass(frozen=True)
class QuantileHead:
    """A middle quantile and positive gaps to the others, so that none can cross."""

    taus: Floats
    shared: float = 0.3  # how far one output moves the logarithm of every gap
    own: float = 0.15  # how far a gap's own output moves it
    link: Literal["exp", "softplus"] = "exp"
    smoothing: float = 0.15  # the loss's kink is rounded over this share of the local spread
    balance: float = 0.5  # rows count as their local spread to minus this power

    @property
    def outputs(self) -> int:
        return len(self.taus) + 1

    @property
    def middle(self) -> int:
        return self.nearest(0.5)

    def nearest(self, tau: float) -> int:
        return int(np.abs(self.taus - tau).argmin())


@dataclass(frozen=True)
class RatioHead:
    """The density ratio, learned from rows labelled 0 (source) and 1 (target)."""

    loss: Literal["logistic", "least_squares"]
    link: Literal["exp", "identity"] = "exp"
    cap: float = 1e3  # least squares has no minimum on a finite sample without one
    outputs: int = 1


Head = QuantileHead | RatioHead


@dataclass(frozen=True)
class Schedule:
    steps: int
    optimiser: Literal["muon", "adam", "standard adam", "sgd"]
    rate: float
    hidden_rate: float = 0.0  # Muon's, on the hidden layers' matrices
    weight_decay: float = 0.0
    shape: Literal["decay", "plateau", "constant"] = "decay"
    averaging: float = 0.0  # checkpoints average about this share of the steps so far
    checks: int = 16
    patience: int = 4  # checks without a new best before stopping
    tolerance: float = 0.0  # a best counts as new if it is lower by this share
    to_beat: tuple[float, ...] = ()  # at each check, the loss above which the run is given up
    apart: bool = False  # each member trains on its own, and so can have a thread of its own
    keep_last: bool = False  # in place of the checkpoint of least held-out loss


@dataclass(frozen=True)
class Limits:
    """Where censored rows were last seen, shaped as the responses are. It is NaN for the others."""

    side: int
    values: Floats


@dataclass(frozen=True)
class Validation:
    """Each member's held-out rows, padded with weight zero. Weights sum to one overall."""

    rows: Ints
    weights: Floats


@dataclass(frozen=True)
class Run:
    """The best checkpoint of one training run."""

    stack: Stack
    steps: Ints  # when the held-out loss was checked
    losses: Floats
    planned: int
    validated: Floats  # the head's values on the validation rows: members, values, rows

    @property
    def loss(self) -> float:
        return float(np.nanmin(self.losses))

    @property
    def best_step(self) -> int:
        return int(self.steps[np.nanargmin(self.losses)])


@dataclass(frozen=True)
class History:
    """The held-out loss during one training run."""

    name: str
    steps: Ints
    losses: Floats
