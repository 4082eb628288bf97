"""Stage 2 as Feng et al. (2024) publish it, with their code's settings where the text is silent."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from pycqr.common.arrays import Floats, Ints, Taus
from pycqr.common.fields import maybe, one_of, record
from pycqr.common.memo import Deferred
from pycqr.common.messages import phrase
from pycqr.common.progress import Progress
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.inference.jackknife import Jackknife
from pycqr.models.blend_form import ENSEMBLE_FORM
from pycqr.models.default_learner import NETWORK_FORM, NetworkModel
from pycqr.models.ensemble import Ensemble
from pycqr.models.learner import LOG_FORM, Learner, Model, Training, TrainingLog
from pycqr.models.stacking import Blend, Part
from pycqr.models.trainer import Trainer, unsettled
from pycqr.nets.folds import assign_folds
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import QuantileHead, Schedule
from pycqr.response.curves import Curves, with_grid
from pycqr.shift.classifier import PublishedRecipe

_EPOCHS = 100  # as in the authors' code


@dataclass(frozen=True, eq=False)
class PaperModel(Model):
    """One network at the fitted taus. Inference needs a cross-fitted one over all taus."""

    network: Ensemble
    process: Deferred[NetworkModel]
    log: TrainingLog
    training: Training | None = None

    def quantiles(self, rows: Population, taus: Taus) -> Floats:
        fitted = self.network.head.taus.tolist()
        if others := [tau for tau in taus if tau not in fitted]:
            raise InputError(
                phrase("argument", "method", "paper")
                + f" fits only the levels that it is given, not {listing(others)}. Refit with them "
                "in `tau`, or use " + phrase("argument", "method", "net") + ", which answers any."
            )
        latent = np.sort(self.network.latent(rows))[:, [fitted.index(tau) for tau in taus]]
        return self.network.mapping.response(latent)

    def curves(self, rows: Population) -> Curves:
        return self.process.get().curves(rows)

    def jackknife(self, rows: Population) -> Jackknife:
        return self.process.get().jackknife(rows)

    def member_curves(self, rows: Population) -> Curves:
        return self.process.get().member_curves(rows)

    def admitting(self, least: float, most: float) -> Model:
        return replace(self, process=Deferred(self.process.get().admitting(least, most)))

    def completed(self) -> Model:
        return replace(self, process=Deferred(self.process.get()))

    def with_training(self, training: Training | None) -> Model:
        if training is None:
            return self
        process = self.process.value and replace(self.process.value, training=training)
        return replace(
            self, training=training, process=Deferred(process, partial(cross_fit, training))
        )

    def held_out(self) -> Curves:
        return self.process.get().held_out()


_FORM = record(
    PaperModel,
    network=ENSEMBLE_FORM,
    process=maybe(NETWORK_FORM).then(lambda process: process.value, Deferred),
    log=LOG_FORM,
)


class PaperLearner(Learner):
    description = "the paper's network"
    model_form = one_of(paper=(PaperModel, _FORM))
    noun = "the network"
    can_forget = True
    predicts_any_tau = False
    ratio_recipe = PublishedRecipe()

    def fit(self, training: Training) -> PaperModel:
        """A tenth of the rows is held out, to choose the best epoch."""
        source, settings = training.source, training.settings
        folds = assign_folds(len(source), 10, source.sampling.clusters, settings.rng("paper"))
        network, log = _train(training, np.array(settings.taus), folds, members=1)
        return PaperModel(network, Deferred(train=partial(cross_fit, training)), log, training)


def cross_fit(training: Training) -> NetworkModel:
    taus = with_grid(training.settings.taus)
    networks, log = _train(training, taus, training.folds, training.members)
    blend = Blend(networks.mapping, taus, (Part("paper", networks, 1.0),))
    return NetworkModel(blend, log, training)


def _train(
    training: Training, taus: Floats, folds: Ints, members: int
) -> tuple[Ensemble, TrainingLog]:
    settings, control = training.settings, training.settings.control
    assert settings.temper != "auto"
    weights = training.weights(settings.temper)
    # The paper does not scale truncated weights back up, and SGD's steps follow their size.
    mass = training.ratio.normaliser.after
    head = QuantileHead(taus, shared=0.0, own=1.0, link="softplus", smoothing=0.0)
    batch = control.batch_size or int(np.clip(round(len(folds) / 100), 20, 100))
    steps = control.steps or _EPOCHS * int(np.ceil(np.sum(folds != 0) / batch))
    rate = control.learning_rate or 0.1
    schedule = Schedule(steps, "sgd", rate, shape="plateau", checks=_EPOCHS, patience=_EPOCHS)
    source = training.source
    scales = Scaling.learn(source.x), source.response.scale()
    with Progress(settings.progress, "Quantiles") as progress:
        trainer = Trainer(source, settings, head, folds, members, weights, *scales, progress)
        stack = trainer.start(16, 3, 1.0, activation="relu", gated=False)
        row_weights = weights * mass**settings.temper
        run = trainer.run("paper", stack, schedule, batch, row_weights=row_weights)
    log = TrainingLog(settings.temper, tuple(trainer.histories), unsettled(run))
    return trainer.ensemble(run), log
