"""Two routes to one question give one answer, and no guess narrows a limit."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import LEVELS, QUICK, assert_same, draw, fit, normal, refused, tolerant

pytestmark = tolerant
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


@pytest.mark.parametrize("method", ["linear", "net"])
def test_retargeting_groups_repeated_rows_as_a_new_fit_does(method):
    source, new = pd.concat([normal(100, 2)] * 4, ignore_index=True), normal(300, 2, seed=1)
    for first, second in [(None, new), (new, source), (source, pycqr.margins({"x0": 0.2}))]:
        moved = fit(source, "y ~ .", target=first, method=method).retarget(second)
        fresh = fit(source, "y ~ .", target=second, method=method)
        assert moved.population_quantiles().equals(fresh.population_quantiles())
        assert moved.bse.equals(fresh.bse)
        assert ("clustered" in moved.summary().facts["Std errors"]) == (second is not source)


def test_retargeting_keeps_a_given_temper(source, target):
    options = {"method": "linear", "temper": 0.5}
    moved = fit(source, **options).retarget(target)
    assert moved.params.equals(fit(source, target=target, **options).params)


def test_every_front_gives_the_same_weights_to_the_target():
    source, target = draw(600), draw(600, 1, shift=0.6)
    ratio = pycqr.density_ratio("~ x + z", source, target, control=QUICK)
    assert np.average(source.x, weights=ratio.weights) == pytest.approx(target.x.mean(), abs=0.08)
    both = pd.concat([source.assign(side=0), target.assign(side=1)])
    gap = pycqr.decompose("y ~ x + z", both, "side", tau=LEVELS, control=QUICK)
    estimator = pycqr.ShiftQuantileRegressor(LEVELS, control=QUICK)
    estimator.fit(source[["x", "z"]], source.y, target[["x", "z"]])
    net, unweighted, line = (
        fit(source, "y ~ x + z", target=target, **options)
        for options in ({}, {"weights": "none"}, {"method": "linear"})
    )
    for result in (gap, estimator.result_, net, unweighted, line):
        assert_same(result.weights, ratio.weights)
    assert (unweighted.training_weights == 1).all()
    assert_same(line.training_weights, ratio.weights)
    quantiles = net.population_quantiles()
    for result in (estimator.result_, unweighted):
        assert_same(result.population_quantiles(), quantiles)
    assert_same(gap.quantiles().query("group == '(counterfactual)'").estimate, quantiles.estimate)


def test_a_column_passed_as_itself_is_its_name(source, target):
    source, target = (x.assign(id=np.arange(len(x)) // 5, w=1 + x.z) for x in (source, target))
    named = {"cluster": "id", "survey_weights": "w", "target_weights": "w"}
    passed = {"cluster": source.id, "survey_weights": source.w, "target_weights": target.w}
    first, second = (fit(source, target=target, method="linear", **x) for x in (named, passed))
    assert first.population_quantiles().equals(second.population_quantiles())
    assert repr(first.check(target)) == repr(second.check(target))


def test_a_weighted_survey_without_ties_keeps_its_sampling_error():
    rng = np.random.default_rng(0)
    age = rng.normal(45, 12, 2_000).round()
    source = pd.DataFrame({"age": age, "y": age + rng.normal(0, 3, 2_000)})
    survey = pd.DataFrame({"age": rng.normal(48, 10, 100), "w": rng.uniform(0.99, 1.01, 100)})
    weighted, plain = (
        fit(source, "y ~ age", target=survey, target_weights=x, method="linear")
        for x in ("w", None)
    )
    errors = [x.population_quantiles(0.5).std_error.item() for x in (weighted, plain)]
    assert errors[0] == pytest.approx(errors[1], rel=0.15) and errors[0] > 0.7


def test_twin_groups_with_incomplete_rows_have_no_gap():
    rows = normal(400, 2).assign(x1=lambda rows: rows.x1.mask(rows.x0 > 0.7))
    both = pd.concat([rows.assign(g="a"), rows.assign(g="b"), rows[:9].assign(g=None)])
    gap = pycqr.decompose("y ~ x0 + scale(x1)", both, "g", tau=0.5, method="linear")
    assert_same(gap.table().estimate, 0, 0.02)
    text = " ".join(str(gap).split())
    assert text.count(f"dropped {rows.x1.isna().sum()} with missing covariates") == 2
    assert "9 (dropped, with a missing g)" in text


@pytest.mark.parametrize(
    "term", ["C(g, Treatment('c'))", "C(g, levels=['c', 'a', 'b'])", "x * C(g, contr.SAS)"]
)
def test_the_formulas_reference_is_that_of_arms_and_effects(source, term):
    options = {"treatment": "g", "method": "linear", "tau": 0.5}
    chosen = fit(source, f"y ~ z + {term}", **options)
    ordered = source.assign(g=pd.Categorical(source.g, ["c", "a", "b"]))
    expected = fit(ordered, "y ~ z + " + ("x * g" if "*" in term else "g"), **options)
    assert chosen.quantile_effects().term.tolist() == ["g[T.a]", "g[T.b]"]
    assert_same(chosen.quantile_effects()[NUMBERS], expected.quantile_effects()[NUMBERS], 1e-6)
    assert_same(chosen.effects()[NUMBERS], expected.effects()[NUMBERS], 1e-6)
    assert_same(chosen.predict(source), expected.predict(source), 1e-6)


def test_every_method_saves_the_formulas_reference(source, method, tmp_path):
    fit(source, "y ~ x + C(g, Treatment('b'))", method=method).save(tmp_path / "fit")
    terms = pycqr.load(tmp_path / "fit").effects().term.unique().tolist()
    assert terms == ["x", "g[T.a]", "g[T.c]"]


def test_a_chain_of_equalities_is_a_hypothesis_for_each_sign():
    line = fit(normal(200, 2), "y ~ .", method="linear")
    expected = line.wald_test(np.eye(3)[1:])
    for text in ("x0 = x1 = 0", "0 = x0 == x1", "(x0 = 0), (x1 = 0)", "x0 = x1 = 0, x0 = 0"):
        assert_same(line.wald_test(text), expected)
    for text in ("x0 > 0", "x0 >= 0", "x0 != 0", "x0 = 0; x1 = 0", "(x0 = x1) = 0", "x0 = "):
        with refused("Cannot read"):
            line.wald_test(text)
    with refused("contradict"):
        line.wald_test("x0 = 1, x0 = 2")


def test_a_cap_for_training_leaves_the_intervals_to_margins_alone():
    source, new = normal(150, 1), pd.DataFrame({"x0": np.linspace(0, 2, 9)})
    options = {"target": pycqr.margins({"x0": 0.8}), "method": "linear", "temper": 0}
    capped, whole = (fit(source, "y ~ x0", truncate=x, **options) for x in (1.5, None))
    assert capped.predict_interval(new).equals(whole.predict_interval(new))


def test_editing_a_frame_after_the_fit_changes_no_group(source, target):
    target["site"], source["site"] = np.arange(len(target)) % 2, np.arange(len(source)) % 2
    alone = fit(source, method="linear")
    fits = alone, alone.retarget(target), fit(source, target=target, method="linear")
    before = [x.population_quantiles(by="site") for x in fits]
    target.loc[:50, "site"] = source.loc[:50, "site"] = 0
    for result, expected in zip(fits, before, strict=True):
        assert result.population_quantiles(by="site").equals(expected)


def test_too_many_levels_are_refused_by_every_question(source):
    trial = fit(source, "y ~ x", treatment="b", method="linear")
    taus = np.linspace(0.1, 0.9, 100_000)
    for question in (
        lambda tau: trial.predict(source, tau),
        lambda tau: trial.confidence_band(source, tau),
        lambda tau: trial.t_test("x = 0", tau),
        *(trial.effects, trial.population_quantiles, trial.quantile_effects, trial.params_table),
        *(lambda tau, x=x: trial.plot(x, tau=tau) for x in ("process", "fit", "population")),
    ):
        with refused("100,000 levels; the limit is"):
            question(taus)


def test_weights_computed_from_a_covariate_leave_it_in_the_dot():
    rows = normal(100, 2)
    named, unnamed = (
        pycqr.cqr("y ~ .", rows, weights=weights, method="linear").params
        for weights in (np.exp(rows.x0), np.exp(rows.x0).to_numpy())
    )
    assert "x0" in named.index and named.equals(unnamed)
