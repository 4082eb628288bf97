"""One test of support: what it sees, what it lets pass, and that every answer follows it."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import fit, normal, tolerant

pytestmark = tolerant
BRIEF = pycqr.Control(steps=20, members=2)


@pytest.fixture(scope="module")
def corner():
    """A source that lacks one corner of its target."""
    rng = np.random.default_rng(0)
    source, target = (pd.DataFrame(rng.random((2_000, 2)), columns=["a", "b"]) for _ in range(2))
    source = source.query("a < 0.5 or b < 0.5")
    return source.assign(y=rng.normal(size=len(source))), target


def test_every_answer_follows_the_flags_after_loading_and_without_weights(corner, tmp_path):
    source, target = corner
    labelled, flags = target.assign(y=np.random.default_rng(1).normal(size=len(target))), []
    for options in ({"method": "linear"}, {"weights": "none"}):
        with pytest.warns(pycqr.OverlapWarning, match="outside the source in 'a', 'b'"):
            fitted = fit(source, "y ~ a + b", target=target, tau=0.5, control=BRIEF, **options)
        flags.append(marked := fitted.shift.unsupported.to_numpy())
        assert marked[target.eval("a > 0.7 and b > 0.7")].mean() > 0.9
        assert not marked[target.eval("a < 0.45 or b < 0.45")].any()
        fitted.save(tmp_path / "fit")
        for each in (fitted, pycqr.load(tmp_path / "fit")):
            assert (np.isinf(each.confidence_band(target)["conf_high"]) == marked).all()
            assert np.isinf(each.predict_interval(target[marked])).all(axis=None)
            intervals = each.recalibrate(labelled).predict_interval(target)
            assert (np.isinf(intervals["upper"]) == marked).all()
            assert each.check(labelled).nobs == (~marked).sum()
            with pytest.warns(pycqr.OverlapWarning, match="100% of the rows"):
                each.predict(target[marked])
            with pytest.warns(pycqr.OverlapWarning, match="100% of the rows"):
                each.cdf(target[marked], 0)
    assert (flags[0] == flags[1]).all()


@pytest.mark.parametrize("decimals", [0, 6])
def test_a_hole_in_one_variable_is_unsupported(decimals):
    source = normal(1_000, 1).assign(age=np.random.default_rng(1).uniform(18, 80, 1_000))
    source = source.round({"age": decimals}).query("age < 40 or age > 55")
    ages = {"x0": 0, "age": [25, 39, 43, 47.5, 52, 56, 70]}
    upper = fit(source, "y ~ .", method="linear").predict_interval(ages)["upper"]
    assert np.isinf(upper).tolist() == [False, False, True, True, True, False, False]


@pytest.mark.parametrize("rows", [100, 1_000, 5_000])
def test_heaps_rounding_and_skew_are_not_holes(rows):
    def sample(count, seed):
        rng = np.random.default_rng(seed)
        hours = rng.normal(40, 12, count)
        columns = {
            "heaped": np.where(rng.random(count) < 0.9, (hours / 5).round() * 5, hours.round()),
            "skewed": rng.lognormal(0, 1.2, count).round(1),
            "coarse": rng.choice([0, 1, 2, 6, 12, 52], count),
            "mostly_zero": (rng.random(count) < 0.3) * rng.lognormal(5, 0.5, count),
        }
        return pd.DataFrame(columns).assign(y=rng.normal(size=count))

    fits = (fit(sample(rows, seed), "y ~ .", tau=0.5, method="linear") for seed in range(4))
    assert np.mean([np.isinf(x.predict_interval(sample(2_000, 9), 0.5)) for x in fits]) < 0.005


def test_a_row_needs_an_arm_that_has_rows_like_it(tmp_path):
    trial = normal(800, 1).assign(dose=[0, 10] * 400, site=list("aabb") * 200)
    trial = trial.query("dose == 0 or (x0 < 0.5 and site == 'a')")
    fitted = fit(trial, "y ~ x0 + site", treatment="dose", method="linear")
    fitted.save(tmp_path / "fit")
    rows = pd.DataFrame(
        [
            (0, "a", 0, False),
            (0, "a", 10, False),
            (0, "a", 5, True),
            (0, "a", 500, True),
            (1.5, "b", 0, False),
            (1.5, "a", 10, True),
            (0, "b", 10, True),
        ],
        columns=["x0", "site", "dose", "is_open"],
    )
    for each in (fitted, pycqr.load(tmp_path / "fit")):
        assert (np.isinf(each.predict_interval(rows)["upper"]) == rows["is_open"]).all()
        assert (np.isinf(each.confidence_band(rows, 0.5)["conf_high"]) == rows["is_open"]).all()
