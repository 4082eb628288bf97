"""The hand-written backward pass and optimisers, against torch's own."""

import numpy as np
import pytest
import torch
from scipy.special import ndtri

from pycqr.nets.folds import assign_folds, batches
from pycqr.nets.heads import make_head
from pycqr.nets.initial import initial_stack
from pycqr.nets.network import Network
from pycqr.nets.optimiser import Optimiser
from pycqr.nets.specs import Architecture, Inputs, QuantileHead, RatioHead, Schedule
from pycqr.response.curves import GRID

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
        (RatioHead("least_squares", "identity", cap=1.1), 1),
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


def test_the_gradient_in_training_is_that_of_a_smoothed_and_balanced_check_loss():
    spec, generator = QuantileHead(GRID), torch.Generator().manual_seed(2)
    outputs = (torch.rand((2, spec.outputs, 40), generator=generator) - 0.5).requires_grad_()
    y, taus = torch.randn((2, 1, 40), generator=generator), torch.tensor(GRID)[:, None]
    logs = spec.shared * outputs[:, 1:2] + spec.own * outputs[:, 2:]
    gaps = logs.exp() * torch.tensor(np.diff(ndtri(GRID)))[:, None]
    steps = torch.nn.functional.pad(gaps.cumsum(1), (0, 0, 1, 0))
    quantiles = outputs[:, :1] + steps - steps[:, [spec.middle]]
    spread = (quantiles[:, [spec.nearest(0.75)]] - quantiles[:, [spec.nearest(0.25)]]).detach()
    precision = (spread + 0.1 * spread.mean(2, True)) ** -spec.balance
    below, above = (np.clip(np.arange(len(GRID)) + k, 0, len(GRID) - 1) for k in (-1, 1))
    runs = torch.tensor(ndtri(GRID[above]) - ndtri(GRID[below]))[:, None]
    local = (quantiles[:, above] - quantiles[:, below]).detach() / runs * 2 * ndtri(0.75)
    width, errors = spec.smoothing * torch.minimum(spread, local), quantiles - y
    huber = torch.where(errors.abs() < width, errors**2 / (2 * width), errors.abs() - width / 2)
    losses = (huber / 2 + (0.5 - taus) * errors) * precision / precision.mean(2, True)
    (expected,) = torch.autograd.grad(losses.sum(), outputs)
    found = make_head(spec, 2, "cpu").gradient(outputs.detach(), y)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(("kind", "memory"), [("adam", 0.99), ("standard adam", 0.999)])
def test_adam_is_torchs(kind, memory):
    """Our own leaves its first moment uncorrected, which the pace undoes here."""
    stack, _, _ = random_network()
    ours = Optimiser(stack, Schedule(5, kind, 0.01), "cpu")
    theirs = ours.flat.clone()
    reference = torch.optim.Adam([theirs], lr=0.01, betas=(0.9, memory))
    for step in range(1, 6):
        theirs.grad = theirs.sin() + 2
        ours.gradient.copy_(ours.flat.sin() + 2)
        reference.step()
        ours.step(step, 1 / (1 - 0.9**step) if kind == "adam" else 1.0)
    np.testing.assert_allclose(ours.flat, theirs, atol=1e-5)


@pytest.mark.parametrize("basis_size", [0, 30], ids=["padded together", "one at a time"])
def test_muon_steps_along_the_orthogonal_factor_of_its_momentum(basis_size):
    stack, _, _ = random_network(basis_size=basis_size)
    ours = Optimiser(stack, Schedule(2, "muon", 0.01, hidden_rate=1.0), "cpu")
    first, second = torch.randn((2, len(ours.flat)), generator=torch.Generator().manual_seed(3))
    for number, gradient in enumerate((first, second), 1):
        before = ours.flat.clone()
        ours.gradient.copy_(gradient)
        ours.step(number, 1.0)
    nesterov = second + 0.9 * (second + 0.9 * first)
    u, _, vt = torch.linalg.svd(ours.views(nesterov)["weight0"], full_matrices=False)
    core = u.mT @ ours.views(before - ours.flat)["weight0"] @ vt.mT
    sizes = core.diagonal(dim1=1, dim2=2)
    np.testing.assert_allclose(core, sizes.diag_embed(), atol=1e-3)
    assert ((sizes > 0.65) & (sizes < 1.25)).all()
