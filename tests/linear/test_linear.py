"""Linear fits against HiGHS, statsmodels and stored `quantreg::rq` output."""

from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linprog
from statsmodels.regression.quantile_regression import QuantReg

import pycqr
from pycqr.common.arrays import pinball
from pycqr.linear.interior_point import _nearest_vertex
from pycqr.linear.problem import LinearProblem, by_fold
from pycqr.linear.sandwich import one_step_without_folds

REFERENCE = pd.read_csv(Path(__file__).with_name("rq_reference.csv"))


def highs(x, y, tau, weights):
    """The dual programme, whose multipliers are the coefficients."""
    scaled = x * weights[:, None]
    found = linprog(-y * weights, A_eq=scaled.T, b_eq=(1 - tau) * scaled.sum(axis=0), bounds=(0, 1))
    return -found.eqlin.marginals


def problem(rng, rows, columns):
    frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    design = np.column_stack([np.ones(rows), frame])
    frame["y"] = frame.sum(axis=1) + rng.standard_t(2, rows) * (1 + frame["x0"].abs())
    return frame, design


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
@pytest.mark.parametrize(
    "case", list(REFERENCE.groupby(["formula", "weighted", "tau"])), ids=lambda x: str(x[0])
)
def test_rq_is_matched_in_any_unit(case, unit):
    (formula, weighted, tau), expected = case
    engel = pd.read_csv(files("pycqr.data") / "engel.csv.gz")
    weights = 1 + (np.arange(1, len(engel) + 1) % 7 / 3) * weighted
    engel["foodexp"] *= unit
    fit = pycqr.cqr(formula, engel, tau=tau, weights=weights, method="linear")
    objective = weights @ pinball(fit.resid[tau], tau)
    assert objective / unit == pytest.approx(expected["objective"].iloc[0], rel=1e-8)
    np.testing.assert_allclose(fit.params[tau] / unit, expected["estimate"], rtol=1e-6)
    # rq's kernel smooths the weighted residuals, so only its unweighted errors are ours.
    for kind in ("nid",) if weighted else ("nid", "ker"):
        np.testing.assert_allclose(
            fit.params_table(se=kind)["std_error"] / unit, expected[kind], rtol=1e-4
        )


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    st.integers(0, 999), st.integers(60, 400), st.sampled_from([0.02, 0.3, 0.5, 0.9]), st.booleans()
)
def test_the_objective_is_highs(seed, rows, tau, has_ties):
    rng = np.random.default_rng(seed)
    frame, design = problem(rng, rows, 3)
    if has_ties:
        frame, design = frame.round(), design.round()
    weights, y = rng.exponential(size=rows), frame["y"].to_numpy()
    fit = pycqr.cqr("y ~ .", frame, tau=tau, weights=weights, method="linear")
    best = weights @ pinball(y - design @ highs(design, y, tau, weights), tau)
    assert weights @ pinball(fit.resid[tau], tau) == pytest.approx(best, rel=1e-8)


@pytest.mark.parametrize("tau", [0.01, 0.5])
def test_preprocessing_of_large_samples_is_exact(tau):
    rng = np.random.default_rng(1)
    frame, design = problem(rng, 12_000, 2)
    weights = rng.exponential(size=len(frame))
    fit = pycqr.cqr("y ~ .", frame, tau=tau, weights=weights, method="linear")
    np.testing.assert_allclose(fit.params[tau], highs(design, frame["y"], tau, weights), atol=1e-6)


def test_a_sparse_design_gives_the_dense_optimum():
    rng = np.random.default_rng(2)
    frame, _ = problem(rng, 1_500, 1)
    frame["g"] = pd.Categorical(rng.integers(70, size=1_500))
    design = np.column_stack([frame["x0"], pd.get_dummies(frame["g"])]).astype(float)
    y = frame["y"].to_numpy()
    best = pinball(y - design @ highs(design, y, 0.3, np.ones(1_500)), 0.3).sum()
    fit = pycqr.cqr("y ~ x0 + g", frame, tau=0.3, method="linear")
    assert pinball(fit.resid[0.3], 0.3).sum() == pytest.approx(best, rel=1e-8)


def test_statsmodels_agrees_to_its_tolerance():
    frame, design = problem(np.random.default_rng(3), 800, 3)
    fit = pycqr.cqr("y ~ .", frame, tau=0.7, method="linear")
    np.testing.assert_allclose(
        fit.params[0.7], QuantReg(frame["y"], design).fit(0.7).params, atol=1e-3
    )


@pytest.mark.parametrize("se", ["ker", "nid", "boot"])
def test_errors_approach_the_theory_for_normal_noise(se):
    rng = np.random.default_rng(4)
    frame = pd.DataFrame({"x": rng.normal(size=3_000), "y": rng.normal(size=3_000)})
    errors = pycqr.cqr("y ~ x", frame, method="linear").params_table(se=se)["std_error"]
    np.testing.assert_allclose(errors, np.sqrt(np.pi / 2 / 3_000), rtol=0.25)


def test_a_linear_fits_effect_of_a_plain_term_is_its_coefficient():
    frame, _ = problem(np.random.default_rng(5), 500, 2)
    fit = pycqr.cqr("y ~ x0 + x1", frame, tau=[0.25, 0.75], method="linear")
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(fit.effects()[columns], fit.params_table()[columns][2:], rtol=1e-8)


def test_a_newton_step_stands_in_for_refitting_without_each_fold():
    rng = np.random.default_rng(6)
    frame, design = problem(rng, 3_000, 20)
    levels, folds = np.array([0.25, 0.5]), np.arange(3_000) % 5
    prepared = LinearProblem.prepare(design, frame["y"].to_numpy(), rng.uniform(0.5, 1.5, 3_000))
    solution = prepared.solve(levels)
    fitted, refitted, stepped = (
        prepared.weights @ pinball(prepared.y[:, None] - quantiles, levels)
        for quantiles in (
            prepared.x @ solution,
            prepared.held_out(levels, folds),
            by_fold(prepared.x, one_step_without_folds(prepared, levels, solution, folds), folds),
        )
    )
    np.testing.assert_allclose(stepped - fitted, refitted - fitted, rtol=0.35)


def test_p_values_are_two_sided_t_tests_on_the_residual_degrees_of_freedom():
    frame, _ = problem(np.random.default_rng(7), 40, 2)
    fit = pycqr.cqr("y ~ .", frame, tau=[0.3, 0.6], method="linear")
    np.testing.assert_allclose(fit.pvalues, 2 * stats.t.sf((fit.params / fit.bse).abs(), 40 - 3))


def test_the_likelihood_is_the_asymmetric_laplaces_at_its_best_scale():
    frame, _ = problem(np.random.default_rng(8), 200, 2)
    fit = pycqr.cqr("y ~ .", frame, tau=0.3, method="linear")
    scale = pinball(fit.resid[0.3], 0.3).mean() / np.sqrt(0.3 * 0.7)
    logs = stats.laplace_asymmetric.logpdf(fit.resid[0.3], np.sqrt(0.3 / 0.7), scale=scale)
    assert fit.llf[0.3] == pytest.approx(logs.sum())


def test_rows_that_nearly_repeat_do_not_make_a_singular_vertex():
    """The fourth row lies in the span of the others, which one pass of Gram-Schmidt misses."""
    rng = np.random.default_rng(0)
    for _ in range(20):
        x = np.vstack(
            [rng.normal(size=3) + 1e-6 * rng.normal(size=(3, 3)), rng.normal(size=(2, 3))]
        )
        x, beta = np.c_[x, [0, 0, 0, 0, 1]], rng.normal(size=4)
        np.testing.assert_allclose(x @ _nearest_vertex(x, x @ beta, 0.5, beta), x @ beta, atol=1e-6)
