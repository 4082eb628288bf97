"""The default learner: cross-fitted ensembles that hold the whole quantile function."""

from dataclasses import dataclass

import numpy as np

from pycqr.common.memo import Memoising, memoised
from pycqr.common.progress import Progress
from pycqr.design.population import Population
from pycqr.inference.curves import Curves
from pycqr.learners.ensemble import Ensemble
from pycqr.learners.protocol import Learner, Model, Training, TrainingLog


@dataclass(frozen=True, eq=False)
class NetworkModel(Memoising, Model):
    ensemble: Ensemble
    log: TrainingLog
    training: Training | None = None

    def curves(self, rows: Population) -> Curves:
        return self.ensemble.curves(rows.x)

    def member_curves(self, rows: Population) -> Curves:
        return self.ensemble.curves(rows.x, np.arange(len(rows)) % self.ensemble.members)

    @memoised
    def held_out(self) -> Curves:
        training = self.require_training()
        rows = training.held_rows
        return self.ensemble.curves(training.source.x[rows], training.folds[rows])


class NetworkLearner(Learner):
    description = "network ensemble"
    chooses_temper = True

    def fit(self, training: Training) -> NetworkModel:
        from pycqr.learners.net_recipe import train_networks

        with Progress(training.settings.progress, "Quantiles") as progress:
            return NetworkModel(*train_networks(training, progress), training)
