"""Stage 2 as Feng et al. (2024) publish it, with their code's settings where the text is silent."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from pycqr.common.arrays import Floats, Ints, Taus
from pycqr.common.memo import Deferred
from pycqr.common.messages import phrase
from pycqr.common.progress import Progress
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.inference.curves import Curves, with_grid
from pycqr.learners.ensemble import Ensemble
from pycqr.learners.network import NetworkModel
from pycqr.learners.protocol import Learner, Model, Training, TrainingLog
from pycqr.learners.trainer import Trainer
from pycqr.nets.folds import assign_folds
from pycqr.nets.specs import QuantileHead, Schedule
from pycqr.ratio.classifier import PublishedRecipe

_EPOCHS = 100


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
        return self.network.predict(rows.x)[:, [fitted.index(tau) for tau in taus]]

    def curves(self, rows: Population) -> Curves:
        return self.process.get().curves(rows)

    def member_curves(self, rows: Population) -> Curves:
        return self.process.get().member_curves(rows)

    def held_out(self) -> Curves:
        return self.process.get().held_out()


class PaperLearner(Learner):
    description = "the paper's network"
    predicts_any_tau = False
    ratio_recipe = PublishedRecipe()

    def fit(self, training: Training) -> PaperModel:
        """A tenth of the rows is held out, to choose the best epoch."""
        source, settings = training.source, training.settings
        folds = assign_folds(len(source), 10, source.clusters, settings.rng("paper"))
        network, log = _train(training, np.array(settings.taus), folds, members=1)
        return PaperModel(network, Deferred(train=partial(cross_fit, training)), log, training)


def cross_fit(training: Training) -> NetworkModel:
    taus = with_grid(training.settings.taus)
    return NetworkModel(*_train(training, taus, training.folds, training.members), training)


def _train(
    training: Training, taus: Floats, folds: Ints, members: int
) -> tuple[Ensemble, TrainingLog]:
    settings, control = training.settings, training.settings.control
    assert settings.temper != "auto"
    weights, scaling = training.weights(settings.temper), training.ratio.normaliser
    # The paper does not scale truncated weights back up, and SGD's steps follow their size.
    mass = scaling.after * (1.0 if settings.weighting == "known" else min(scaling.before, 1.0))
    head = QuantileHead(taus, shared=0.0, own=1.0, link="softplus", smoothing=0.0)
    batch = control.batch_size or int(np.clip(round(len(folds) / 100), 20, 100))
    steps = control.steps or _EPOCHS * int(np.ceil(np.sum(folds != 0) / batch))
    rate = control.learning_rate or 0.1
    schedule = Schedule(steps, "sgd", rate, shape="plateau", checks=_EPOCHS, patience=_EPOCHS)
    with Progress(settings.progress, "Quantiles") as progress:
        trainer = Trainer(training.source, settings, head, folds, members, weights, progress)
        stack = trainer.start(16, 3, 1.0, activation="relu", gated=False)
        row_weights = weights * mass**settings.temper
        run = trainer.run("paper", stack, schedule, batch, row_weights=row_weights)
    return trainer.result([run], np.ones(1), 1.0, settings.temper, run)
