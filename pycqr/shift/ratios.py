"""A density ratio of target to source: absent, estimated or known."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.common.memo import Deferred
from pycqr.design.population import Population
from pycqr.errors import InputError, RowsNotKeptError
from pycqr.shift.classifier import RatioEstimate
from pycqr.shift.weights import EVEN, Normaliser, tempered


class Ratio(Protocol):
    @property
    def raw(self) -> Floats | None:
        """At each source row, in any unit. `None` stands for a ratio of 1."""
        return None

    @property
    def normaliser(self) -> Normaliser:
        return EVEN

    @property
    def estimate(self) -> RatioEstimate | None:
        """What tells source from target rows, if there is a target. It diagnoses the shift."""
        return None

    def at(self, rows: Population) -> Floats:
        """The capped ratio at other rows."""

    def uncapped_at(self, rows: Population, n_jobs: int | None) -> Floats | None:
        """What other rows would weigh beside `inference_weights`. `None` if nothing tells."""
        if (estimate := self.estimate) is None:
            return None
        return estimate.normaliser.uncapped(
            np.exp(estimate.model.log_ratio(rows.ratio_x, None, n_jobs))
        )

    def inference_cap(self, rows: int) -> float | None:
        return None

    def capped(self) -> Floats | None:
        """At each source row: untempered, but capped as `truncate` says."""
        return None if self.raw is None else self.normaliser.capped(self.raw)

    def training_weights(self, source: Population, temper: float) -> Floats:
        return tempered(self.capped() if temper else None, temper, source.weights)

    def inference_weights(self, source: Population, power: float = 1.0) -> Floats:
        """Statements about the target need the whole ratio, however it was tamed for training."""
        raw = self.raw
        if raw is not None:
            raw = Normaliser.learn(raw, source.weights, self.inference_cap(len(raw))).capped(raw)
        return tempered(raw, power, source.weights)


@dataclass(frozen=True)
class AbsentRatio(Ratio):
    def at(self, rows: Population) -> Floats:
        return np.ones(len(rows))


@dataclass(frozen=True)
class EstimatedRatio(Ratio):
    """It is trained on first use, so a target that the source cannot reach is refused sooner."""

    trained: Deferred[RatioEstimate]

    @property
    def estimate(self) -> RatioEstimate:
        return self.trained.get()

    @property
    def raw(self) -> Floats:
        if self.estimate.source is None:
            raise RowsNotKeptError
        return np.exp(self.estimate.source)

    @property
    def normaliser(self) -> Normaliser:
        return self.estimate.normaliser

    def at(self, rows: Population) -> Floats:
        ratio = self.normaliser.capped(np.exp(self.estimate.model.log_ratio(rows.ratio_x)))
        return np.where(rows.design.answerable(rows.encoded), ratio, np.nan)

    def inference_cap(self, rows: int) -> float:
        return float(np.sqrt(rows))


class ListedRatio(Ratio):
    """One that holds its value at each source row, unless it was saved without them."""

    values: Floats | None
    scaling: Normaliser

    @property
    def raw(self) -> Floats:
        if self.values is None:
            raise RowsNotKeptError
        return self.values

    @property
    def normaliser(self) -> Normaliser:
        return self.scaling


@dataclass(frozen=True)
class KnownRatio(ListedRatio):
    """The user's `weights`. An estimate stands in at rows that they do not cover."""

    values: Floats | None  # over `unit`, the largest, so that no sum overflows
    unit: float
    scaling: Normaliser
    stand_in: Ratio
    function: Callable[..., Any] | None = None

    @property
    def estimate(self) -> RatioEstimate | None:
        return self.stand_in.estimate

    def at(self, rows: Population) -> Floats:
        if self.estimate is None:
            raise InputError(
                "The weights are known only for the source rows. For the ratio at other rows, "
                "fit with `target`, or give `weights` as a function."
            )
        return self.stand_in.at(rows)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "function": None}  # often a lambda, which pickle refuses
