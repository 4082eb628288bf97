"""One sample, prepared once for the several training runs of a fit."""

from typing import Any

import numpy as np

from pycqr.common.arrays import Floats, Ints, pinball
from pycqr.common.progress import Progress
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.models.closed_form import ClosedForm
from pycqr.models.ensemble import Ensemble, stretch
from pycqr.models.learner import Unsettled
from pycqr.nets.folds import batches, validation_rows
from pycqr.nets.initial import initial_stack
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import Architecture, History, Limits, QuantileHead, Run, Schedule, Stack
from pycqr.response.latent_scale import ResponseMap


class Trainer:
    """Every run holds out the same folds and is judged on the same rows, so runs compare."""

    def __init__(
        self,
        source: Population,
        settings: Settings,
        head: QuantileHead,
        folds: Ints,
        members: int,
        judging_weights: Floats,
        scaling: Scaling,
        mapping: ResponseMap,
        progress: Progress,
        purpose: str = "quantiles",
        closed_form: ClosedForm | None = None,
    ) -> None:
        self.source, self.settings, self.head, self.progress = source, settings, head, progress
        self.folds, self.members, self.rng = folds, members, settings.rng(purpose)
        self.scaling, self.mapping = scaling, mapping
        self.inputs = self.scaling.apply(source.x)
        self.y = source.response.latent(self.mapping, self.rng).astype(np.float32)
        self.closed_form, self.unit = (
            closed_form,
            closed_form.residual_scale if closed_form else 1.0,
        )
        # Each member learns what its own closed form leaves.
        centres = closed_form.centres(source).T if closed_form else 0.0
        self.y, self.limits = ((self.y - centres) / self.unit).astype(np.float32), None
        if (censoring := source.response.censoring) and head.smoothing:
            seen = mapping.interval(source.response.values)[censoring.side > 0]
            values = (np.where(censoring.rows, seen, np.nan) - centres) / self.unit
            self.limits = Limits(censoring.side, values.astype(np.float32))
        most = 1_200 if len(folds) <= 50_000 else 4_000
        self.validation = validation_rows(folds, members, judging_weights, most, self.rng)
        self.histories: list[History] = []

    def start(
        self, width: int, depth: int, gain: float, relevance: Floats | None = None, **options: Any
    ) -> Stack:
        scaling, control = self.scaling, self.settings.control
        shape = Architecture(
            self.members,
            control.width or width,
            control.depth or depth,
            self.head.outputs,
            scaling.dense,
            scaling.continuous,
            scaling.factor_sizes,
            **options,
        )
        return initial_stack(shape, self.inputs, self.rng, gain, relevance)

    def run(
        self,
        name: str,
        stack: Stack,
        schedule: Schedule,
        batch: int,
        sampling: Floats | None = None,
        row_weights: Floats | None = None,
    ) -> Run:
        from pycqr.nets.training import train

        size = self.settings.control.batch_size or batch
        run = train(
            stack,
            self.head,
            schedule,
            self.inputs,
            self.y,
            batches(self.folds, self.members, sampling, size, self.rng),
            self.validation,
            device=self.settings.device,
            progress=self.progress,
            row_weights=row_weights,
            limits=self.limits,
            n_jobs=self.settings.n_jobs,
        )
        self.histories.append(History(name, run.steps, run.losses))
        return run

    def loss_of(self, closed_form: ClosedForm) -> float:
        """On the rows and the scale that a run's held-out loss is."""
        rows, weights = self.validation.rows.ravel(), self.validation.weights.ravel()
        latent = closed_form.latent(self.source[rows], self.folds[rows])
        return float(weights @ pinball(self.y[rows, None] - latent, self.head.taus).mean(axis=1))

    def ensemble(self, run: Run, spread: float = 1.0) -> Ensemble:
        return Ensemble(
            self.scaling,
            self.mapping,
            self.head,
            (run.stack,),
            np.ones(1),
            spread,
            self.closed_form,
        )

    def calibrated(self, run: Run) -> Ensemble:
        """With part of the stretch that single members need, as their mean errs less than each."""
        quantiles = np.moveaxis(run.validated, 1, 2).reshape(-1, len(self.head.taus))
        # Clipped so that a gross outlier cannot round the differences away.
        responses = np.broadcast_to(self.y, (self.members, self.y.shape[-1]))
        y = np.take_along_axis(responses, self.validation.rows, 1).reshape(-1, 1).clip(-100, 100)
        taus, weights = self.head.taus.astype(np.float32), self.validation.weights.ravel()
        factors = np.exp(np.linspace(-0.2, 0.8, 21))
        stretched = (stretch(quantiles, self.head.middle, float(x)) for x in factors)
        losses = [weights @ pinball(y - x, taus).mean(axis=1) for x in stretched]
        return self.ensemble(run, float(factors[np.argmin(losses)] ** 0.5))


def unsettled(run: Run) -> Unsettled | None:
    if not np.isfinite(run.losses[-1]) or run.losses[-1] > 3 * run.losses[0]:
        return Unsettled(diverged=True, steps=run.planned)
    halfway = run.losses[len(run.losses) // 2]
    # A loss that falls towards zero means a response with no noise, not a fit cut short.
    is_falling = run.loss < min(0.85 * halfway, halfway - 0.005 * run.losses[0])
    if run.best_step == run.planned and (is_falling or run.planned < 50):
        return Unsettled(diverged=False, steps=run.planned)
    return None
