"""A new learner needs only the protocol: everything above it then works."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import ndtri

import pycqr
from pycqr.common.fields import NUMBER, array, record
from pycqr.models.cross_fitted import CrossFittedModel
from pycqr.models.learner import LOG_FORM, Learner, Training, TrainingLog
from pycqr.models.registry import LEARNERS
from pycqr.response.curves import GRID, Curves
from pycqr.response.latent_scale import IDENTITY
from tests.samples import assert_same, draw, put, refused, tolerant

pytestmark = tolerant


def columns(rows):
    return np.column_stack([np.ones(len(rows)), *rows.x.numeric])


@dataclass
class NormalModel(CrossFittedModel):
    """Least squares with normal errors, fitted once without each fold."""

    lines: np.ndarray
    spread: float
    log: TrainingLog
    training: Training | None = None

    @property
    def members(self):
        return len(self.lines)

    def without_fold(self, rows, folds):
        centres = np.vecdot(columns(rows), self.lines[folds])
        return Curves(ndtri(GRID), centres[:, None] + self.spread * ndtri(GRID), IDENTITY)


class NormalLearner(Learner):
    description = "normal least squares"
    noun = "the normal model"
    model_form = record(NormalModel, lines=array("f"), spread=NUMBER, log=LOG_FORM)

    def fit(self, training):
        x, y = columns(training.source), training.source.response.values
        temper = training.settings.temper
        weights = training.weights(temper)
        roots = [np.sqrt(weights) * (training.folds != k) for k in range(training.members)]
        lines = np.array([np.linalg.lstsq(x * r[:, None], y * r)[0] for r in roots])
        return NormalModel(lines, np.std(y - x @ lines[0]), TrainingLog(temper), training)


@pytest.fixture(autouse=True)
def listed(monkeypatch):
    monkeypatch.setitem(LEARNERS, "normal", NormalLearner())


def test_it_gets_every_question():
    target = draw(3_000, 1, shift=0.5)
    fit = pycqr.cqr("y ~ x + z", draw(3_000), target=target, method="normal")
    limits = fit.predict_interval(target)
    assert_same(target.y.between(limits.lower, limits.upper).mean(), 0.9, 0.015)
    assert_same(fit.effects()["estimate"], [2, 0.1], 0.03)
    assert_same(fit.population_quantiles()["estimate"], target.y.median(), 0.03)
    compared = fit.compare(quiet=True)
    assert "normal, unweighted" in set(compared["model"])
    assert "the normal model" in compared.attrs["verdict"]
    assert "network" not in compared.attrs["verdict"] + str(fit.summary())


def test_its_band_has_the_errors_of_least_squares():
    ratios = []
    for seed in range(12):
        source = draw(500, seed)
        x = np.c_[np.ones(500), source.x, source.z]
        variance = np.linalg.lstsq(x, source.y)[1] / 497
        textbook = variance * np.diag(x @ np.linalg.solve(x.T @ x, x.T))
        band = pycqr.cqr("y ~ x + z", source, method="normal").confidence_band(source)
        ratios.append(np.mean(band["std_error"] ** 2) / textbook.mean())
    assert 0.75 < np.mean(ratios) < 1.35


@pytest.mark.parametrize("include_data", [False, True])
def test_it_is_saved(include_data, source, target, tmp_path):
    fit = pycqr.cqr("y ~ x + z", source, target=target, method="normal")
    fit.save(tmp_path / "fit", include_data)
    loaded = pycqr.load(tmp_path / "fit")
    for question in ("predict", "predict_interval", "confidence_band"):
        assert getattr(loaded, question)(target).equals(getattr(fit, question)(target))
    assert str(loaded.summary()) == str(fit.summary())


def test_it_is_not_saved_with_a_level_that_it_could_give_away(source, tmp_path):
    fit = pycqr.cqr("y ~ x + b", put(source.assign(b=False), "b", [1, 2], True), method="normal")
    with refused("the normal model could give away"):
        fit.save(tmp_path / "fit")


def test_it_is_drawn(source):
    fit = pycqr.cqr("y ~ x + z", source, method="normal")
    curve = fit.plot("fit").axes[0].get_lines()[0].get_xydata()
    assert_same(np.polyfit(*curve.T, 1)[0], 2, 0.1)
    labels = [x.get_text() for x in fit.plot("process").legends[0].get_texts()]
    assert any(x.startswith("Normal model") for x in labels)
