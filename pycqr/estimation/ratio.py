"""Stage 1: the density ratio of target to source, from a cross-fitted network."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from pycqr.arrays import Covariates, Floats, Ints, chunks, thinned
from pycqr.estimation.balancing import Side, balance, covers_every_input, moments
from pycqr.estimation.folds import assign_folds, batches, validation_rows
from pycqr.estimation.sample import Population, Sample
from pycqr.estimation.scaling import Scaling
from pycqr.estimation.settings import Settings
from pycqr.nets.initial import initial_stack
from pycqr.nets.specs import Architecture, Inputs, RatioHead, Run, Schedule, Stack, Validation
from pycqr.progress import Progress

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

    def log_ratio(self, x: Covariates, members: Ints | None = None) -> Floats:
        """From the members' mean, or from the member named for each row."""
        from pycqr.nets.evaluation import predict

        logs = np.zeros(len(x))
        for rows in chunks(len(x) if self.slope else 0, 2**16):
            named = None if members is None else members[rows]
            inputs = self.scaling.apply(x[rows])
            logs[rows] = self.slope * predict(self.stack, self.head, inputs, named)[:, 0]
            if self.tilt is not None:
                logs[rows] += self.moments(inputs) @ self.tilt + self.offset
        return logs.clip(-40, 40, out=logs)

    def moments(self, inputs: Inputs) -> Floats:
        return moments(inputs, self.scaling.continuous, self.scaling.levels)


@dataclass(frozen=True)
class RatioFit:
    model: RatioModel
    source: Floats  # each row's log ratio from a member that did not train on it
    target: Floats
    steps: Ints
    losses: Floats


def fit_ratio(sample: Sample, settings: Settings, progress: Progress) -> RatioFit:
    from pycqr.nets.training import train

    assert sample.target is not None
    rng, is_paper = settings.rng("ratio"), settings.method == "paper"
    # The paper's stage 1 uses only the unlabelled rows, so it needs no cross-fitting.
    is_separate = is_paper and sample.unlabeled is not None
    members = 1 if is_separate else 2 if is_paper else int(sample.folds.max()) + 1

    def folds_of(population: Population) -> Ints:
        if is_separate:
            return np.ones(len(population), dtype=np.int16)
        return assign_folds(len(population), members, _clusters(population, members), rng)

    source_folds, target_folds = sample.folds % members, folds_of(sample.target)
    parts = [] if is_separate else [(sample.source, source_folds)]
    if sample.unlabeled is not None:
        parts.append((sample.unlabeled, folds_of(sample.unlabeled)))
    scaling = Scaling.learn(sample.source.x)
    inputs, folds, weights, sources = _pool(scaling, [*parts, (sample.target, target_folds)])
    sides = slice(sources), slice(sources, None)
    is_target = (np.arange(len(inputs)) >= sources).astype(np.float32)

    head, architecture, schedule, half_batch = _recipe(
        settings, scaling, members, sources, len(inputs) - sources
    )
    drawn = [batches(folds[side], members, weights[side], half_batch, rng) for side in sides]
    # With nothing held out, the training rows serve to record the loss.
    watched = folds * 0 if is_separate else folds
    held = [validation_rows(watched[side], members, weights[side], 1_000, rng) for side in sides]
    validation = Validation(
        np.hstack([held[0].rows, held[1].rows + sources]),
        np.hstack([side.weights for side in held]) / 2,
    )
    run = train(
        initial_stack(architecture, inputs, rng, gain=1.0 if is_paper else 0.3),
        head,
        schedule,
        inputs,
        is_target,
        (np.hstack([first, second + sources]) for first, second in zip(*drawn, strict=True)),
        validation,
        device=settings.device,
        progress=progress,
    )
    slope = _calibrated_slope(run, is_target[validation.rows], validation)
    if is_paper:  # its ratio stands as trained, unless there is no shift and it is all noise
        slope = float(slope > 0)
    model = RatioModel(scaling, run.stack, head, slope)
    if slope and not is_paper:
        model = _balanced(model, sample.source, source_folds, sample.target, target_folds)
    return RatioFit(
        model,
        model.log_ratio(sample.source.x, source_folds),
        model.log_ratio(sample.target.x, None if is_separate else target_folds),
        run.steps,
        run.losses,
    )


def _recipe(
    settings: Settings, scaling: Scaling, members: int, sources: int, targets: int
) -> tuple[RatioHead, Architecture, Schedule, int]:
    """The head, the network, its schedule, and the rows from each side in a batch."""
    control, cap = settings.control, ratio_cap(settings, sources) or RatioHead.cap
    shape = Architecture(members, 16, 2, 1, scaling.dense, scaling.continuous, scaling.levels)
    if settings.method == "paper":
        loss = control.ratio_loss or "least_squares"
        return (
            RatioHead(loss, "identity" if loss == "least_squares" else "exp", cap),
            replace(shape, width=control.ratio_width or 100, activation="relu", gated=False),
            Schedule(
                control.ratio_steps or 1_000,
                "adam",
                1e-4,
                shape="constant",
                checks=10,
                keep_last=True,
            ),
            min(max(sources, targets), 1_000),
        )
    # No basis: a smooth ratio is all that a smooth quantile function needs, and it costs less
    # of the sample than one that tells the two sides apart by their finest detail.
    steps = control.ratio_steps or int(np.clip(5 * np.sqrt(min(sources, targets)), 120, 1_000))
    return (
        RatioHead(control.ratio_loss or "logistic", "exp", cap),
        replace(shape, width=control.ratio_width or shape.width, skip=True),
        Schedule(steps, "adam", 0.03, weight_decay=0.1, averaging=0.1, checks=15),
        96,
    )


def ratio_cap(settings: Settings, rows: int) -> float | None:
    """The paper's log m, or else the root of n, which keeps importance sampling consistent
    with finite variance (Ionides, 2008)."""
    if settings.truncate != "auto":
        return settings.truncate
    return float(np.log(max(rows, 8)) if settings.method == "paper" else np.sqrt(rows))


def _balanced(
    model: RatioModel, source: Population, folds: Ints, target: Population, target_folds: Ints
) -> RatioModel:
    def side(population: Population, folds: Ints) -> Side:
        rows = thinned(len(population), _MOST_ROWS // 2)
        x = population.x[rows]
        found = model.moments(model.scaling.apply(x))
        return Side(found, model.log_ratio(x, folds[rows]), population.weights[rows])

    may_shrink = covers_every_input(model.scaling.dense, model.scaling.levels)
    share, tilt, offset = balance(side(source, folds), side(target, target_folds), may_shrink)
    return replace(model, slope=share * model.slope, tilt=tilt, offset=offset)


def _clusters(population: Population, members: int) -> Ints | None:
    clusters = population.clusters
    return clusters if clusters is not None and clusters.max() >= members else None


def _pool(
    scaling: Scaling, parts: list[tuple[Population, Ints]]
) -> tuple[Inputs, Ints, Floats, int]:
    """The parts' inputs, folds and weights end to end, and the row at which the last one starts."""
    kept = [(population, folds, thinned(len(folds), _MOST_ROWS)) for population, folds in parts]
    inputs = scaling.apply(*(population.x[rows] for population, _, rows in kept))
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
