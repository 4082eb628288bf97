"""Sites that differ beyond their covariates, against known truths and a mixed model."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import ndtri

import pycqr
from tests.samples import (
    LEVELS,
    QUICK,
    assert_same,
    fit,
    hospitals,
    put,
    refused,
    terrain,
    tolerant,
)

pytestmark = tolerant
SOURCE, TARGET = hospitals(range(16)), hospitals(range(13, 19), 200, seed=1)


def linear(source=SOURCE, formula="y ~ x", **options):
    return fit(source, formula, **{"method": "linear", "site": "site", **options})


def holds(table, truth):
    return (table.conf_low <= truth) & (truth <= table.conf_high)


def test_shifts_are_those_of_a_mixed_model(method):
    table = linear(method=method, control=None if method == "net" else QUICK).sites
    mixed = smf.mixedlm("y ~ x", SOURCE, groups=SOURCE.site).fit()
    expected = np.array([mixed.random_effects[name].iloc[0] for name in table.site])
    assert np.corrcoef(table["shift"], expected)[0, 1] > 0.98
    assert np.polyfit(expected, table["shift"], 1)[0] == pytest.approx(1, abs=0.15)
    assert (table.rows == 40).all() and table.coverage.mean() == pytest.approx(0.9, abs=0.04)


def test_a_wider_site_gets_a_larger_scale_and_wider_intervals():
    source = hospitals(range(12), 150, between=0)
    source["y"] += (source.site == "h3") * 1.5 * (source.y - source.x)
    result = linear(source)
    scales = result.sites.set_index("site").scale
    assert scales["h3"] / scales.drop("h3").mean() == pytest.approx(2.5, rel=0.25)
    ends = result.predict_interval(pd.DataFrame({"x": 0.0, "site": ["h3", "h4"]}))
    assert_same((ends.upper - ends.lower) / 3.29, [2.5, 1], 0.2)


def test_limits_are_as_wide_as_the_errors_at_seen_and_new_sites():
    tables = []
    for seed in range(20):
        names = range(30 * seed, 30 * seed + 20)
        source, target = hospitals(names[:16], seed=seed), hospitals(names[12:], 200, seed + 99)
        result = linear(source, target=target.drop(columns="y"))
        table, shifts = (
            result.population_quantiles(by="site"),
            target.groupby("site")["shift"].first(),
        )
        truth = table.site.map(shifts) + 2**0.5 * ndtri(table.tau)
        rows = target.groupby("site").head(1)
        band = result.confidence_band(rows)
        of_rows = (rows.x + rows["shift"])[band.row].to_numpy() + ndtri(band.tau)
        ends = result.predict_interval(target)
        is_covered = target.y.between(ends.lower, ends.upper).groupby(target.site).mean()
        tables.append(
            table.assign(
                held=holds(table, truth),
                square=(table.estimate - truth) ** 2,
                band=table.site.map(
                    holds(band, of_rows).groupby(rows.site[band.row].values).mean()
                ),
                covered=table.site.map(is_covered),
            )
        )
    means = (
        pd.concat(tables).groupby("note")[["held", "square", "std_error", "band", "covered"]].mean()
    )
    assert means.index.tolist() == ["", "not in the source"]
    assert (means.held > 0.9).all() and (means.band > 0.9).all()
    assert (means.std_error / means.square**0.5).between(0.85, 1.35).all()
    assert means.covered.between(0.87, 0.93).all()


@pytest.mark.parametrize("method", ["net", "linear"])
def test_sites_that_do_not_differ_change_little(method):
    source, target = hospitals(range(16), between=0), hospitals([20], 300, 1, between=0)
    plain, sited = (linear(source, method=method, target=target, site=x) for x in (None, "site"))
    assert np.abs(plain.predict(target) - sited.predict(target)).mean(axis=None) < 0.05


def test_a_target_without_the_column_is_one_new_site():
    one = TARGET[TARGET.site == "h18"]
    named, unnamed = (linear(target=x) for x in (one, one.drop(columns="site")))
    assert_same(named.predict(one), unnamed.predict(one[["x"]]))
    assert_same(named.population_quantiles().estimate, unnamed.population_quantiles().estimate)
    table = linear(target=pycqr.margins({"x": 0.0})).population_quantiles()
    assert_same(table.std_error, unnamed.population_quantiles().std_error, 0.2)


def test_many_new_sites_are_known_better_than_one_and_vary_more():
    one, many = (
        linear(target=hospitals(names, rows, 1)).population_quantiles()
        for names, rows in (([50], 600), (range(50, 110), 10))
    )
    assert (many.std_error < 0.45 * one.std_error).all()
    assert np.ptp(many.estimate) > 1.1 * np.ptp(one.estimate)


def test_a_constant_of_the_site_is_neither_matched_nor_taken_for_its_shift(method):
    source, target = (x.assign(y=x.y + 2 * x.beds) for x in (SOURCE, hospitals([40], 300, 1)))
    result = linear(
        source,
        "y ~ x + beds",
        target=target,
        method=method,
        control=None if method == "net" else QUICK,
    )
    assert not result.shift.unsupported.any() and result.shift.ess > 400
    assert holds(result.population_quantiles(), target.y.quantile(LEVELS).to_numpy()).all()
    misses = (source.y - result.predict(source)[0.5]).groupby(source.site).median()
    assert misses.abs().max() < 0.6
    errors = result.effects(0.5).set_index("term").std_error
    assert errors["beds"] > 0.15


def test_effects_are_clustered_by_site_and_by_clusters_that_cross_them():
    source = SOURCE.assign(doctor=np.arange(len(SOURCE)) % 25)
    with pytest.warns(pycqr.DataWarning, match="give their column as `site` or `period`"):
        by_site = linear(source, site=None, cluster="site")
    assert_same(linear(source).bse, by_site.bse)
    by_doctor = linear(source, site=None, cluster="doctor")
    assert_same(linear(source, cluster="doctor").bse ** 2, by_site.bse**2 + by_doctor.bse**2)


def test_copies_of_a_row_in_one_cluster_add_nothing():
    copied = SOURCE.loc[SOURCE.index.repeat(4)].reset_index()
    widths = [
        x.sites.eval("shift_high - shift_low").mean()
        for x in (linear(), linear(copied, cluster="index"))
    ]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


def test_design_weights_count_within_a_site():
    is_high = (SOURCE.site == "h0") & (SOURCE.index % 2 == 0)
    source = SOURCE.assign(y=SOURCE.y + 2 * is_high, w=np.where(is_high, 0.001, 1))
    weighted, dropped = linear(source, survey_weights="w"), linear(source[~is_high])
    assert weighted.sites["shift"][0] == pytest.approx(dropped.sites["shift"][0], abs=0.15)


@pytest.mark.parametrize("assignment", ["within", "whole", "confounded"])
def test_treatment_effects_allow_for_how_sites_were_assigned(assignment):
    tables = []
    for seed in range(12):
        rng, source = (
            np.random.default_rng(seed),
            hospitals(range(20 * seed, 20 * seed + 16), 60, seed),
        )
        chances = {
            "within": 0.5,
            "whole": source.index // 60 % 2,
            "confounded": 0.2 + 0.6 * (source["shift"] > 0),
        }
        source["arm"] = (rng.random(len(source)) < chances[assignment]) * 1
        source["y"] += source.arm
        tables.append(linear(source, treatment="arm", tau=0.5).quantile_effects())
    table = pd.concat(tables)
    error = np.sqrt(np.mean((table.estimate - 1) ** 2))
    assert holds(table, 1).sum() >= 10 and 0.6 < table.std_error.mean() / error < 1.8
    assert error < (0.8 if assignment == "whole" else 0.2)


def test_an_effect_that_varies_between_sites_is_less_sure_at_a_new_one():
    source = hospitals(range(16), 200)
    source["arm"] = np.arange(len(source)) % 2
    errors = [
        linear(
            source.assign(y=source.y + k * source.arm * source.beds),
            target=hospitals([30], 500),
            treatment="arm",
            tau=0.5,
        )
        .quantile_effects()
        .std_error[0]
        for k in (0, 1)
    ]
    assert errors[0] < 0.2 and 0.9 < errors[1] / source.beds.std() < 1.5


@pytest.mark.parametrize("columns", [["x", "y"], ["x", "y", "site"]])
@pytest.mark.parametrize("method", ["net", "linear"])
def test_five_labelled_rows_help_and_many_decide(columns, method):
    new = hospitals([40], 400, 1)
    new["y"] += 2 - new["shift"]
    result = linear(target=new[columns], method=method)
    tables = [
        x.population_quantiles(0.5).iloc[0]
        for x in (result, result.recalibrate(new[:5]), result.recalibrate(new[columns]))
    ]
    assert tables[0].std_error > 1.4 * tables[1].std_error > 2 * tables[2].std_error
    assert abs(tables[1].estimate - 2) < 1 and abs(tables[2].estimate - 2) < 0.3
    five = result.recalibrate(new[:5])
    assert np.isfinite(five.predict_interval(new)).all(axis=None)
    assert five.sites.iloc[-1][["site", "rows"]].tolist() == ["h40", 5]
    assert_same(five.recalibrate(new[:5]).predict(new), five.predict(new))


def test_labelled_rows_must_say_which_of_several_sites_they_are_from():
    with refused("needs the column 'site'"):
        linear(target=TARGET).recalibrate(TARGET[["x", "y"]][::100])


@pytest.mark.parametrize("include_data", [False, True])
def test_a_saved_fit_answers_alike(method, include_data, tmp_path):
    result = linear(target=TARGET, method=method)
    for before in (result, result.recalibrate(TARGET[::30])):
        before.save(tmp_path / "fit", include_data)
        after = pycqr.load(tmp_path / "fit")
        pd.testing.assert_frame_equal(after.sites, before.sites)
        assert str(after.summary()) == str(before.summary())
        assert_same(after.predict_interval(TARGET), before.predict_interval(TARGET), 1e-5)
        assert_same(after.confidence_band(TARGET[::50]), before.confidence_band(TARGET[::50]), 1e-5)
        assert_same(after.population_quantiles(), before.population_quantiles(), 1e-5)
        again = [x.recalibrate(TARGET[5::40]).predict(TARGET) for x in (before, after)]
        assert_same(*again, 1e-5)
    assert_same(pickle.loads(pickle.dumps(result)).predict(TARGET), result.predict(TARGET))


def test_a_site_of_one_row_is_shrunk_and_a_file_does_not_give_it_away(tmp_path):
    lone = pd.DataFrame({"site": ["lone"], "x": 0.0, "y": 3.0})
    result = linear(pd.concat([SOURCE, lone], ignore_index=True))
    median, new = (result.predict(lone.assign(site=x))[0.5][0] for x in ("lone", "other"))
    assert 0.3 < (median - new) / (3 - new) < 0.7
    result.save(tmp_path / "fit")
    saved = pycqr.load(tmp_path / "fit")
    with pytest.warns(pycqr.OverlapWarning, match="as if their site were new"):
        assert_same(saved.predict(lone), saved.predict(lone.assign(site="other")))
    with refused("under 4 rows of a site"):
        result.recalibrate(TARGET[:2]).save(tmp_path / "fit")


def test_neighbours_stay_unless_they_would_tell_the_sites_apart():
    rows = terrain(1_500)
    by_chance, by_place = (
        pycqr.cqr("y ~ east + north", rows.assign(site=x), site="site").summary().facts
        for x in (rows.index % 10, (rows.east * 10).astype(int))
    )
    assert "Neighbours" in by_chance and "Neighbours" not in by_place


def test_every_other_answer_is_given(method):
    source = SOURCE.assign(y=np.round(SOURCE.y + 6), base=SOURCE.x / 2, side=SOURCE.index % 2)
    target = TARGET.assign(y=np.round(TARGET.y + 6), base=TARGET.x / 2)
    result = linear(source, "y ~ x + offset(base)", method=method).retarget(target)
    assert "new ones" in result.summary(by="site").facts["Sites"]
    assert np.isfinite(result.compare(quiet=True).loss).all()
    assert np.isfinite(result.effects(by="site").estimate).all()
    assert result.check(target).nobs > 1_000
    assert result.cdf(target, "y").mean() == pytest.approx(0.55, abs=0.15)
    for kind in ("sites", "fit", "process", "population", "calibration"):
        assert result.plot(kind).axes
    gap = pycqr.decompose(
        "y ~ x", source, "side", site="site", method=method, control=QUICK, tau=0.5
    )
    assert holds(gap.table(), 0).all()


def test_scikit_learn_takes_the_site_from_a_column():
    model = pycqr.ShiftQuantileRegressor(LEVELS, method="linear", site="site", control=QUICK)
    model.fit(SOURCE[["x", "site"]], SOURCE.y)
    assert_same(model.predict(TARGET[["x", "site"]]), linear().predict(TARGET))


def test_the_type_and_the_order_of_the_labels_do_not_matter():
    def numbered(rows):
        return rows.assign(site=100.0 - rows.site.str[1:].astype(int))

    expected = linear().predict(TARGET)
    assert_same(linear(numbered(SOURCE)).predict(numbered(TARGET).astype({"site": int})), expected)
    assert_same(linear(SOURCE.astype({"site": "category"})).predict(TARGET), expected)
    assert_same(linear(SOURCE[["x", "y", "site"]], "y ~ .").predict(TARGET), expected)


def test_few_sites_give_wide_limits_and_say_why():
    with pytest.warns(pycqr.DataWarning, match="Only 4 sites"):
        result = linear(hospitals(range(4), 160), target=TARGET[-200:])
    assert "Only 4 sites" in str(result.summary())


def test_by_warns_of_groups_that_behave_as_sites():
    with pytest.warns(pycqr.DataWarning, match="groups of `by` differ"):
        linear(site=None, target=TARGET).population_quantiles(by="site")
    linear(hospitals(range(16), between=0), site=None, target=TARGET).population_quantiles(
        by="site"
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"source": hospitals([1], 100)}, "1 site in `data`.*at least 4"),
        ({"source": hospitals(range(3))}, "3 sites"),
        ({"source": hospitals(range(50), 1)}, "50 values in 50 rows"),
        ({"source": put(SOURCE, "site", [1, 2], None)}, "missing in 2 rows of `data`"),
        ({"target": put(TARGET, "site", [1], " ")}, "missing in 1 rows of `target`"),
        ({"target": TARGET.assign(site=TARGET.site.str.upper())}, "only by case"),
        ({"target": TARGET.assign(site=3)}, "text and the other numbers"),
        ({"formula": "y ~ x + site"}, "Leave it out of the formula"),
        ({"site": "sites"}, "no column 'sites'"),
        ({"period": "beds"}, "not both"),
    ],
)
def test_errors_name_the_cause(change, cause):
    with refused(cause):
        linear(**change)
