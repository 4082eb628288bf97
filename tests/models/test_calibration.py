"""Fitted quantiles and intervals are calibrated at each tau, and in each region."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

import pycqr
from pycqr.common.arrays import Covariates
from pycqr.inference.additive import Candidates
from pycqr.inference.regional import Correction
from pycqr.inference.sampling import SamplingDesign
from pycqr.response.curves import GRID, Curves
from pycqr.response.latent_scale import IDENTITY
from tests.samples import normal, tolerant

pytestmark = tolerant


def test_quantiles_stay_inside_two_narrow_modes():
    rng, taus = np.random.default_rng(0), [0.05, 0.1, 0.25, 0.75, 0.9, 0.95]
    rows = pd.DataFrame({"x": rng.random(2_000), "z": rng.normal(size=2_000)})
    rows["y"] = 2 * np.sin(6 * rows.x) + 4 * rng.integers(0, 2, 2_000) + rng.normal(0, 0.1, 2_000)
    below = pycqr.cqr("y ~ x + z", rows, tau=taus).fittedvalues.gt(rows.y, axis=0).mean()
    np.testing.assert_allclose(below, taus, atol=0.03)


def learned_correction(scores, x):
    rows = len(scores)
    covariates = Covariates(rows, tuple(x.T))
    curves = Curves(ndtri(GRID), np.tile(ndtri(GRID), (rows, 1)), IDENTITY)
    candidates = Candidates(
        covariates, curves.medians, SamplingDesign.simple(rows), np.arange(rows) % 5
    )
    correction = Correction.learn(candidates, covariates, curves, scores)
    return correction and correction.corrected(curves, covariates, None)


def test_a_model_that_is_too_wide_and_too_high_at_one_end_is_corrected_there():
    rng = np.random.default_rng(1)
    x, noise = rng.random((5_000, 3)), rng.normal(size=5_000)
    is_young = x[:, 1] < 0.07
    y = np.where(is_young, 0.6 * noise - 0.4, noise)
    below = y[:, None] < learned_correction(y, x)
    before, after = (
        np.abs(x[is_young].mean(axis=0) - GRID) for x in (y[:, None] < ndtri(GRID), below)
    )
    assert after.mean() < 0.4 * before.mean() and after.max() < 0.1
    np.testing.assert_allclose(below[~is_young].mean(axis=0), GRID, atol=0.025)


def test_a_right_model_is_seldom_corrected():
    rng = np.random.default_rng(2)
    draws = ((rng.normal(size=1_000), rng.random((1_000, 4))) for _ in range(40))
    assert sum(learned_correction(*draw) is not None for draw in draws) <= 3


def test_a_wrong_lines_intervals_cover_in_every_region_also_after_saving(tmp_path):
    source, new = (
        rows.assign(y=rows.y + 1.5 * np.maximum(rows.x1 - 1, 0) ** 2 + np.abs(rows.x2) * rows.x3)
        for rows in (normal(3_000, 4), normal(20_000, 4, 1))
    )
    fit = pycqr.cqr("y ~ x0 + x1 + x2", source, method="linear")
    limits = fit.predict_interval(new)
    covered = new.y.between(limits.lower, limits.upper)
    assert covered.mean() == pytest.approx(0.9, abs=0.015)
    for name in ("x1", "x2"):
        assert covered.groupby(pd.qcut(new[name], [0, 0.05, 0.5, 0.95, 1])).mean().min() > 0.8
    fit.save(tmp_path / "fit")
    assert pycqr.load(tmp_path / "fit").predict_interval(new).equals(limits)


def test_a_focused_fit_that_does_not_clearly_gain_is_dropped():
    source, target = normal(4_000, 2), normal(1_000, 2, 1).eval("x0 = 1.5 + x0 / 4")
    fit, plain = (pycqr.cqr("y ~ .", source, target=target, weights=x) for x in (None, "none"))
    gain, error = fit._fit.model.log.gain
    assert abs(gain) < error and fit.temper == 0
    assert fit.predict(target).equals(plain.predict(target))


def test_effects_on_a_skewed_response_move_little_with_the_seed_or_a_name():
    rows = normal(1_000, 3).assign(y=lambda d: np.exp(d.y / 2))
    tables = [
        pycqr.cqr(f"y ~ x0 + {name} + x2", rows.rename(columns={"x1": name}), seed=seed).effects()
        for seed, name in enumerate(["x1", "a", "z"])
    ]
    estimates, errors = (
        np.array([x[column] for x in tables]) for column in ("estimate", "std_error")
    )
    assert (errors.max(axis=0) < 1.3 * errors.min(axis=0)).all()
    assert (np.ptp(estimates, axis=0) < errors.mean(axis=0)).all()
