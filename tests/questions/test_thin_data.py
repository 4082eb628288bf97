"""Rows beyond the source, thin levels and tails, and counted or rounded responses."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pycqr
from tests.samples import assert_same, draw, fit, normal, put, tolerant

pytestmark = tolerant


@pytest.mark.parametrize("strays", [1, 12])
def test_a_stray_code_does_not_turn_the_guard_off(strays, method, tmp_path):
    source = put(draw(400), "x", range(strays), 999)
    fit(source, "y ~ x", method=method).save(tmp_path / "fit")
    found, far = pycqr.load(tmp_path / "fit"), {"x": [20.0, 500.0]}
    with pytest.warns(pycqr.OverlapWarning, match="100% of the rows.*extrapolations"):
        found.predict(far)
    assert np.isinf(found.predict_interval(far)).all(axis=None)
    assert np.isfinite(found.predict_interval({"x": [-2.0, 2.0]})).all(axis=None)


@pytest.mark.parametrize(("rows", "columns"), [(300, 100), (60, 400), (2_000, 8)])
@pytest.mark.parametrize("law", [lambda x: x, np.exp], ids=["normal", "lognormal"])
def test_chance_puts_few_rows_outside(rows, columns, law):
    source, target = (law(normal(count, columns, count)) for count in (rows, 500))
    share = pycqr.density_ratio("~ . - y", source, target).shift.unsupported.mean()
    assert share <= (0.02 if law is not np.exp else 0.05)


def test_a_combination_that_the_source_lacks_is_outside_it():
    source = normal(1_000, 2).assign(x1=lambda x: x.x0 + x.x1 / 5)
    found = fit(source, "y ~ .", method="linear")
    limits = found.predict_interval({"x0": [1.5, 1.5], "x1": [1.5, -1.5]})
    assert np.isinf(limits["upper"]).tolist() == [False, True]


@pytest.mark.parametrize("rare", ["a", "z"], ids=["the reference", "another"])
def test_a_level_of_three_rows_gets_no_errors(rare, method):
    source = normal(300, 1).assign(g=[rare] * 3 + ["m"] * 297)
    found = fit(source, "y ~ x0 + g", method=method)
    for table in (found.effects(), found.params_table()):
        notes = table.groupby("term")["note"].first()
        assert notes.filter(like="g[").item() == "few rows" and notes["x0"] == ""
        assert table["p_value"].isna().equals(table["note"] != "")


def test_a_tau_beyond_the_data_gets_open_limits(method):
    found = fit(normal(100, 1), "y ~ x0", method=method)
    far = found.population_quantiles(0.999).iloc[0]
    assert far.conf_low < far.estimate and far.conf_high == far.std_error == np.inf
    assert (found.effects(0.999)["note"] == "few rows").all()
    if method != "paper":
        with pytest.warns(pycqr.DataWarning, match="too few to estimate tau = 0.999"):
            found.predict(tau=0.999)


@pytest.mark.parametrize("method", ["net", "linear"])
@pytest.mark.parametrize("kind", ["rounded", "counted"])
def test_a_rounded_response_has_effects_with_errors(kind, method):
    rng = np.random.default_rng(0)
    source = pd.DataFrame({"b": rng.integers(2, size=4_000)})
    if kind == "rounded":
        source["y"] = (0.6 * source.b + rng.normal(size=4_000)).round()
        laws = [lambda k, mean=mean: stats.norm.cdf(k + 0.5, mean) for mean in (0, 0.6)]
    else:
        source["y"] = rng.poisson(2 + 0.8 * source.b)
        laws = [stats.poisson(mean).cdf for mean in (2, 2.8)]
    edges = np.arange(-6, 15)
    medians = [np.interp(0.5, law(edges), edges + 0.5) for law in laws]  # of the jittered response
    found = pycqr.cqr("y ~ b", source, method=method)
    effect = found.effects().iloc[0]
    assert effect.estimate == pytest.approx(medians[1] - medians[0], abs=3 * effect.std_error)
    assert 0.02 < effect.std_error < 0.09 and found.bse.notna().all(axis=None)
    assert_same(found.fittedvalues, found.fittedvalues.round(), 0.3 if method == "net" else 1e-9)
    held_out = found.summary().performance.iloc[0]
    assert held_out.coverage != 0.5 and 0.005 < held_out.coverage_std_error < 0.012


def test_check_sees_a_change_in_the_fitted_tail_alone():
    source, labelled = normal(5_000, 1), normal(600, 1, seed=1)
    noise = labelled.y - 2 * labelled.x0
    crashed = labelled.assign(y=labelled.y - 3 * (noise < stats.norm.ppf(0.06)))
    found = pycqr.cqr("y ~ x0", source, tau=0.01, method="linear")
    assert not found.check(labelled).rejected
    result = found.check(put(crashed, "x0", [0, 1], 50))
    assert result.rejected and 0.01 in set(result.table["tau"])
    assert "Left out: 2 outside the source in 'x0'" in repr(result)


def test_the_papers_weights_are_capped_as_its_equations_say():
    data = pycqr.datasets.simulate("univariate_unbounded", 500)
    options = {"target": data.target, "method": "paper", "control": pycqr.Control(steps=20)}
    estimated = pycqr.cqr(data.formula, data.source, unlabeled=data.unlabeled, **options)._fit
    known = pycqr.cqr(data.formula, data.source, weights=data.ratio, **options)._fit
    for found, cap in ((estimated, np.log(1_000)), (known, (500 / np.log(500)) ** (1 / 3))):
        assert found.training_weights.max() * found.ratio.normaliser.after == pytest.approx(cap)


def test_one_missing_cell_does_not_void_a_score(source):
    model = pycqr.ShiftQuantileRegressor(method="linear").fit(source[["x", "z"]], source.y)
    holed = put(source, "x", [0], np.nan)[["x", "z"]]
    assert model.score(holed, source.y) == model.score(holed[1:], source.y[1:])


def test_a_response_with_no_noise_lies_in_its_interval(method):
    source, target = (normal(400, 2, seed).assign(y=lambda x: x.x0 - x.x1 / 3) for seed in (0, 1))
    limits = pycqr.cqr("y ~ .", source, method=method).predict_interval(target)
    assert target["y"].between(limits["lower"], limits["upper"]).mean() > 0.85
    assert (limits["upper"] - limits["lower"]).median() < 0.5


@pytest.mark.parametrize("method", ["net", "linear"])
def test_tails_and_levels_are_counted_in_effective_rows(method):
    """Three rows carry nearly all the weight of one level, and forty that of the sample."""
    source = draw(400).assign(w=0.001)
    source.loc[source.index[source.g != "c"][:40], "w"] = 1.0
    source.loc[source.index[source.g == "c"][:3], "w"] = 1.0
    with pytest.warns(pycqr.DataWarning, match="worth 44 under their weights, too few.*0.99"):
        weighted = fit(source, "y ~ x + g", tau=[0.5, 0.99], survey_weights="w", method=method)
    notes = weighted.effects().set_index(["term", "tau"])["note"]
    assert notes["x", 0.5] == "" and notes["x", 0.99] == notes["g[T.c]", 0.5] == "few rows"
    errors = weighted.confidence_band({"x": [0.0], "g": ["a"]})["std_error"]
    assert list(np.isfinite(errors)) == [True, False]
