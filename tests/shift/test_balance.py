"""The balance table shows the weights that answers use, and what they leave undone is warned of."""

import warnings

import numpy as np
import pytest

import pycqr
from pycqr.fit.arms import arms
from pycqr.fit.distributions import distribution
from tests.samples import fit, normal, tolerant

pytestmark = tolerant
SOURCE, TARGET = normal(1_000, 2), normal(1_000, 2, seed=1).eval("x0 = x0 + 0.4")


def with_weights(target, weights):
    return fit(SOURCE, "y ~ .", target=target, weights=weights, temper=1, method="linear")


def test_the_table_shows_the_calibrated_weights_and_not_the_ratio_alone():
    shift = with_weights(TARGET, np.ones(1_000)).shift
    assert shift.balance.loc["x0", "source"] == pytest.approx(SOURCE.x0.mean())
    assert shift.balance.loc["x0", "weighted"] == pytest.approx(TARGET.x0.mean(), abs=0.01)


def test_each_arm_shows_the_weights_behind_its_quantiles():
    trial = normal(200, 2).assign(t=[0, 1] * 100)
    fitted = fit(trial, "y ~ x0 + x1", treatment="t", method="linear")
    table = fitted.shift.arm_balance.query("variable == 'x0'")
    assert table["source"].tolist() == pytest.approx(trial.groupby("t").x0.mean().tolist())
    used = [distribution(fitted._fit, arm).labelled.weights.weights for arm in arms(fitted._fit)]
    assert table["weighted"].tolist() == pytest.approx([trial.x0 @ x[:, 0] for x in used])
    assert table["smd_after"].abs().max() < table["smd_before"].abs().max() / 2


@pytest.mark.parametrize(
    ("target", "slope"), [(TARGET, 0.0), (normal(1_000, 2, seed=1), 0.2)], ids=["large", "worse"]
)
def test_weights_that_leave_or_make_an_imbalance_are_warned_of(target, slope):
    weights = np.exp(slope * SOURCE.x0.to_numpy())
    with pytest.warns(pycqr.OverlapWarning, match="unlike the population.*'x0'"):
        with_weights(target, weights)


@pytest.mark.parametrize("copies", [1, 10], ids=["rows", "clusters"])
def test_an_imbalance_that_chance_explains_is_not(copies):
    source = normal(40, 12).loc[np.arange(40).repeat(copies)]
    options = {"weights": np.ones(len(source)), "cluster": source.index.to_numpy()}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = fit(source, "y ~ .", target=normal(500, 12, seed=1), method="linear", **options)
    assert fitted.shift.balance["smd_before"].abs().max() > 0.25
    assert not any("unlike the population" in str(x.message) for x in caught)
