"""Any learner under an offset: q(tau | x, o) = o + q_r(tau | x), where r = y - o.

The inner learner and its model see rows as if the formula were `I(y - o) ~ x`.
"""

from dataclasses import dataclass, replace
from typing import Any

from pycqr.common.arrays import Floats, Taus
from pycqr.design.population import Population
from pycqr.inference.jackknife import Jackknife
from pycqr.models.learner import Learner, Model, Training, TrainingLog
from pycqr.models.linear_learner import LinearModel
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import UNBOUNDED, unrefuted
from pycqr.response.shifted import ShiftedCurves


def inner_training(training: Training) -> Training:
    target = training.target and training.target.without_offset
    return replace(training, source=training.source.without_offset, target=target)


def inner_model(model: Model) -> Model:
    """The model of the response less any offset."""
    return model.inner if isinstance(model, OffsetModel) else model


@dataclass(frozen=True, eq=False)
class OffsetModel(Model):
    """A method that gives another model passes the inner one's through `around`."""

    inner: Model
    bounds: tuple[float, float]  # of the response
    log: TrainingLog
    training: Training | None = None

    def around(self, inner: Model) -> "OffsetModel":
        return replace(self, inner=inner, log=inner.log)

    def curves(self, rows: Population) -> Curves:
        return self._shifted(self.inner.curves(rows.without_offset), rows)

    def interval_curves(self, rows: Population) -> Curves:
        return self._shifted(self.inner.interval_curves(rows.without_offset), rows)

    def member_curves(self, rows: Population) -> Curves:
        return self._shifted(self.inner.member_curves(rows.without_offset), rows)

    def fold_curves(self, rows: Population) -> Curves:
        return self._shifted(self.inner.fold_curves(rows.without_offset), rows)

    def held_out(self) -> Curves:
        return ShiftedCurves.of(self.inner.held_out(), self._held_offset, self.bounds)

    def jackknife(self, rows: Population) -> Jackknife:
        jackknife = self.inner.jackknife(rows.without_offset)
        return replace(jackknife, curves=self._shifted(jackknife.curves, rows))

    def quantiles(self, rows: Population, taus: Taus) -> Floats:
        remainder = self.inner.quantiles(rows.without_offset, taus)
        return (remainder + rows.offset[:, None]).clip(*self.bounds)

    def held_out_quantiles(self, taus: Taus) -> Floats:
        remainder = self.inner.held_out_quantiles(taus)
        return (remainder + self._held_offset[:, None]).clip(*self.bounds)

    def disagreement(self, rows: Population) -> float:
        return self.inner.disagreement(rows.without_offset)

    @property
    def neighbour_gain(self) -> float:
        return self.inner.neighbour_gain

    def without_neighbours(self) -> Model:
        return self.around(self.inner.without_neighbours())

    def unweighted(self) -> Model | None:
        inner = self.inner.unweighted()
        return inner and self.around(inner)

    def admitting(self, least: float, most: float) -> Model:
        """The responses' extremes do not tell the remainder's, so it keeps no guessed limit."""
        model = self.around(self.inner.admitting(*UNBOUNDED))
        return replace(model, bounds=unrefuted(self.bounds, least, most))

    def completed(self) -> Model:
        return self.around(self.inner.completed())

    def with_training(self, training: Training | None) -> Model:
        inner = self.inner.with_training(training and inner_training(training))
        return replace(self.around(inner), training=training)

    def _shifted(self, curves: Curves, rows: Population) -> Curves:
        return ShiftedCurves.of(curves, rows.offset, self.bounds)

    @property
    def _held_offset(self) -> Floats:
        training = self.require_training()
        return training.source.offset[training.held_rows]


class OffsetLearner:
    """Whatever it does not define, such as a description, is the inner learner's."""

    def __init__(self, inner: Learner, bounds: tuple[float, float], has_covariates: bool) -> None:
        self.inner, self.bounds, self.has_covariates = inner, bounds, has_covariates
        # A file holds the inner model alone, since its design tells of the offset.
        self.model_form = inner.model_form.then(inner_model, self._wrapped)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def fit(self, training: Training) -> Model:
        return self._wrapped(self.inner.fit(inner_training(training)), training)

    def refit(self, earlier: Model, training: Training) -> Model:
        inner = self.inner.refit(inner_model(earlier), inner_training(training))
        return self._wrapped(inner, training)

    def _wrapped(self, inner: Model, training: Training | None = None) -> OffsetModel:
        is_line = isinstance(inner, LinearModel) and self.has_covariates  # which rq never clips
        return OffsetModel(inner, UNBOUNDED if is_line else self.bounds, inner.log, training)
