"""The stacked network's forward and backward passes.

Activations are laid out as (members, features, rows). The backward pass is written out because
at these sizes autograd's bookkeeping costs more than the arithmetic.
"""

from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from pycqr.nets.runtime import indices, tensor
from pycqr.nets.specs import ONE_HOT_UP_TO, Stack

Tensors = dict[str, Tensor]

_silu_backward = torch.ops.aten.silu_backward.default
_sigmoid_backward = torch.ops.aten.sigmoid_backward.default
_relu_backward = torch.ops.aten.threshold_backward.default


@dataclass
class Tape:
    """What the backward pass needs from the forward pass."""

    codes: Tensor
    layer_inputs: list[Tensor] = field(default_factory=list)
    sums: list[Tensor] = field(default_factory=list)
    saved: Tensors = field(default_factory=dict)


class Network:
    """The first layer reads dense columns, then one-hot or embedded factors, then the basis."""

    def __init__(self, stack: Stack, device: str) -> None:
        shape = self.shape = stack.architecture
        self.starts = [0, *accumulate(shape.spans)]
        self.direct = self.starts[-1]
        self.expands = shape.basis_size * shape.continuous > 0
        factor_starts = self.starts[shape.dense : -1]
        small = [j for j, size in enumerate(shape.factor_sizes) if size <= ONE_HOT_UP_TO]
        self.one_hot = indices(small, device)
        self.one_hot_starts = indices([factor_starts[j] for j in small], device)[:, None]
        self.embedded = {
            j: slice(start, self.starts[shape.dense + j + 1])
            for j, start in enumerate(factor_starts)
            if j not in small
        }
        self.member = indices(np.arange(shape.members), device)[:, None]
        # Each first-layer row answers to the gate of the input that it came from.
        source = np.r_[: self.direct, np.tile(np.arange(shape.continuous), shape.basis_size)]
        amplitude = np.repeat(stack.relevance, shape.spans)[source]
        amplitude[self.direct :] *= 2 if shape.basis == "steps" else 1
        self.source, self.amplitude = indices(source, device), tensor(amplitude, device)
        self.activate = torch.relu if shape.activation == "relu" else torch.nn.functional.silu

    def forward(self, p: Tensors, dense: Tensor, codes: Tensor) -> tuple[Tensor, Tape]:
        tape = Tape(codes)
        features = self.features(p, dense, tape)
        tape.saved["first"] = first = self.first_layer(p, tape)
        outputs = self.body(p, torch.baddbmm(p["bias0"], first, features), tape)
        if self.shape.skip:
            outputs[:, :1].baddbmm_(self.skip(p), features[:, : self.direct])
        return outputs, tape

    def features(self, p: Tensors, dense: Tensor, tape: Tape) -> Tensor:
        shape, (members, _, rows) = self.shape, dense.shape
        features = dense.new_empty((members, len(self.source), rows))
        features[:, : shape.dense] = dense
        if len(self.one_hot):
            features[:, shape.dense : self.direct] = 0
            features.scatter_(1, tape.codes[:, self.one_hot] + self.one_hot_starts, 1.0)
        for j, span in self.embedded.items():
            features[:, span] = p[f"table{j}"][self.member, tape.codes[:, j]].mT
        if self.expands:
            x = features[:, None, : shape.continuous]
            basis = features[:, self.direct :].unflatten(1, (shape.basis_size, shape.continuous))
            if shape.basis == "steps":
                tape.saved["slope"] = slope = p["log_slope"].exp()
                tape.saved["argument"] = argument = (x - p["knot"]).mul_(slope)
                tape.saved["step"] = step = argument.sigmoid()
                torch.sub(step, 0.5, out=basis)
            else:
                tape.saved["argument"] = argument = (x * p["frequency"]).add_(p["phase"])
                basis.copy_(argument.sin())
        tape.layer_inputs.append(features)
        return features

    def first_layer(self, p: Tensors, tape: Tape) -> Tensor:
        if not self.shape.gated:
            return p["weight0"]
        tape.saved["gate"] = gate = p["gate"].index_select(2, self.source).mul_(self.amplitude)
        return p["weight0"] * gate

    def skip(self, p: Tensors) -> Tensor:
        return p["skip"] * self.amplitude[: self.direct]

    def body(self, p: Tensors, sums: Tensor, tape: Tape) -> Tensor:
        for layer in range(1, self.shape.depth + 1):
            hidden = self.activate(sums)
            tape.sums.append(sums)
            tape.layer_inputs.append(hidden)
            sums = torch.baddbmm(p[f"bias{layer}"], p[f"weight{layer}"], hidden)
        return sums

    def backward(self, p: Tensors, gradient: Tensors, tape: Tape, d_outputs: Tensor) -> None:
        """Write the gradient of every parameter, given that of the outputs."""
        shape, d_sums = self.shape, d_outputs
        for layer in range(shape.depth, -1, -1):
            torch.bmm(d_sums, tape.layer_inputs[layer].mT, out=gradient[f"weight{layer}"])
            torch.sum(d_sums, 2, True, out=gradient[f"bias{layer}"])
            if layer:
                d_hidden = torch.bmm(p[f"weight{layer}"].mT, d_sums)
                if shape.activation == "relu":
                    d_sums = _relu_backward(d_hidden, tape.sums[layer - 1], 0)
                else:
                    d_sums = _silu_backward(d_hidden, tape.sums[layer - 1])
        if shape.gated:
            d_gate = (gradient["weight0"] * p["weight0"]).sum(1, True).mul_(self.amplitude)
            d_basis = d_gate[:, :, self.direct :].unflatten(2, (shape.basis_size, shape.continuous))
            gradient["gate"].copy_(d_gate[:, :, : self.direct])
            gradient["gate"][:, :, : shape.continuous] += d_basis.sum(2)
            gradient["weight0"].mul_(tape.saved["gate"])
        features, first = tape.layer_inputs[0], tape.saved["first"]
        if shape.skip:
            d_skip = torch.bmm(d_outputs[:, :1], features[:, : self.direct].mT)
            torch.mul(d_skip, self.amplitude[: self.direct], out=gradient["skip"])
        for j, span in self.embedded.items():
            d_rows = torch.bmm(d_sums.mT, first[:, :, span])
            if shape.skip:
                d_rows.baddbmm_(d_outputs[:, :1].mT, self.skip(p)[:, :, span])
            # Unlike scatter_add_, this adds in a fixed order on CUDA, so a seed fixes the result.
            rows = self.member, tape.codes[:, j]
            gradient[f"table{j}"].zero_().index_put_(rows, d_rows, accumulate=True)
        if self.expands:
            self._backward_basis(gradient, tape, torch.bmm(first[:, :, self.direct :].mT, d_sums))

    def _backward_basis(self, gradient: Tensors, tape: Tape, d_basis: Tensor) -> None:
        argument = tape.saved["argument"]
        d_basis = d_basis.view(argument.shape)
        if self.shape.basis == "steps":
            d_argument = _sigmoid_backward(d_basis, tape.saved["step"])
            torch.mul(d_argument.sum(3, True), tape.saved["slope"].neg(), out=gradient["knot"])
            torch.sum(d_argument.mul_(argument), 3, True, out=gradient["log_slope"])
        else:
            d_argument = argument.cos_().mul_(d_basis)
            torch.sum(d_argument, 3, True, out=gradient["phase"])
            x = tape.layer_inputs[0][:, None, : self.shape.continuous]
            torch.sum(d_argument.mul_(x), 3, True, out=gradient["frequency"])
