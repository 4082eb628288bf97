"""The hand-written backward pass and optimisers, against torch's own."""

import numpy as np
import pytest
import torch

from pycqr.estimation.curves import GRID
from pycqr.estimation.folds import assign_folds, batches
from pycqr.nets.heads import make_head
from pycqr.nets.initial import initial_stack
from pycqr.nets.network import Network
from pycqr.nets.optimiser import Optimiser
from pycqr.nets.specs import Architecture, Inputs, QuantileHead, RatioHead, Schedule

LEVELS = (4, 300)


def random_network(outputs=3, **options):
    rng = np.random.default_rng(0)
    codes = np.column_stack([rng.integers(count, size=20) for count in LEVELS])
    inputs = Inputs(rng.normal(size=(20, 3)).astype(np.float32), codes)
    shape = Architecture(2, 6, 2, outputs, 3, 2, LEVELS, **options)
    stack = initial_stack(shape, inputs, rng, 1.0, rng.uniform(0.5, 1, 5))
    for values in stack.parameters.values():
        values += rng.normal(0, 0.3, values.shape).astype(np.float32)
    dense, codes = (torch.tensor(x.T).expand(2, -1, -1) for x in (inputs.dense, codes))
    return stack, dense, codes


@pytest.mark.parametrize(
    "options",
    [
        {"basis": "steps", "basis_size": 3},
        {"basis": "waves", "basis_size": 2, "skip": True},
        {"activation": "relu", "gated": False},
    ],
)
def test_backward_pass_matches_finite_differences(options):
    stack, dense, codes = random_network(**options)
    network = Network(stack, "cpu")
    network.amplitude, dense = network.amplitude.double(), dense.double()
    p = {name: torch.tensor(values).double() for name, values in stack.parameters.items()}
    gradient = {name: torch.empty_like(values) for name, values in p.items()}
    generator = torch.Generator().manual_seed(0)
    outputs, tape = network.forward(p, dense, codes)
    pull = torch.randn(outputs.shape, generator=generator).double()
    network.backward(p, gradient, tape, pull)
    for name, values in p.items():
        nudge = 1e-6 * torch.randn(values.shape, generator=generator).double()
        up, down = (
            network.forward({**p, name: values + x}, dense, codes)[0] for x in (nudge, -nudge)
        )
        expected = float(((up - down) * pull).sum() / 2)
        assert float((gradient[name] * nudge).sum()) == pytest.approx(expected, rel=1e-5), name


@pytest.mark.parametrize(
    ("spec", "factor"),
    [
        (QuantileHead(GRID, smoothing=0.0), len(GRID)),
        (QuantileHead(GRID, shared=0.0, own=1.0, link="softplus", smoothing=0.0), len(GRID)),
        (RatioHead("logistic"), 1),
        (RatioHead("least_squares"), 1),
        (RatioHead("least_squares", "identity"), 1),
    ],
)
def test_a_heads_gradient_is_that_of_its_loss(spec, factor):
    generator = torch.Generator().manual_seed(1)
    outputs = torch.rand((2, spec.outputs, 40), generator=generator) - 0.5
    y = (torch.rand((2, 1, 40), generator=generator) > 0.5).float()
    head = make_head(spec, 2, "cpu")
    nudge = 1e-3 * torch.randn(outputs.shape, generator=generator)
    up, down = (head.losses(head.values(outputs + x), y).double() for x in (nudge, -nudge))
    found = (head.gradient(outputs, y) * nudge).sum(1)
    # A row whose quantile passes its response within the nudge has no derivative there.
    assert ((up - down) * factor / 2 - found).abs().quantile(0.9) < 1e-5


def test_sgd_is_torchs_with_nesterov_momentum():
    stack, _, _ = random_network()
    ours = Optimiser(stack, Schedule(5, "sgd", 0.1), "cpu")
    theirs = ours.flat.clone()
    reference = torch.optim.SGD([theirs], lr=0.1, momentum=0.9, nesterov=True)
    for step in range(1, 6):
        theirs.grad = theirs.sin()
        ours.gradient.copy_(ours.flat.sin())
        reference.step()
        ours.step(step, 1.0)
    np.testing.assert_allclose(ours.flat, theirs, atol=1e-5)


def test_members_never_meet_their_fold_and_draw_rows_by_weight():
    rng = np.random.default_rng(0)
    clusters, weights = np.arange(200) // 4, np.tile([0.5, 1.5], 100)
    folds = assign_folds(200, 5, clusters, rng)
    stream = batches(folds, 5, weights, 50, rng)
    drawn = np.hstack([next(stream) for _ in range(64)])
    assert (folds.reshape(-1, 4) == folds[::4, None]).all()
    assert (folds[drawn] != np.arange(5)[:, None]).all()
    assert np.mean(drawn % 2) == pytest.approx(0.75, abs=0.02)
