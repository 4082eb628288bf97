"""The one training loop, for quantile and ratio networks under any recipe."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pycqr.common.arrays import Floats, Ints
from pycqr.common.progress import Progress
from pycqr.nets.heads import make_head
from pycqr.nets.network import Network
from pycqr.nets.optimiser import Optimiser
from pycqr.nets.runtime import indices, tensor, tensor_mode
from pycqr.nets.specs import Head, Inputs, Run, Schedule, Stack, Validation

_WARM_UP = 10
_DECAY_SHARE = 0.7
_PLATEAU = 5


class Rows:
    """The data on the device. Rows are fetched as (members, columns, rows)."""

    def __init__(self, inputs: Inputs, y: Floats, device: str) -> None:
        self.dense, self.y = tensor(inputs.dense, device), tensor(y, device)
        self.codes = torch.from_numpy(inputs.codes).to(device)

    def fetch(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        dense = self.dense.index_select(0, rows.view(-1)).unflatten(0, rows.shape).mT
        codes = self.codes[rows].mT.long() if self.codes.shape[1] else self.codes
        return dense, codes, _take(self.y, rows).unsqueeze(1)


def train(
    stack: Stack,
    head: Head,
    schedule: Schedule,
    inputs: Inputs,
    y: Floats,
    batches: Iterator[Ints],
    validation: Validation,
    *,
    device: str,
    progress: Progress,
    row_weights: Floats | None = None,
) -> Run:
    """Train from `stack` and return the checkpoint of least held-out loss.

    Each batch holds row numbers, members by rows. `row_weights` multiply the rows' losses.
    """
    with tensor_mode(device), progress.task(schedule.steps) as advance:
        network = Network(stack, device)
        objective = make_head(head, stack.architecture.members, device)
        optimiser = Optimiser(stack, schedule, device)
        parameters, gradients = optimiser.views(optimiser.flat), optimiser.views(optimiser.gradient)
        average = optimiser.flat.clone() if schedule.averaging else optimiser.flat
        data = Rows(inputs, y, device)
        multipliers = None if row_weights is None else tensor(row_weights, device)
        held_dense, held_codes, held_y = data.fetch(indices(validation.rows, device))
        held_weights = tensor(validation.weights, "cpu")

        checks = np.unique(np.linspace(0, schedule.steps, schedule.checks + 1).round().astype(int))
        losses: list[float] = []
        step, best, gained, halvings = 0, 0, 0, 0
        for check, until in enumerate(checks):
            advance(int(until) - step)
            while step < until:
                step += 1
                rows = indices(next(batches), device)
                dense, codes, response = data.fetch(rows)
                outputs, tape = network.forward(parameters, dense, codes)
                d_outputs = objective.gradient(outputs, response)
                if multipliers is not None:
                    d_outputs.mul_(_take(multipliers, rows).unsqueeze(1))
                if schedule.optimiser == "sgd":  # the others ignore the gradient's scale
                    d_outputs.div_(rows.shape[1] * max(head.outputs - 1, 1))
                network.backward(parameters, gradients, tape, d_outputs)
                optimiser.step(step, _pace(schedule, step, halvings))
                if schedule.averaging:
                    average.lerp_(optimiser.flat, 1 / (1 + schedule.averaging * (step - 1)))
            outputs, _ = network.forward(optimiser.views(average), held_dense, held_codes)
            values = objective.values(outputs)
            # Summed on the CPU, as not every device has double precision.
            losses.append(
                float((objective.losses(values, held_y).cpu().double() * held_weights).sum())
            )
            if not np.isfinite(losses[-1]):
                break
            if schedule.keep_last or check == 0 or losses[-1] < losses[best]:
                best, kept, validated = check, average.clone(), values
            elif (check - best) % _PLATEAU == 0:
                halvings += 1
            if schedule.keep_last or losses[-1] < losses[gained] * (1 - schedule.tolerance):
                gained = check
            elif check - gained >= schedule.patience:
                break
        arrays = {name: part.cpu().numpy().copy() for name, part in optimiser.views(kept).items()}
        trained = replace(stack, parameters=arrays)
        steps = checks[: len(losses)]
        return Run(trained, steps, np.array(losses), schedule.steps, validated.cpu().numpy())


def _take(values: Tensor, rows: Tensor) -> Tensor:
    return values.index_select(0, rows.view(-1)).view(rows.shape)  # Apple's GPUs lack `take`


def _pace(schedule: Schedule, step: int, halvings: int) -> float:
    if schedule.shape == "decay":
        remaining = (schedule.steps - step + 1) / (_DECAY_SHARE * schedule.steps)
        return min(step / _WARM_UP, 1, remaining)
    return 0.5**halvings if schedule.shape == "plateau" else 1
