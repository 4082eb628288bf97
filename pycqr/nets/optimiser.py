"""Muon, Adam and SGD on one flat buffer, so that a step is a handful of operations."""

import numpy as np
import torch
from torch import Tensor

from pycqr.nets.network import Tensors
from pycqr.nets.runtime import tensor
from pycqr.nets.specs import Schedule, Stack

_MOMENTUM = 0.9
_PADDED_UP_TO = 48
# The quintic Newton-Schulz iteration of Jordan et al. (2024), "Muon".
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315


class Optimiser:
    def __init__(self, stack: Stack, schedule: Schedule, device: str) -> None:
        self.kind = schedule.optimiser
        # Our own Adam forgets sooner, and leaves its momentum uncorrected as a warm-up.
        self.memory = 0.999 if self.kind == "standard adam" else 0.99
        depth = stack.architecture.depth
        hidden = [f"weight{layer}" for layer in range(depth)] if self.kind == "muon" else []
        names = [*hidden, *sorted(stack.parameters.keys() - hidden)]
        self.shapes = {name: stack.parameters[name].shape for name in names}
        self.flat = tensor(np.concatenate([stack.parameters[x].ravel() for x in names]), device)
        self.gradient = torch.zeros_like(self.flat)
        self.momentum = torch.zeros_like(self.flat)
        self.update = torch.zeros_like(self.flat)
        self.rates = torch.full_like(self.flat, schedule.rate)
        self.decays = torch.zeros_like(self.flat)
        for name, decay in self.views(self.decays).items():
            if name.startswith(("weight", "gate", "table")):
                decay.fill_(schedule.weight_decay)
        if self.kind == "muon":
            self._set_rates(schedule, stack, hidden)
        self.matrices = [self.views(self.update)[name] for name in hidden]
        self.padded, self.slots = _shared_buffer(self.matrices)
        rest = slice(sum(matrix.numel() for matrix in self.matrices), None)
        self.adam = self.gradient[rest], self.momentum[rest], self.update[rest]
        self.squares = torch.zeros_like(self.flat[rest])

    def _set_rates(self, schedule: Schedule, stack: Stack, hidden: list[str]) -> None:
        rates, shape = self.views(self.rates), stack.architecture
        for name in hidden:
            rates[name].fill_(schedule.hidden_rate)
        rates[f"weight{shape.depth}"].mul_(32 / shape.width)
        # These act on a log scale and have far to go: a step's steepness, and the noise's
        # overall size and shape.
        rates[f"bias{shape.depth}"][:, 1:2].mul_(2.5)
        rates[f"bias{shape.depth}"][:, 2:].mul_(10)
        if "log_slope" in rates:
            rates["log_slope"].mul_(3)

    def views(self, buffer: Tensor) -> Tensors:
        parts = buffer.split([int(np.prod(shape)) for shape in self.shapes.values()])
        return {x: part.view(self.shapes[x]) for x, part in zip(self.shapes, parts, strict=True)}

    def step(self, number: int, pace: float) -> None:
        """Take step `number`, counted from one, at `pace` times the rates."""
        self.momentum.lerp_(self.gradient, 1 - _MOMENTUM)
        if self.kind in ("muon", "sgd"):
            torch.lerp(self.gradient, self.momentum, _MOMENTUM, out=self.update)  # Nesterov's
        if self.kind == "sgd":
            pace /= 1 - _MOMENTUM  # by convention its momentum is a sum, not a mean
        else:
            gradient, momentum, update = self.adam
            self.squares.lerp_(gradient.square(), 1 - self.memory)
            size = self.squares.div(1 - self.memory**number).add_(1e-12).rsqrt_()
            if self.kind == "standard adam":
                pace /= 1 - _MOMENTUM**number
            torch.mul(momentum, size, out=update)
        self._orthogonalise_updates()
        self.update.addcmul_(self.flat, self.decays)
        self.flat.addcmul_(self.update, self.rates, value=-pace)

    def _orthogonalise_updates(self) -> None:
        if self.padded is None:
            for matrix in self.matrices:
                matrix.copy_(_orthogonalised(matrix))
            return
        for slot, matrix in zip(self.slots, self.matrices, strict=True):
            slot.copy_(matrix)
        self.padded.copy_(_orthogonalised(self.padded))
        for slot, matrix in zip(self.slots, self.matrices, strict=True):
            matrix.copy_(slot)


def _shared_buffer(matrices: list[Tensor]) -> tuple[Tensor | None, list[Tensor]]:
    """Small layers are padded with zeros and orthogonalised together, in half the calls."""
    if not matrices or (widest := max(x.shape[2] for x in matrices)) > _PADDED_UP_TO:
        return None, []
    members, rows, _ = matrices[0].shape
    padded = matrices[0].new_zeros((members * len(matrices), rows, widest))
    parts = zip(padded.split(members), matrices, strict=True)
    return padded, [part[:, :, : matrix.shape[2]] for part, matrix in parts]


def _orthogonalised(x: Tensor) -> Tensor:
    """Each matrix with its singular values brought near one."""
    square = torch.bmm(x, x.mT)
    # A tighter bound on the largest singular value than the usual one, so four passes do.
    bound = torch.linalg.vector_norm(square, dim=(1, 2), keepdim=True).add_(1e-12).rsqrt_()
    x, square = x * bound, square.mul_(bound.square())
    for iteration in range(4):
        if iteration:
            square = torch.bmm(x, x.mT)
        polynomial = torch.baddbmm(square, square, square, beta=_CUBIC, alpha=_QUINTIC)
        x = torch.baddbmm(x, polynomial, x, beta=_LINEAR)
    return x
