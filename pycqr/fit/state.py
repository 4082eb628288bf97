"""Everything that a fit knows, after stage 1 and after both stages."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, Self

import numpy as np

from pycqr.common import workers
from pycqr.common.arrays import CHUNK, Floats, Taus, chunks
from pycqr.common.memo import Deferred, Memo, Memoising, memoised
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.design.specification import Design
from pycqr.errors import RowsNotKeptError
from pycqr.inference.conformal import Recalibration
from pycqr.inputs.samples import RowCounts, Sample, Samples
from pycqr.inputs.selection import Labelled
from pycqr.models.learner import Learner, Model, Training
from pycqr.models.offset import OffsetLearner
from pycqr.models.registry import LEARNERS
from pycqr.shift.classifier import estimate_ratio
from pycqr.shift.raking import RakedRatio
from pycqr.shift.ratios import AbsentRatio, EstimatedRatio, KnownRatio, Ratio


@dataclass(frozen=True, eq=False)
class RatioFit(Memoising):
    """Stage 1: the samples and the density ratio. It is all that `density_ratio` makes."""

    design: Design
    settings: Settings
    counts: dict[str, RowCounts]  # for "source", and for each other frame that was given
    columns: dict[str, str]  # the arguments that were given as column names
    ratio: Ratio
    kept_samples: Samples | None  # `None` if it was saved without its rows
    stored: dict[str, Any] = field(default_factory=dict)  # a file's answers, by name; they stand

    def train(self, earlier: Model | None = None) -> "Fit":
        """`earlier` is a model of the same source, for another target."""
        learner, training = self.learner, self.training
        fit = self.with_model(
            learner.refit(earlier, training) if earlier else learner.fit(training)
        )
        fit.memo.update(self.memo)
        return fit

    def with_model(self, model: Model, recalibration: Recalibration | None = None) -> "Fit":
        stage_one = {x.name: getattr(self, x.name) for x in fields(RatioFit) if x.init}
        return Fit(**stage_one, model=model, recalibration=recalibration)

    def on(self, samples: Samples, **changes: Any) -> Self:
        """For other rows, of which the stored answers say nothing."""
        return replace(self, kept_samples=samples, stored={}, **changes)

    @property
    def learner(self) -> Learner:
        learner, design = LEARNERS[self.settings.method], self.design
        if design.offset:
            return OffsetLearner(learner, self.settings.bounds, bool(design.covariate_blocks))
        return learner

    @property
    def has_rows(self) -> bool:
        return self.kept_samples is not None

    @property
    def samples(self) -> Samples:
        if self.kept_samples is None:
            raise RowsNotKeptError
        return self.kept_samples

    @property
    def training(self) -> Training:
        ratio = AbsentRatio() if self.settings.weighting == "none" else _training_ratio(self)
        folds, fine = self.samples.folds, self.samples.fine_folds
        fine = folds if fine is None else fine
        return Training(self.source, folds, fine, ratio, self.settings, self.target)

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
        if not self.raked:
            return weighted
        if self.design.sites:  # a published table is of one new site, or of the next period
            weighted = weighted.at_places(np.full(len(weighted), np.nan))
        return weighted.sampled(raking=self.raked.raking(weighted))

    @property
    def raked(self) -> RakedRatio | None:
        """The ratio, if the target is known only by its margins. It then has no rows."""
        return self.ratio if isinstance(self.ratio, RakedRatio) else None

    @property
    def has_target(self) -> bool:
        return "target" in self.counts or self.raked is not None


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(RatioFit):
    """Both stages."""

    model: Model
    recalibration: Recalibration | None = None

    @property
    def taus(self) -> Taus:
        return self.settings.taus

    @property
    def is_adjusted(self) -> bool:
        """Whether its predictions are more than its model's, so that no lines give them."""
        return bool(self.recalibration or self.design.sites)

    @property
    def temper(self) -> float:
        return self.model.log.temper

    @property
    def training_weights(self) -> Floats:
        return self.training.weights(self.temper)

    def with_labelled(self, sample: Labelled, recalibration: Recalibration | None) -> "Fit":
        """A fit that was saved without its rows keeps none of these either."""
        if samples := self.kept_samples:
            frames = Memo(samples.frames, labelled=sample.frame)
            samples = replace(samples, labelled=Sample(sample.rows), frames=frames)
        counts = {**self.counts, "labelled": sample.counts}
        return replace(self, counts=counts, recalibration=recalibration, kept_samples=samples)

    def in_chunks(self, work: Callable[[Population, slice], Any], rows: Population) -> None:
        """Many rows are answered a chunk at a time, in threads.

        The first row goes alone, since it may compute something that all of them then share.
        """
        if len(rows) <= CHUNK:
            work(rows, slice(None))
            return
        work(rows[:1], slice(1))
        parts = list(chunks(len(rows), CHUNK))
        workers.each(lambda part: work(rows[part], part), parts, self.settings.n_jobs)

    def degrees_of_freedom(self, parameters: int = 1) -> float:
        source = self.counts["source"]
        if source.survey_df is not None:
            return float(source.survey_df)
        return float(source.clusters - 1 if source.clusters else max(source.used - parameters, 1))


@memoised
def _training_ratio(fit: RatioFit) -> Ratio:
    """A focused model predicts through its ratio, which therefore must not see an offset."""
    if fit.settings.temper != "auto" or not (fit.design.offset and fit.design.offset.matched_range):
        return fit.ratio
    samples = fit.samples.under(fit.design.matching_offset(None))
    plain = ratio_to(samples.population("target"), samples, fit.settings)
    return replace(fit.ratio, stand_in=plain) if isinstance(fit.ratio, KnownRatio) else plain


def ratio_to(target: Population | None, samples: Samples, settings: Settings) -> Ratio:
    """It is trained on first use. There is none if no covariate could tell the samples apart."""
    source = samples.source.population
    design = source.design
    seen = design.blocks if design.is_offset_matched else design.covariate_blocks
    uses = [names for label, names in design.formula.uses.items() if label in seen]
    if not target or not any(map(design.unmatched.isdisjoint, uses)):
        return AbsentRatio()
    recipe, more = LEARNERS[settings.method].ratio_recipe, samples.population("unlabeled")
    train = partial(estimate_ratio, source, samples.folds, target, more, recipe, settings)
    return EstimatedRatio(Deferred(train=train))
