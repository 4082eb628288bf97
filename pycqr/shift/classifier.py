"""Stage 1: the density ratio of target to source, from a cross-fitted network."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pycqr.common import workers
from pycqr.common.arrays import CHUNK, Covariates, Floats, Ints, chunks, thinned
from pycqr.common.progress import Progress
from pycqr.common.settings import Control, Settings
from pycqr.design.population import Population
from pycqr.nets.folds import assign_folds, batches, validation_rows
from pycqr.nets.initial import initial_stack
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import (
    Architecture,
    History,
    Inputs,
    RatioHead,
    Run,
    Schedule,
    Stack,
    Validation,
)
from pycqr.shift.tilting import Side, balance, balance_what_stands_out, covers_every_input, moments
from pycqr.shift.weights import Normaliser

_MOST_ROWS = 200_000  # a side; training cannot visit more
# In standard errors. The folds share rows and choose the checkpoint, so 1% of equal samples pass.
_EVIDENCE = 3.0


@dataclass(frozen=True)
class RatioModel:
    scaling: Scaling
    stack: Stack
    head: RatioHead
    slope: float = 1.0  # zero when the samples could not be told apart
    tilt: Floats | None = None
    offset: float = 0.0

    def log_ratio(
        self, x: Covariates, members: Ints | None = None, n_jobs: int | None = 1
    ) -> Floats:
        """From the members' mean, or from the member named for each row."""
        from pycqr.nets.evaluation import predict

        logs = np.zeros(len(x))

        def fill(rows: slice) -> None:
            named = None if members is None else members[rows]
            inputs = self.scaling.apply(x[rows])
            if self.slope:
                logs[rows] = self.slope * predict(self.stack, self.head, inputs, named)[:, 0]
            if self.tilt is not None:
                logs[rows] += self.moments(inputs) @ self.tilt + self.offset

        if self.slope or self.tilt is not None:
            workers.each(fill, list(chunks(len(x), CHUNK)), n_jobs)
        return logs.clip(-40, 40, out=logs)

    def moments(self, inputs: Inputs) -> Floats:
        return moments(inputs, self.scaling.continuous, self.scaling.factor_sizes)


@dataclass(frozen=True)
class RatioEstimate:
    model: RatioModel
    normaliser: Normaliser
    history: History
    source: Floats | None = None  # each row's log ratio from a member that did not train on it
    target: Floats | None = None


@dataclass(frozen=True)
class Plan:
    """How the ratio network is built and trained."""

    head: RatioHead
    architecture: Architecture
    schedule: Schedule
    half_batch: int  # the rows from each side in a batch
    gain: float


class Recipe:
    """The default: a small cross-fitted classifier, calibrated and then balanced."""

    def members(self, folds: int, has_unlabeled: bool) -> int:
        """One member means that it trains on the unlabelled rows alone, and holds nothing out."""
        return folds

    def cap(self, rows: int, unlabeled: int) -> float:
        """The root of n keeps importance sampling consistent, with finite variance (Ionides,
        2008)."""
        return float(np.sqrt(rows))

    def known_cap(self, rows: int) -> float | None:
        return None

    def normaliser(self, raw: Floats, weights: Floats, cap: float | None) -> Normaliser:
        return Normaliser.learn(raw, weights, cap)

    def plan(
        self, control: Control, shape: Architecture, cap: float, sources: int, targets: int
    ) -> Plan:
        # No basis: a smooth ratio is all that a smooth quantile function needs, and it costs less
        # of the sample than one that tells the two sides apart by their finest detail.
        steps = control.ratio_steps or int(np.clip(5 * np.sqrt(min(sources, targets)), 120, 1_000))
        return Plan(
            RatioHead(control.ratio_loss or "logistic", "exp", cap),
            replace(shape, width=control.ratio_width or shape.width, skip=True),
            Schedule(steps, "adam", 0.03, weight_decay=0.1, averaging=0.1, checks=15),
            half_batch=96,
            gain=0.3,
        )

    def finish(self, model: RatioModel, *sides: tuple[Population, Ints]) -> RatioModel:
        """`sides` are the source and the target, each with its folds."""
        return _balanced(model, *sides[0], *sides[1])


class PublishedRecipe(Recipe):
    """Equations 10 and 11 of Feng et al. (2024), completed by their code's settings."""

    def members(self, folds: int, has_unlabeled: bool) -> int:
        return 1 if has_unlabeled else 2

    def cap(self, rows: int, unlabeled: int) -> float:
        return float(np.log(max(unlabeled or rows, 8)))

    def known_cap(self, rows: int) -> float | None:
        """Equation 12's. The paper gives the order of each cap; our constants are 1."""
        return float((rows / np.log(rows)) ** (1 / 3))

    def normaliser(self, raw: Floats, weights: Floats, cap: float | None) -> Normaliser:
        """The estimate is capped as it stands, whatever its mean."""
        return Normaliser.learn(raw, weights, cap, before=1.0)

    def plan(
        self, control: Control, shape: Architecture, cap: float, sources: int, targets: int
    ) -> Plan:
        loss, steps = control.ratio_loss or "least_squares", control.ratio_steps or 1_000
        return Plan(
            RatioHead(loss, "identity" if loss == "least_squares" else "exp", cap),
            replace(shape, width=control.ratio_width or 100, activation="relu", gated=False),
            Schedule(steps, "standard adam", 1e-4, shape="constant", checks=10, keep_last=True),
            half_batch=min(max(sources, targets), 1_000),
            gain=1.0,
        )

    def finish(self, model: RatioModel, *sides: tuple[Population, Ints]) -> RatioModel:
        """The ratio stands as trained, unless there is no shift and it is all noise."""
        return replace(model, slope=float(model.slope > 0))


def estimate_ratio(
    source: Population,
    folds: Ints,
    target: Population,
    unlabeled: Population | None,
    recipe: Recipe,
    settings: Settings,
) -> RatioEstimate:
    """The log ratio as the log odds that a row is the target's (Qin, 1998), or by least squares.

    Batches hold equally many rows of each side. Every source row's value comes from a member that
    did not train on its fold.
    """
    from pycqr.nets.training import train

    rng, members = settings.rng("ratio"), recipe.members(int(folds.max()) + 1, bool(unlabeled))

    def folds_of(population: Population) -> Ints:
        if members == 1:
            return np.ones(len(population), dtype=np.int16)
        return assign_folds(len(population), members, _clusters(population, members), rng)

    def cap(rows: int) -> float | None:
        if settings.truncate != "auto":
            return settings.truncate
        return recipe.cap(rows, len(unlabeled or ()))

    source_folds, target_folds = folds % members, folds_of(target)
    parts = [] if members == 1 else [(source, source_folds)]
    if unlabeled:
        parts.append((unlabeled, folds_of(unlabeled)))
    scaling = Scaling.learn(source.matched_x)
    inputs, folds, weights, sources = _pool(scaling, [*parts, (target, target_folds)])
    sides = slice(sources), slice(sources, None)
    is_target = (np.arange(len(inputs)) >= sources).astype(np.float32)

    shape = Architecture(members, 16, 2, 1, scaling.dense, scaling.continuous, scaling.factor_sizes)
    most = cap(sources) or RatioHead.cap
    plan = recipe.plan(settings.control, shape, most, sources, len(inputs) - sources)
    drawn = [batches(folds[side], members, weights[side], plan.half_batch, rng) for side in sides]
    # With nothing held out, the training rows serve to record the loss.
    watched = folds * 0 if members == 1 else folds
    held = [validation_rows(watched[side], members, weights[side], 1_000, rng) for side in sides]
    validation = Validation(
        np.hstack([held[0].rows, held[1].rows + sources]),
        np.hstack([side.weights for side in held]) / 2,
    )
    with Progress(settings.progress, "Density ratio") as progress:
        run = train(
            initial_stack(plan.architecture, inputs, rng, plan.gain),
            plan.head,
            plan.schedule,
            inputs,
            is_target,
            (np.hstack([first, second + sources]) for first, second in zip(*drawn, strict=True)),
            validation,
            device=settings.device,
            progress=progress,
        )
    slope = _calibrated_slope(run, is_target[validation.rows], validation)
    model = RatioModel(scaling, run.stack, plan.head, slope)
    model = recipe.finish(model, (source, source_folds), (target, target_folds))
    logs = model.log_ratio(source.ratio_x, source_folds, settings.n_jobs)
    return RatioEstimate(
        model,
        recipe.normaliser(np.exp(logs), source.weights, cap(len(source))),
        History("density ratio", run.steps, run.losses),
        logs,
        model.log_ratio(target.ratio_x, None if members == 1 else target_folds, settings.n_jobs),
    )


def _balanced(
    model: RatioModel, source: Population, folds: Ints, target: Population, target_folds: Ints
) -> RatioModel:
    def side(population: Population, folds: Ints) -> Side:
        rows = thinned(len(population), _MOST_ROWS // 2)
        x = population.ratio_x[rows]
        values = model.moments(model.scaling.apply(x))
        return Side(values, model.log_ratio(x, folds[rows]), population.sampling[rows])

    if not model.slope:
        tilt = balance_what_stands_out(side(source, folds), side(target, target_folds))
        return replace(model, tilt=tilt)
    may_shrink = covers_every_input(model.scaling.dense, model.scaling.factor_sizes)
    share, tilt, offset = balance(side(source, folds), side(target, target_folds), may_shrink)
    return replace(model, slope=share * model.slope, tilt=tilt, offset=offset)


def _clusters(population: Population, members: int) -> Ints | None:
    clusters = population.sampling.clusters
    return clusters if clusters is not None and clusters.max() >= members else None


def _pool(
    scaling: Scaling, parts: list[tuple[Population, Ints]]
) -> tuple[Inputs, Ints, Floats, int]:
    """The parts' inputs, folds and weights end to end, and the row at which the last one starts."""
    kept = [(population, folds, thinned(len(folds), _MOST_ROWS)) for population, folds in parts]
    inputs = scaling.apply(*(population.ratio_x[rows] for population, _, rows in kept))
    folds = [folds[rows] for _, folds, rows in kept]
    weights = np.concatenate([population.weights[rows] for population, _, rows in kept])
    return inputs, np.concatenate(folds), weights, len(inputs) - len(folds[-1])


def _calibrated_slope(run: Run, is_target: Floats, validation: Validation) -> float:
    """The multiple of the log ratio that fits held-out rows best.

    It undoes the shrinkage of early stopping, and is zero unless the samples can be told apart.
    """
    logs, weights = run.validated[:, 0].astype(float), validation.weights
    score = weights * logs * (is_target - 0.5)
    if score.sum() <= _EVIDENCE * np.sqrt(np.square(score).sum()):
        return 0.0
    slope = 1.0
    for _ in range(8):
        chance = expit(slope * logs)
        curvature = (weights * logs**2 * chance * (1 - chance)).sum() + 1e-12
        step = (weights * logs * (is_target - chance)).sum() / curvature
        slope = float(np.clip(slope + step, slope / 2, 2.0))
    return slope
