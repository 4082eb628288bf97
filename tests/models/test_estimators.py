"""The two stages against known truths."""

import signal

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pycqr
from pycqr.nets.optimiser import Optimiser

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
QUICK = pycqr.Control(steps=300, ratio_steps=60)

pytestmark = pytest.mark.filterwarnings("ignore::pycqr.OverlapWarning")


@pytest.fixture(scope="module")
def draw():
    return pycqr.datasets.simulate("multivariate_bounded", 1_000, seed=3)


@pytest.fixture(scope="module")
def fit(draw):
    return pycqr.cqr(draw.formula, draw.source, target=draw.target, tau=LEVELS)


def distance(fit, draw, levels=LEVELS):
    return (
        (fit.predict(draw.test, levels) - draw.quantile(draw.test, levels)).abs().to_numpy().mean()
    )


def test_the_default_is_close_to_the_true_quantiles(fit, draw):
    assert distance(fit, draw) < 0.025  # the paper reports 0.14 with twice the rows


def test_levels_that_were_not_fitted_are_as_good(fit, draw):
    assert distance(fit, draw, [0.15, 0.42, 0.83]) < 0.025


def test_cdf_inverts_predict(fit, draw):
    rows = draw.test.head(200)
    for level in (0.002, 0.3, 0.5, 0.97):
        np.testing.assert_allclose(fit.cdf(rows, fit.predict(rows, level)[level]), level, atol=1e-4)


def test_residuals_complete_the_fitted_values(fit, draw):
    np.testing.assert_allclose((fit.fittedvalues + fit.resid)[0.5], draw.source["y"])
    np.testing.assert_allclose((fit.resid < 0).mean(), LEVELS, atol=0.05)


def test_an_extreme_level_is_trained_directly():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(20_000)})
    frame["y"] = frame["x"] + rng.standard_t(3, 20_000)
    fit = pycqr.cqr("y ~ x", frame, tau=0.998)
    # Normal tails extended from the 0.99 quantile would reach only about 6.5.
    assert (fit.predict(frame)[0.998] - frame["x"]).mean() == pytest.approx(
        stats.t.ppf(0.998, 3), rel=0.13
    )


@pytest.mark.parametrize("weights", ["none", "known", "pretrain"])
def test_the_papers_three_estimators_fit(draw, weights):
    fit = pycqr.cqr(
        draw.formula,
        draw.source,
        target=draw.target,
        unlabeled=draw.unlabeled,
        weights=draw.ratio if weights == "known" else weights,
        method="paper",
        tau=LEVELS,
        control=pycqr.Control(ratio_steps=200),
    )
    assert distance(fit, draw) < 0.14
    assert fit.temper == (weights != "none")
    assert fit.weights.min() >= 0


def test_temper_is_a_power_of_the_ratio(draw):
    half, full = (
        pycqr.cqr(
            draw.formula, draw.source, target=draw.target, temper=power, control=QUICK
        ).training_weights
        for power in (0.5, 1)
    )
    np.testing.assert_allclose(half, full**0.5 / (full**0.5).mean())


@pytest.mark.filterwarnings("ignore::pycqr.ConvergenceWarning")
def test_auto_tempering_weights_a_model_too_small_for_the_whole_source():
    rng = np.random.default_rng(0)
    source = pd.DataFrame(rng.uniform(-3, 3, (4_000, 3)), columns=["a", "b", "c"])
    source["y"] = source.eval("a * b * c") + 0.1 * rng.normal(size=4_000)
    target = pd.DataFrame(rng.uniform(0, 3, (2_000, 3)), columns=["a", "b", "c"])
    control = pycqr.Control(width=2, steps=600, neighbours=False)
    auto, plain = (
        pycqr.cqr("y ~ .", source, target=target, weights=weights, control=control)
        for weights in ("pretrain", "none")
    )
    truth = target.eval("a * b * c")
    errors = [(fit.predict(target)[0.5] - truth).abs().mean() for fit in (auto, plain)]
    assert auto.temper > 0
    assert errors[0] < 0.9 * errors[1]


def test_a_fit_cut_short_warns(draw):
    with pytest.warns(pycqr.ConvergenceWarning, match="still falling"):
        pycqr.cqr(draw.formula, draw.source, control=pycqr.Control(steps=20))


def test_a_diverging_fit_warns_and_stays_finite(draw):
    control = pycqr.Control(steps=300, learning_rate=1e4)
    with pytest.warns(pycqr.ConvergenceWarning, match="diverged"):
        fit = pycqr.cqr(draw.formula, draw.source, method="paper", control=control)
    assert np.isfinite(fit.predict(draw.target)).all(axis=None)


def test_progress_shows_only_when_asked_or_interactive(draw, capsys):
    pycqr.cqr(draw.formula, draw.source, control=QUICK)
    assert capsys.readouterr().err == ""
    pycqr.cqr(draw.formula, draw.source, control=QUICK, progress=True)
    assert "Quantiles" in capsys.readouterr().err


def test_an_interrupt_leaves_torch_as_it_was(draw, monkeypatch):
    import torch

    threads = torch.get_num_threads()
    monkeypatch.setattr(Optimiser, "step", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        pycqr.cqr(draw.formula, draw.source, progress=True)
    assert torch.get_num_threads() == threads
    assert not torch.is_inference_mode_enabled()
    assert np.float64(1e-308) / 1e3 > 0
