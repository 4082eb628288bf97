"""Cox's model and the stand-ins for censored responses, against plain and slow forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from pycqr.inference import hazards
from pycqr.inference.hazards import Baseline
from pycqr.inference.redistribution import FollowUp
from tests.samples import assert_same


def drawn(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 2))
    ends, lost = (
        rng.exponential(np.exp(-x @ [0.8, -0.5])),
        rng.exponential(2 * np.exp(-0.4 * x[:, 0])),
    )
    return x, np.minimum(ends, lost), lost < ends


def test_coefficients_are_coxs_when_the_rows_outweigh_the_ridge():
    x, times, is_censored = drawn(3_000)
    ours = hazards.coefficients(
        x, 2, hazards.ranks_of(times, is_censored), ~is_censored, np.ones(3_000)
    )
    assert_same(ours, PHReg(times, x, ~is_censored).fit().params, 2e-3)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(0, 2))
def test_equal_risks_give_kaplan_and_meiers_curve_under_ties_and_weights(seed, digits):
    _, times, is_censored = drawn(60, seed)
    times, counts = times.round(digits), np.random.default_rng(seed).integers(1, 4, 60)
    ours = Baseline.learn(times, is_censored, ~is_censored, counts * 1.0, np.ones(60))
    theirs = SurvfuncRight(times.repeat(counts), ~is_censored.repeat(counts))
    assert_same(np.exp(-ours.through(theirs.surv_times)), theirs.surv_prob)


@pytest.mark.parametrize(("is_model_right", "is_censoring_right"), [(1, 0), (0, 1), (0, 0)])
def test_a_stand_in_is_unbiased_if_either_model_is_right(is_model_right, is_censoring_right):
    rng, count = np.random.default_rng(0), 40_000
    means = rng.choice([0.5, 2.0], count)
    ends, lost = rng.exponential(means), rng.exponential(2 * means)
    times, ones = np.minimum(ends, lost), np.ones(count)
    followed = FollowUp(
        1, times, lost < ends, ones, 1 / means if is_censoring_right else ones, 0 * ones
    )
    draws = np.outer(means if is_model_right else ones, -np.log1p(-(np.arange(50) + 0.5) / 50))
    own, of_draws = followed.masses(draws)
    share = np.mean(own[:, 0] * (times <= 1) + np.vecdot(of_draws[:, :-1], draws <= 1))
    assert (abs(share - np.mean(ends <= 1)) < 0.004) == bool(is_model_right or is_censoring_right)
