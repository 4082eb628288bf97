"""Missing, extreme and tied values, odd indexes, and too few rows."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant

SETTLED = pycqr.Control(steps=200, members=2)


def test_a_row_without_a_response_leaves_both_stages(method, source, target):
    source["s"] = 1.0 + source.z
    holed = put(put(source, "y", [0, 7, 50], np.nan), "s", [7], np.nan)
    options = {"target": target, "method": method}
    found = fit(holed, survey_weights=holed.s.to_numpy(), **options)
    expected = fit(source.drop([0, 7, 50]), survey_weights="s", **options)
    pd.testing.assert_series_equal(found.weights, expected.weights)
    pd.testing.assert_frame_equal(found.resid, expected.resid)
    assert "3 with a missing response" in found.summary().facts["Source rows"]


def test_the_targets_response_is_never_read(source, target):
    found, expected = (
        fit(source, "y ~ .", target=rows, method="linear").params
        for rows in (target.assign(y="unknown"), target.drop(columns="y"))
    )
    assert_same(found, expected)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            lambda x: put(x, "y", [4], "<LOD").y,
            "response 'y' holds numbers as text, such as '<LOD'",
        ),
        (lambda x: put(x, "y", [4], np.inf).y, "'y' is infinite in 1 rows"),
        (lambda x: np.nan, "200 with a missing response"),
    ],
)
def test_an_unusable_response_is_refused(method, values, message, source):
    with refused(message):
        fit(source.assign(y=values(source)), method=method)


def with_holes(frame):
    return put(put(frame, "x", range(10), np.nan), "g", range(8, 12), " ")


def test_dropping_is_the_same_as_complete_cases(method, source, target):
    formula = "y ~ scale(z) + x + g"
    options = {"formula": formula, "method": method}
    found = fit(with_holes(source), target=target, missing="drop", **options)
    expected = fit(source[12:], target=target, **options)
    predicted = found.predict(with_holes(target))
    assert predicted[:12].isna().all(axis=None)
    assert_same(predicted[12:], expected.predict(target[12:]))
    assert found.summary().samples["used"].tolist() == [188, 150]
    assert len(found.shift.unsupported) == 150


def test_keeping_answers_for_what_the_source_also_missed(method, source, target):
    found = fit(with_holes(source), target=with_holes(target), missing="keep", method=method)
    assert found.summary().samples["filled_in"].tolist() == [12, 12]
    rows = put(with_holes(target).astype({"z": float}), "z", [20], np.nan)
    for answer in (
        found.predict(rows),
        found.predict_interval(rows),
        found.cdf(rows, 1).to_frame(),
        found.density_ratio(rows).to_frame(),
    ):
        assert answer.index[answer.isna().any(axis=1)].tolist() == [20]
    assert found.check(rows).nobs == found.check(rows.drop(index=20)).nobs > 140


def test_raising_names_the_columns(method, source, target):
    with refused("'x', 'g' of `data` is missing in 12 rows"):
        fit(with_holes(source), missing="raise", method=method)
    with refused("'x', 'g' of `target` is missing in 12 rows"):
        fit(source, target=with_holes(target), missing="raise", method=method)


@pytest.mark.parametrize("labels", ["g", ["g", "z"]])
def test_duplicate_and_unordered_labels_are_kept(method, labels, source, target):
    expected = fit(source, target=target, method=method)
    source, target = (x.set_index(labels, drop=False) for x in (source, target))
    found = fit(source, target=target, method=method)
    assert_same(found.resid, expected.resid)
    assert found.resid.index.equals(source.index) and found.weights.index.equals(source.index)
    assert found.shift.unsupported.index.equals(target.index)
    for rows in (target, target[:0]):
        for answer in (found.predict, found.predict_interval, found.density_ratio):
            pd.testing.assert_index_equal(answer(rows).index, rows.index)
        pd.testing.assert_index_equal(found.cdf(rows, rows.y).index, rows.index)


@pytest.mark.parametrize(("scale", "origin"), [(1e-8, 0), (1e8, 0), (1, 1e9)])
def test_every_answer_follows_the_responses_units(method, scale, origin, source, target):
    def answers(scale, origin):
        rows, labelled = (x.assign(y=x.y * scale + origin) for x in (source, target))
        found = fit(rows, target=target, method=method, bounds=None)
        return [
            (found.predict(target) - origin) / scale,
            (found.predict_interval(target, 0.5) - origin) / scale,
            (found.recalibrate(labelled).predict(target) - origin) / scale,
            (found.population_quantiles()["estimate"] - origin) / scale,
            found.effects()[["estimate", "std_error"]] / scale,
            found.compare(labelled, baseline="exact", quiet=True)["loss"] / scale,
            found.cdf(labelled, "y"),
        ]

    for found, expected in zip(answers(scale, origin), answers(1, 0), strict=True):
        assert_same(found, expected, 0.01)


def test_a_covariate_in_unix_nanoseconds_gives_the_same_fit(method, source):
    timed = source.assign(z=1_700_000_000 * 10**9 + source.z * 10**9)
    found, expected = fit(timed, method=method), fit(source, method=method)
    assert_same(found.fittedvalues, expected.fittedvalues, 1e-3)
    assert_same(found.params.loc["z"] * 1e9, expected.params.loc["z"], 1e-3)


@pytest.mark.parametrize(
    ("method", "name"),
    [("net", "y"), ("net", "x"), ("paper", "y"), ("paper", "x"), ("linear", "y")],
)
def test_one_gross_value_barely_moves_the_other_rows(method, name):
    source = draw(600)
    found, expected = (
        fit(rows, method=method, control=SETTLED).predict(source[1:])
        for rows in (put(source, name, [0], 1e12), source)
    )
    assert (found - expected).abs().mean().max() < 0.1 * source.y.std()


def test_quantiles_inside_a_point_mass_sit_on_it(method):
    rng = np.random.default_rng(0)
    source = draw(600)
    source["y"] = np.where(rng.random(600) < 0.7, 0, rng.exponential(size=600))
    found = fit(source, "y ~ x", tau=[0.2, 0.9], method=method, control=SETTLED)
    assert (found.fittedvalues[0.2].abs() < 1e-12).all()
    assert found.fittedvalues[0.9].median() > 0.5
    effects = found.effects().set_index("tau")
    assert effects["note"].tolist() == ["point mass", ""]
    assert effects["std_error"].isna().tolist() == [True, False]


def test_an_integer_response_gives_its_own_values(method, source):
    source["y"] = source.z % 3
    found = fit(source, "y ~ b", method=method, control=SETTLED)
    assert_same(found.fittedvalues.median(), [0, 1, 2])


def test_a_constant_response_is_every_quantile(method, source, target):
    found = fit(source.assign(y=5), target=target, method=method)
    assert_same(found.predict(target), 5)
    assert_same(found.population_quantiles()["estimate"], 5)
    assert_same(found.cdf(target[:2], [4.9, 5]), [0, 1], 0.011)
    assert (found.effects()["note"] == "point mass").all()


def test_too_few_rows_give_the_number_needed(method, source, target):
    with refused(f"4 usable rows; this model needs at least {5 if method == 'linear' else 10}"):
        fit(source[:4], "y ~ x + z + x:z", method=method)
    with pytest.warns(pycqr.DataWarning, match="tau = 0.99: it takes at least 100"):
        fit(source[:20], "y ~ x", tau=0.99, method=method)
    with refused("`target` has 3 usable rows.*at least 10"):
        fit(source, target=target[:3], method=method)
    with refused("`data` has 0 rows"):
        fit(source[:0], method=method)


def test_a_panels_rows_are_not_held_out_with_their_own_level():
    """Its rows agree in all but the year. New rows are of the same units, or get no answer."""
    rng = np.random.default_rng(0)
    panel = pd.DataFrame({"unit": np.arange(1_200) // 4, "year": np.arange(1_200) % 4})
    panel = panel.assign(size=rng.normal(size=300)[panel.unit], y=rng.normal(size=1_200))
    panel["kind"] = rng.integers(40, size=300)[panel.unit]
    with_unit, without = (fit(panel, f"y ~ {x} + year + size") for x in ("C(unit)", "kind"))
    assert "repeated" not in with_unit.summary().facts["Source rows"]
    assert "in 300 groups" in without.summary().facts["Source rows"]
