"""A target known by its margins."""

import io
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pycqr
from tests.samples import assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant
SHARES = {"a": 0.2, "b": 0.3, "c": 0.5}
TABLE = {"x": {"mean": 0.3, "sd": 0.9}, "z": 17, "g": SHARES, "b": 0.5}

RAKE = """
suppressMessages(library(survey))
data(api)
design <- svydesign(~dnum, weights = ~pw, data = apiclus1)
totals <- list(data.frame(stype = c("E", "H", "M"), Freq = c(4421, 755, 1018)),
               data.frame(sch.wide = c("No", "Yes"), Freq = c(1072, 5122)))
raked <- rake(design, list(~stype, ~sch.wide), totals, list(maxit = 200, epsilon = 1e-12))
write.csv(cbind(apiclus1[c("api00", "stype", "sch.wide", "dnum", "pw")], raked = weights(raked)))
"""


def linear(rows, table, n=None, **options):
    return fit(rows, target=pycqr.margins(table, n), method="linear", **options)


@pytest.mark.r
def test_weights_and_quartiles_are_those_of_the_survey_package():
    text = subprocess.run(["Rscript", "-"], input=RAKE, capture_output=True, text=True, check=True)
    rows = pd.read_csv(io.StringIO(text.stdout))
    table = {"stype": {"E": 4421, "H": 755, "M": 1018}, "sch.wide": {"No": 1072, "Yes": 5122}}
    options = {"formula": "api00 ~ stype + `sch.wide`", "survey_weights": "pw", "cluster": "dnum"}
    with pytest.warns(pycqr.DataWarning, match="groups of `cluster` differ"):
        found = linear(rows, table, **options)
    assert_same(found.weights * 6194 / len(rows), rows.raked, 1e-8)
    quartiles = found.population_quantiles([0.25, 0.5, 0.75])
    assert quartiles.estimate.tolist() == [552, 652, 715]
    np.testing.assert_allclose(quartiles.std_error, [32.9, 35.7, 14.7], rtol=0.15)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(-0.7, 0.7), st.floats(0.5, 1.2), st.floats(0.02, 0.9), st.floats(-8, 8))
def test_the_weighted_source_has_the_margins_in_any_units(mean, sd, share, power):
    rows, unit = draw(300).assign(w=np.linspace(0.5, 2, 300)), 10**power
    table = {"x": {"mean": mean * unit, "sd": sd * unit}, "b": share}
    weights = linear(rows.assign(x=rows.x * unit), table, survey_weights="w").weights
    found = np.average([rows.x, (rows.x - mean) ** 2, rows.b], axis=1, weights=weights)
    assert_same(found, [mean, sd**2, share], 1e-6)


def test_every_method_answers_and_says_what_was_matched(source, method, tmp_path):
    found = fit(source, target=pycqr.margins({"x": 0.4, "g": SHARES}, n=300), method=method)
    assert_same(found.density_ratio(source), found.weights)
    assert found.shift.balance.index.tolist() == ["x", "g[a]", "g[b]", "g[c]"]
    assert np.isfinite(found.predict_interval(source[:5], 0.5)).all(axis=None)
    text = " ".join(str(found.summary()).split())
    assert "Only these margins were matched" in text and "from a sample of 300" in text
    for include_data in (False, True):
        found.save(tmp_path / "fit", include_data)
        loaded = pycqr.load(tmp_path / "fit")
        assert str(loaded.summary()) == str(found.summary())
        assert_same(loaded.density_ratio(source), found.weights)


def test_errors_are_the_tables_where_it_fixes_the_response():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"b": rng.random(20_000) < 0.3})
    rows["y"] = rng.random(len(rows)) + 0.5 * rows.b
    # Between 0.5 and 1, F(t) = t - p / 2, so the median moves by half of the share p.
    exact, sampled = (linear(rows, {"b": 0.5}, n, formula="y ~ b") for n in (None, 100))
    variances = [x.population_quantiles(0.5).std_error.item() ** 2 for x in (exact, sampled)]
    assert np.sqrt(variances[1] - variances[0]) == pytest.approx(0.5 * 0.05, rel=0.1)


@pytest.mark.parametrize("method", ["linear", "net"])
def test_an_effect_that_varies_allows_for_the_tables_sample(method):
    rows = draw(600).assign(y=lambda rows: 4 * rows.x * rows.b + 0.1 * rows.y)
    options = {"method": method, "tau": 0.5, "control": pycqr.Control(steps=150, members=2)}
    fits = (
        fit(rows, "y ~ x * b", target=pycqr.margins({"b": 0.5}, n), **options) for n in (None, 25)
    )
    exact, sampled = (x.effects().std_error[0] for x in fits)
    assert np.sqrt(sampled**2 - exact**2) == pytest.approx(4 * 0.1, rel=0.15)


def test_counts_percentages_and_shares_agree_and_zero_empties_a_level(source):
    forms = SHARES, {"a": 20.0, "b": 30.0, "c": 50.0}, pd.Series({"c": 5, "a": 2, "b": 3})
    for form in forms:
        assert_same(linear(source, {"g": form}).weights, linear(source, {"g": SHARES}).weights)
    weights = linear(source, {"g": {"a": 0, "b": 0.4, "c": 0.6, "d": 0}}).weights
    assert_same(weights.groupby(source.g).sum() / len(source), [0, 0.4, 0.6], 1e-6)


def test_a_mean_is_matched_among_the_values_that_are_there(source):
    rows = put(source, "x", range(30), np.nan)
    weights = linear(rows, {"x": 0.5}, missing="keep").weights
    assert np.average(rows.x[30:], weights=weights[30:]) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("table", "pattern"),
    [
        ({}, "at least one variable"),
        ({"xx": 1}, "'xx'.*Did you mean 'x'"),
        ({"x": 9}, "cannot reach a mean of 9 for 'x'"),
        ({"z": {"mean": 15, "sd": 20}}, "cannot reach.*sd of 20"),
        ({"x": {"sd": 1}}, "is a `mean`"),
        ({"x": np.nan}, "finite number"),
        ({"g": 0.5}, "'g' is a factor"),
        ({"g": {"a": 0.5, "b": 0.3, "c": 0.1}}, "add up to 0.9"),
        ({"g": {"a": 0.5, "b": 0.5}}, "leaves out 'c'"),
        ({"g": {**SHARES, "d": 0.1}}, "no rows with 'd'"),
        ({"g": {"a": 50, "b": 30, "c": 20}, "b": {True: 50, False: 20}}, "different totals"),
        ({"x": -1.0, "b": 0.99}, "cannot reach the margins of 'x', 'b' together"),
    ],
)
def test_margins_that_cannot_be_used_are_refused(source, table, pattern):
    with refused(pattern):
        linear(source.assign(b=source.x > 0), table)


def test_arguments_that_contradict_margins_are_refused(source):
    for options, pattern in {
        "weights": "survey_weights",
        "target_weights": "as rows",
        "n": "size of the sample",
    }.items():
        with refused(pattern):
            linear(source, TABLE, **{options: "z"})


def test_margins_that_rest_on_a_few_rows_warn(source):
    with pytest.warns(pycqr.OverlapWarning, match="are worth"):
        linear(source, {"x": 1.9})
