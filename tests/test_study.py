"""A study scores correctly, and its results do not depend on who computes them."""

import os

import distributed
import joblib
import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.datasets import Design, simulate
from pycqr.studies import ESTIMATORS

pytestmark = pytest.mark.filterwarnings("ignore::pycqr.errors.PycqrWarning")

DESIGNS = ["univariate_bounded", "multivariate_unbounded"]


def quick(designs=DESIGNS, estimators=("default", "wdqr"), repeats=2, **options):
    control = pycqr.Control(steps=60)
    table = pycqr.study(
        designs, 200, estimators, repeats=repeats, tau=[0.25, 0.75], control=control, **options
    )
    return table.drop(columns="seconds")


def assert_same(left, right):
    pd.testing.assert_frame_equal(left, right.reset_index(drop=True), check_exact=True)


@pytest.fixture(scope="module")
def serial():
    return quick()


def test_only_fits_outside_a_study_warn_of_overlap():
    draw = simulate("univariate_unbounded", 200)
    with pytest.warns(pycqr.OverlapWarning) as caught:
        pycqr.study("univariate_unbounded", 200, "dqr", repeats=5, method="linear")
        pycqr.cqr(draw.formula, draw.source, target=draw.target, weights="none", method="linear")
    assert len(caught) == 1


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages
        ) as cluster,
        distributed.Client(cluster, set_as_default=True) as client,
    ):
        yield client


def test_the_table_is_tidy(serial):
    keys = ["design", "n", "repeat", "estimator", "tau"]
    assert list(serial) == [*keys, "l1", "l2sq", "pinball", "l1_noisy"]
    assert len(serial.drop_duplicates(keys)) == len(serial) == 16
    assert serial["l1"].is_unique


def test_scores_match_a_known_truth():
    # Noise is uniform on (0, 1), so the true quantile's loss is tau (1 - tau) / 2.
    def rows(rng, n):
        return pd.DataFrame({"x": rng.random(n)})

    line = Design("line", rows, rows, lambda f: np.ones(len(f)), lambda f, tau: f["x"] + tau)
    estimators = {
        "right": {"method": "linear", "weights": "none"},
        "one too high": {"method": "linear", "weights": "none", "formula": "I(y + 1) ~ x"},
    }
    table = pycqr.study(line, 5000, estimators, repeats=1, tau=0.25).set_index("estimator")
    np.testing.assert_allclose(table["l1"], [0, 1], atol=0.03)
    np.testing.assert_allclose(table["l2sq"], [0, 1], atol=0.06)
    np.testing.assert_allclose(table["pinball"], [0.25 * 0.75 / 2, 0.75**2], atol=0.02)
    np.testing.assert_allclose(table["l1_noisy"], [(0.25**2 + 0.75**2) / 2, 0.75], atol=0.03)


def test_a_row_does_not_depend_on_the_rest_of_the_study(serial):
    alone = quick(DESIGNS[1], "wdqr", repeats=1)
    assert_same(alone, serial.query("design == @DESIGNS[1] & estimator == 'wdqr' & repeat == 0"))
    assert not quick(DESIGNS[1], "wdqr", repeats=1, seed=1)["l1"].isin(alone["l1"]).any()


def test_every_ready_estimator_runs():
    table = quick("univariate_unbounded", list(ESTIMATORS), repeats=1)
    assert list(table["estimator"].unique()) == list(ESTIMATORS)
    assert np.isfinite(table["l1"]).all()


@pytest.mark.parametrize("name", ["paper_wdqr", "paper_pwdqr"])
def test_the_paper_truncates_only_unbounded_ratios(name):
    assert ESTIMATORS[name](simulate("univariate_bounded", 512))["truncate"] is None
    assert ESTIMATORS[name](simulate("univariate_unbounded", 512))["truncate"] == "auto"


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_do_not_change_results(serial, backend):
    with joblib.parallel_config(backend=backend):
        assert_same(quick(n_jobs=2), serial)


def test_dask_gives_the_serial_results(serial, client):
    with joblib.parallel_config(backend="dask"):
        assert_same(quick(), serial)


def test_dask_gives_the_serial_results_when_a_worker_dies(serial, client, tmp_path):
    marker, tester = tmp_path / "died", os.getpid()

    def die_once(draw):
        assert os.getpid() != tester
        try:
            marker.touch(exist_ok=False)
        except FileExistsError:
            return {}
        os._exit(1)

    with joblib.parallel_config(backend="dask"):
        table = quick(estimators={"default": die_once, "wdqr": "wdqr"})
    assert marker.exists()
    assert_same(table, serial)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"designs": "nowhere"}, "Unknown design"),
        ({"designs": DESIGNS * 2}, "twice"),
        ({"sizes": []}, "`sizes`"),
        ({"estimators": "best"}, "paper_pwdqr"),
        ({"estimators": {"mine": {"wieghts": "none"}}}, "wieghts"),
        ({"estimators": {"mine": 3}}, "dict"),
        ({"repeats": 0}, "`repeats`"),
        ({"tau": 50}, "`tau`"),
        ({"n_jobs": 0}, "`n_jobs`"),
        ({"jobs": 2}, "jobs"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(pycqr.InputError, match=message):
        pycqr.study(**arguments)
