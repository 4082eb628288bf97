"""A default file gives away no row's weight, covariates or response."""

import io
import json
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.fit.requests import new_rows
from pycqr.inference.conformal import ScoreDistribution
from pycqr.r import entry
from pycqr.storage import archive
from tests.samples import assert_same, fit, normal, put, tolerant

pytestmark = tolerant
SALARY = 987.654
KILLED = """
import os, signal, sys
import numpy as np, pycqr

fit = pycqr.cqr("y ~ x", {"x": np.arange(50.0), "y": np.arange(50.0) % 7}, method="linear")
os.fsync = lambda descriptor: os.kill(os.getpid(), signal.SIGKILL)
fit.save(sys.argv[1], include_data=True)
"""


def saved(fitted):
    file = io.BytesIO()
    archive.write(fitted._fit, file, include_data=False)
    return file


def contents(fitted):
    """The description, with each array in its place, and every real number in it."""
    numbers = []
    with zipfile.ZipFile(saved(fitted)) as file:

        def with_arrays(node):
            if "array" not in node:
                return node
            numbers.extend(np.ravel(array := np.load(file.open(f"{node['array']}.npy"))))
            return array

        def noted(text):
            numbers.append(float(text))
            return numbers[-1]

        root = json.loads(file.read("fit.json"), object_hook=with_arrays, parse_float=noted)
    return root["fit"], np.array(numbers, dtype=float)


def staff(job="director", rows=400):
    frame = normal(rows, 1).assign(
        job=[job, *["clerk", "nurse"] * rows][:rows], sex=list("ffmm") * (rows // 4)
    )
    return put(frame.assign(w=np.random.default_rng(1).uniform(1, 3, rows)), "y", [0], SALARY)


@pytest.mark.parametrize("rows", [50, 500, 5_000])
@pytest.mark.parametrize("by", ["ratio", "survey"])
def test_the_calibration_holds_no_rows_weight(rows, by):
    source = normal(rows, 1).assign(w=np.random.default_rng(1).lognormal(0, 0.5, rows))
    options = {"target": pycqr.margins({"x0": 0.4})} if by == "ratio" else {"survey_weights": "w"}
    fitted = fit(source, "y ~ x0", tau=0.5, method="linear", **options)
    description, numbers = contents(fitted)
    calibration = description["answers"]["calibration"]
    lower, upper, both = (
        calibration[side]["mass"].astype(float) for side in ("lower", "upper", "both")
    )
    # Each bin, and what is left between the totals of two histograms.
    guesses = np.concatenate([*map(np.diff, (lower, upper, both)), upper + lower[::-1] - rows])
    weights = fitted.weights.to_numpy()
    true, moved = (
        np.isclose(np.unique(np.abs(guesses))[:, None], x, 0, 2e-5).any(axis=0).mean()
        for x in (weights, weights + 1e-3)
    )
    assert true <= moved + 0.02
    assert not np.isclose(numbers, weights.max(), 1e-9).any()


def test_pooled_weights_cover_and_ignore_the_order_of_rows():
    rng, covered = np.random.default_rng(0), []
    for _ in range(300):
        x = rng.normal(size=100)
        scores, weights = (x + rng.normal(size=100)).round(1), np.exp(0.5 * x)
        weights /= weights.mean()
        counted = ScoreDistribution.count(scores, weights)
        new = rng.normal(0.5, 1, 200)
        limits = counted.at(0.9 * (counted.total + np.exp(0.5 * new - 0.125)))
        covered.append(np.mean(new + rng.normal(size=200) <= limits))
    assert 0.895 < np.mean(covered) < 0.925
    assert_same(ScoreDistribution.count(scores[::-1], weights[::-1]).mass, counted.mass)


@pytest.mark.parametrize(
    ("formula", "job"),
    [
        ("y ~ job", "director"),
        ("y ~ x0 + job", "boss"),  # the reference level
        ("y ~ x0 + C(job, Sum)", "director"),
        ("y ~ 0 + job + sex", "director"),
        ("y ~ x0 + I(1.0 * (job == 'director'))", "director"),
    ],
)
def test_a_line_forgets_a_level_of_one_row_under_any_coding(formula, job):
    source = staff(job)
    fitted, richer = (
        fit(x, formula, method="linear") for x in (source, put(source, "y", [0], 2 * SALARY))
    )
    loaded, others = pycqr.load(saved(fitted)), source[1:]
    with pytest.warns(pycqr.OverlapWarning, match="1 of 1 rows get no answer"):
        assert loaded.predict(source[:1]).isna().all(axis=None)
    for table in (loaded.params, loaded.effects()["estimate"]):
        assert table.isna().any(axis=None) and not (table.abs() > 10).any(axis=None)
    lines = [dict(contents(x)[0]["model"]["lines"])[0.5] for x in (fitted, richer)]
    assert_same(*lines)
    for question in ("predict", "predict_interval", "confidence_band"):
        assert_same(getattr(loaded, question)(others), getattr(fitted, question)(others), 1e-7)
    assert_same(loaded.params, fitted.params.mask(loaded.params.isna()), 0)
    assert loaded.check(source).nobs == len(others)


@pytest.mark.parametrize("kind", ["cell", "missing", "every level"])
def test_whatever_singles_out_a_row_is_withheld(kind):
    source, formula = staff("clerk"), "y ~ x0 + job * sex"
    if kind == "cell":
        source = source.drop(source[1:].query("job == 'clerk' and sex == 'f'").index)
    elif kind == "missing":
        source = put(source, "x0", [0], np.nan)
    else:
        source, formula = source[:120].assign(job=np.arange(120) // 3), "y ~ x0 + C(job)"
    fitted = fit(source, formula, method="linear", missing="keep")
    loaded = pycqr.load(saved(fitted))
    expected = fitted.predict(source)
    expected.iloc[: None if kind == "every level" else 1] = np.nan
    assert_same(loaded.predict(source), expected)
    assert np.abs([line for _, line in contents(fitted)[0]["model"]["lines"]]).max() < 10
    assert_same(loaded.params.loc["x0"], fitted.params.loc["x0"], 0)


@pytest.mark.parametrize(("method", "levels"), [("net", 2), ("net", 3), ("net", 130), ("paper", 3)])
def test_a_network_forgets_a_thin_level_and_keeps_the_others(method, levels):
    source = staff(rows=600).assign(job=["a", *(f"b{k % (levels - 1)}" for k in range(599))])
    source = put(put(source, "job", [1], "a"), "y", [1], SALARY)
    fitted = fit(source, "y ~ x0 + job", target=source[2:].eval("x0 = x0 + 0.5"), method=method)
    loaded = pycqr.load(saved(fitted))
    assert loaded.predict(source[:2]).isna().all(axis=None)
    assert loaded.effects().query("term != 'x0'")["estimate"].isna().all()
    for question in ("predict", "predict_interval", "density_ratio"):
        assert_same(
            getattr(loaded, question)(source[2:]), getattr(fitted, question)(source[2:]), 1e-4
        )
    # Asked all the same, the model has nothing of its own for that level.
    rows = new_rows(fitted._fit, {"x0": 0, "job": ["a", "b0"]})[1]
    before, after = (x._fit.model.quantiles(rows, fitted.tau) for x in (fitted, loaded))
    assert np.abs(before[0] - after[0]).max() > 10 * np.abs(before[1] - after[1]).max()
    assert np.abs(after[0]).max() < 5


def test_no_share_gives_a_thin_levels_survey_weight():
    source = staff()
    fitted = fit(source, "y ~ job + sex", target=source, survey_weights="w", method="linear")
    balance = pycqr.load(saved(fitted)).shift.balance
    assert balance["source"].filter(like="job").isna().sum() == 2
    assert np.isnan(balance.loc["job[director]", "weighted"])
    pd.testing.assert_frame_equal(
        balance.dropna(), fitted.shift.balance.loc[balance.dropna().index]
    )


def test_a_fit_that_r_keeps_without_its_rows_withholds_at_once():
    source = staff()
    held = entry._open.pop(entry.hold(fit(source, "y ~ job", method="linear"), False)["token"])
    assert held.predict(source[:2])[0.5].isna().tolist() == [True, False]


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="only Linux has unnamed files")
def test_a_killed_save_leaves_nothing(tmp_path):
    (path := tmp_path / "fit").write_text("as it was")
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "as it was"


@pytest.mark.parametrize("has_unnamed_files", [True, False])
def test_a_private_file_stays_private(has_unnamed_files, tmp_path, monkeypatch):
    if not has_unnamed_files:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    (path := tmp_path / "fit").touch(0o600)
    fit(normal(50, 1), "y ~ x0", method="linear").save(path)
    assert list(tmp_path.iterdir()) == [path] and path.stat().st_mode & 0o777 == 0o600
    assert pycqr.load(path).nobs == 50


@pytest.mark.parametrize("bounds", [None, (0, 1)])
def test_a_network_keeps_neither_the_least_response_nor_the_greatest(bounds):
    source = normal(200, 1).assign(y=lambda rows: 1 / (1 + np.exp(-rows.y)))
    description, numbers = contents(fit(source, "y ~ x0", tau=0.5, bounds=bounds))
    mapping, ends = description["model"]["blend"]["mapping"], source.y.agg(["min", "max"])
    assert not np.isclose(numbers[:, None], ends, 1e-9, 0).any()
    assert mapping["span"][0] < ends["min"] and ends["max"] < mapping["span"][1]
