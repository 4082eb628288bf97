"""Starting parameters, drawn with NumPy so that torch's random state is never touched."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Floats, thinned
from pycqr.nets.specs import EMBEDDING_SIZE, ONE_HOT_UP_TO, Architecture, Inputs, Stack

_SLOPE = 3.0
_FREQUENCY = 0.7
_MOST_ADDED_STEPS = 320  # over all inputs, so that a wide network stays quick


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
        p["knot"] = _knots(inputs, basis, rng)
        p["log_slope"] = np.full(basis, np.log(_SLOPE))
    parameters = {name: values.astype(np.float32) for name, values in p.items()}
    return Stack(shape, parameters, np.ones(len(shape.spans)) if relevance is None else relevance)


def refined(
    stack: Stack, inputs: Inputs, knots: int, sharpness: float, rng: np.random.Generator
) -> Stack:
    """The same function, with more and steeper steps where `inputs` lie, as yet unused."""
    shape, p = stack.architecture, stack.parameters
    knots = min(knots, _MOST_ADDED_STEPS // max(shape.continuous, 1))
    if shape.basis != "steps" or not knots * shape.continuous:
        return stack
    basis = (shape.members, knots, shape.continuous, 1)
    values = inputs.dense[thinned(len(inputs), 2_000), : shape.continuous]
    slopes = sharpness / values.std(axis=0).clip(0.02)[:, None]
    added = {
        "knot": (_knots(inputs, basis, rng), 1),
        "log_slope": (np.broadcast_to(np.log(slopes), basis), 1),
        "weight0": (np.zeros((shape.members, shape.width, knots * shape.continuous)), 2),
    }
    grown = {k: np.concatenate([p[k], x], axis, dtype=np.float32) for k, (x, axis) in added.items()}
    return Stack(replace(shape, basis_size=shape.basis_size + knots), p | grown, stack.relevance)


def _knots(inputs: Inputs, basis: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """One falls in each equal share of an input's values."""
    _, count, continuous, _ = basis
    ordered = np.sort(inputs.dense[thinned(len(inputs), 2_000), :continuous], axis=0)
    share = (np.arange(count)[:, None, None] + rng.random(basis)) / count
    return ordered[(share * len(ordered)).astype(int), np.arange(continuous)[:, None]]
