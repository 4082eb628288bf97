"""Weights, the target, levels and limits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pycqr
from tests.samples import assert_same, draw, fit, put, refused, tolerant

pytestmark = tolerant

WEIGHTINGS = ["weights", "survey_weights"]


@pytest.mark.parametrize(
    "form",
    [
        lambda w: w * 1_000,
        lambda w: w.sample(frac=1, random_state=0),
        lambda w: w.tolist(),
        lambda w: lambda frame: frame.z,
        pl.Series,
        pa.array,
    ],
)
def test_weights_in_any_form_or_unit_give_the_same_fit(method, form, source):
    found = fit(source, weights=form(source.z), method=method)
    assert_same(found.weights, source.z / source.z.mean())
    assert_same(found.fittedvalues, fit(source, weights="z", method=method).fittedvalues, 1e-5)


@pytest.mark.parametrize("name", WEIGHTINGS)
def test_a_row_of_weight_zero_is_as_if_dropped(method, name, source, target):
    source["w"] = 1.0 + source.b
    spoilt = put(put(put(source, "w", [0, 1], 0), "y", [0], 1e9), "y", [1], np.inf)
    spoilt = put(put(spoilt, "x", [0], 1e9), "g", [0], "only here")
    options = {"formula": "y ~ scale(x) + g", "target": target, "method": method, name: "w"}
    assert_same(fit(spoilt, **options).predict(target), fit(source[2:], **options).predict(target))


@pytest.mark.parametrize("name", [*WEIGHTINGS, "target_weights"])
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.r_[-1, np.ones(199)], "is negative in 1 rows"),
        (np.r_[np.nan, np.ones(199)], "is missing in 1 rows"),
        (np.r_[np.inf, np.ones(199)], "is infinite in 1 rows"),
        (np.zeros(200), "is zero in every row"),
        (np.ones(199), r"must be .* each of the 200 rows .* shape \(199,\)"),
        (pd.Series(1.0, range(1, 201)), "is a Series whose index does not match"),
        ("g", "must be numbers, but it holds '[abc]'"),
    ],
)
def test_unusable_weights_are_refused(method, name, weights, message, source):
    with refused(f"`{name}` {message}"):
        fit(source, target=source, method=method, **{name: weights})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "pretrian"}, "Did you mean 'pretrain'"),
        ({"weights": "pretrain"}, "needs `target`"),
        ({"weights": lambda frame: frame.absent}, "`weights` function failed"),
        ({"tau": 0}, "strictly between 0 and 1, not 0.0"),
        ({"tau": [0.5, 1]}, "strictly between 0 and 1, not 1.0"),
        ({"tau": 50}, "as a fraction"),
        ({"tau": np.nan}, "not nan"),
        ({"tau": "0.5"}, "must be a number"),
        ({"tau": np.linspace(0.01, 0.99, 2_001)}, "2,001 levels; the limit"),
        ({"taus": 0.5}, "no argument 'taus'. Did you mean 'tau'"),
        ({"width": 8}, r"Control\(width="),
        ({"missing": "omit"}, "'keep', 'drop', 'raise'"),
        ({"temper": 2}, "from 0 to 1"),
        ({"truncate": 0.5}, "at least 1"),
        ({"seed": 1.5}, "whole number"),
        ({"cluster": "g"}, "3 groups"),
        ({"cluster": ["", *map(str, range(199))]}, "`cluster` is missing in 1 rows"),
    ],
)
def test_a_wrong_argument_is_named(method, options, message, source):
    with refused(message):
        fit(source, method=method, **options)


def test_levels_match_up_to_rounding_and_no_further(method):
    source = draw(2_000)
    found = fit(source, "y ~ x", tau=[0.9994, 0.05, 0.9991, 0.05], method=method)
    assert list(found.fittedvalues.columns) == [0.05, 0.9991, 0.9994]
    for level in ((1 - 0.9) / 2, np.float32(0.05)):
        pd.testing.assert_frame_equal(found.predict(source, level), found.fittedvalues[[0.05]])


@pytest.mark.parametrize("seed", [0, 1], ids=["the source itself", "another draw"])
def test_no_shift_gives_even_weights(method, seed):
    control = pycqr.Control(steps=20, ratio_width=32 if method == "paper" else None)
    found = fit(draw(400), target=draw(400, seed), method=method, control=control)
    assert found.shift.ess > 0.95 * 400
    assert found.shift.unsupported.mean() <= 0.01


def test_a_target_partly_outside_is_flagged(method, source, target):
    target = put(target, "z", range(30), 500)
    with pytest.warns(pycqr.OverlapWarning, match="outside the source in 'z'"):
        found = fit(source, target=target, method=method)
    assert found.shift.unsupported[:30].all() and found.shift.unsupported[30:].mean() < 0.05
    assert "outside the source in z (30)" in found.summary().facts["Unsupported"]
    assert np.isinf(found.predict_interval(target[:30])).all(axis=None)


def test_a_target_wholly_outside_is_refused(method, source, target):
    with refused("outside the source in 'x'.*no reweighting can help"):
        fit(source, target=target.assign(x=target.x + 100), method=method)


def test_an_oversized_design_is_refused_before_it_is_built():
    rows = np.arange(30_000)
    frame = pd.DataFrame({"y": rows % 7, "a": rows % 5_000, "b": rows // 6})
    with refused("24,990,001 columns; the limit is 10,000"):
        fit(frame, "y ~ C(a) * C(b)", method="linear")
    with refused("1,000,000,000 columns; the limit is 1,000"):
        fit(frame, "y ~ bs(a, df=1000000000)")
    wide = pd.DataFrame(np.eye(20, 5_002)).add_prefix("x")
    with refused("5,001 inputs; the limit is 5,000"):
        fit(wide, "x0 ~ .")
    with refused("5,001 terms to the power 3"):
        fit(wide, "x0 ~ (.)^3")
    with refused("5,000,000 rows by 1,000 columns needs 37 GiB"):
        fit(pd.DataFrame({"y": np.zeros(5_000_000), "x": 1.0}), "y ~ poly(x, 1000)")
