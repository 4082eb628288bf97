"""Everything that a fit knows, and the caches of what has been computed from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import pandas as pd

from pycqr.arrays import Floats, Ints
from pycqr.design.specification import Design, Encoded
from pycqr.errors import InputError
from pycqr.estimation.sample import Population, Sample
from pycqr.estimation.settings import Settings
from pycqr.inference.conformal import Recalibration

Levels = tuple[float, ...]
P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Rows:
    """The usable rows of one frame."""

    encoded: Encoded
    design_weights: Floats | None = None
    clusters: Ints | None = None
    y: Floats | None = None

    def __len__(self) -> int:
        return len(self.encoded)

    def population(self, design: Design) -> Population:
        return Population(design.covariates(self.encoded), self.design_weights, self.clusters)


@dataclass(frozen=True)
class Data:
    """The row-level data, which a saved file leaves out by default."""

    source: Rows
    source_index: pd.Index
    folds: Ints
    known_weights: Floats | None = None
    target: Rows | None = None
    target_index: pd.Index | None = None
    unlabeled: Rows | None = None
    labelled: Rows | None = None  # the target rows that recalibrated the fit


@dataclass(frozen=True)
class Census:
    """How many rows of one frame were given and used, and why the others were not."""

    given: int
    positions: Ints | None  # of the rows used, or None for all
    dropped: dict[str, int]
    filled_in: int  # rows used although a covariate was missing
    clusters: int = 0
    has_design_weights: bool = False

    @property
    def used(self) -> int:
        return self.given if self.positions is None else len(self.positions)


@dataclass
class State:
    design: Design
    settings: Settings
    census: dict[str, Census]  # for "source", and for "target" and "unlabeled" if given
    missing: str
    columns: dict[str, str]  # the arguments that were given as column names
    rows: Data | None
    recalibration: Recalibration | None = None
    results: dict[str, Any] = field(default_factory=dict)
    row_results: dict[str, Any] = field(default_factory=dict)  # saved only along with `rows`
    progress: bool | str = field(default=False, metadata={"saved": False})
    weight_function: Callable[..., Any] | None = field(default=None, metadata={"saved": False})
    scratch: dict[str, Any] = field(default_factory=dict, metadata={"saved": False})

    @property
    def data(self) -> Data:
        if self.rows is None:
            raise InputError(
                "This needs the rows of the data, and the fit was saved without them. "
                "Save it with include_data=True."
            )
        return self.rows

    @property
    def levels(self) -> Levels:
        return tuple(self.settings.levels.tolist())

    @property
    def has_target(self) -> bool:
        return "target" in self.census

    def __getstate__(self) -> dict[str, Any]:
        # A weight function is often a lambda, which pickle refuses.
        return {**self.__dict__, "scratch": {}, "weight_function": None}


def _cached(store: str, name: str) -> Callable[..., Any]:
    def decorate(compute: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(compute)
        def lookup(state: State, *arguments: Any) -> Any:
            cache = getattr(state, store)
            key = " ".join([name or compute.__name__, *map(repr, arguments)])
            if key not in cache:
                cache[key] = compute(state, *arguments)
            return cache[key]

        return lookup

    return decorate


def saved(
    name: str,
) -> Callable[[Callable[Concatenate[State, P], T]], Callable[Concatenate[State, P], T]]:
    """Cache a result that holds no covariate rows. `name` is its key in saved files."""
    return _cached("results", name)


def saved_with_rows(
    name: str,
) -> Callable[[Callable[Concatenate[State, P], T]], Callable[Concatenate[State, P], T]]:
    """Cache a row-level result that took training, which a later release might not repeat."""
    return _cached("row_results", name)


def scratch(compute: Callable[Concatenate[State, P], T]) -> Callable[Concatenate[State, P], T]:
    """Cache a row-level result, which is never saved."""
    return _cached("scratch", "")(compute)


@scratch
def sample(state: State) -> Sample:
    data, design = state.data, state.design
    target, unlabeled = (x and x.population(design) for x in (data.target, data.unlabeled))
    assert data.source.y is not None
    source = data.source.population(design)
    return Sample(source, data.source.y, data.folds, target or None, unlabeled or None)


@scratch
def linear_design(state: State) -> Design:
    return (
        state.design if state.design.terms else state.design.with_terms(state.data.source.encoded)
    )


def degrees_of_freedom(state: State, parameters: int = 1) -> float:
    source = state.census["source"]
    return float(source.clusters - 1 if source.clusters else max(source.used - parameters, 1))
