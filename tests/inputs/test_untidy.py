"""Repeated rows, gaps in the target, new levels, tables and weights of the wrong kind."""

import subprocess
import sys
import timeit

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import pycqr
from tests.samples import assert_same, draw, fit, normal, put, refused, tolerant

pytestmark = tolerant


def coverage(found, rows, response="y"):
    limits = found.predict_interval(rows)
    return rows[response].between(limits.lower, limits.upper).mean()


def groups(found):
    return "held out in" in found.summary().facts["Source rows"]


@pytest.mark.parametrize("has_target", [False, True])
@pytest.mark.parametrize("blur", [0, 0.01])
def test_rows_that_repeat_do_not_leak_across_folds(blur, has_target):
    once, new = normal(200, 5), normal(2_000, 5, seed=1)
    again = once + np.random.default_rng(2).normal(0, blur, once.shape)
    found = pycqr.cqr("y ~ .", pd.concat([once, again]), target=new if has_target else None)
    assert coverage(found, new) == pytest.approx(0.9, abs=0.05)
    assert groups(found)


@pytest.mark.parametrize("weights", ["pretrain", "none"])
def test_one_mix_at_several_ages_needs_no_cluster(weights):
    data = pycqr.datasets.load("concrete")
    source = data.source.drop(columns="mix")
    found = pycqr.cqr("strength ~ .", source, target=data.target, weights=weights)
    assert coverage(found, data.target, "strength") > 0.84


@pytest.mark.parametrize("has_target", [False, True])
@pytest.mark.parametrize("formula", ["y ~ g + b", "y ~ z", "y ~ z + g + b", "y ~ x + z + g + b"])
def test_patterns_that_new_rows_share_are_not_grouped(formula, has_target):
    target = draw(400, 1, 0.5) if has_target else None
    assert not groups(fit(draw(600).round({"y": 0}), formula, target=target, method="linear"))


def test_target_rows_that_miss_a_covariate_are_still_spoken_for(method):
    source, target = normal(500, 2), normal(1_000, 2, seed=1)
    holed = target.assign(x1=target.x1.where(target.x0 < 0.3))
    found = fit(source, "y ~ .", target=holed, method=method)
    assert found.population_quantiles(0.5)["estimate"].item() == pytest.approx(0, abs=0.3)
    assert f"{holed.x1.isna().sum()} with missing" in found.summary().facts["Target rows"]
    assert found.predict(holed).isna().all(axis=1).equals(holed.x1.isna())


def test_a_filled_in_value_comes_from_a_row_like_its_own():
    source, target = (normal(600, 2, seed).assign(x1=lambda x: x.x0 + x.x1 / 5) for seed in (0, 1))
    holed = target.assign(x1=target.x1.where(target.x0 < 0.3))
    balance = fit(source, "y ~ .", target=holed, method="linear").shift.balance
    assert balance.loc["x1", "target"] == pytest.approx(target.x1.mean(), abs=0.04)


def test_a_few_new_levels_make_their_rows_unsupported(method, source, target, tmp_path):
    source["h"], target["h"] = source.g.str.upper(), target.g.str.upper().to_numpy()[::-1]
    source["h"] = source.h.to_numpy()[::-1]
    target = put(put(target, "g", [3], "new"), "h", [5, 6], "NEWER")
    with pytest.warns(pycqr.OverlapWarning, match="g has 'new'; h has 'NEWER'") as caught:
        found = fit(source, "y ~ x + g + h", target=target, method=method)
    assert sum(x.category is pycqr.OverlapWarning for x in caught) == 1
    found.save(tmp_path / "fit", include_data=True)
    assert pycqr.load(tmp_path / "fit").shift.unsupported[[3, 5, 6]].all()
    with pytest.warns(pycqr.OverlapWarning, match="3 of 150 rows have levels"):
        predicted = found.predict(target)
    assert predicted.index[predicted.isna().any(axis=1)].tolist() == [3, 5, 6]
    assert found.check(target).left_out["with a level that the source lacks"] == 3


def test_a_level_that_differs_by_punctuation_is_a_slip(source):
    source["g"] = source.g.replace({"a": "North-East", "b": "A+"})
    found = fit(source, method="linear")
    with refused("differ from 'North-East' only by"):
        found.predict(put(source, "g", [0], "North East"))
    assert found.predict(put(source, "g", [0], "A-")).isna().sum().tolist() == [1, 1, 1]


def test_a_table_of_cells_is_balanced_like_the_people_that_it_counts():
    people = draw(20_000, 1).assign(b=lambda x: x.x > 0.7, old=lambda x: x.z > 15)
    cells = people.groupby(["g", "b", "old"]).size().rename("N").reset_index()
    source = draw(2_000).assign(old=lambda x: x.z > 15)
    found = fit(source, "y ~ g + b + old", target=cells, target_counts="N", method="linear")
    assert found.shift.balance["smd_after"].abs().max() < 0.05 < found.shift.auc - 0.5
    assert len(found.shift.unsupported) == 12


def test_a_small_site_is_corrected_as_far_as_it_bears():
    left, kept = [], []
    for seed in range(12):
        source, site = normal(600, 4, seed), normal(30, 4, 100 + seed)
        shifted, equal = (
            pycqr.density_ratio("~ . - y", source, site.assign(x0=site.x0 + move)).shift
            for move in (0.8, 0)
        )
        left.append(shifted.balance.loc["x0", "smd_after"])
        kept.append(equal.ess / 600)
    assert np.mean(left) < 0.35 and np.mean(kept) > 0.95
    assert "too few rows to tell a shift under 0.5" in repr(equal)


def test_sampling_weights_are_not_taken_for_the_ratio(method):
    source, target = draw(600).assign(w=lambda x: 1 + x.z / 10), draw(1_000, 1, shift=0.8)
    with refused("leaves 'x' 0.. standard deviations.*`survey_weights`"):
        fit(source, target=target, weights="w", method=method)
    assert fit(source, target=target, weights="w", temper=1, method=method).temper == 1
    assert fit(source, target=target, weights=np.exp(0.8 * source.x), method=method).temper == 1


def test_numbers_with_one_label_are_refused(source):
    ages = pd.Categorical(source.z).rename_categories({29: "29 or older"})
    with refused("numbers as text, such as '29 or older'"):
        fit(source.assign(z=ages))


def test_an_event_argument_points_to_surv(source):
    with refused(r"write Surv\(time, event\)"):
        fit(source, event="b")


def test_polars_needs_no_pyarrow_and_may_hold_any_unused_column():
    code = """
import sys
sys.modules["pyarrow"] = None
import polars as pl, pycqr
rows = pl.DataFrame({"y": [k % 7 + k / 9 for k in range(40)], "g": list("abba") * 10})
rows = rows.with_columns(pl.col("g").cast(pl.Enum(["b", "a"])), odd=pl.Series([object()] * 40))
rows = rows.with_columns(more=pl.struct("y"), big=pl.lit(1, pl.Int128))
print(*pycqr.cqr("y ~ g", rows, method="linear", weights=rows["y"] + 1).params.index)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout.strip() == "Intercept g[T.a]", done.stderr


def test_an_ordered_arrow_dictionary_keeps_its_order(source):
    ordered = pa.array(pd.Categorical(source.g, ["c", "a", "b"], ordered=True))
    found = fit(source.assign(g=pd.arrays.ArrowExtensionArray(ordered)), "y ~ g", method="linear")
    assert list(found.params.index) == ["Intercept", "g[T.a]", "g[T.b]"]


def test_a_warning_needs_no_module_name(source):
    names = {"pycqr": pycqr, "rows": source[:20]}
    with pytest.warns(pycqr.DataWarning):
        timeit.timeit(
            "pycqr.cqr('y ~ x', rows, tau=0.99, method='linear')", globals=names, number=1
        )


def test_autocast_does_not_reach_a_fit(source):
    with torch.autocast("cpu"):
        found = fit(source).predict(source)
    assert_same(found, fit(source).predict(source))
