"""Train the two families of networks, the second in the light of the first."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.models.closed_form import ClosedForm
from pycqr.models.ensemble import Ensemble
from pycqr.models.plan import STEPS, WAVES, Family, Plan
from pycqr.models.trainer import Trainer
from pycqr.nets.initial import refined
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import History, Run, Schedule
from pycqr.response.latent_scale import ResponseMap

_LONG_KNOTS, _LONG_SHARPNESS = 12, 10.0  # steps added to each input before a longer run

# The closed form's held-out loss over the first family's, under which the second starts from it.
# From one that is merely as good, networks keep its errors in thin regions and irrelevant inputs.
_GOOD_START = 0.65
_ROWS_OF_OPTIMISM = 50  # over the rows: the share by which choosing its penalties flatters it
# In a large sample, the second family is given up if its loss is this many times the first's at the
# same check, after the first few. That costs under 1% on any benchmark task.
_BEHIND, _HEAD_START = 1.06, 4


def train_families(
    prepare: Callable[..., Trainer],
    scales: Sequence[tuple[Scaling, ResponseMap]],
    closed_form: ClosedForm | None,
    plan: Plan,
    weights: Floats,
) -> tuple[dict[str, Ensemble], list[History], Run]:
    """Steps, waves, and the better of them for longer if it gains. The run is that family's.

    `scales` are those of each family. The closed form is on the first.
    """
    first = prepare(*scales[0])
    runs = {STEPS.name: _run(first, STEPS, plan, plan.schedule(STEPS, plan.steps), weights, None)}
    relevance, second = _relevance(first, runs[STEPS.name]), first
    if (
        closed_form
        and handicapped(first.loss_of(closed_form), len(weights))
        <= _GOOD_START * runs[STEPS.name].loss
    ):
        second = prepare(*scales[0], purpose="waves", closed_form=closed_form)
    elif scales[1] is not scales[0]:
        second = prepare(*scales[1], purpose="waves")
    schedule = plan.schedule(WAVES, plan.steps)
    if plan.long_steps and second is first:
        limits = _BEHIND * np.minimum.accumulate(runs[STEPS.name].losses)
        limits[:_HEAD_START] = np.inf
        schedule = replace(schedule, to_beat=tuple(limits))
    runs[WAVES.name] = _run(second, WAVES, plan, schedule, weights, relevance)

    trainers = {STEPS.name: first, WAVES.name: second}
    family = min(STEPS, WAVES, key=lambda x: runs[x.name].loss * trainers[x.name].unit)
    trainer, run = trainers[family.name], runs[family.name]
    if plan.long_steps and _is_gaining(run, len(weights)):
        stack = refined(run.stack, trainer.inputs, _LONG_KNOTS, _LONG_SHARPNESS, trainer.rng)
        schedule = plan.schedule(family, plan.long_steps)
        schedule = replace(schedule, patience=8, tolerance=0.0, apart=plan.apart)
        runs[family.name] = trainer.run(
            f"{family.name}, longer", stack, schedule, plan.long_batch, weights
        )
    networks = {name: trainers[name].calibrated(x) for name, x in runs.items()}
    return (
        networks,
        first.histories + (second.histories if second is not first else []),
        runs[family.name],
    )


def handicapped(loss: float, rows: int) -> float:
    """The closed form's held-out loss, as it compares with that of networks."""
    return loss * (1 + _ROWS_OF_OPTIMISM / rows)


def _run(
    trainer: Trainer,
    family: Family,
    plan: Plan,
    schedule: Schedule,
    weights: Floats,
    relevance: Floats | None,
) -> Run:
    size = plan.basis_sizes[family.name]
    stack = trainer.start(
        plan.width, plan.depth, family.gain, relevance, basis_size=size, **family.options
    )
    return trainer.run(family.name, stack, schedule, plan.batch, weights)


def _is_gaining(run: Run, rows: int) -> bool:
    """The more rows, the smaller the gain that is worth having."""
    halfway = run.losses[len(run.losses) // 2]
    return run.best_step >= 0.8 * run.planned and halfway - run.loss > 60 / rows * run.loss


def _relevance(trainer: Trainer, run: Run) -> Floats:
    """Turn down the inputs that did not clearly help the first network on held-out rows.

    With many irrelevant inputs, this halves the error.
    """
    from pycqr.nets.evaluation import importance

    evidence = importance(run.stack, trainer.head, trainer.inputs, trainer.y, trainer.validation)
    evidence = np.maximum(np.nan_to_num(evidence), 1e-3)
    halfway = min(2.5, float(evidence.max()) / 2)
    return np.maximum(evidence**4 / (evidence**4 + halfway**4), 0.02)
