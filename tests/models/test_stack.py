"""The default stack on narrow targets, skewed data and bounded responses."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.common.arrays import pinball
from tests.samples import LEVELS, assert_same, draw, fit, refused

pytestmark = pytest.mark.filterwarnings(
    "ignore::pycqr.OverlapWarning", "ignore::pycqr.ConvergenceWarning"
)
DAYS = np.random.default_rng(0).normal(size=400)


def daily(rows, seed, days=400):
    """Each day has a level of its own, which no smooth curve can follow."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"day": rng.integers(days, size=rows), "x": rng.normal(size=rows)})
    return frame.assign(y=DAYS[frame.day] + np.sin(frame.x) + 0.3 * rng.normal(size=rows))


def loss(found, rows):
    return pinball(rows.y.to_numpy()[:, None] - found.predict(rows).to_numpy(), LEVELS).mean()


@pytest.fixture(scope="module")
def narrow():
    """Weighted and unweighted, without neighbours and then with them."""
    source, target = daily(12_000, 1), daily(2_000, 2, days=25)
    return [
        pycqr.cqr(
            "y ~ day + x", source, target=target, tau=LEVELS, weights=weights, control=control
        )
        for control in (pycqr.Control(neighbours=False), pycqr.Control())
        for weights in ("pretrain", "none")
    ]


def test_the_weights_resolve_a_narrow_target(narrow):
    focused, plain, default, _ = (loss(found, daily(5_000, 3, days=25)) for found in narrow)
    assert focused < 0.7 * plain
    assert default < 1.4 * 0.3 * np.mean([0.1755, 0.3989, 0.1755])  # the true quantiles' loss
    assert "lower (error" in narrow[0].summary().facts["Weights"]
    assert "weighting helped" in narrow[0].compare(quiet=True).attrs["verdict"]


def test_rows_far_from_the_target_keep_the_general_fit(narrow):
    far = daily(2_000, 4).query("day > 120")
    assert_same(narrow[0].predict(far), narrow[1].predict(far), 0.02)


def test_a_focused_fit_keeps_its_coverage_and_survives_saving(narrow, tmp_path):
    rows = daily(5_000, 5, days=25)
    limits = narrow[0].predict_interval(rows)
    assert rows.y.between(limits.lower, limits.upper).mean() == pytest.approx(0.9, abs=0.03)
    for include_data in (False, True):
        narrow[0].save(tmp_path / "fit", include_data)
        assert pycqr.load(tmp_path / "fit").predict_interval(rows).equals(limits)


def test_unweighted_training_does_not_look_at_the_target(source, target):
    found = fit(source, target=target, weights="none")
    assert found.predict(target).equals(fit(source).predict(target))


@pytest.mark.parametrize(
    ("curve", "noise"),
    [(lambda x: 2 * x, 1.0), (lambda x: 5 * np.sqrt(x), 0.5)],
    ids=["line", "root"],
)
def test_predictions_follow_a_skewed_covariate_to_its_end(curve, noise):
    rng = np.random.default_rng(0)
    x = np.exp(rng.normal(0, 1.5, 2_000))
    found = pycqr.cqr("y ~ x", {"x": x, "y": curve(x) + noise * rng.normal(size=2_000)})
    far = np.quantile(x, [0.99, 0.997, 1])
    np.testing.assert_allclose(found.predict({"x": far})[0.5], curve(far), rtol=0.1)


def test_the_default_is_as_good_as_a_line_where_a_line_is_right():
    def rows(count, seed):
        rng = np.random.default_rng(seed)
        size = np.exp(rng.normal(10, 1.3, count))
        return pd.DataFrame({"size": size, "y": size * (0.6 + 0.02 * rng.normal(size=count))})

    default, linear = (
        loss(pycqr.cqr("y ~ size", rows(300, 0), tau=LEVELS, method=method), rows(5_000, 1))
        for method in ("net", "linear")
    )
    assert default < 1.02 * linear


def test_a_thin_tail_gets_quantiles_of_its_own():
    rng = np.random.default_rng(0)
    weeks = np.r_[rng.normal(39, 1.6, 1_370), rng.uniform(22, 34, 30)].round()
    typical = 3_600 / (1 + np.exp((31 - weeks) / 4))
    rows = {"weeks": weeks, "y": typical * np.exp(0.14 * rng.normal(size=1_400))}
    found = pycqr.cqr("y ~ weeks", rows, tau=[0.03, 0.5, 0.97]).predict({"weeks": 23})
    assert ((found > 100) & (found < 1_000)).all(axis=None)  # truly 330, 429 and 558


def test_a_positive_response_gets_no_negative_answer(method):
    source, new = (draw(n, n).assign(y=lambda rows: np.exp(rows.y / 3)) for n in (300, 500))
    found = fit(source, target=new, tau=[0.01, 0.5], method=method)
    assert (found.predict(new).min(axis=None) < 0) == (method == "linear")  # as rq's lines do
    assert found.predict_interval(new, 0.99).min(axis=None) >= 0
    assert found.recalibrate(new).predict_interval(new, 0.99).min(axis=None) >= 0
    assert found.population_quantiles()["conf_low"].min() >= 0
    assert (found.cdf(new, -1) == 0).all()


def test_known_bounds_hold_on_both_sides(method):
    source = draw(300).assign(y=lambda rows: (50 + 20 * rows.y).clip(0, 100))
    found = fit(source, bounds=(0, 100), method=method)
    limits = found.predict_interval(draw(200, 1, shift=2), 0.99)
    assert (limits.min(axis=None), limits.max(axis=None)) == (0, 100)
    assert (
        fit(source, bounds=(None, 100), method=method)
        .predict_interval(source, 0.999)
        .min(axis=None)
        < 0
    )


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((0, None), "runs from -"),
        ((5, -5), "lower of `bounds`"),
        (0, "two limits"),
        ("0", "two limits"),
    ],
)
def test_impossible_bounds_are_refused(bounds, message, source):
    with refused(message):
        fit(source, bounds=bounds)
