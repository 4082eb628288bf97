"""A group's own rows correct the model, and the table says when it has none."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import pycqr
from tests.samples import LEVELS, assert_same, normal, tolerant

pytestmark = tolerant
ASSUMED = "assumed like the source"
NUMBERS = ["estimate", "std_error", "conf_low", "conf_high"]


def people(rows, seed, shift=0.0):
    """Smokers' y is higher by 4 and rises with z. Smoking is not in the formula."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(shift, 1, rows), "z": rng.normal(size=rows)})
    frame["smoker"], frame["arm"] = rng.random(rows) < 0.3, rng.integers(0, 2, rows)
    return frame.assign(y=frame.x + frame.smoker * (4 + 2 * frame.z) + rng.normal(size=rows))


def assert_close(table, truth, error):
    assert (np.abs(table.estimate - truth) < 3.5 * table.std_error).all()
    assert (table.std_error < error).all() and (table.note == "").all()


@pytest.fixture(scope="module", params=["linear", "net"])
def fitted(request):
    target = people(2_000, 1, 0.4).assign(ward=lambda rows: np.arange(len(rows)) % 2)
    options = {"target": target, "tau": LEVELS, "method": request.param}
    return pycqr.cqr("y ~ x + z", people(2_000, 0), **options), target


def test_quantiles_of_a_group_outside_the_formula(fitted):
    truth = np.r_[0.4 + np.sqrt(2) * ndtri(LEVELS), 4.4 + np.sqrt(6) * ndtri(LEVELS)]
    assert_close(fitted[0].population_quantiles(by="smoker"), truth, 0.3)


def test_effects_in_a_group_outside_the_formula(fitted):
    truth = np.repeat([1, 0, 1, 2], 3)
    assert_close(fitted[0].effects(by="smoker"), truth, 0.15)


def test_treatment_effects_in_a_group_outside_the_formula(method):
    trial = people(1_500, 2).assign(y=lambda rows: rows.y + 5 * rows.arm * rows.smoker)
    control = pycqr.Control(steps=100, ratio_steps=20)
    fit = pycqr.cqr("y ~ x + z", trial, treatment="arm", method=method, control=control)
    assert_close(fit.quantile_effects(by="smoker"), [0, 5], 0.4)


def test_a_column_passed_as_itself_is_found_in_the_source(fitted):
    fit, target = fitted
    assert fit.population_quantiles(by=target.smoker).equals(fit.population_quantiles(by="smoker"))


def test_the_table_says_which_groups_the_source_lacks(fitted):
    fit, target = fitted
    for question in (fit.population_quantiles, fit.effects):
        assert (question(by="ward").note == ASSUMED).all()
        assert (question(by=(target.x > 0) & (target.z > 0)).note == "").all()
    assert ASSUMED in str(fit.summary(by="ward")) and ASSUMED not in str(fit.summary(by="smoker"))


def test_a_function_of_the_covariates_needs_no_column_in_the_source():
    source, target = (
        x.assign(y=x.y + 5 * x.x.between(0.5, 1)) for x in (people(2_000, 3), people(2_000, 4, 0.3))
    )
    without, having = (
        pycqr.cqr(
            "y ~ x", rows, target=target.assign(band=target.x.between(0.5, 1)), method="linear"
        )
        for rows in (source, source.assign(band=source.x.between(0.5, 1)))
    )
    expected = having.population_quantiles(by="band")
    assert_same(without.population_quantiles(by="band")[NUMBERS], expected[NUMBERS], 0.05)
    assert expected.estimate[1] == pytest.approx(
        target.y[target.x.between(0.5, 1)].median(), abs=0.5
    )


def test_a_linear_groups_effects_are_the_coefficients_of_its_own_rows():
    rows = people(600, 5).assign(w=np.linspace(1, 3, 600))
    options = {"method": "linear", "survey_weights": "w", "tau": 0.3}
    table = pycqr.cqr("y ~ x + z", rows, **options).effects(by="smoker").query("smoker")
    alone = pycqr.cqr("y ~ x + z", rows[rows.smoker], **options).effects()
    assert_same(table[["estimate", "std_error"]], alone[["estimate", "std_error"]], 1e-6)


@pytest.mark.parametrize("method", ["linear", "net"])
def test_a_term_that_is_constant_in_a_group_comes_from_the_whole_source(method):
    fit = pycqr.cqr("y ~ x + smoker", people(800, 6), method=method)
    table = fit.effects(by="smoker")
    assert table.note.tolist() == ["", ASSUMED] * 2
    assert (np.abs(table.estimate - [1, 4] * 2) < 3.5 * table.std_error).all()


def test_a_few_rows_of_an_outside_group_give_its_effects_no_limits():
    rows = people(500, 7).assign(rare=np.arange(500) < 8)
    table = pycqr.cqr("y ~ x", rows, method="linear").effects(by="rare")
    assert table.note.tolist() == ["", "few rows"] and np.isnan(table.conf_low[1])


def test_labelled_rows_correct_their_own_groups_after_a_recalibration(fitted):
    fit, target = fitted
    labelled = target[:600].assign(y=lambda rows: rows.y + 3 * rows.smoker)
    assert_close(fit.recalibrate(labelled).population_quantiles(0.5, by="smoker"), [0.4, 7.4], 0.4)


def test_groups_that_are_clusters_get_the_errors_of_their_rows():
    rows = people(1_200, 8).assign(site=np.arange(1_200) % 6)
    clustered, plain = (
        pycqr.cqr("y ~ x", rows, method="linear", cluster=x).population_quantiles(by="site")
        for x in ("site", None)
    )
    assert_same(clustered[NUMBERS], plain[NUMBERS])


def test_one_heavy_row_does_not_set_a_groups_quantile():
    source = normal(400, 1).assign(g=np.arange(400) < 100, w=1.0)
    source.loc[0, ["y", "w"]] = 100, 15
    fit = pycqr.cqr("y ~ x0", source, target=source, survey_weights="w", method="linear")
    group = fit.population_quantiles(0.9, by="g").iloc[1]
    assert group.estimate < 5 and group.conf_high >= 100


@pytest.mark.parametrize("name", ["band_low", "note", "arm", "tau"])
def test_a_group_may_have_the_name_of_a_column_of_the_table(name):
    rows = people(200, 9).rename(columns={"arm": "given", "smoker": name})
    fit = pycqr.cqr("y ~ x", rows, treatment="given", method="linear")
    for table in (fit.population_quantiles(by=name, band=True), fit.quantile_effects(by=name)):
        assert table[f"{name}_group"].unique().tolist() == [False, True]


def test_many_groups_keep_little_memory():
    target = normal(1_200, 8, 1).assign(g=np.arange(1_200) % 150)
    fit = pycqr.cqr("y ~ .", normal(1_200, 8), target=target, tau=LEVELS, method="linear")
    fit.effects()
    kept = len(fit._fit.memo)
    tracemalloc.start()
    fit.effects(by="g")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_200 * 150 * 8 * 8 and len(fit._fit.memo) == kept


def test_a_count_in_groups_that_are_clusters_has_effects():
    rows = people(360, 10).assign(site=np.arange(360) % 6, y=np.arange(360) // 6 % 3)
    table = pycqr.cqr("y ~ x", rows, method="linear", cluster="site", tau=LEVELS).effects(by="site")
    assert (table.estimate.abs() < 3.5 * table.std_error).all()


def test_a_bootstraps_own_clusters_follow_each_group():
    rows = people(150, 11)
    copied = rows.loc[rows.index.repeat(3)]
    fits = (pycqr.cqr("y ~ x + z", frame, method="linear") for frame in (rows, copied))
    plain, clustered = (
        fit.effects(se=pycqr.Bootstrap(60, cluster=frame.index), by="smoker").std_error
        for fit, frame in zip(fits, (rows, copied), strict=True)
    )
    np.testing.assert_allclose(clustered, plain, rtol=0.05)
