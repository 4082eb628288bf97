"""Make a network forget the inputs that some rows never vary."""

from dataclasses import replace

import numpy as np

from pycqr.nets.network import Network, Tape
from pycqr.nets.runtime import indices, tensor, tensor_mode
from pycqr.nets.specs import Inputs, Stack


def pruned(stack: Stack, inputs: Inputs) -> Stack:
    """The same function on `inputs`, with no parameter for a level or a value that they lack."""
    p, shape = {name: x.copy() for name, x in stack.parameters.items()}, stack.architecture
    with tensor_mode():
        network = Network(stack, "cpu")
        is_fixed = np.zeros(network.direct, dtype=bool)
        is_fixed[: shape.dense] = (inputs.dense == inputs.dense[:1]).all(axis=0)
        for j, size in enumerate(shape.factor_sizes):
            lacking = np.setdiff1d(np.arange(size), inputs.codes[:, j])
            if j in network.embedded:
                p[f"table{j}"][:, lacking] = 0
            else:
                is_fixed[network.starts[shape.dense + j] + lacking] = True
        with_basis = is_fixed[network.source.numpy()]
        if len(inputs):  # what a fixed input adds to every row moves to the biases
            tensors = {name: tensor(x, "cpu") for name, x in p.items()}
            dense, codes = (
                np.tile(x[0, :, None], (shape.members, 1, 1)) for x in (inputs.dense, inputs.codes)
            )
            tape = Tape(indices(codes, "cpu"))
            fixed = (
                network.features(tensors, tensor(dense, "cpu"), tape).numpy() * with_basis[:, None]
            )
            p["bias0"] += network.first_layer(tensors, tape).numpy() @ fixed
            if shape.skip:
                p[f"bias{shape.depth}"][:, :1] += (
                    network.skip(tensors).numpy() @ fixed[:, : network.direct]
                )
    p["weight0"][:, :, with_basis] = 0
    for name in p.keys() & {"gate", "skip"}:
        p[name][:, :, is_fixed] = 0
    return replace(stack, parameters=p)
