"""A saved fit answers as it did, holds no rows by default, and cannot run code."""

import io
import json
import pickle
import subprocess
import sys
import zipfile
from datetime import timedelta, timezone
from functools import reduce
from operator import getitem

import joblib
import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.storage.archive import VERSION
from tests.samples import METHODS, assert_same, draw, fit, put, refused, tolerant
from tests.storage.saved_fits import make

pytestmark = tolerant

OLD_FILES = {
    name: expected
    for listed in sorted(make.FOLDER.glob("v*.json"))
    for name, expected in json.loads(listed.read_text()).items()
}
ELSEWHERE = """
import pathlib, pickle, sys
import joblib, pycqr

folder = pathlib.Path(sys.argv[1])
rows, found = joblib.load(folder / "rows"), {}
readers = {".pycqr": pycqr.load, ".joblib": joblib.load}
readers[".pickle"] = lambda path: pickle.loads(path.read_bytes())
for path in folder.glob("*.*"):
    fit = readers[path.suffix](path)
    found[path.stem.split()[0], path.name] = (
        fit.predict(rows), fit.predict_interval(rows), str(fit.summary())
    )
joblib.dump(found, folder / "found")
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.pycqr"


@pytest.fixture
def saved(source, path):
    found = fit(source, "y ~ np.sqrt(z) + g", method="linear")
    found.save(path)
    return found


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, name, change):
    contents = members(path)
    contents[name] = change(contents[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in contents.items():
            archive.writestr(member, content)


def test_a_new_process_gives_identical_answers(source, target, tmp_path):
    formula = "scale(y) ~ bs(x, df=4) + poly(z, 2) + C(g, Sum) + b"
    source = put(source, "x", [3], np.nan)
    fits = {method: fit(source, formula, target=target, method=method) for method in METHODS}
    for method, found in fits.items():
        (tmp_path / f"{method}.pickle").write_bytes(pickle.dumps(found))
        joblib.dump(found, tmp_path / f"{method}.joblib")
        found.save(tmp_path / f"{method} with data.pycqr", include_data=True)
        found.save(tmp_path / f"{method}.pycqr")
    joblib.dump(target, tmp_path / "rows")
    subprocess.run([sys.executable, "-c", ELSEWHERE, tmp_path], check=True)
    answers = joblib.load(tmp_path / "found")
    assert len(answers) == 12
    for (method, name), (quantiles, intervals, summary) in answers.items():
        assert quantiles.equals(fits[method].predict(target)), name
        assert intervals.equals(fits[method].predict_interval(target)), name
        assert summary == str(fits[method].summary()), name


@pytest.mark.parametrize("transform", ["center(x)", "standardize(x)", "cr(x, df=3)", "cc(x, df=3)"])
def test_a_transforms_state_survives(transform, source, target, path):
    found = fit(source, f"y ~ {transform}", method="linear")
    found.save(path)
    assert pycqr.load(path).predict(target).equals(found.predict(target))


def test_a_recalibrated_fit_stays_recalibrated(method, source, target, path):
    found = fit(source, method=method).recalibrate(target.assign(y=target.y + 5))
    found.save(path)
    loaded = pycqr.load(path)
    assert loaded.predict_interval(target).equals(found.predict_interval(target))
    assert loaded.population_quantiles().equals(found.population_quantiles())


def test_by_default_no_rows_labels_or_unused_columns_are_kept(method, source, target, path):
    source = source.assign(remarks="private").rename(index="patient {}".format)
    found = fit(source, target=target.rename(index="patient t{}".format), method=method)
    found.compare(baseline="exact", quiet=True)

    def held(values):
        content = b"".join(members(path).values())
        return sum(x.tobytes() in content or str(x).encode() in content for x in values.to_numpy())

    found.save(path)
    # A median, or a limit of a population quantile, may be some row's value.
    assert held(source.x) + held(target.x) <= 1 and held(source.y) <= 24
    assert not any(
        word in members(path)["fit.json"] for word in (b"patient", b"private", b"remarks")
    )
    with refused("include_data=True"):
        pycqr.load(path).effects(0.3)
    found.save(path, include_data=True)
    assert held(source.x) == 200 and b"remarks" not in members(path)["fit.json"]
    loaded = pycqr.load(path)
    assert loaded.effects(0.3).equals(found.effects(0.3))
    assert loaded.compare(target, quiet=True).equals(found.compare(target, quiet=True))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"é{i % 50}" for i in range(200)], name="label"),
        pd.date_range("2020-01-01", periods=200, tz="Europe/Paris"),
        pd.MultiIndex.from_product([["a", "b"], range(100)], names=["site", "visit"]),
    ],
)
def test_row_labels_come_back_with_the_data(index, source, path):
    found = fit(source.set_axis(index), method="linear")
    found.save(path, include_data=True)
    pd.testing.assert_frame_equal(pycqr.load(path).resid, found.resid, check_freq=False)


def test_an_interrupted_save_leaves_the_old_file_whole(saved, path, monkeypatch):
    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    before = path.read_bytes()
    monkeypatch.setattr(np, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        saved.save(path, include_data=True)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_saving_needs_a_file_name(saved, tmp_path):
    for wrong in (tmp_path, tmp_path / "absent" / "fit", None):
        with refused("file name"):
            saved.save(wrong)


def test_a_damaged_file_is_refused_or_answers_as_before(saved, source, path):
    whole = path.read_bytes()
    for content in (b"", whole[:100], whole[:-10], pickle.dumps([])):
        with refused("not a whole pycqr fit"):
            pycqr.load(io.BytesIO(content))
    for position in np.random.default_rng(0).integers(len(whole), size=60):
        damaged = bytearray(whole)
        damaged[position] ^= 0x10
        try:
            loaded = pycqr.load(io.BytesIO(damaged))
        except pycqr.InputError:
            continue
        assert loaded.predict(source).equals(saved.fittedvalues)


def test_a_newer_format_is_refused(saved, path):
    newer = VERSION + 1
    rewrite(path, "fit.json", lambda text: json.dumps({**json.loads(text), "version": newer}))
    with refused(f"format {newer}.*Upgrade pycqr"):
        pycqr.load(path)


@pytest.mark.parametrize("owner", [[], ["answers"], ["model"], ["answers", "performance"]])
def test_a_part_from_a_later_release_is_refused_by_name(owner, saved, path):
    def with_part(text):
        description = json.loads(text)
        reduce(getitem, owner, description["fit"])["censoring"] = None
        return json.dumps(description)

    rewrite(path, "fit.json", with_part)
    with refused("'censoring'.*Upgrade pycqr"):
        pycqr.load(path)


def test_a_pickled_array_is_refused(saved, path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([{}]), allow_pickle=True)
    rewrite(path, "0.npy", lambda content: pickled.getvalue())
    with refused("allow_pickle"):
        pycqr.load(path)


@pytest.mark.parametrize(
    "call",
    [
        "open('ran', 'w')",
        "np.save('ran', z)",
        "z.to_csv('ran')",
        "I(z.abs().to_csv('ran'))",
        "I([open('ran', 'w') for _ in z])",
    ],
)
def test_a_formula_that_calls_anything_else_is_refused_unrun(call, saved, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    rewrite(path, "fit.json", lambda text: text.replace(b"np.sqrt(z)", call.encode()))
    with refused("does not provide|cannot hold"):
        pycqr.load(path)
    assert list(path.parent.iterdir()) == [path]


def test_own_functions_are_passed_in_again(path):
    def dose(z):
        return z**0.3

    def ratio(frame):
        return frame.z

    source = draw()
    found = pycqr.cqr("y ~ dose(z)", source, weights=ratio, method="linear")
    found.save(path)
    with refused(r"functions=\{'dose': ...\}"):
        pycqr.load(path)
    loaded = pycqr.load(path, functions={"dose": dose, "weights": ratio})
    assert loaded.predict(source).equals(found.fittedvalues)
    assert_same(loaded.density_ratio(source), found.weights)


def test_the_current_version_has_files_to_test():
    assert sum(name.startswith(f"v{VERSION}_") for name in OLD_FILES) >= 4


@pytest.mark.parametrize("name", OLD_FILES)
def test_a_file_from_any_release_gives_its_stored_answers(name):
    found = make.answers(pycqr.load(make.FOLDER / name), OLD_FILES[name])
    for answer, expected in OLD_FILES[name].items():
        # Networks run in float32, which other processors round differently.
        np.testing.assert_allclose(found[answer], expected, 1e-4, 1e-4, err_msg=answer)


def longest_array(path):
    arrays = (x for name, x in members(path).items() if name.endswith(".npy"))
    return max(np.load(io.BytesIO(x)).size for x in arrays)


def test_a_default_file_does_not_grow_with_the_rows(path):
    sizes = []
    for rows in (3_000, 30_000):
        source, target = put(draw(rows), "y", [5], np.nan), draw(rows, 1, 0.4)
        found = fit(source, target=target, method="linear", cluster=np.arange(rows) // 2)
        found.recalibrate(target).save(path)
        sizes.append((path.stat().st_size, longest_array(path)))
    assert sizes[1][0] == pytest.approx(sizes[0][0], rel=0.08) and sizes[1][1] == sizes[0][1]
    for question in (lambda fit: fit.weights, lambda fit: fit.shift.unsupported):
        with refused("include_data=True"):
            question(pycqr.load(path))


def test_a_default_file_grows_in_step_with_the_taus(source, path):
    sizes = []
    for count in (100, 200):
        fit(source, "y ~ x", tau=np.arange(1, count) / count, method="linear").save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 2 * sizes[0]


def test_what_was_asked_before_saving_makes_no_difference(method, source, target, path):
    found = fit(source, target=target, method=method)
    found.save(path)
    before = members(path)
    found.effects(0.3), found.compare(quiet=True), found.population_quantiles(0.2, 0.7)
    found.save(path)
    assert members(path) == before
    loaded = pycqr.load(path)
    for question in (
        lambda fit: fit.effects(0.5, level=0.8).drop(columns=["term", "note"]),
        lambda fit: fit.population_quantiles(0.5, level=0.9),
        lambda fit: fit.cov_params()[0.9],
        lambda fit: fit.equality_test([0.1, 0.9])["statistic"],
    ):
        assert_same(question(loaded), question(found))


@pytest.mark.parametrize(
    "zone", ["dateutil/Europe/Paris", timezone(timedelta(hours=2), "east"), "UTC", "-03:30"]
)
def test_an_index_in_any_time_zone_keeps_its_instants(zone, source, path):
    index = pd.date_range("2020-01-01", periods=200, tz=zone)
    fit(source.set_axis(index), method="linear").save(path, include_data=True)
    assert (pycqr.load(path).resid.index == index).all()


@pytest.mark.parametrize("include_data", [False, True])
@pytest.mark.parametrize("method", ["net", "linear"])
def test_arrays_that_do_not_fit_together_are_refused(method, include_data, source, target, path):
    fit(source, target=target, method=method).save(path, include_data)
    contents = members(path)
    for name in sorted(contents.keys() - {"fit.json"}):
        array, damaged = np.load(io.BytesIO(contents[name])), io.BytesIO()
        if not array.size:
            continue
        with zipfile.ZipFile(damaged, "w") as archive:
            for member, content in contents.items():
                with archive.open(member, "w") as file:
                    np.save(file, array[:-1]) if member == name else file.write(content)
        with refused("not a whole pycqr fit"):
            pycqr.load(damaged)


@pytest.mark.parametrize("name", [name for name in OLD_FILES if name.startswith("v1_")])
def test_a_format_1_file_saved_again_keeps_its_answers_and_loses_its_rows(name, path):
    pycqr.load(make.FOLDER / name).save(path)
    kept = OLD_FILES[name].keys() - {"weights", "unsupported", "resid"}
    for answer, found in make.answers(pycqr.load(path), kept).items():
        # Its weights are pooled on the way, which among 120 rows moves an end by a few scores.
        tolerance = 0.06 if answer == "predict_interval" else 1e-4
        np.testing.assert_allclose(found, OLD_FILES[name][answer], *[tolerance] * 2, err_msg=answer)
    arrays = (np.load(io.BytesIO(x)) for key, x in members(path).items() if key.endswith(".npy"))
    assert not any({80, 120} & set(x.shape) for x in arrays)


@pytest.mark.parametrize("method", ["net", "linear"])
def test_a_format_1_file_with_its_data_gives_covariances_and_bands(method, source, path):
    found = pycqr.load(make.FOLDER / f"v1_{method}_with_data.pycqr")
    found.save(path)
    for fitted in (found, pycqr.load(path)):
        errors = np.sqrt(np.diag(fitted.cov_params()[fitted.tau[0]]))
        np.testing.assert_allclose(errors, found.bse.iloc[:, 0])
        assert (fitted.confidence_band(source.head())["std_error"] > 0).all()
