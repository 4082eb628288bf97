"""Subgroups, other targets, treatments and decompositions."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, ndtri

import pycqr
from pycqr.fit import distributions
from tests.samples import LEVELS, QUICK, assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]
SCORES = ndtri(LEVELS)


def assert_near(table, truth):
    assert (np.abs(table.estimate - truth) < 3.5 * table.std_error).all()


def normal_rows(rows, seed, shift=0.0):
    """Under arm 0, y is N(shift, 2); under arm 1, which follows x, it is N(1 + 2 shift, 5)."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(shift, 1, rows), "u": rng.normal(size=rows)})
    frame["arm"] = (rng.random(rows) < expit(0.7 * frame.x)) * 1
    frame["y0"] = frame.x + rng.normal(size=rows)
    return frame.assign(y=frame.y0 + frame.arm * (1 + frame.x))


def true_effect(shift):
    return 1 + shift + (np.sqrt(5) - np.sqrt(2)) * SCORES


@pytest.fixture(scope="module", params=["linear", "net"])
def by_site(request):
    target = draw(300, seed=1, shift=0.4).assign(site=np.arange(300) % 3, whole="all")
    target = target.assign(w=np.linspace(1, 3, 300))
    return fit(draw(300), target=target, target_weights="w", method=request.param), target


def test_one_group_is_the_whole_target(by_site):
    found, _ = by_site
    for question in (found.population_quantiles, found.effects):
        assert_same(question(by="whole")[NUMBERS], question()[NUMBERS])


def test_groups_effects_average_to_the_targets(by_site):
    found, target = by_site
    table = found.effects(by="site")
    shares = table.site.map(target.w.groupby(target.site).sum() / target.w.sum())
    means = (table.estimate * shares).groupby([table.term, table.tau], sort=False).sum()
    assert table.columns[0] == "site"
    assert_same(means, found.effects().estimate, 1e-4)


def test_groups_taken_a_few_at_a_time_give_the_same(by_site, monkeypatch):
    expected = by_site[0].population_quantiles(by="g")
    monkeypatch.setattr(distributions, "_MOST_TERMS", 1)
    assert_same(by_site[0].population_quantiles(by="g")[NUMBERS], expected[NUMBERS])


def test_a_saved_fit_takes_groups_as_values_and_keeps_no_other_column(by_site, tmp_path):
    found, target = by_site
    found.save(tmp_path / "fit", include_data=True)
    loaded = pycqr.load(tmp_path / "fit")
    assert loaded.population_quantiles(by=target.site).equals(found.population_quantiles(by="site"))
    assert loaded.population_quantiles(by="g").equals(found.population_quantiles(by="g"))
    assert b"whole" not in pickle.dumps(found.retarget(target))
    with refused("the column itself"):
        loaded.effects(by="site")


def test_groups_that_cannot_be_used_are_refused(by_site):
    found, target = by_site
    cases = [("sight", "Did you mean 'site'"), ("x", "Cut a number"), ([1, 2], "each of the 300")]
    for by, pattern in [*cases, (target.site.where(target.x > 0), "missing in")]:
        with refused(pattern):
            found.population_quantiles(by=by)


def test_a_group_outside_the_formula_is_right_under_a_wrong_model():
    source = normal_rows(4_000, 0).assign(y=lambda rows: rows.y0 + rows.x**2)
    target, many = (normal_rows(rows, 1, 0.3) for rows in (4_000, 400_000))
    found = fit(source, "y ~ x", target=target, method="linear")
    truth = (many.y0 + many.x**2).groupby(many.x + many.u > 0).quantile(LEVELS)
    side = (target.x + target.u > 0).rename("x")  # a covariate's name, and not its values
    assert_near(found.population_quantiles(by=side), truth.to_numpy())


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1_000), st.floats(0.05, 0.95))
def test_without_a_target_groups_have_their_weighted_sample_quantiles(seed, tau):
    rows = put(draw(150, seed), "y", [3, 7], np.nan).assign(w=np.linspace(1, 5, 150))
    table = fit(rows, "y ~ x", method="linear", survey_weights="w").population_quantiles(
        tau, by="g"
    )
    for (_, part), found in zip(rows.dropna().groupby("g"), table.estimate, strict=True):
        assert found == np.quantile(part.y, tau, weights=part.w, method="inverted_cdf")


@pytest.mark.parametrize("method", ["linear", "net"])
def test_quantile_effects_undo_confounding_for_each_kind_of_population(method):
    source, target = normal_rows(3_000, 0), normal_rows(3_000, 1, 0.5)[["x"]]
    table = pycqr.margins({"x": {"mean": 0.5, "sd": 1}})
    for aimed, shift in [(None, 0), (target, 0.5), (table, 0.5)]:
        found = fit(source, "y ~ x", treatment="arm", target=aimed, method=method)
        effects = found.quantile_effects()
        assert_near(effects, true_effect(shift))
        assert (effects.band_low < effects.conf_low).all() and (effects.std_error < 0.25).all()
        quantiles = found.population_quantiles().estimate.to_numpy()
        assert_same(effects.estimate, quantiles[3:] - quantiles[:3])
        assert (found.shift.arms.smd_after < found.shift.arms.smd_before / 2).all()


def test_the_ratio_and_the_answers_ignore_the_targets_arms(source, target):
    options = {"formula": "y ~ x * g + b", "treatment": "g", "method": "linear"}
    aimed = target.assign(x=target.x + 0.5)
    plain, invented = (fit(source, target=x, **options) for x in (aimed.drop(columns="g"), aimed))
    assert plain.effects().equals(invented.effects())
    ratio = plain.density_ratio(source)
    assert ratio.std() > 0.2 and ratio.equals(plain.density_ratio(source.assign(g="c")))
    assert plain.quantile_effects().term.unique().tolist() == ["g[T.b]", "g[T.c]"]
    assert plain.quantile_effects(by="b").shape[0] == 2 * 2 * 3


def test_a_trial_without_covariates_subtracts_sample_quantiles(source):
    quantiles = [
        np.quantile(x, LEVELS, method="inverted_cdf") for _, x in source.y.groupby(source.b)
    ]
    found = fit(source, "y ~ 1", treatment="b", method="linear").quantile_effects()
    assert_same(found.estimate, quantiles[1] - quantiles[0], 0.1)


def test_copied_rows_add_no_precision_within_clusters():
    rows = normal_rows(500, 0).assign(unit=range(500))
    options = {"method": "linear", "cluster": "unit", "tau": [0.3, 0.5, 0.7]}
    for errors in (
        lambda x: fit(x, "y ~ x", treatment="arm", **options).quantile_effects().std_error,
        lambda x: pycqr.decompose("y ~ x", x, "arm", **options).table().std_error,
    ):
        copied = rows.loc[rows.index.repeat(4)]
        assert (errors(copied) / errors(rows)).mean() == pytest.approx(1, abs=0.15)


def test_a_saved_trial_answers_and_its_names_stay_text(source, tmp_path):
    rows = source.assign(g=source.g.map({"a": "<b>", "b": "a_1 & $", "c": "c"}))
    found = fit(rows, "y ~ x", treatment="g")
    found.save(tmp_path / "fit")
    loaded = pycqr.load(tmp_path / "fit")
    assert loaded.quantile_effects(level=0.8).equals(found.quantile_effects(level=0.8))
    assert_same(*(x.population_quantiles(0.5)[NUMBERS] for x in (loaded, found)))
    assert loaded.shift.arm_balance.equals(found.shift.arm_balance)
    summary = loaded.summary()
    assert "<b>" not in summary.as_html() and r"a\_1 \& \$" in summary.as_latex()
    figure = loaded.plot("quantile_effects")
    assert [axes.get_title() for axes in figure.axes] == ["g[T.a_1 & $]", "g[T.c]"]
    plt.close(figure)


def test_treatments_that_cannot_be_used_are_refused(source):
    cases = [
        (source, "x", "2 to 20 arms"),
        (source, "y", "also be the response"),
        (source, "gg", "Did you mean 'g'"),
        (put(source, "g", [1], "d"), "g", "'d' of 'g' has 1 rows"),
        (put(source, "g", [1], None), "g", "missing in 1 rows"),
    ]
    for rows, treatment, pattern in cases:
        with refused(pattern):
            fit(rows, treatment=treatment)
    with pytest.warns(pycqr.OverlapWarning, match="no rows like.*'b'"):
        fit(source.assign(t=source.b), treatment="t")
    with refused("fit with `treatment`"):
        fit(source, method="linear").quantile_effects()


@pytest.fixture(scope="module")
def two_groups():
    first, second = normal_rows(3_000, 0), normal_rows(3_000, 1, 0.5)
    second = second.assign(side="b", y=second.y0 + 1 + second.x)
    return pd.concat([first.assign(side="a", y=first.y0), second])


@pytest.mark.parametrize("method", ["linear", "net"])
def test_a_decomposition_finds_its_parts_and_their_cause(two_groups, method):
    found = pycqr.decompose(
        "y ~ x + u", two_groups, "side", tau=LEVELS, method=method, control=QUICK
    )
    parts = dict(list(found.table().groupby("part")))
    assert_near(parts["composition"], 0.5)
    assert_near(parts["structure"], true_effect(0.5))
    first, second = (
        np.quantile(y, LEVELS, method="inverted_cdf") for _, y in two_groups.groupby("side").y
    )
    assert_same(parts["total"].estimate, second - first)
    shares = found.contributions()
    assert_near(shares[shares.variable == "x"], 0.5)
    assert_near(shares[shares.variable == "u"], 0)
    assert_same(shares.groupby("tau").share.sum(), 1)


def test_a_decomposition_turns_round_saves_and_draws(two_groups, tmp_path):
    rows = two_groups.iloc[::5].drop(columns=["y0", "arm"])
    options = {"method": "linear", "survey_weights": np.linspace(1, 2, len(rows))}
    found, turned = (pycqr.decompose("y ~ .", rows, "side", reference=x, **options) for x in "ab")
    assert_same(found.table().estimate[:9], -turned.table().estimate[:9])
    found.save(tmp_path / "parts")
    for loaded in (pycqr.load(tmp_path / "parts"), pickle.loads(pickle.dumps(found))):
        assert loaded.contributions(0.8).equals(found.contributions(0.8))
        assert loaded.summary().as_latex() == found.summary().as_latex()
    figure = found.plot()
    assert [axes.get_title() for axes in figure.axes] == ["total", "composition", "structure"]
    plt.close(figure)


def test_a_decomposition_counts_the_rows_without_a_response(source):
    rows = put(source, "y", source.index[source.b][:7], np.nan)
    found = pycqr.decompose("y ~ x", rows, "b", method="linear")
    assert "dropped 7 with a missing response" in str(found)
    assert found.shift.unsupported.index.equals(rows.index[rows.b])
    assert found.table().equals(
        pycqr.decompose("y ~ x", rows.dropna(), "b", method="linear").table()
    )


def test_an_arm_that_misses_part_of_the_population_widens_its_effects_limits():
    rows = normal_rows(2_000, 0).assign(old=lambda rows: rows.u > 0)
    cut = rows[~(rows.old & (rows.arm == 1))]
    fits = (fit(x, "y ~ x + old", treatment="arm", method="linear") for x in (rows, cut))
    whole, partial = (x.quantile_effects(0.5).std_error.item() for x in fits)
    assert partial > 3 * whole


def test_a_cluster_that_spans_both_groups_cancels_from_their_gap():
    rows = normal_rows(400, 0).assign(pair=range(400))
    twins = pd.concat([rows.assign(side=0), rows[::-1].assign(side=1, y=rows.y + 1)])
    table = pycqr.decompose(
        "y ~ x", twins, "side", tau=0.5, method="linear", cluster="pair"
    ).table()
    assert table.estimate[0] == pytest.approx(1) and not table.std_error[0] > 1e-6


def test_decompositions_that_make_no_sense_are_refused(source):
    for formula, group, options, pattern in [
        ("y ~ x", "g", {}, "two groups, but 'g' has 3"),
        ("y ~ x + b", "b", {}, "defines the groups"),
        ("y ~ 1", "b", {}, "needs covariates"),
        ("y ~ x", "b", {"reference": "no"}, "`reference` must be one of"),
        ("y ~ x", "b", {"target": source}, "takes no `target`"),
        ("y ~ x", "b", {"weights": "z"}, "survey_weights"),
    ]:
        with refused(pattern):
            pycqr.decompose(formula, source, group, **options)
