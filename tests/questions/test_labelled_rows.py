"""The weights of labelled rows, their likeness to the target, and the bounds that they refute."""

import numpy as np
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, normal, refused, tolerant

pytestmark = tolerant


@pytest.mark.parametrize("has_floor", [False, True])
def test_labelled_rows_lift_a_guessed_bound(method, has_floor, tmp_path):
    source, labelled, new = normal(300, 1), normal(2_000, 1, 1), normal(2_000, 1, 2)
    source["y"] = (source.y + 3).clip(lower=0) if has_floor else source.y + 10
    fit(source, "y ~ x0", method=method).recalibrate(labelled).save(tmp_path / "fit")
    mended = pycqr.load(tmp_path / "fit")
    limits = mended.predict_interval(new)
    assert np.isfinite(limits).all(axis=None)
    assert new.y.between(limits.lower, limits.upper).mean() == pytest.approx(0.9, abs=0.04)
    assert (new.y < mended.predict(new)[0.1]).mean() == pytest.approx(0.1, abs=0.04)


def test_labelled_rows_beyond_given_bounds_are_refused(source, target):
    bounded = fit(source, method="linear", bounds=(-20, 20))
    with refused("beyond `bounds`"):
        bounded.recalibrate(target.assign(y=target.y + 20))


def test_design_weights_undo_a_sample_that_favours_high_responses():
    source, people = normal(500, 1), normal(6_000, 1, 1).assign(y=lambda rows: rows.y + 1)
    people["w"] = np.where(people.y - 2 * people.x0 > 1, 1, 5)
    labelled = people[np.arange(len(people)) % people.w == 0]
    line = fit(source, "y ~ x0", target=people.assign(w=1), target_weights="w", method="linear")
    mended = line.recalibrate(labelled)
    below = mended.predict(people).gt(people.y, axis="index").mean()
    assert_same(below, mended.tau, 0.025)
    lower = mended.predict_interval(people, side="lower").lower
    assert (people.y < lower).mean() == pytest.approx(0.1, abs=0.02)
    passed = line.recalibrate(labelled.drop(columns="w"), target_weights=labelled.w.to_numpy())
    assert passed.predict(people).equals(mended.predict(people))
    assert "design weights" in mended.summary().facts["Labelled rows"]
    assert "design weights (w) for the labelled rows" in repr(line.check(labelled))
    assert "equal weights for the labelled rows" in repr(line.check(labelled.drop(columns="w")))


@pytest.mark.parametrize("has_rows", [True, False])
def test_labelled_rows_unlike_the_target_are_noticed_after_loading(source, has_rows, tmp_path):
    target = draw(500, 1, 0.5) if has_rows else pycqr.margins({"x": 0.5, "b": 0.4})
    fit(source, target=target, method="linear").save(tmp_path / "fit")
    loaded = pycqr.load(tmp_path / "fit")
    for seed in range(2, 8):  # any warning fails the test
        loaded.check(draw(60, seed, 0.5))
    for question in (loaded.check, loaded.recalibrate):
        with pytest.warns(pycqr.DataWarning, match="differ from the target in 'x', 'b', so"):
            question(draw(300, 9, -0.3).query("b"))


@pytest.mark.parametrize("options", [{"treatment": "b"}, {"target": pycqr.margins({"x": 0.1})}])
def test_a_loaded_fit_has_a_summary_after_recalibration(source, options, tmp_path):
    result = fit(source, method="linear", **options)
    result.save(tmp_path / "fit")
    tables = pycqr.load(tmp_path / "fit").recalibrate(source).summary().populations
    expected = result.summary().populations if "treatment" in options else {}
    assert list(tables) == list(expected)
    for title, table in tables.items():
        assert_same(table.estimate, expected[title].estimate)
