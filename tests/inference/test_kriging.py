"""Kernels, kriging and ridge regression, against scikit-learn and plain algebra."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

from pycqr.inference import ridge
from pycqr.inference.exact_kriging import Process, likeliest_kernel
from pycqr.inference.kernel import Kernel
from pycqr.inference.local_kriging import NEIGHBOURS, Search
from tests.samples import assert_same

OWNERS = np.array([0, 1, 2, 2])
SEEDS = pytest.mark.parametrize("seed", range(4))


def problem(seed, rows):
    rng = np.random.default_rng(seed)
    kernel = Kernel(rng.normal(-0.5, 0.5, 7), OWNERS)
    return kernel, rng.normal(size=(rows, 4)), rng.normal(size=rows), rng.normal(size=(9, 4))


def reference(kernel, points, values, new):
    lengths, (smooth, rough, rate, nugget) = np.exp(-kernel.logs[OWNERS]), np.exp(kernel.logs[-4:])
    parts = smooth * Matern(lengths, nu=2.5) + rough * Matern(lengths / rate, nu=0.5)
    process = GaussianProcessRegressor(parts + WhiteKernel(nugget), optimizer=None)
    return process.fit(points, values).predict(new, return_std=True)


@SEEDS
def test_the_kernels_gradient_is_that_of_finite_differences(seed):
    kernel, points, values, _ = problem(seed, 12)
    weights = np.outer(values, values)

    def loss(logs):
        moved = replace(kernel, logs=logs)
        return np.vdot(weights, moved.among(moved.scaled(points)))

    found = kernel.differentiable(kernel.scaled(points))[1](weights)
    assert_same(found, approx_fprime(kernel.logs, loss, 1e-7), 1e-4)


@SEEDS
def test_exact_kriging_is_a_gaussian_process(seed):
    kernel, points, values, new = problem(seed, 40)
    process = Process(kernel, points, values)
    assert_same(process.krige(new), reference(kernel, points, values, new), 1e-6)
    without_first = reference(kernel, points[1:], values[1:], points[:1])[0]
    assert_same(process.left_out_errors()[:1], values[0] - without_first, 1e-6)


@SEEDS
def test_local_kriging_is_exact_when_every_row_is_a_neighbour(seed):
    kernel, points, values, new = problem(seed, NEIGHBOURS)
    found = Search(kernel, points).krige(new, values.__getitem__)
    assert_same(found, reference(kernel, points, values, new), 1e-6)


def test_a_radius_passes_over_the_nearest_rows():
    line = np.arange(200.0)[:, None]
    search = Search(Kernel(np.zeros(5), np.array([0])), line)
    assert search.nearest(line[:1]).min() == 0
    assert search.nearest(line[:1], np.array([9.5])).min() == 10


def test_the_likelihood_finds_the_variable_that_matters():
    points = problem(0, 150)[1]
    start = Kernel(np.r_[-1.0, -1, -1, 0, -3, 0, -2], OWNERS)
    logs = likeliest_kernel(start, points, np.sin(2 * points[:, 1])).logs
    assert logs[1] > max(logs[0], logs[2]) + 2


@SEEDS
def test_each_ridge_member_solves_its_own_rows(seed):
    rng = np.random.default_rng(seed)
    x, weights = np.column_stack([np.ones(90), rng.normal(size=(90, 6))]), rng.uniform(1, 3, 90)
    y, folds = x[:, 1] + x[:, 5] + rng.normal(size=90), np.arange(90) % 3
    solver = ridge.RidgeProblem(x, 4, weights, folds)
    found = solver.fit(y, np.empty((90, 0), dtype=int)).coefficients
    linear, bends = solver.penalties
    penalty = np.r_[0, [ridge._LINEAR_PENALTIES[linear]] * 3, [ridge._BEND_PENALTIES[bends]] * 3]
    for fold in range(3):
        weighted = x.T * weights / weights.mean() * (folds != fold)
        expected = np.linalg.solve(weighted @ x + np.diag(penalty), weighted @ y)
        assert_same(found[fold], expected, 1e-6)


@pytest.mark.parametrize("spread", [0, 0.5, 2])
def test_level_effects_are_shrunk_about_as_a_mixed_model_would(spread):
    rng = np.random.default_rng(0)
    truth, codes = rng.normal(0, spread, 600), np.repeat(np.arange(600), 5)
    solver = ridge.RidgeProblem(np.ones((3_000, 1)), 1, np.ones(3_000), np.arange(3_000) % 5)
    found = solver.fit(truth[codes] + rng.normal(size=3_000), codes[:, None], [600]).effects[0]
    least = spread**2 / (1 + 4 * spread**2)  # the posterior variance, given four rows
    assert np.square(found - truth).mean() == pytest.approx(least, rel=0.15, abs=0.002)
