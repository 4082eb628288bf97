"""Each variance against a plain, slow reference: a jackknife, a simulation or a formula."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import ndtri
from scipy.stats import norm

import pycqr
from pycqr.common.centred import Centred
from pycqr.inference import one_step
from pycqr.inference.calibration import Calibrated
from pycqr.inference.differences import differences
from pycqr.inference.distribution import Distribution
from pycqr.inference.representer import Basis, Representer
from pycqr.inference.sampling import Raking, SamplingDesign
from pycqr.linear import sandwich
from pycqr.linear.problem import LinearProblem
from pycqr.nets.specs import Inputs
from pycqr.response.curves import GRID, Curves
from pycqr.response.latent_scale import IDENTITY, UNBOUNDED
from pycqr.response.observed import Response
from tests.samples import tolerant

pytestmark = tolerant
TAUS = np.array([0.25, 0.5, 0.75])


def jackknife_variance(estimate, units):
    """`estimate` takes a multiplier for each row. Each unit in turn gets zero."""
    values = np.array([estimate(1.0 * (units != unit)) for unit in np.unique(units)])
    return (len(values) - 1) * values.var(axis=0)


def regression_estimate(values, x, weights, aim):
    """The weighted mean of `values`, moved along their regression on `x` to its mean `aim`."""
    root = np.sqrt(weights)[:, None]
    slopes = np.linalg.lstsq(np.c_[np.ones(len(x)), x] * root, values * root)[0]
    return slopes[0] + aim * slopes[1]


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_modelled_distribution_function(clustered, grouped):
    """The model is wrong on purpose, and the target small, so that every term matters."""
    rng = np.random.default_rng(0)
    x, aimed = rng.normal(size=600), rng.normal(0.3, 1, 300)
    clusters, target_clusters = np.arange(600) // (1 + 3 * clustered), np.arange(300)
    y = 1.5 * x + rng.normal(size=600)[clusters]
    weights, target_weights = np.exp(0.3 * x), rng.uniform(0.5, 2, 300)
    codes, target_codes = (grouped * (np.arange(n) % 2) for n in (600, 300))
    held, draws = (v[:, None] + ndtri((np.arange(20) + 0.5) / 20) for v in (x, aimed))
    population = SamplingDesign(target_weights, None, target_codes)
    members = codes[:, None] == np.arange(1 + grouped)
    calibrated = Calibrated.learn(weights, members, x[:, None], aimed[:, None], population)
    quantiles = Distribution.modelled(
        Response(y),
        held,
        calibrated,
        SamplingDesign(weights, clusters if clustered else None),
        draws=draws,
        population=population,
        is_shared=False,
        unsupported=None,
    ).quantiles(TAUS)

    cuts = quantiles.values[0]
    residuals = (y[:, None] <= cuts) - (held[:, :, None] <= cuts).mean(axis=1)
    modelled = (draws[:, :, None] <= cuts).mean(axis=1)

    def cdf(of_source=1.0, of_target=1.0):
        shares = target_weights * of_target * (target_codes == 0)
        own = weights * of_source * (codes == 0)
        correction = regression_estimate(residuals, x, own, np.average(aimed, weights=shares))
        return np.average(modelled, 0, shares) + correction

    of_source = jackknife_variance(lambda kept: cdf(of_source=kept), clusters)
    of_target = jackknife_variance(lambda kept: cdf(of_target=kept), target_clusters)
    assert (of_target > of_source / 3).all()
    np.testing.assert_allclose(cdf(), TAUS, atol=0.01)
    np.testing.assert_allclose(quantiles.errors[0] ** 2, of_source + of_target, rtol=0.06)


def test_a_raked_mean_and_the_table_behind_it():
    rng = np.random.default_rng(1)
    x, weights = rng.normal(size=300), rng.uniform(0.5, 2, 300)
    values = (x + rng.normal(size=300))[:, None]
    aim = np.average(x, weights=weights)
    influence = SamplingDesign(
        weights, raking=Raking(Centred(sparse.csr_array(x[:, None]), np.zeros(1)), 150)
    ).influence(values)[1]
    of_rows = jackknife_variance(
        lambda kept: regression_estimate(values, x, weights * kept, aim), np.arange(300)
    )
    slope = np.diff([regression_estimate(values, x, weights, aim + k)[0] for k in (0, 1)])
    of_table = slope**2 * np.average((x - aim) ** 2, weights=weights) / 150
    np.testing.assert_allclose(np.square(influence).sum(), of_rows + of_table, rtol=0.02)


def test_a_quantile_effect_has_the_textbook_error():
    """Each arm holds a normal law's exact order statistics."""
    arms = [
        pd.DataFrame({"arm": arm, "y": scale * ndtri((np.arange(rows) + 0.5) / rows)})
        for arm, (rows, scale) in enumerate([(400, 1.0), (900, 2.0)])
    ]
    fit = pycqr.cqr("y ~ 1", pd.concat(arms), treatment="arm", tau=TAUS, method="linear")
    table = fit.quantile_effects()
    textbook = np.sqrt(TAUS * (1 - TAUS) * (1 / 400 + 4 / 900)) / norm.pdf(ndtri(TAUS))
    np.testing.assert_allclose(table.std_error, textbook, rtol=0.04)
    np.testing.assert_allclose(table.conf_high - table.estimate, 1.96 * textbook, rtol=0.1)
    np.testing.assert_allclose(table.p_value[1], 1, atol=0.1)


def difference(first, second, taus):
    """Of two responses of the same rows."""
    rows = SamplingDesign(np.ones(len(first)))
    parts = [Distribution.observed(Response(y), rows).quantiles(taus) for y in (first, second)]
    return differences({"gap": np.array([-1, 1])}, parts, 0, UNBOUNDED)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_a_difference_of_dependent_quantiles_varies_as_its_error_says(correlation):
    rng = np.random.default_rng(2)
    pairs = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], (1_000, 300))
    actual = np.diff(np.quantile(pairs, TAUS, axis=1, method="inverted_cdf")).std(axis=1)[:, 0]
    errors = np.mean([difference(*pair.T, TAUS).errors[0] for pair in pairs[:60]], axis=0)
    np.testing.assert_allclose(errors, actual, rtol=0.1)


def test_limits_hold_when_the_median_of_a_count_is_at_the_edge_of_a_step():
    counts = np.random.default_rng(3).geometric(1 - 0.5**0.5, (150, 2, 400)).astype(float)
    gaps = [difference(*pair, np.array([0.5])) for pair in counts]
    limits = np.array([gap.limits(0.95) for gap in gaps])[..., 0, 0]
    holds = (limits[:, 0] <= 0) & (limits[:, 1] >= 0)
    assert np.mean([gap.values[0, 0] != 0 for gap in gaps]) > 0.4
    assert holds.mean() > 0.93 and not (limits % 1).any()
    assert np.array_equal(holds, [gap.p_values[0, 0] > 0.05 for gap in gaps])


def test_the_robust_sandwich_row_by_row():
    rng, rows, tau = np.random.default_rng(4), 60, 0.2
    x = np.c_[np.ones(rows), rng.normal(size=(rows, 3))]
    y, weights = x[:, 1] + rng.normal(size=rows), rng.uniform(0.5, 1.5, rows)
    clusters, problem = np.arange(rows) // 3, LinearProblem.prepare(x, y, weights)
    solution = problem.solve(np.array([tau]))
    arguments = (
        problem.transform.T,
        "ker",
        SamplingDesign(weights, clusters),
        None,
        True,
        np.zeros(rows, dtype=bool),
    )
    covariance = sandwich.sandwich(problem, np.array([tau]), solution, *arguments).between(0, 0)

    residuals = y - x @ problem.transform @ solution[:, 0]
    densities = sandwich.kernel_density(residuals, weights, tau, 0.5)
    bread, middle, totals = np.zeros((4, 4)), np.zeros((4, 4)), np.zeros((20, 4))
    for row, weight, residual, density, cluster in zip(
        x, weights, residuals, densities, clusters, strict=True
    ):
        is_on_line = abs(residual) < 1e-9
        bread += weight * density * (0.1 if is_on_line else 1) * np.outer(row, row)
        if is_on_line:
            middle += tau * (1 - tau) * weight**2 * np.outer(row, row)
        else:
            totals[cluster] += weight * (tau - (residual < 0)) * row
    middle += totals.T @ totals * 20 / 19
    leverage = np.sqrt(1 + 4 / (tau * weights.sum() ** 2 / np.square(weights).sum()))
    expected = leverage * np.linalg.inv(bread) @ middle @ np.linalg.inv(bread)
    np.testing.assert_allclose(np.diag(covariance), np.diag(expected), rtol=0.03)


def test_an_effects_correction_removes_the_bias_and_varies_as_its_error_says():
    """The spread differs twentyfold between rows, and the model misses a slope of 0.1."""
    rng, rows = np.random.default_rng(5), 800
    x = rng.normal(size=(rows, 2)).astype(np.float32)
    spread, inputs = np.exp(0.6 * x[:, 1]), Inputs(x, np.empty((rows, 0), dtype=int))
    curves = Curves(ndtri(GRID), spread[:, None] * ndtri(GRID), IDENTITY)
    basis = Basis.learn(inputs, 2, [])
    low, high = (basis(Inputs(x + np.float32([k, 0]), inputs.codes)) for k in (-0.2, 0.2))
    representer = Representer(basis, basis(inputs), np.ones(rows))
    weights = representer.solve((high - low).mean(axis=0, dtype=float)[:, None] / 0.4)[0]
    corrections, variances = [], []
    for _ in range(300):
        points = one_step.score_points(
            curves, Response(0.1 * x[:, 0] + spread * rng.normal(size=rows))
        )
        placed = one_step.Placement.learn(points, np.ones(rows), TAUS)
        scores, densities = (np.tile(v, (rows, 1)) for v in (placed.scores, placed.densities))
        residuals = one_step.residuals(curves, points, TAUS, scores, densities)
        correction, influence = residuals.corrections(weights, SamplingDesign.simple(rows))
        corrections.append(correction[0])
        variances.append([np.square(terms).sum() for terms in influence])
    np.testing.assert_allclose(np.mean(corrections, axis=0), 0.1, atol=0.015)
    np.testing.assert_allclose(np.mean(variances, 0) ** 0.5, np.std(corrections, 0), rtol=0.12)


def test_contributions_and_linear_effects_vary_as_their_errors_say():
    rng, tables = np.random.default_rng(6), []
    for _ in range(60):
        rows = pd.DataFrame({"side": np.arange(700) < 200, "u": rng.normal(size=700)})
        rows["x"] = rng.normal(0.5 * rows.side, 1)
        rows["y"] = rows.x + rows.x**2 / 4 + rng.normal(size=700)
        options = {"tau": 0.5, "method": "linear", "control": pycqr.Control(ratio_steps=1)}
        gap = pycqr.decompose("y ~ x + I(x**2)", rows, "side", **options)
        fit = pycqr.cqr("y ~ x + I(x**2)", rows, **options)
        tables += [gap.contributions()[:1].assign(term="share"), fit.effects(by="side")[1:]]
    by_term = pd.concat(tables).groupby("term")
    np.testing.assert_allclose(by_term.std_error.mean(), by_term.estimate.std(), rtol=0.22)
