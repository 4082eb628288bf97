"""Tests of hypotheses and the kinds of error, through the result. R's tests compare with rq."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pycqr
from pycqr.linear.resampling import METHODS, Bootstrap


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(600, 3)), columns=["a", "b", "y"])
    rows["g"] = rng.choice(["p", "q-1"], 600)
    return rows.assign(y=rows["y"] + rows["a"] + rows["b"])


def linear(formula, frame, **options):
    return pycqr.cqr(formula, frame, method="linear", **options)


@pytest.fixture(scope="module")
def fit(frame):
    return linear("y ~ a + b + I(a**2) + g", frame, tau=[0.3, 0.6])


def test_t_and_wald_tests_follow_from_the_covariance(fit):
    pair = (np.array([[0, 1, -1, 0, 0], [0, 0, 0, 2, 1]]), np.array([0, 0.1]))
    with_names = f"a = b, 2 * {fit.params.index[3]} + g[T.q-1] = 1e-1"
    covariance = fit.cov_params()[0.6].to_numpy()
    estimates = pair[0] @ fit.params[0.6].to_numpy() - pair[1]
    spread = pair[0] @ covariance @ pair[0].T
    statistic = estimates @ np.linalg.solve(spread, estimates) / 2
    for hypotheses in (pair, with_names):
        each, joint = fit.t_test(hypotheses, tau=0.6), fit.wald_test(hypotheses).iloc[1]
        np.testing.assert_allclose(each["statistic"], estimates / np.sqrt(np.diag(spread)))
        assert joint["statistic"] == pytest.approx(statistic)
        assert joint["p_value"] == pytest.approx(stats.f.sf(statistic, 2, 595))
    assert each["term"][0] == "a - b"
    np.testing.assert_allclose(fit.t_test("a")["statistic"], fit.tvalues.loc["a"])


@pytest.mark.parametrize("hypotheses", ["c = 0", "a * b", "", "a = a", "b1", [[1, 2]], None])
def test_unreadable_hypotheses_are_refused(fit, hypotheses):
    with pytest.raises(pycqr.InputError, match="The terms are Intercept, a"):
        fit.t_test(hypotheses)


def test_a_networks_effects_can_be_tested(frame):
    net = pycqr.cqr("y ~ a + b", frame, control=pycqr.Control(members=2), seed=0)
    assert net.wald_test("a = b")["p_value"][0] > 0.01 > net.wald_test("a = -b")["p_value"][0]


def test_a_nested_test_is_the_wald_test_of_the_dropped_terms(frame, fit):
    smaller = linear("y ~ a + b", frame)
    pd.testing.assert_frame_equal(fit.nested_test(smaller), fit.wald_test(np.eye(5)[3:]))
    assert (fit.nested_test(smaller, test="rank")["p_value"] > 0.01).all()
    assert (fit.nested_test(linear("y ~ a", frame), test="rank")["p_value"] < 1e-9).all()
    with pytest.raises(pycqr.InputError, match="not nested"):
        smaller.nested_test(fit)


def test_rank_limits_are_near_the_sandwichs_and_give_nothing_else(frame, fit):
    np.testing.assert_allclose(fit.conf_int(se="rank"), fit.conf_int(se="iid"), atol=0.12)
    assert "rank inversion" in str(fit.summary(se="rank"))
    for ask in (fit.cov_params, fit.effects, fit.equality_test):
        with pytest.raises(pycqr.InputError, match="only limits"):
            ask(se="rank")
    clustered = linear("y ~ a", frame, cluster=np.arange(600) // 3)
    for se in ("rank", "iid"):
        with pytest.raises(pycqr.InputError, match="does not allow for"):
            clustered.conf_int(se=se)


@pytest.mark.parametrize("method", METHODS)
def test_each_bootstrap_approaches_the_theory_for_normal_noise(method):
    frame = pd.DataFrame(np.random.default_rng(4).normal(size=(2_000, 2)), columns=["x", "y"])
    found = linear("y ~ x", frame, tau=0.4).params_table(se=Bootstrap(100, method, seed=0))
    theory = np.sqrt(0.24 / 2_000) / stats.norm.pdf(stats.norm.ppf(0.4))
    np.testing.assert_allclose(found["std_error"], theory, rtol=0.3)


@pytest.mark.parametrize("method", ["wxy", "xy", "jack", "pwy"])
def test_a_bootstrap_draws_clusters_whole(frame, method):
    repeated, labels = frame.loc[frame.index.repeat(4)], frame.index.repeat(4)
    options = Bootstrap(80, method, cluster=labels, seed=0)
    errors = linear("y ~ a + b", repeated).params_table(se=options)["std_error"]
    assert errors.mean() == pytest.approx(np.sqrt(np.pi / 2 / 600), rel=0.3)


def test_a_sample_that_lacks_a_rare_level_is_drawn_again(frame):
    rare = frame.assign(g=np.where(frame.index < 4, "rare", "usual"))
    errors = linear("y ~ a + g", rare).params_table(se=Bootstrap(60, "xy", seed=0))["std_error"]
    assert errors.max() < 1


def test_a_nested_wald_test_serves_counts_but_not_a_level_of_two_rows(frame):
    counts = frame.assign(y=np.random.default_rng(1).poisson(2 + (frame["g"] == "p")))
    found = linear("y ~ g + b", counts).nested_test(linear("y ~ b", counts))
    assert found["p_value"][0] < 0.001
    rare = frame.assign(g=np.where(frame.index < 2, "rare", "usual"))
    larger = linear("y ~ a + g", rare)
    with pytest.warns(pycqr.DataWarning, match="withheld"):
        assert larger.nested_test(linear("y ~ a", rare))["p_value"].isna().all()
    assert larger.nested_test(linear("y ~ g", rare))["p_value"][0] < 1e-9
