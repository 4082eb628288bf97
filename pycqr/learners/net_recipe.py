"""The default stage 2: which networks are trained, for how long, and how they are blended."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycqr.common.arrays import Floats, effective_size
from pycqr.common.progress import Progress
from pycqr.common.settings import Control
from pycqr.inference.curves import with_grid
from pycqr.learners.ensemble import Ensemble, stretch
from pycqr.learners.protocol import Training, TrainingLog
from pycqr.learners.trainer import Trainer
from pycqr.nets.evaluation import importance
from pycqr.nets.specs import QuantileHead, Run, Schedule
from pycqr.ratio.weights import tempered

_TEMPERS = (0.5, 1.0)


@dataclass(frozen=True)
class Family:
    """Networks that suit one kind of truth."""

    name: str
    options: dict[str, Any]
    gain: float
    hidden_rate: float  # as a multiple of Adam's


# Learned steps follow jumps and level off beyond the data. Learned waves with a linear path
# follow smooth trends and carry them on.
STEPS = Family("steps", {"basis": "steps", "basis_size": 5}, gain=0.6, hidden_rate=1.5)
WAVES = Family("waves", {"basis": "waves", "basis_size": 3, "skip": True}, 0.3, hidden_rate=1.0)
FAMILIES = (STEPS, WAVES)


@dataclass(frozen=True)
class Plan:
    """The size of the networks and of their training, for a sample of some size."""

    width: int
    depth: int
    steps: int
    batch: int
    long_steps: int  # for the better family, if it is still gaining
    long_batch: int
    rate: float
    weight_decay: float

    @classmethod
    def choose(cls, rows: int, inputs: int, control: Control) -> "Plan":
        """Rows seen in training grow more slowly than the sample, and decay fades as it grows."""
        is_small = rows <= 2_500
        # With three inputs or fewer, a higher learning rate converges in fewer steps.
        is_narrow = is_small and inputs <= 3
        steps = 400 if is_narrow else int(np.clip(12 * np.sqrt(rows), 400, 600))
        long_steps = int(min(8 * np.sqrt(rows), 1_700 * (rows / 20_000) ** 0.3))
        return cls(
            width=16 if is_narrow else 32 if rows <= 2_000_000 else 64,
            depth=2 if rows <= 200_000 else 3,
            steps=control.steps or steps,
            batch=128 if rows <= 50_000 else 256,
            long_steps=0 if is_small or control.steps else long_steps,
            long_batch=int(np.clip(64 * round((rows / 1_000) ** 0.3 + 0.5), 192, 1_024)),
            rate=control.learning_rate or (0.03 if is_narrow else 0.02),
            weight_decay=0.1 * min(1.0, np.sqrt(4_000 / rows)),
        )

    def schedule(self, family: Family, steps: int, pace: float = 1.0) -> Schedule:
        rate = pace * self.rate
        return Schedule(
            steps, "muon", rate, rate * family.hidden_rate, self.weight_decay, averaging=0.1
        )


def train_networks(training: Training, progress: Progress) -> tuple[Ensemble, TrainingLog]:
    """Train both families, give the better one longer if it gains, blend, then try the weights."""
    source, settings, ratio = training.source, training.settings, training.ratio.capped()
    rows, design = len(source), source.weights
    temper = 0.0 if settings.temper == "auto" else settings.temper
    head = QuantileHead(with_grid(settings.taus))
    # Under "auto" this is the unweighted fit until the weights have shown a clear gain.
    sampling = tempered(ratio, temper, design)
    trainer = Trainer(source, settings, head, training.folds, training.members, sampling, progress)
    inputs = trainer.scaling.dense + sum(trainer.scaling.factor_sizes)
    plan = Plan.choose(rows, inputs, settings.control)

    runs: list[Run] = []
    relevance = None
    for family in FAMILIES:
        stack = trainer.start(plan.width, plan.depth, family.gain, relevance, **family.options)
        schedule = plan.schedule(family, plan.steps)
        runs.append(trainer.run(family.name, stack, schedule, plan.batch, sampling))
        relevance = _relevance(trainer, runs[0]) if relevance is None else relevance

    best, batch = int(np.argmin([run.loss for run in runs])), plan.batch
    if plan.long_steps and _is_gaining(runs[best], rows):
        family, batch = FAMILIES[best], plan.long_batch
        schedule = replace(plan.schedule(family, plan.long_steps), patience=8)
        runs[best] = trainer.run(
            f"{family.name}, longer", runs[best].stack, schedule, batch, sampling
        )
    longest = runs[best]

    shares = _best_shares(trainer, runs)
    kept = np.flatnonzero(shares)
    families, runs, shares = [FAMILIES[k] for k in kept], [runs[k] for k in kept], shares[kept]

    if settings.temper == "auto" and ratio is not None and effective_size(ratio) < 0.9 * rows:
        risk = ratio[trainer.validation.rows.ravel()] * trainer.validation.weights.ravel()
        for power in _TEMPERS:
            sampling, branches = tempered(ratio, power, design), []
            for family, run in zip(families, runs, strict=True):
                steps = max(run.best_step // 7, min(40, plan.steps))
                schedule = replace(
                    plan.schedule(family, steps, pace=0.25), checks=2, keep_last=True
                )
                name = f"{family.name}, temper {power:g}"
                branches.append(trainer.run(name, run.stack, schedule, batch, sampling))
            before, after = (
                trainer.row_losses(trainer.held_out(x, shares)) for x in (runs, branches)
            )
            if not _is_clear_gain(before - after, risk):
                break
            runs, temper = branches, power

    spread = _best_spread(trainer, trainer.held_out(runs, shares))
    return trainer.result(runs, shares, spread, temper, longest)


def _is_gaining(run: Run, rows: int) -> bool:
    """The more rows, the smaller the gain that is worth having."""
    halfway = run.losses[len(run.losses) // 2]
    return run.best_step >= 0.8 * run.planned and halfway - run.loss > 60 / rows * run.loss


def _relevance(trainer: Trainer, run: Run) -> Floats:
    """Turn down the inputs that did not clearly help the first network on held-out rows."""
    evidence = importance(run.stack, trainer.head, trainer.inputs, trainer.y, trainer.validation)
    evidence = np.maximum(np.nan_to_num(evidence), 1e-3)
    halfway = min(2.5, float(evidence.max()) / 2)
    return np.maximum(evidence**4 / (evidence**4 + halfway**4), 0.02)


def _best_shares(trainer: Trainer, runs: list[Run]) -> Floats:
    first = np.linspace(0, 1, 7)
    shares = np.column_stack([first, 1 - first])
    return shares[np.nanargmin([trainer.loss(trainer.held_out(runs, x)) for x in shares])]


def _best_spread(trainer: Trainer, quantiles: Floats) -> float:
    """Part of the stretch that single members need, since their mean errs less than each."""
    factors = np.exp(np.linspace(-0.2, 0.8, 21))
    losses = [trainer.loss(stretch(quantiles, trainer.head.middle, float(x))) for x in factors]
    return float(factors[np.argmin(losses)] ** 0.6)


def _is_clear_gain(gains: Floats, weights: Floats) -> bool:
    mean = np.average(gains, weights=weights)
    return bool(mean > 1.5 * np.linalg.norm(weights * (gains - mean)) / weights.sum())
