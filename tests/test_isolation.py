"""A fit neither changes the world around it nor depends on it."""

import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch

import pycqr
from pycqr.design import schema
from tests.samples import FORMULA, METHODS, QUICK, assert_same, draw, fit, put, tolerant

pytestmark = tolerant


def global_state():
    return {
        "python": random.getstate(),
        "numpy": pickle.dumps(np.random.get_state()),  # noqa: NPY002
        "torch": torch.get_rng_state().tolist(),
        "torch modes": (torch.get_num_threads(), torch.is_grad_enabled()),
        "pools": {x["filepath"]: x["num_threads"] for x in threadpoolctl.threadpool_info()},
        "filters": list(warnings.filters),
        "numpy errors": np.geterr(),
    }


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def whole_analysis(seed):
    target = draw(100, 1, 0.4)
    found = fit(draw(), "y ~ bs(x, df=4) + g", target=target, method=METHODS[seed % 3], seed=seed)
    return np.r_[
        np.ravel(found.predict_interval(target)),
        found.effects()["std_error"],
        found.compare(quiet=True)["loss"],
    ]


def test_threads_give_the_serial_answers_and_leave_global_state(two_threads):
    before = global_state()
    expected = [whole_analysis(seed) for seed in range(4)]
    assert global_state() == before
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(whole_analysis, range(4)))
    # Where NumPy shares torch's MKL, its thread count, and so its rounding, is per thread.
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(expected), atol=1e-9, rtol=0)
    assert global_state() == before


def test_one_fit_answers_several_threads(source, target):
    shared, alone = (fit(source, target=target, weights="none") for _ in range(2))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(shared.predict_interval, [target] * 3))
    assert all(x.equals(alone.predict_interval(target)) for x in found)


def test_joblib_workers_return_the_serial_fits(source, target):
    options = [{"target": target, "method": x, "control": QUICK} for x in ("net", "linear")]
    task = joblib.delayed(pycqr.cqr)
    fits = joblib.Parallel(2)(task(FORMULA, source, **x) for x in options)
    for found, chosen in zip(fits, options, strict=True):
        assert_same(found.predict(target), pycqr.cqr(FORMULA, source, **chosen).predict(target))


def test_the_callers_frames_are_left_alone(method, source, target):
    def careless(frame):
        frame["x"] = 0
        return frame.z

    source = put(source, "x", [1], np.nan).rename(columns={"b": 0})
    before = source.copy(), target.copy()
    found = fit(source, "y ~ scale(x) + g", target=target, weights=careless, method=method)
    found.recalibrate(target).predict_interval(target)
    found.fittedvalues.index.name = "renamed"
    pd.testing.assert_frame_equal(source, before[0])
    pd.testing.assert_frame_equal(target, before[1])
    assert found.resid.index.name is None


def test_later_edits_to_the_arrays_do_not_reach_the_fit(method):
    values, weights = draw()[["y", "x", "z"]].to_numpy(copy=True), np.linspace(1, 2, 200)
    frame = pd.DataFrame(values, columns=["y", "x", "z"], copy=False)
    found, expected = (
        fit(rows, "y ~ .", target=rows, weights=given, method=method)
        for rows, given in ((frame, weights), (frame.copy(), weights.copy()))
    )
    values[:], weights[:] = 0, 1
    assert found.resid.equals(expected.resid)
    assert found.effects().equals(expected.effects())


def test_a_large_column_is_shared_until_the_caller_edits_the_frame():
    frame = pd.DataFrame({"x": np.arange(2e6)})
    values = schema.Column("x", "number").cast(frame["x"], "data")
    assert np.shares_memory(values, frame["x"].to_numpy()) == (pd.__version__ >= "3")
    frame.loc[1, "x"] = -5
    assert values[1] == 1
