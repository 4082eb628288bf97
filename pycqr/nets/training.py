"""The one training loop, for quantile and ratio networks under any recipe."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from pycqr.common import workers
from pycqr.common.arrays import Floats, Ints, chunks
from pycqr.common.progress import Progress
from pycqr.nets.heads import Quantiles, make_head
from pycqr.nets.network import Network, Tensors
from pycqr.nets.optimiser import Optimiser
from pycqr.nets.runtime import indices, tensor, tensor_mode
from pycqr.nets.specs import Head, Inputs, Limits, Run, Schedule, Stack, Validation

_WARM_UP = 10
_DECAY_SHARE = 0.7
_PLATEAU = 5
# Every so many steps, censored rows count by their draws. Nothing else holds the quantiles that
# follow-up does not reach.
_STEPS_TO_DRAWS = 5


class Rows:
    """The data on the device. Rows are fetched as (members, columns, rows)."""

    def __init__(
        self,
        inputs: Inputs,
        y: Floats,
        device: str,
        weights: Floats | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.limits = limits and (limits.side, tensor(limits.values, device))
        self.weights = None if weights is None else tensor(weights, device)
        self.dense, self.y = tensor(inputs.dense, device), tensor(y, device)
        self.codes = torch.from_numpy(inputs.codes).to(device)

    def fetch(self, rows: Tensor, members: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
        dense = self.dense.index_select(0, rows.view(-1)).unflatten(0, rows.shape).mT
        codes = self.codes[rows].mT.long() if self.codes.shape[1] else self.codes
        return dense, codes, _of_members(self.y, rows, members)


class Team:
    """Some members with their optimiser. Teams meet only to check the held-out loss."""

    def __init__(
        self, stack: Stack, members: slice, head: Head, schedule: Schedule, device: str
    ) -> None:
        stack = stack[members]
        self.members, self.head, self.schedule, self.device = members, head, schedule, device
        self.network = Network(stack, device)
        self.objective = make_head(head, stack.architecture.members, device)
        self.optimiser = optimiser = Optimiser(stack, schedule, device)
        self.parameters, self.gradients = map(optimiser.views, (optimiser.flat, optimiser.gradient))
        self.average = optimiser.flat.clone() if schedule.averaging else optimiser.flat

    def step(self, data: Rows, batch: Ints, number: int, halvings: int) -> None:
        rows, schedule = indices(batch[self.members], self.device), self.schedule
        dense, codes, response = data.fetch(rows, self.members)
        outputs, tape = self.network.forward(self.parameters, dense, codes)
        if data.limits and number % _STEPS_TO_DRAWS:
            assert isinstance(self.objective, Quantiles)
            side, seen = data.limits[0], _of_members(data.limits[1], rows, self.members)
            is_event = seen.isnan()
            d_outputs = self.objective.gradient(
                outputs, response.where(is_event, seen), (side, is_event)
            )
        else:
            d_outputs = self.objective.gradient(outputs, response)
        if data.weights is not None:
            d_outputs.mul_(_take(data.weights, rows).unsqueeze(1))
        if schedule.optimiser == "sgd":  # the others ignore the gradient's scale
            d_outputs.div_(rows.shape[1] * max(self.head.outputs - 1, 1))
        self.network.backward(self.parameters, self.gradients, tape, d_outputs)
        self.optimiser.step(number, _pace(schedule, number, halvings))
        if schedule.averaging:
            self.average.lerp_(self.optimiser.flat, 1 / (1 + schedule.averaging * (number - 1)))

    def check(self, data: Rows, validation: Validation) -> tuple[float, Floats, Tensors]:
        """Its part of the held-out loss, its values there, and a copy of its parameters."""
        dense, codes, y = data.fetch(
            indices(validation.rows[self.members], self.device), self.members
        )
        parameters = self.optimiser.views(self.average.clone())
        values = self.objective.values(self.network.forward(parameters, dense, codes)[0])
        losses = self.objective.losses(values, y).cpu().numpy()
        loss = float((losses * validation.weights[self.members]).sum())
        return loss, values.cpu().numpy(), parameters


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
    limits: Limits | None = None,
    n_jobs: int | None = 1,
) -> Run:
    """Train from `stack` and return the checkpoint of least held-out loss.

    Each batch holds row numbers, members by rows. `row_weights` multiply the rows' losses. `y` may
    have a row for each member.
    """
    threads, count = workers.threads(n_jobs), stack.architecture.members
    size = 1 if schedule.apart and device == "cpu" else count
    with tensor_mode(device), progress.task(schedule.steps) as advance:
        teams = [Team(stack, part, head, schedule, device) for part in chunks(count, size)]
        data = Rows(inputs, y, device, row_weights, limits)

        def go_on(team: Team) -> tuple[float, Floats, Tensors]:
            with tensor_mode(device):
                for number, batch in enumerate(drawn, step + 1):
                    team.step(data, batch, number, halvings)
                return team.check(data, validation)

        checks = np.unique(np.linspace(0, schedule.steps, schedule.checks + 1).round().astype(int))
        losses: list[float] = []
        step, best, gained, halvings = 0, 0, 0, 0
        for check, until in enumerate(checks.tolist()):
            advance(until - step)
            drawn = list(islice(batches, until - step))
            parts, values, parameters = zip(*workers.each(go_on, teams, threads), strict=True)
            step = until
            losses.append(sum(parts))
            if not np.isfinite(losses[-1]):
                break
            if schedule.keep_last or check == 0 or losses[-1] < losses[best]:
                best, kept, validated = check, parameters, values
            elif (check - best) % _PLATEAU == 0:
                halvings += 1
            if schedule.keep_last or losses[-1] < losses[gained] * (1 - schedule.tolerance):
                gained = check
            elif check - gained >= schedule.patience:
                break
            if check < len(schedule.to_beat) and losses[best] > schedule.to_beat[check]:
                break
        arrays = {name: torch.cat([x[name] for x in kept]).cpu().numpy() for name in kept[0]}
        trained, steps = replace(stack, parameters=arrays), checks[: len(losses)]
        return Run(trained, steps, np.array(losses), schedule.steps, np.concatenate(validated))


def _of_members(values: Tensor, rows: Tensor, members: slice) -> Tensor:
    return (_take(values, rows) if values.ndim == 1 else values[members].gather(1, rows)).unsqueeze(
        1
    )


def _take(values: Tensor, rows: Tensor) -> Tensor:
    return values.index_select(0, rows.view(-1)).view(rows.shape)  # Apple's GPUs lack `take`


def _pace(schedule: Schedule, step: int, halvings: int) -> float:
    if schedule.shape == "decay":
        remaining = (schedule.steps - step + 1) / (_DECAY_SHARE * schedule.steps)
        return min(step / _WARM_UP, 1, remaining)
    return 0.5**halvings if schedule.shape == "plateau" else 1
