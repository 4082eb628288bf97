"""Stage 2: which networks are trained, for how long, and how they are weighted and blended."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from pycqr.arrays import Floats, Ints, effective_size, pinball
from pycqr.estimation.curves import with_grid
from pycqr.estimation.folds import assign_folds, batches, validation_rows
from pycqr.estimation.quantile_net import History, NetFit, NetModel, stretch
from pycqr.estimation.response import ResponseMap
from pycqr.estimation.sample import Sample
from pycqr.estimation.scaling import Scaling
from pycqr.estimation.settings import Settings
from pycqr.estimation.weights import tempered
from pycqr.nets.evaluation import importance
from pycqr.nets.initial import initial_stack
from pycqr.nets.specs import Architecture, QuantileHead, Run, Schedule, Stack
from pycqr.nets.training import train
from pycqr.progress import Progress

_RATE = 0.02
_TEMPERS = (0.5, 1.0)


@dataclass(frozen=True)
class Family:
    """Networks that suit one kind of truth."""

    options: dict
    gain: float
    hidden_rate: float  # as a multiple of Adam's


# Learned steps follow jumps and level off beyond the data. Learned waves with a linear path
# follow smooth trends and carry them on.
STEPS = Family({"basis": "steps", "basis_size": 5}, gain=0.6, hidden_rate=1.5)
WAVES = Family({"basis": "waves", "basis_size": 3, "skip": True}, gain=0.3, hidden_rate=1.0)


class Trainer:
    """One sample, prepared once for the several runs of a fit."""

    def __init__(
        self,
        sample: Sample,
        settings: Settings,
        head: QuantileHead,
        folds: Ints,
        members: int,
        validation_weights: Floats,
        progress: Progress,
    ) -> None:
        self.settings, self.head, self.progress = settings, head, progress
        self.folds, self.members, self.rng = folds, members, settings.rng("quantiles")
        self.scaling = Scaling.learn(sample.source.x)
        self.mapping = ResponseMap.learn(sample.y)
        self.inputs = self.scaling.apply(sample.source.x)
        self.y = self.mapping.latent(sample.y, self.rng).astype(np.float32)
        most = 1_200 if len(folds) <= 50_000 else 5_000
        self.validation = validation_rows(folds, members, validation_weights, most, self.rng)
        self.histories: list[History] = []

    def start(
        self,
        width: int,
        depth: int,
        gain: float,
        relevance: Floats | None = None,
        **options: object,
    ) -> Stack:
        scaling, control = self.scaling, self.settings.control
        shape = Architecture(
            self.members,
            control.width or width,
            control.depth or depth,
            self.head.outputs,
            scaling.dense,
            scaling.continuous,
            scaling.levels,
            **options,  # type: ignore[arg-type]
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
        )
        self.histories.append(History(name, run.steps, run.losses))
        return run

    def held_out(self, runs: list[Run], shares: Floats) -> Floats:
        """The blend's quantiles on the validation rows, one row after another."""
        blend = np.tensordot(shares.astype(np.float32), [run.validated for run in runs], 1)
        return blend.transpose(0, 2, 1).reshape(-1, blend.shape[1])

    def row_losses(self, quantiles: Floats) -> Floats:
        # Clipped so that a gross outlier cannot round the differences away.
        y = self.y[self.validation.rows.ravel(), None].clip(-100, 100)
        return pinball(y - quantiles, self.head.levels.astype(np.float32)).mean(axis=1)

    def loss(self, quantiles: Floats) -> float:
        return float((self.row_losses(quantiles) * self.validation.weights.ravel()).sum())

    def result(self, runs: list[Run], shares: Floats, spread: float, temper: float) -> NetFit:
        stacks = tuple(run.stack for run in runs)
        model = NetModel(self.scaling, self.mapping, self.head, stacks, shares, spread)
        return NetFit(model, temper, tuple(self.histories))


def fit_net(sample: Sample, ratio: Floats | None, settings: Settings, progress: Progress) -> NetFit:
    """Train both families, give the better one longer if it gains, blend, then try the weights."""
    rows, control, design = len(sample.y), settings.control, sample.source.weights
    chooses = settings.temper == "auto"
    temper = 0.0 if settings.temper == "auto" else settings.temper
    # Half-tempered weights judge nearly as well as full ones, and with far less noise.
    judging = tempered(ratio, max(temper, 0.5), design)
    head = QuantileHead(with_grid(settings.levels))
    members = int(sample.folds.max()) + 1
    trainer = Trainer(sample, settings, head, sample.folds, members, judging, progress)
    del judging
    is_even = sample.source.design_weights is None and (ratio is None or not temper)
    sampling = None if is_even else tempered(ratio, temper, design)
    rate = control.learning_rate or _RATE
    width = 32 if rows <= 50_000 else 64

    def schedule(family: Family, steps: int, pace: float = 1.0, **options: int) -> Schedule:
        rates = pace * rate, pace * rate * family.hidden_rate
        return Schedule(steps, "muon", *rates, weight_decay=0.1, averaging=0.1, **options)  # type: ignore[arg-type]

    steps = control.steps or int(np.clip(14 * np.sqrt(rows), 400, 600))
    batch = 128 if rows <= 50_000 else 256
    families, runs, relevance = [STEPS, WAVES], [], None
    for family in families:
        stack = trainer.start(width, 2, family.gain, relevance, **family.options)
        runs.append(
            trainer.run(family.options["basis"], stack, schedule(family, steps), batch, sampling)
        )
        if relevance is None:
            relevance = _relevance(trainer, runs[0])

    best = int(np.argmin([run.loss for run in runs]))
    last = runs[best]
    if control.steps is None and _still_gaining(last, rows):
        steps, batch = _long_run(rows)
        name = f"{families[best].options['basis']}, longer"
        last = trainer.run(
            name, last.stack, schedule(families[best], steps, patience=8), batch, sampling
        )
        runs[best] = last

    shares = _best_shares(trainer, runs)
    kept = np.flatnonzero(shares)
    families, runs, shares = [families[k] for k in kept], [runs[k] for k in kept], shares[kept]

    if chooses and ratio is not None and effective_size(ratio) < 0.9 * rows:
        risk = ratio[trainer.validation.rows.ravel()] ** 0.5 * trainer.validation.weights.ravel()
        for power in _TEMPERS:
            sampling = tempered(ratio, power, design)
            branches = [
                trainer.run(
                    f"{family.options['basis']}, temper {power:g}",
                    run.stack,
                    schedule(family, max(run.best_step // 6, min(40, steps)), 0.25, checks=2),
                    batch,
                    sampling,
                )
                for family, run in zip(families, runs, strict=True)
            ]
            before, after = (
                trainer.row_losses(trainer.held_out(x, shares)) for x in (runs, branches)
            )
            if not _is_clear_gain(before - after, risk):
                break
            runs, temper = branches, power

    fit = trainer.result(
        runs, shares, _best_spread(trainer, trainer.held_out(runs, shares)), temper
    )
    return replace(fit, unsettled=_unsettled(last))


def fit_paper(
    sample: Sample, ratio: Floats | None, settings: Settings, progress: Progress, cross_fit: bool
) -> NetFit:
    """The published recipe: one network at the requested levels, with a tenth held out.

    With `cross_fit` it is trained on each fold and over the whole grid, for inference.
    """
    rows, control = len(sample.y), settings.control
    levels, folds, members = with_grid(settings.levels), sample.folds, int(sample.folds.max()) + 1
    if not cross_fit:
        levels, members = settings.levels, 1
        folds = assign_folds(rows, 10, sample.source.clusters, settings.rng("paper"))
    assert settings.temper != "auto"
    weights = tempered(ratio, settings.temper, sample.source.weights)
    head = QuantileHead(levels, shared=0.0, own=1.0, link="softplus", smoothing=0.0)
    trainer = Trainer(sample, settings, head, folds, members, weights, progress)
    batch, epochs = int(np.clip(round(rows / 100), 20, 100)), 100
    steps = control.steps or epochs * int(np.ceil(np.sum(folds != 0) / batch))
    rate = control.learning_rate or 0.1
    schedule = Schedule(steps, "sgd", rate, shape="plateau", checks=epochs, patience=epochs)
    stack = trainer.start(16, 3, 1.0, activation="relu", gated=False)
    run = trainer.run("paper", stack, schedule, batch, row_weights=weights)
    return replace(
        trainer.result([run], np.ones(1), 1.0, settings.temper), unsettled=_unsettled(run)
    )


def _long_run(rows: int) -> tuple[int, int]:
    """Steps and batch size. Their product grows more slowly than the rows."""
    steps = min(12 * np.sqrt(rows), 1_700 * (rows / 20_000) ** 0.3)
    return int(steps), 256 if rows <= 50_000 else 512 if rows <= 2_000_000 else 1_024


def _still_gaining(run: Run, rows: int) -> bool:
    return rows > 2_500 and run.best_step >= 0.8 * run.planned


def _relevance(trainer: Trainer, run: Run) -> Floats:
    """Turn down the inputs that did not clearly help the first network on held-out rows."""
    evidence = importance(run.stack, trainer.head, trainer.inputs, trainer.y, trainer.validation)
    evidence = np.maximum(np.nan_to_num(evidence), 1e-3)
    halfway = min(2.5, evidence.max() / 2)
    return np.maximum(evidence**4 / (evidence**4 + halfway**4), 0.02)


def _best_shares(trainer: Trainer, runs: list[Run]) -> Floats:
    parts = 6
    candidates = [x for x in product(range(parts + 1), repeat=len(runs)) if sum(x) == parts]
    shares = np.array(candidates) / parts
    return shares[np.nanargmin([trainer.loss(trainer.held_out(runs, x)) for x in shares])]


def _best_spread(trainer: Trainer, quantiles: Floats) -> float:
    """Part of the stretch that single members need, since their mean errs less than each."""
    factors = np.exp(np.linspace(-0.2, 0.8, 21))
    losses = [trainer.loss(stretch(quantiles, trainer.head.middle, float(x))) for x in factors]
    return float(factors[np.argmin(losses)] ** 0.6)


def _is_clear_gain(gains: Floats, weights: Floats) -> bool:
    mean = np.average(gains, weights=weights)
    return bool(mean > 1.5 * np.linalg.norm(weights * (gains - mean)) / weights.sum())


def _unsettled(run: Run) -> str:
    if not np.isfinite(run.losses[-1]) or run.losses[-1] > 3 * run.losses[0]:
        return (
            "Training diverged, so the best earlier checkpoint was kept. "
            "Lower Control(learning_rate=) or `truncate`."
        )
    halfway = run.losses[len(run.losses) // 2]
    if run.best_step == run.planned and (run.loss < 0.85 * halfway or run.planned < 50):
        return (
            f"The held-out loss was still falling after {run.planned:,} steps. "
            f"Try control=Control(steps={max(4 * run.planned, 400)})."
        )
    return ""
