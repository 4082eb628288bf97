"""The rows that a fit was given, and how many of them it could use."""

from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from pycqr.common.arrays import Ints
from pycqr.common.memo import Memo
from pycqr.design.population import Population
from pycqr.design.specification import Design


@dataclass(frozen=True)
class RowCounts:
    """How many rows of one frame were given and used, and why the others were not."""

    given: int
    dropped: dict[str, int]
    filled_in: int  # rows used although a covariate was missing
    clusters: int
    has_design_weights: bool
    repeat_groups: int = 0  # that folds keep together, if rows were found to repeat
    counted: float = 0.0  # the total of a frequency table
    copies: int = 0  # the rows that its cells were spread over
    clusters_repeats: bool = False  # standard errors take the groups of repeats for clusters
    without_group: int = 0  # the rows of a decomposition's frame that are in neither group
    worth: float | None = None  # Kish's effective number of the rows used, under design weights
    survey: str | None = None  # in words, if the rows came with a survey design
    survey_df: int | None = None
    censored: int | None = None  # of the rows used, under Surv()

    @property
    def effective(self) -> float:
        return self.worth or self.used

    @property
    def used(self) -> int:
        return self.given - sum(self.dropped.values())

    @property
    def size(self) -> int:
        """The rows of the population that was made from the frame."""
        return self.copies or self.used


@dataclass(frozen=True)
class Sample:
    """The usable rows of one frame."""

    population: Population
    labels: pd.Index | None = None  # of the source's usable rows, or of all the target's rows
    positions: Ints | None = None  # of the usable rows in the frame, unless all are


@dataclass(frozen=True)
class Samples:
    """Everything that has an entry for each row. A saved file leaves it out by default."""

    source: Sample
    folds: Ints
    fine_folds: Ints | None = None  # of the "local" part that files up to 0.2.1 can have
    target: Sample | None = None
    unlabeled: Sample | None = None
    labelled: Sample | None = None  # the target rows that recalibrated the fit
    # The frames as given, for `by` to find other columns in. They are never saved or pickled.
    frames: Memo = field(default_factory=Memo, repr=False)

    def population(self, role: str) -> Population | None:
        sample = getattr(self, role)
        return sample.population if sample else None

    def under(self, design: Design) -> "Samples":
        """The same rows, under a design that encodes them alike."""
        if design is self.source.population.design:
            return self
        samples: dict[str, Any] = {
            role: replace(sample, population=replace(sample.population, design=design))
            for role in ("source", "target", "unlabeled", "labelled")
            if (sample := getattr(self, role))
        }
        return replace(self, **samples)
