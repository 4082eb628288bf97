"""Starting parameters, drawn with NumPy so that torch's random state is never touched."""

import numpy as np

from pycqr.common.arrays import Floats, thinned
from pycqr.nets.specs import EMBEDDING_SIZE, ONE_HOT_UP_TO, Architecture, Inputs, Stack

_SLOPE = 3.0
_FREQUENCY = 0.7


def initial_stack(
    shape: Architecture,
    inputs: Inputs,
    rng: np.random.Generator,
    gain: float,
    relevance: Floats | None = None,
) -> Stack:
    """The last layer starts at zero: every quantile at the response's own, every ratio at one."""
    members, direct = shape.members, sum(shape.spans)
    sizes = [direct + shape.basis_size * shape.continuous, *[shape.width] * shape.depth]
    p: dict[str, Floats] = {}
    for layer, size in enumerate(sizes[:-1]):
        bound = gain / np.sqrt(max(size, 1))
        p[f"weight{layer}"] = rng.uniform(-bound, bound, (members, shape.width, size))
        p[f"bias{layer}"] = rng.uniform(-0.3, 0.3, (members, shape.width, 1))
    p[f"weight{shape.depth}"] = np.zeros((members, shape.outputs, shape.width))
    p[f"bias{shape.depth}"] = np.zeros((members, shape.outputs, 1))
    if shape.gated:
        p["gate"] = np.ones((members, 1, direct))
    if shape.skip:
        p["skip"] = np.zeros((members, 1, direct))
    for j, levels in enumerate(shape.factor_sizes):
        if levels > ONE_HOT_UP_TO:
            p[f"table{j}"] = np.zeros((members, levels, EMBEDDING_SIZE))
    basis = (members, shape.basis_size, shape.continuous, 1)
    if shape.basis_size * shape.continuous and shape.basis == "waves":
        p["frequency"] = rng.normal(0, _FREQUENCY, basis)
        p["phase"] = rng.uniform(-np.pi, np.pi, basis)
    elif shape.basis_size * shape.continuous:
        # One knot falls in each equal share of an input's values.
        ordered = np.sort(inputs.dense[thinned(len(inputs), 2_000), : shape.continuous], axis=0)
        share = (np.arange(shape.basis_size)[:, None, None] + rng.random(basis)) / shape.basis_size
        p["knot"] = ordered[
            (share * len(ordered)).astype(int), np.arange(shape.continuous)[:, None]
        ]
        p["log_slope"] = np.full(basis, np.log(_SLOPE))
    parameters = {name: values.astype(np.float32) for name, values in p.items()}
    return Stack(shape, parameters, np.ones(len(shape.spans)) if relevance is None else relevance)
