"""Effects, intervals, checks and comparisons against known truths and invariances."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy import stats

import pycqr

LEVELS = [0.1, 0.5, 0.9]
FORMULA = "y ~ x + null + g"
QUICK = pycqr.Control(steps=200)

pytestmark = pytest.mark.filterwarnings("ignore::pycqr.OverlapWarning")


def draw(rows, shift, seed):
    """The quantile is x ** 2 + 1{g = b} + exp(x / 4) z. A shift moves x and narrows it."""
    rng = np.random.default_rng(seed)
    x = rng.normal(shift, 1 - shift / 3, rows)
    frame = pd.DataFrame({"x": x, "null": rng.normal(size=rows), "g": rng.choice(["a", "b"], rows)})
    return frame.assign(y=x**2 + (frame["g"] == "b") + np.exp(x / 4) * rng.normal(size=rows))


SOURCE, TARGET, TEST = draw(2_500, 0, 1), draw(2_500, 0.7, 2), draw(20_000, 0.7, 3)


@pytest.fixture(scope="module")
def fit():
    return pycqr.cqr(FORMULA, SOURCE, target=TARGET, tau=LEVELS)


@pytest.fixture(scope="module", params=["net", "linear", "paper"])
def any_fit(request):
    control = pycqr.Control(ratio_steps=300) if request.param == "paper" else None
    return pycqr.cqr(
        FORMULA, SOURCE, target=TARGET, tau=LEVELS, method=request.param, control=control
    )


def coverage(fit, rows, level=0.9):
    interval = fit.predict_interval(rows, level)
    return rows["y"].between(interval["lower"], interval["upper"]).mean()


def test_effects_are_the_targets_not_the_sources(fit):
    slopes = 2 * 0.7 + np.exp(TEST["x"] / 4).mean() / 4 * stats.norm.ppf(LEVELS)
    table = fit.effects()
    truth = np.r_[slopes, 0, 0, 0, 1, 1, 1]
    assert list(table["term"].unique()) == ["x", "null", "g[T.b]"]
    assert ((table["estimate"] - truth).abs() < 3 * table["std_error"]).all()
    assert (table["std_error"] < 0.2).all()


def test_the_equality_test_finds_the_spread_that_varies(fit):
    p = fit.equality_test().set_index("term")["p_value"]
    assert p["x"] < 0.001
    assert p["(all)"] < 0.01
    assert min(p["null"], p["g[T.b]"]) > 0.01


@pytest.mark.parametrize("method", ["net", "linear"])
def test_effects_pass_through_transforms_and_interactions(method):
    formula = "y ~ poly(x, 2) * g + np.exp(null / 9)"
    fit = pycqr.cqr(formula, SOURCE, target=TARGET, method=method, control=QUICK)
    np.testing.assert_allclose(
        fit.effects().set_index("term")["estimate"][["x", "g[T.b]", "null"]], [1.4, 1, 0], atol=0.2
    )


@pytest.mark.parametrize("level", [0.5, 0.9])
def test_intervals_cover_the_target(any_fit, level):
    assert coverage(any_fit, TEST, level) == pytest.approx(level, abs=0.035)


def test_a_level_that_cannot_be_calibrated_is_infinite_with_a_reason(fit):
    with pytest.warns(pycqr.OverlapWarning, match="too few source rows"):
        assert np.isinf(fit.predict_interval(TARGET, 0.99999)).all(axis=None)
    with pytest.warns(pycqr.OverlapWarning, match="outside the source in 'x'"):
        assert np.isinf(fit.predict_interval(TARGET.assign(x=50.0))).all(axis=None)


def test_population_quantiles_are_the_targets(any_fit):
    table = any_fit.population_quantiles()
    assert (
        (table["estimate"] - TEST["y"].quantile(LEVELS).to_numpy()).abs() < 3.5 * table["std_error"]
    ).all()
    assert (table["std_error"] < 0.2).all()


def test_the_shift_report_matches_direct_calculation(fit):
    true = stats.norm.pdf(SOURCE["x"], 0.7, 1 - 0.7 / 3) / stats.norm.pdf(SOURCE["x"])
    shift, row = fit.shift, fit.shift.balance.loc["x"]
    assert shift.ess == pytest.approx(true.sum() ** 2 / (true**2).sum(), rel=0.1)
    assert shift.auc == pytest.approx(stats.norm.cdf(0.7 / np.hypot(1, 1 - 0.7 / 3)), abs=0.03)
    assert [row["source"], row["target"]] == pytest.approx([SOURCE["x"].mean(), TARGET["x"].mean()])
    assert abs(row["smd_after"]) < 0.03


def test_a_corner_that_the_source_lacks_is_unsupported():
    rng = np.random.default_rng(0)
    source, target = (
        pd.DataFrame(rng.random((3_000, 3)), columns=["a", "b", "c"]) for _ in range(2)
    )
    source = source[(source["a"] < 0.5) | (source["b"] < 0.5)]
    shift = pycqr.density_ratio("~ a + b + c", source, target).shift
    assert shift.unsupported[(target["a"] > 0.7) & (target["b"] > 0.7)].mean() > 0.9
    assert not shift.unsupported[(target["a"] < 0.45) | (target["b"] < 0.45)].any()
    assert set(shift.causes) == {"a", "b"}


def test_check_and_recalibrate_handle_a_drift(any_fit):
    drifted = TEST.assign(y=1.3 * TEST["y"] + 1)
    assert not any_fit.check(TEST.head(400)).rejected
    assert any_fit.check(drifted.head(400)).p_value < 1e-4
    mended = any_fit.recalibrate(drifted.head(400))
    assert coverage(any_fit, drifted) < 0.8
    assert coverage(mended, drifted) == pytest.approx(0.9, abs=0.035)
    np.testing.assert_allclose(
        mended.predict(drifted).ge(drifted["y"], axis=0).mean(), LEVELS, atol=0.05
    )
    assert mended.population_quantiles(0.5)["estimate"].item() == pytest.approx(
        drifted["y"].median(), abs=0.3
    )


def test_cross_fitted_losses_foretell_the_test_losses(fit, capsys):
    held, tested = fit.compare(), fit.compare(TEST)
    assert "the network beats" in capsys.readouterr().out
    assert ((held["loss"] - tested["loss"]).abs() < 4 * held["std_error"]).all()
    residuals = TEST["y"] - fit.predict(TEST)[0.5]
    assert tested.query("model == 'this fit' and tau == 0.5")["loss"].item() == pytest.approx(
        residuals.abs().mean() / 2
    )


def test_the_verdict_can_favour_the_line():
    straight = SOURCE.head(600).assign(
        y=lambda x: x["x"] + np.random.default_rng(0).normal(size=600)
    )
    verdict = pycqr.cqr("y ~ x", straight, control=QUICK).compare().attrs["verdict"]
    assert "as good as" in verdict or "loses to" in verdict


@pytest.mark.parametrize("method", ["net", "linear"])
def test_copies_of_a_row_in_one_cluster_add_no_precision(method):
    once = SOURCE.head(600).assign(unit=range(600))
    copied = pd.concat([once] * 4)
    plain, clustered = (
        pycqr.cqr("y ~ x + I(x**2) + g", rows, method=method, cluster="unit", control=QUICK)
        for rows in (once, copied)
    )
    np.testing.assert_allclose(clustered.bse, plain.bse, rtol=0.35)
    errors = [x.population_quantiles()["std_error"].item() for x in (plain, clustered)]
    assert errors[1] == pytest.approx(errors[0], rel=0.1)


@pytest.mark.parametrize("method", ["net", "linear"])
def test_design_weights_undo_unequal_sampling_on_both_sides(method):
    def oversampled(rows):
        kept = (rows["x"] > 0.5) | (np.arange(len(rows)) % 4 == 0)
        return rows[kept].assign(w=np.where(rows["x"][kept] > 0.5, 1, 4))

    source, target = oversampled(draw(6_000, 0, 4)), oversampled(draw(6_000, 0.7, 5))
    options = {"survey_weights": "w", "target_weights": "w", "method": method, "control": QUICK}
    fit = pycqr.cqr("y ~ x + I(x**2) + g", source, target=target, **options)
    np.testing.assert_allclose(fit.shift.balance.loc["x"][:3], [0, 0.7, 0.7], atol=0.06)
    assert fit.effects().set_index("term")["estimate"]["x"] == pytest.approx(1.4, abs=0.15)
    assert coverage(fit, TEST) == pytest.approx(0.9, abs=0.03)


def test_linear_errors_grow_when_the_target_is_small():
    """The line's slope depends on where the target lies, which few rows fix only roughly."""
    small, large = (
        pycqr.cqr("y ~ x", SOURCE, target=rows, method="linear") for rows in (TARGET.head(60), TEST)
    )
    for se in ("ker", "boot"):
        errors = [fit.params_table(se=se)["std_error"][1] for fit in (small, large)]
        assert errors[0] > 1.5 * errors[1]


def test_the_bootstrap_is_the_same_on_a_cluster():
    from distributed import Client

    def errors():
        return pycqr.cqr("y ~ x", SOURCE.head(300), method="linear").params_table(se="boot")

    serial = errors()
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **options), parallel_config(backend="dask"):
        pd.testing.assert_frame_equal(errors(), serial)


def test_population_limits_allow_for_what_the_source_never_saw():
    rng = np.random.default_rng(0)
    source, target = (pd.DataFrame({"x": rng.uniform(0, top, 1_000)}) for top in (1, 1.3))
    source, target = (
        x.assign(y=x["x"] - 5 * (x["x"] > 1.05) + rng.normal(0, 0.1, 1_000))
        for x in (source, target)
    )
    table = pycqr.cqr("y ~ x", source, target=target, control=QUICK).population_quantiles(
        [0.1, 0.5]
    )
    assert (
        pd.Series(np.quantile(target["y"], [0.1, 0.5]))
        .between(table["conf_low"], table["conf_high"])
        .all()
    )
    assert np.isinf(table["conf_low"]).tolist() == [True, False]
