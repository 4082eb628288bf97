"""What a learner and its model provide. Nothing above this layer asks which method it has."""

from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from pycqr.common.arrays import Floats, Ints, Taus, thinned
from pycqr.common.fields import FLAG, INTEGER, NUMBER, Field, items, maybe, pairs, record
from pycqr.common.messages import phrase
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.errors import InputError, RowsNotKeptError
from pycqr.inference.jackknife import Jackknife
from pycqr.nets.specs import History
from pycqr.nets.stack_form import HISTORY_FORM
from pycqr.response.curves import Curves
from pycqr.shift.classifier import Recipe
from pycqr.shift.ratios import AbsentRatio, Ratio

FEWEST_ROWS = 10
MOST_HELD_OUT = 200_000  # more rows add time, and no precision that a user could see


@dataclass(frozen=True, eq=False)
class Training:
    """What a learner learns from. The ratio is absent under `weights="none"`."""

    source: Population
    folds: Ints
    fine_folds: Ints  # as `folds`, except for a part that only files up to 0.2.1 have
    ratio: Ratio
    settings: Settings
    target: Population | None = None  # its rows, to judge how far from the source they lie

    @property
    def members(self) -> int:
        return int(self.folds.max()) + 1

    @property
    def held_rows(self) -> Any:
        """The source rows that held-out predictions cover."""
        return thinned(len(self.source), MOST_HELD_OUT)

    def weights(self, temper: float) -> Floats:
        return self.ratio.training_weights(self.source, temper)

    def unweighted(self) -> "Training":
        settings = replace(self.settings, weighting="none", temper=0.0)
        return replace(self, ratio=AbsentRatio(), settings=settings)


@dataclass(frozen=True)
class Unsettled:
    """Why training may have stopped too soon."""

    diverged: bool
    steps: int

    @property
    def message(self) -> str:
        if self.diverged:
            return (
                "Training diverged, so the best earlier checkpoint was kept. Lower `truncate`, or "
                "the rate in " + phrase("control option", "learning_rate", "...") + "."
            )
        more = phrase("control option", "steps", max(4 * self.steps, 400))
        return f"The held-out loss was still falling after {self.steps:,} steps. Try " + more + "."


@dataclass(frozen=True)
class TrainingLog:
    temper: float  # the power of the ratio that training used
    histories: tuple[History, ...] = ()
    unsettled: Unsettled | None = None
    shares: dict[str, float] = field(default_factory=dict)  # of the stacked fits, in the target
    gain: tuple[float, ...] = ()  # the share of held-out loss that the weights saved, and its error


LOG_FORM = record(
    TrainingLog,
    temper=NUMBER,
    histories=items(HISTORY_FORM),
    unsettled=maybe(record(Unsettled, diverged=FLAG, steps=INTEGER)),
    shares=pairs(NUMBER),
    gain=items(NUMBER),
)


class Model(Protocol):
    """Conditional quantiles. For a new one, start from `CrossFittedModel`."""

    log: TrainingLog
    training: Training | None  # `None` in a fit that was saved without its rows

    def curves(self, rows: Population) -> Curves:
        """Each row's whole quantile function."""

    def held_out(self) -> Curves:
        """At `training.held_rows`, each from a model that left the row's fold out."""

    def quantiles(self, rows: Population, taus: Taus) -> Floats:
        return self.curves(rows).quantiles(taus)

    def held_out_quantiles(self, taus: Taus) -> Floats:
        return self.held_out().quantiles(taus)

    def interval_curves(self, rows: Population) -> Curves:
        """The curves at new rows on which the scores of `held_out` are measured."""
        return self.curves(rows)

    def member_curves(self, rows: Population) -> Curves:
        """As `interval_curves`, with errors like held-out ones, as when members take turns."""
        return self.interval_curves(rows)

    def fold_curves(self, rows: Population) -> Curves:
        """As `member_curves`, for a question that has the rows, from which members can be made."""
        return self.member_curves(rows)

    def jackknife(self, rows: Population) -> Jackknife:
        """`curves`, with how they change when a fold is left out."""
        raise InputError("This model has no members, and so no confidence band.")

    def disagreement(self, rows: Population) -> float:
        """The variance of the members' medians about the model's, in scores."""
        ensemble, member = self.interval_curves(rows), self.member_curves(rows)
        middle = int(np.abs(member.scores).argmin())
        squares = np.square(ensemble.latent_score(member.latent[:, middle]))
        return float(np.minimum(squares, 0.5).mean())

    @property
    def neighbour_gain(self) -> float:
        """The share of the held-out loss that predicting from the source's own rows saves."""
        return 0.0

    def without_neighbours(self) -> "Model":
        """The part that is smooth, and that needs no rows."""
        return self

    def unweighted(self) -> "Model | None":
        """The same model without the ratio, if it is at hand without training again."""
        return None if self.log.temper else self

    def admitting(self, least: float, most: float) -> "Model":
        """With curves that can reach these responses, whatever limits the source suggested."""
        return self

    def completed(self) -> "Model":
        """With every part that it would otherwise train from its rows on request."""
        return self

    def with_training(self, training: Training | None) -> "Model":
        """A saved form leaves the rows out. This puts them back."""
        return replace(self, training=training)  # type: ignore[type-var]

    def require_training(self) -> Training:
        if self.training is None:
            raise RowsNotKeptError
        return self.training


class Learner(Protocol):
    """A method. Listed in `LEARNERS`, it gets every question, plot and file from these members."""

    description: str
    model_form: Field  # what a file holds of its model
    noun: str = "the model"  # in verdicts, legends and messages
    can_forget: bool = False  # whether `storage.forgetting` knows all that its model is made of
    default_missing: str = "keep"
    most_taus: int = 200
    chooses_temper: bool = False
    clusters_repeats: bool = True  # in its standard errors, even with no target
    predicts_any_tau: bool = True
    ratio_recipe: Recipe = Recipe()

    def fit(self, training: Training) -> Model: ...

    def refit(self, earlier: Model, training: Training) -> Model:
        """For another target, keeping what `earlier` learned without its own."""
        if earlier.log.temper or training.settings.temper:
            return self.fit(training)
        return earlier.with_training(training)

    def prepare(self, source: Population) -> Population:
        """The source, with whatever this learner adds to its design."""
        return source

    def fewest_rows(self, source: Population) -> int:
        return FEWEST_ROWS

    def check(self, source: Population) -> None:
        """Refuse, before any training, a source that cannot be fitted."""
        return None
