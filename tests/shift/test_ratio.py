"""The density ratio against known truths."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pycqr

QUICK = pycqr.Control(steps=300, ratio_steps=60)

pytestmark = pytest.mark.filterwarnings("ignore::pycqr.OverlapWarning")


@pytest.fixture(scope="module")
def draw():
    return pycqr.datasets.simulate("multivariate_bounded", 1_000, seed=3)


@pytest.mark.parametrize("loss", ["logistic", "least_squares"])
def test_the_ratio_is_close_to_the_true_one(draw, loss):
    control = pycqr.Control(ratio_loss=loss)
    ratio = pycqr.density_ratio("~ x1 + x2 + x3", draw.source, draw.target, control=control)
    assert (ratio.weights - draw.ratio(draw.source)).abs().mean() / 2 < 0.13
    assert (ratio(draw.unlabeled) - draw.ratio(draw.unlabeled)).abs().mean() / 2 < 0.13
    assert ratio.weights.min() > 0
    assert ratio.shift.balance["smd_after"].abs().max() < 0.05


def test_a_normal_shift_is_learned_about_as_well_as_its_moments_allow():
    rng, errors = np.random.default_rng(0), []
    for _ in range(4):
        source = pd.DataFrame(rng.normal(0, 1, (2_000, 3)), columns=list("abc"))
        target = pd.DataFrame(rng.normal(0.4, 0.85, (2_000, 3)), columns=list("abc"))
        true = (stats.norm.pdf(source, 0.4, 0.85) / stats.norm.pdf(source)).prod(axis=1)
        errors.append((pycqr.density_ratio("~ .", source, target).weights - true).abs().mean() / 2)
    assert np.mean(errors) < 0.038


def test_known_weights_are_used_as_given_unless_capped(draw):
    known = draw.ratio(draw.source) / draw.ratio(draw.source).mean()
    plain, capped = (
        pycqr.cqr(draw.formula, draw.source, weights=known, truncate=cap, control=QUICK)
        for cap in ("auto", 2)
    )
    np.testing.assert_allclose(plain.weights, known)
    np.testing.assert_allclose(capped.weights, known.clip(upper=2) / known.clip(upper=2).mean())
