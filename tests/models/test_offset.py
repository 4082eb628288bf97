"""`y ~ x + offset(base)` against `I(y - base) ~ x` plus `base`, and against known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import pycqr
from pycqr.report.plots import plot_data
from pycqr.result import state_of
from tests.samples import LEVELS, assert_same, fit, put, refused, tolerant

pytestmark = tolerant
OFFSET, SUBTRACTED = "y ~ x + g + offset(base)", "I(y - base) ~ x + g"


def draw(rows=200, seed=0, centre=0.0, slope=1.0, x=0.0):
    """`y` is `slope * base + x` plus noise, all three independent and of unit variance."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(x, 1, rows), "base": rng.normal(centre, 1, rows)})
    y = slope * frame.base + frame.x + rng.normal(size=rows)
    return frame.assign(g=rng.choice(["a", "b"], rows), y=y)


def linear(data, formula=OFFSET, **options):
    return fit(data, formula, method="linear", **options)


def test_every_answer_is_that_of_the_remainder_plus_the_offset(method):
    source, new = draw(), draw(60, seed=1, centre=50)
    options = {"method": method, "survey_weights": 1 + source.index % 3}
    options["cluster"] = source.index // 4
    shifted, plain = fit(source, OFFSET, **options), fit(source, SUBTRACTED, **options)
    base = new[["base"]].to_numpy()
    assert_same(shifted.predict(new), plain.predict(new) + base)
    assert_same(shifted.predict_interval(new), plain.predict_interval(new) + base)
    assert_same(shifted.cdf(new, new.y), plain.cdf(new, new.y - new.base))
    assert_same(shifted.resid, plain.resid)
    assert_same(shifted.confidence_band(new).std_error, plain.confidence_band(new).std_error)
    assert_same(shifted.recalibrate(new).predict(new), plain.recalibrate(new).predict(new) + base)
    pd.testing.assert_frame_equal(shifted.effects(), plain.effects(), atol=1e-5)
    for test in (None, new):
        losses = (x.compare(test=test, baseline="exact")["loss"] for x in (shifted, plain))
        assert_same(*losses)


def test_predictions_follow_the_offset_although_the_ratio_sees_it():
    source, target = draw(400), draw(200, seed=1, centre=0.7, x=1.2)
    shifted, plain = (fit(source, x, target=target) for x in (OFFSET, SUBTRACTED))
    assert np.average(source.base, weights=shifted.weights) > 0.3
    assert_same(shifted.predict(target), plain.predict(target) + target[["base"]].to_numpy())
    far = draw(200, seed=2, centre=30)
    moved = shifted.retarget(far)
    assert_same(moved.predict(far), plain.retarget(far).predict(far) + far[["base"]].to_numpy())
    assert not moved.shift.unsupported.any()


def test_offsets_are_expressions_that_add_up_and_that_a_dot_leaves_out():
    source = draw().assign(exposure=np.linspace(1, 3, 200))
    shifted = linear(source, "y ~ . + offset(base) + offset(np.log(exposure))")
    plain = linear(source, "I(y - base - np.log(exposure)) ~ x + g")
    pd.testing.assert_frame_equal(shifted.params, plain.params)
    assert_same(shifted.llf, plain.llf)


@pytest.mark.filterwarnings("error::pycqr.OverlapWarning")
def test_the_parts_of_an_offset_need_not_be_balanced_if_their_sum_is():
    source, target = draw(400), draw(400, seed=1)
    source, target = (x.assign(part=x.x + k) for k, x in enumerate((source, target)))
    result = linear(source, "y ~ offset(part) + offset(base - part)", target=target)
    assert result.shift.balance.loc["part", "smd_after"] == pytest.approx(1, abs=0.2)


def test_a_covariate_in_the_offset_has_its_whole_effect():
    source = draw()
    for by in (None, "g"):
        whole, split = (linear(source, f"y ~ x + base{x}") for x in ("", " + offset(2 * base)"))
        assert_same(split.effects(by=by).estimate, whole.effects(by=by).estimate, 1e-6)
    assert_same(split.params.loc["base"], whole.params.loc["base"] - 2, 1e-6)


def test_an_offset_alone_adds_the_sample_quantiles_of_the_remainder():
    source = draw(201)
    expected = np.quantile(source.y - source.base, LEVELS, method="inverted_cdf")
    alone = fit(source, "y ~ offset(base)")
    assert_same(alone.fittedvalues, expected + source[["base"]].to_numpy())
    assert alone.effects().empty


@pytest.mark.parametrize(("centre", "slope"), [(0.8, 2.0), (40.0, 1.0)])
def test_population_answers_hold_for_a_target_of_other_offsets(centre, slope):
    """Near the source the offset may be wrong, as it is matched. Far away it is trusted."""
    source, target = draw(3000, slope=slope), draw(3000, seed=1, centre=centre, slope=slope)
    result = pycqr.cqr("y ~ offset(base)", source, target=target, tau=LEVELS)
    truth = norm.ppf(LEVELS, slope * centre, np.sqrt(slope**2 + 2))
    for by, count in ((None, 1), ("g", 2)):
        table = result.population_quantiles(by=by)
        assert (np.abs(table.estimate - np.tile(truth, count)) < 3 * table.std_error).all()
        assert table.std_error.between(0.025, 0.3).all()
    lower, upper = result.predict_interval(target, level=0.8).to_numpy().T
    assert target.y.between(lower, upper).mean() == pytest.approx(0.8, abs=0.04)


def test_trusting_an_offset_that_the_source_refutes_is_warned_of():
    with pytest.warns(pycqr.OverlapWarning, match="taken as exact"):
        linear(draw(slope=2), target=draw(seed=1, centre=40))


@pytest.mark.parametrize("gap", [0.7, 30.0])
def test_an_offset_that_differs_between_arms_or_groups_is_no_effect_of_theirs(gap):
    rows = pd.concat([draw(600).assign(t=0), draw(600, 1, gap).assign(t=1)], ignore_index=True)
    rows["y"] += rows.t
    options = {"method": "linear", "tau": [0.25, 0.75]}
    effects = fit(rows, "y ~ x + offset(base)", treatment="t", **options).quantile_effects()
    assert_same(effects.estimate, [1, 1], 0.2)
    decomposition = pycqr.decompose("y ~ x + offset(base)", rows, group="t", **options)
    parts = decomposition.table().groupby("part").estimate.mean()
    assert parts["structure"] == pytest.approx(1, abs=0.3)
    shares = decomposition.contributions().groupby("variable").estimate.mean()
    assert shares.filter(like="base").item() == pytest.approx(gap, abs=0.2)


def test_bounds_are_the_responses():
    source = draw(centre=10).assign(y=lambda rows: rows.y - 3)  # the remainder is negative
    result, new = fit(source, OFFSET, bounds=(0, 20)), draw(3).assign(base=[-50, 10, 50])
    quantiles = result.predict(new).to_numpy()
    assert (quantiles[0] == 0).all() and (quantiles[2] == 20).all() and 3 < quantiles[1, 1] < 10
    assert result.cdf(new, 0.0).iloc[0] == pytest.approx(1) and not result.cdf(new, -1.0).any()


def test_under_a_large_point_mass_a_network_takes_the_offset_as_a_covariate():
    source = draw().assign(y=lambda rows: rows.y.clip(lower=0))
    with pytest.warns(pycqr.DataWarning, match="as a covariate instead"):
        result = fit(source, OFFSET)
    assert_same(result.predict(source), fit(source, "y ~ x + g + base").predict(source), 1e-6)
    with pytest.warns(pycqr.DataWarning, match="does not move with it"):
        lines = linear(source)
    assert_same(lines.params, linear(source, SUBTRACTED).params)


def test_a_counted_remainder_is_jittered_as_a_counted_response_is():
    source = draw().round({"y": 0, "base": 0}).assign(base=lambda rows: rows.base + rows.index)
    source["y"] += source.index
    for method in ("net", "linear"):
        shifted, plain = (fit(source, x, method=method) for x in (OFFSET, SUBTRACTED))
        pd.testing.assert_frame_equal(shifted.effects(), plain.effects(), atol=1e-5)


def test_a_missing_offset_is_never_filled_in():
    source, target = put(draw(), "base", [0, 1], np.nan), put(draw(seed=1), "base", [5], np.nan)
    with pytest.warns(pycqr.DataWarning, match="1 of the 200 rows of `target` have no offset"):
        result = fit(source, OFFSET, target=target)
    assert result.nobs == 198 and "2 with a missing offset" in str(result.summary())
    for answer in (result.predict(target), result.predict_interval(target)):
        assert answer.index[answer.isna().any(axis=1)].tolist() == [5]
    with refused("offset\\(base\\).* is missing in 2 rows"):
        fit(source, OFFSET, missing="raise")
    with refused("'base'"):
        result.predict(target.drop(columns="base"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x:offset(base)", "in an interaction"),
        ("y ~ x - offset(base)", "subtracts an offset"),
        ("y ~ x + I(2 * offset(base))", "term of its own"),
        ("offset(y) ~ x", "on the right"),
        ("y ~ x + offset(g)", "one number for each row"),
        ("y ~ x + offset(base, x)", "takes one column"),
        ("y ~ x + offset(y)", "both sides"),
        ("y ~ 0 + offset(base)", "no terms"),
    ],
)
def test_a_misplaced_offset_is_refused(formula, message):
    with refused(message):
        linear(draw(), formula)


@pytest.mark.parametrize("include_data", [False, True])
def test_a_saved_fit_keeps_its_offset(method, include_data, tmp_path):
    source = put(draw(), "g", [0], "rare")  # which a file without rows must forget
    target = draw(seed=1, centre=0.4)
    result = fit(source, OFFSET, target=target, method=method)
    result.save(tmp_path / "fit", include_data=include_data)
    loaded = pycqr.load(tmp_path / "fit")
    assert_same(loaded.predict(target), result.predict(target), 1e-4)
    assert_same(loaded.predict_interval(target), result.predict_interval(target), 1e-2)
    assert_same(loaded.population_quantiles().estimate, result.population_quantiles().estimate)


def test_the_fit_plot_along_the_offset_has_slope_one():
    curves = plot_data(state_of(linear(draw())), "fit", variable="base", tau=0.5).curves
    assert_same(np.diff(curves["quantile"]), np.diff(curves["x"]))


def test_along_a_covariate_the_plotted_points_share_the_curves_offset():
    result = linear(draw(), "y ~ x + offset(base)", target=draw(seed=1, centre=40), weights="none")
    data = plot_data(state_of(result), "fit", variable="x", tau=0.5)
    medians = np.interp(data.points["x"], data.curves["x"], data.curves["quantile"])
    assert (data.points["y"] < medians).mean() == pytest.approx(0.5, abs=0.02)
