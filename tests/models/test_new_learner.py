"""A new learner needs only the protocol: everything above it then works."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

import pycqr
from pycqr.models.learner import Learner, Model, Training, TrainingLog
from pycqr.models.registry import LEARNERS
from pycqr.response.curves import GRID, Curves
from pycqr.response.latent_scale import IDENTITY
from tests.samples import assert_same, draw


def columns(rows):
    return np.column_stack([np.ones(len(rows)), *rows.x.numeric])


@dataclass
class NormalModel(Model):
    """Least squares with normal errors, fitted once without each fold."""

    lines: np.ndarray
    spread: float
    log: TrainingLog
    training: Training

    def around(self, centres):
        return Curves(ndtri(GRID), centres[:, None] + self.spread * ndtri(GRID), IDENTITY)

    def curves(self, rows):
        return self.around(columns(rows) @ self.lines.mean(axis=0))

    def held_out(self):
        lines = self.lines[self.training.folds]
        return self.around((columns(self.training.source) * lines).sum(axis=1))


class NormalLearner(Learner):
    description = "normal least squares"

    def fit(self, training):
        x, y, temper = (
            columns(training.source),
            training.source.response.values,
            training.settings.temper,
        )
        roots = [np.sqrt(training.weights(temper)) * (training.folds != k) for k in range(5)]
        lines = np.array([np.linalg.lstsq(x * r[:, None], y * r)[0] for r in roots])
        return NormalModel(lines, np.std(y - x @ lines[0]), TrainingLog(temper), training)


def test_a_toy_learner_gets_every_estimand(monkeypatch):
    monkeypatch.setitem(LEARNERS, "normal", NormalLearner())
    target = draw(3_000, 1, shift=0.5)
    fit = pycqr.cqr("y ~ x + z", draw(3_000), target=target, method="normal")
    limits = fit.predict_interval(target)
    assert_same(target.y.between(limits.lower, limits.upper).mean(), 0.9, 0.015)
    assert_same(fit.effects()["estimate"], [2, 0.1], 0.03)
    assert_same(fit.population_quantiles()["estimate"], target.y.median(), 0.03)
    assert "normal, unweighted" in set(fit.compare(quiet=True)["model"])
    assert "normal least squares" in str(fit.summary())
