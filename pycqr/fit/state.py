"""Everything that a fit knows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pycqr.common import workers
from pycqr.common.arrays import CHUNK, Floats, Taus, chunks
from pycqr.common.memo import Deferred, Memoising, memoised
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.design.specification import Design
from pycqr.errors import InputError, RowsNotKeptError
from pycqr.fit.keeping import Stored
from pycqr.inference.conformal import Recalibration
from pycqr.inputs.call import Call
from pycqr.inputs.samples import RowCounts, Samples
from pycqr.models.learner import Learner, Model, Training
from pycqr.models.registry import LEARNERS
from pycqr.shift.classifier import estimate_ratio
from pycqr.shift.raking import RakedRatio, rake
from pycqr.shift.ratios import AbsentRatio, EstimatedRatio, KnownRatio, Ratio
from pycqr.shift.weights import Normaliser


@dataclass(frozen=True, eq=False)
class Fit(Memoising):
    design: Design
    settings: Settings
    counts: dict[str, RowCounts]  # for "source", and for "target" and "unlabeled" if given
    columns: dict[str, str]  # the arguments that were given as column names
    ratio: Ratio
    trained: Model | None  # `None` for stage 1 alone
    kept_samples: Samples | None  # `None` if it was saved without its rows
    recalibration: Recalibration | None = None
    stored: Stored = field(default_factory=Stored)

    @classmethod
    def begin(cls, call: Call) -> "Fit":
        """A fit that has trained nothing yet."""
        samples, settings = call.samples, call.settings
        source = samples.source.population
        ratio = ratio_to(samples.population("target"), samples, settings)
        if call.margins:
            cap = None if settings.truncate == "auto" else settings.truncate
            ratio = rake(source, call.margins, cap)
        if call.known_weights is not None:
            unit = float(call.known_weights.max())
            values = call.known_weights / unit
            usual = LEARNERS[settings.method].ratio_recipe.known_cap(len(source))
            cap = usual if settings.truncate == "auto" else settings.truncate
            scaling = Normaliser.learn(values, source.weights, cap)
            ratio = KnownRatio(values, unit, scaling, ratio, call.weight_function)
        return cls(source.design, settings, call.counts, call.columns, ratio, None, samples)

    def train(self, earlier: Model | None = None) -> "Fit":
        """`earlier` is a model of the same source, for another target."""
        learner, training = self.learner, self.training
        fit = replace(
            self, trained=learner.refit(earlier, training) if earlier else learner.fit(training)
        )
        fit.memo.update(self.memo)
        return fit

    @property
    def learner(self) -> Learner:
        return LEARNERS[self.settings.method]

    @property
    def model(self) -> Model:
        if self.trained is None:
            raise InputError("This needs a fit from cqr(), not a density ratio.")
        return self.trained

    @property
    def samples(self) -> Samples:
        if self.kept_samples is None:
            raise RowsNotKeptError
        return self.kept_samples

    @property
    def training(self) -> Training:
        ratio = AbsentRatio() if self.settings.weighting == "none" else self.ratio
        folds, fine = self.samples.folds, self.samples.fine_folds
        return Training(self.source, folds, folds if fine is None else fine, ratio, self.settings)

    @property
    def source(self) -> Population:
        return self.samples.source.population

    @property
    def target(self) -> Population | None:
        return self.samples.population("target")

    @property
    @memoised
    def population(self) -> Population:
        """Whom the fit speaks for by default: the target, or else the weighted source."""
        if self.target:
            return self.target
        weighted = self.source.weighted(self.ratio.inference_weights(self.source))
        return weighted.sampled(raking=self.raked.raking(weighted)) if self.raked else weighted

    @property
    def raked(self) -> RakedRatio | None:
        """The ratio, if the target is known only by its margins. It then has no rows."""
        return self.ratio if isinstance(self.ratio, RakedRatio) else None

    @property
    def taus(self) -> Taus:
        return self.settings.taus

    @property
    def has_target(self) -> bool:
        return "target" in self.counts or self.raked is not None

    @property
    def temper(self) -> float:
        return self.trained.log.temper if self.trained else 1.0

    @property
    def training_weights(self) -> Floats:
        return self.training.weights(self.temper)

    def in_chunks(self, work: Callable[[Population, slice], Any], rows: Population) -> None:
        """Many rows are answered a chunk at a time, in threads. The first goes alone, since it may
        compute something that all of them then share."""
        if len(rows) <= CHUNK:
            work(rows, slice(None))
            return
        work(rows[:1], slice(1))
        parts = list(chunks(len(rows), CHUNK))
        workers.each(lambda part: work(rows[part], part), parts, self.settings.n_jobs)

    def degrees_of_freedom(self, parameters: int = 1) -> float:
        source = self.counts["source"]
        return float(source.clusters - 1 if source.clusters else max(source.used - parameters, 1))


def ratio_to(target: Population | None, samples: Samples, settings: Settings) -> Ratio:
    source = samples.source.population
    uses = source.design.formula.uses.values()
    if not target or all(source.design.treatment in names for names in uses):
        return AbsentRatio()
    recipe, more = LEARNERS[settings.method].ratio_recipe, samples.population("unlabeled")
    train = partial(estimate_ratio, source, samples.folds, target, more, recipe, settings)
    return EstimatedRatio(Deferred(train=train))
