"""Run trained networks on new rows."""

import numpy as np

from pycqr.common.arrays import Floats, Ints, chunks
from pycqr.nets.heads import make_head
from pycqr.nets.network import Network, Tape
from pycqr.nets.runtime import indices, tensor, tensor_mode
from pycqr.nets.specs import Head, Inputs, QuantileHead, Stack, Validation
from pycqr.nets.training import Rows

_CACHED_VALUES = 2**19  # first-layer values in a chunk, so that a pass stays in the cache
_PADDING = 64


def predict(stack: Stack, head: Head, inputs: Inputs, members: Ints | None = None) -> Floats:
    """The head's values, a row per input: the members' mean, or each row's named member's."""
    count = len(head.taus) if isinstance(head, QuantileHead) else 1
    values = np.empty((len(inputs), count), dtype=np.float32)
    if members is not None:
        for member in np.unique(members):
            alone = stack[member : member + 1]
            values[members == member] = predict(alone, head, inputs[members == member])
        return values
    _run(stack, head, inputs, values, [])
    return values


def predict_with_members(
    stack: Stack, head: QuantileHead, inputs: Inputs, columns: list[int]
) -> Floats:
    """The members' mean, followed by each member's values at these columns, from one pass."""
    count = len(head.taus) + stack.architecture.members * len(columns)
    values = np.empty((len(inputs), count), dtype=np.float32)
    _run(stack, head, inputs, values, columns)
    return values


def _run(stack: Stack, head: Head, inputs: Inputs, values: Floats, columns: list[int]) -> None:
    size = stack.architecture.members
    with tensor_mode():
        network, objective = Network(stack, "cpu"), make_head(head, size, "cpu")
        parameters = {name: tensor(array, "cpu") for name, array in stack.parameters.items()}
        widest = size * max(len(network.source), stack.architecture.width)
        for rows in chunks(len(inputs), max(_CACHED_VALUES // widest // _PADDING, 2) * _PADDING):
            part = inputs[rows]
            # Whole vector lanes give a row the same rounding alone as in any batch.
            if spare := -len(part) % _PADDING:
                part = part[np.r_[: len(part), np.zeros(spare, dtype=int)]]
            dense = tensor(part.dense.T, "cpu").expand(size, -1, -1)
            codes = indices(part.codes.T, "cpu").expand(size, -1, -1)
            found = objective.values(network.forward(parameters, dense, codes)[0])
            count, used = found.shape[1], rows.stop - rows.start
            values[rows, :count] = found.mean(0).numpy().T[:used]
            if columns:
                values[rows, count:] = found.numpy()[:, columns, :used].reshape(-1, used).T


def importance(
    stack: Stack, head: Head, inputs: Inputs, y: Floats, validation: Validation
) -> Floats:
    """For each input, the t-statistic of the held-out loss added by shuffling it.

    The first layer is a sum over inputs, so only one input's share of it is recomputed.
    The network must have no skip path.
    """
    with tensor_mode():
        network = Network(stack, "cpu")
        objective = make_head(head, stack.architecture.members, "cpu")
        p = {name: tensor(array, "cpu") for name, array in stack.parameters.items()}
        dense, codes, response = Rows(inputs, y, "cpu").fetch(indices(validation.rows, "cpu"))
        weights, tape = tensor(validation.weights, "cpu"), Tape(codes)
        features, first = network.features(p, dense, tape), network.first_layer(p, tape)
        sums = first.bmm(features).add_(p["bias0"])
        losses = objective.losses(objective.values(network.body(p, sums, tape)), response)
        statistics = []
        for start, stop in zip(network.starts, network.starts[1:], strict=False):
            own = (network.source >= start) & (network.source < stop)
            share = first[:, :, own].bmm(features[:, own])
            outputs = network.body(p, sums - share + share.roll(1, 2), Tape(codes))
            added = (objective.losses(objective.values(outputs), response) - losses) * weights
            statistics.append(float(added.sum() / (added.std() * added.numel() ** 0.5 + 1e-20)))
    return np.array(statistics)
