"""The simplex, the quantile process and rank inversion, against HiGHS."""

import numpy as np
import pytest
from scipy.optimize import linprog
from statsmodels.datasets import stackloss

from pycqr.common.arrays import pinball
from pycqr.linear import rank
from pycqr.linear.quantile_process import trace
from pycqr.linear.simplex import median_fit


def least_loss(x, y, tau):
    found = linprog(-y, A_eq=x.T, b_eq=(1 - tau) * x.sum(axis=0), bounds=(0, 1))
    return -found.fun - (1 - tau) * y.sum()


@pytest.fixture(params=["stackloss", "rounded", "continuous"])
def rows(request):
    if request.param == "stackloss":
        table = stackloss.load().data.to_numpy()
    else:
        table = np.random.default_rng(0).normal(size=(120, 3)) * 2
        table = table.round() if request.param == "rounded" else table
    return np.column_stack([np.ones(len(table)), table[:, 1:]]), table[:, 0]


def test_the_process_is_optimal_at_every_level(rows):
    x, y = rows
    process, levels = trace(x, y, np.zeros(x.shape[1]), duals=True), np.arange(1, 23) / 23
    losses = pinball(y[:, None] - x @ process.at(levels), levels).sum(axis=0)
    np.testing.assert_allclose(losses, [least_loss(x, y, tau) for tau in levels], rtol=1e-7)
    goals = np.outer(x.sum(axis=0), 1 - process.levels)
    np.testing.assert_allclose(x.T @ process.duals, goals, atol=1e-4)


def test_the_median_fit_is_optimal(rows):
    x, y = rows
    assert pinball(y - x @ median_fit(x, y), 0.5).sum() == pytest.approx(least_loss(x, y, 0.5))


@pytest.mark.parametrize("tau", [0.1, 0.5])
def test_a_limit_is_on_the_last_step_that_the_rank_test_accepts(rows, tau):
    """The statistic is the slope of the least loss, as one coefficient is held at each value."""
    x, y = rows
    columns, cutoff = x.shape[1], 1.7
    ends = rank.limits(x, y, tau, np.zeros(columns), np.eye(columns), cutoff)
    scales = np.sqrt(tau * (1 - tau) / np.diag(np.linalg.inv(x.T @ x)))
    for j in range(1, columns):
        others, width = np.delete(x, j, axis=1), np.ptp(ends[j])

        def statistic(value, side, j=j, others=others):
            near, far = (least_loss(others, y - b * x[:, j], tau) for b in (value, value + side))
            return (far - near) / abs(side) / scales[j]

        for end, side in zip(ends[j], (-1, 1), strict=True):
            assert statistic(end - side * 1e-4, side * 1e-4) < cutoff
            assert statistic(end + side * width, side * 1e-4) > cutoff


def test_rank_limits_cover():
    rng, hits = np.random.default_rng(1), 0
    for _ in range(300):
        x = np.column_stack([np.ones(100), rng.normal(size=100)])
        ends = rank.limits(x, rng.standard_t(3, 100), 0.25, np.zeros(2), np.eye(2)[:, 1:], 1.66)
        hits += ends[0, 0] < 0 < ends[0, 1]
    assert 0.85 < hits / 300 < 0.94
