"""Shrinkage against the plain formulas of a linear mixed model."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import dblquad

from pycqr.inference.pooling import Pooling, Readings
from tests.samples import assert_same

VARIANCES = {"sites": np.array([0.5]), "periods": np.array([0.2, 0.1, 0.05])}
PLACES, ASKED = np.array([-7.0, -6, -4, -3, -1, 0]), np.array([-5.0, -3, 1, 3])


def readings(seed=0):
    rng = np.random.default_rng(seed)
    return Readings(PLACES, rng.normal(size=6), rng.uniform(0.05, 0.4, 6), np.ones((6, 1)))


def pooling(kind):
    return Pooling(readings(), VARIANCES[kind], np.zeros((1, 1)), np.zeros(1))


def covariance(s, t, variances):
    """Of a process that starts at -10, with a vague level. A trend decays at the rate 0.15."""
    total = 1e6 + variances[0] * (s == t)
    if len(variances) == 1:
        return total

    def of_trend(u, v):
        return np.exp(-0.15 * abs(u - v))

    first = min(s, t)
    square = 2 * dblquad(of_trend, -10, first, -10, lambda v: v)[0]
    rest = dblquad(of_trend, first, max(s, t), -10, first)[0]
    return total + variances[1] * (first + 10) + variances[2] * (square + rest)


def conditional(known, places, variances):
    every = np.r_[known.places, places]
    joint = np.array([[covariance(s, t, variances) for t in every] for s in every])
    count = len(known)
    gains = np.linalg.solve(joint[:count, :count] + np.diag(known.noise), joint[:count, count:]).T
    return gains @ known.values, joint[count:, count:] - gains @ joint[:count, count:]


@pytest.mark.parametrize("kind", VARIANCES)
def test_means_variances_and_draws_are_the_normal_conditional_ones(kind):
    means, joint = conditional(readings(), ASKED, VARIANCES[kind])
    assert_same(pooling(kind).at(ASKED), [means, np.diag(joint)], 1e-5)
    draws = pooling(kind).errors(ASKED, 100_000, np.random.default_rng(0))
    assert_same(np.cov(draws), joint, 0.015)


@pytest.mark.parametrize("kind", VARIANCES)
def test_a_site_is_held_out_alone_and_a_period_with_all_later_ones(kind):
    found = np.transpose(pooling(kind).held_out())
    for k in range(kind == "periods", 6):
        others = np.arange(6) < k if kind == "periods" else np.arange(6) != k
        mean, variance = conditional(readings()[others], PLACES[[k]], VARIANCES[kind])
        assert_same(found[k], [mean[0], variance[0, 0]], 1e-3)
    assert np.isnan(found[0]).all() == (kind == "periods")


def test_a_site_that_is_dropped_can_leave_the_others_as_they_were():
    whole = pooling("sites")
    assert_same(whole.without(PLACES[:2], True).at(ASKED), whole.at(ASKED))


def test_the_variance_between_many_sites_is_found():
    rng = np.random.default_rng(0)
    noise = rng.uniform(0.1, 1, 3_000)
    values = 5 + rng.normal(0, np.sqrt(0.3 + noise))
    learned = Pooling.learn(Readings(np.arange(3e3), values, noise, np.ones((3_000, 1))), 1, False)
    assert learned.variances[0] == pytest.approx(0.3, abs=0.05)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.floats(-50, 50), st.floats(0.01, 100), st.booleans())
def test_estimates_follow_the_units_of_the_readings(seed, origin, unit, is_ordered):
    plain = readings(seed)
    other = replace(plain, values=origin + unit * plain.values, noise=unit**2 * plain.noise)
    means, variances = Pooling.learn(plain, 1, is_ordered).at(ASKED)
    found = Pooling.learn(other, unit, is_ordered).at(ASKED)
    assert_same([(found[0] - origin) / unit, found[1] / unit**2], [means, variances], 1e-5)


def test_an_effect_that_no_site_shows_stays_unknown_after_more_rows():
    empty = replace(pooling("sites"), readings=readings()[:0], information=np.eye(1))
    assert_same(empty.updated(readings()[:0]).at(ASKED), empty.at(ASKED))
