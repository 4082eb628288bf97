"""Censored responses, from the formula to every answer. The R tests have crq and survfit."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from statsmodels.duration.survfunc import SurvfuncRight

import pycqr
from tests.samples import QUICK, assert_same, fit, hospitals, normal, refused, tolerant

pytestmark = tolerant
SURV = "Surv(time, event) ~ x0 + x1"


def followed(rows=400, seed=0, shift=0.0, end=4.0):
    """`y` is 2 `x0` plus noise. Rows of large `x1` are lost sooner, and all by the `end`."""
    frame = normal(rows, 2, seed)
    frame = frame.assign(x0=frame.x0 + shift, y=frame.y + 2 * shift)
    limits = np.random.default_rng([seed, 1]).normal(2.5 - 0.7 * frame.x1, 2.5).clip(max=end)
    return frame.assign(time=np.minimum(frame.y, limits), event=frame.y <= limits, g=frame.x1 > 0)


def test_without_covariates_shares_and_errors_are_kaplan_meiers_and_greenwoods():
    rows = followed().round(1)
    table = fit(rows, "Surv(time, event) ~ 1").population_statistics(below=1, by="g")
    for group, share in table.query("statistic == 'share_below'").set_index("g").iterrows():
        curve = SurvfuncRight(*rows.loc[rows.g == group, ["time", "event"]].to_numpy(float).T)
        at = curve.surv_times.searchsorted(1, "right") - 1
        assert_same(share.estimate, 1 - curve.surv_prob[at])
        assert_same(share.std_error / curve.surv_prob_se[at], 1, 0.01)


def test_with_nothing_censored_every_answer_is_the_ordinary_fits(method):
    rows, target = followed(150).assign(event=1), followed(100, 1)
    first, second = (
        fit(rows, f"{x} ~ x0", target=target, method=method) for x in ("time", "Surv(time, event)")
    )
    for name in ("predict", "effects", "population_quantiles", "population_statistics"):
        pd.testing.assert_frame_equal(getattr(first, name)(), getattr(second, name)())


@pytest.mark.parametrize("method", ["net", "linear"])
def test_the_known_quantiles_effects_and_bounds_are_found(method):
    target = followed(3_000, 1, shift=0.3)
    result = pycqr.cqr(SURV, followed(2_000), tau=[0.25, 0.5], target=target, method=method)
    misses = result.predict(target) - 2 * target[["x0"]].to_numpy() - norm.ppf([0.25, 0.5])
    assert np.abs(misses[np.isfinite(misses)]).mean(axis=None) < 0.11
    effects, quantiles = result.effects(), result.population_quantiles()
    assert (np.abs(effects.estimate - [2, 2, 0, 0]) < 3 * effects.std_error).all()
    assert (
        np.abs(quantiles.estimate - norm.ppf([0.25, 0.5], 0.6, 5**0.5)) < 3 * quantiles.std_error
    ).all()
    assert 0.88 < (target.y >= result.predict_interval(target, side="lower").lower).mean() < 0.93
    assert_same(result.summary().performance.coverage, [0.25, 0.5], 0.03)
    assert not result.check(target).rejected
    assert result.check(target.assign(time=target.time + 1)).rejected


def test_errors_are_the_spread_over_samples():
    def answers(seed):
        result = pycqr.cqr(SURV, followed(300, seed), method="linear")
        mean = result.population_statistics(horizon=2)[:1]
        return pd.concat([result.params_table(), mean])[["estimate", "std_error"]].to_numpy()

    estimates, errors = np.transpose([answers(seed) for seed in range(60)])
    assert_same(errors.mean(axis=1) / estimates.std(axis=1), 1, 0.12)


@pytest.mark.parametrize("method", ["net", "linear"])
def test_left_censoring_mirrors_right_censoring(method):
    rows = followed(600)
    right = pycqr.cqr(SURV, rows, tau=0.4, method=method)
    left = pycqr.cqr("Surv(-time, event, type='left') ~ x0 + x1", rows, tau=0.6, method=method)
    tolerance = 1e-5 if method == "linear" else 0.05
    assert_same(left.params, -right.params, tolerance)
    assert_same(left.bse, right.bse, tolerance)
    assert_same(left.population_quantiles().conf_low, -right.population_quantiles().conf_high, 0.05)


def test_what_follow_up_does_not_reach_is_never_a_number(method):
    rows, new = followed(end=1.0), pd.DataFrame({"x0": [-1, 2], "x1": 0.0})
    result = fit(
        rows, SURV, method=method, tau=[0.25, 0.95], control=None if method == "net" else QUICK
    )
    past = result.population_quantiles().iloc[1]
    assert (past.note, past.conf_low, past.conf_high) == ("not reached", 1, np.inf)
    assert np.isnan(past.estimate)
    mean = result.population_statistics().iloc[0]
    assert (mean.note, mean.conf_high) == ("not reached", np.inf)
    assert result.population_statistics(horizon=1, below=0.5).estimate.notna().all()
    assert result.population_statistics(below=1.5).estimate.isna().all()
    assert list(result.cdf(new, 1.5).isna()) == [True, True]
    text, tau = result.summary().facts["Censoring"].split(" = ")
    assert text.startswith(f"{rows.event.sum()} events; {1 - rows.event.mean():.0%} right-censored")
    assert_same(float(tau), (rows.y <= 1).mean(), 0.02)
    if method != "paper":  # so few steps leave its curves flat
        assert list(np.isinf(result.predict(new)[0.25])) == [False, True]
        assert list(result.predict_interval(new).iloc[1]) == [1, np.inf]
        assert list(result.confidence_band(new, 0.25).iloc[1, -2:]) == [1, np.inf]


def test_a_group_with_short_follow_up_reaches_less():
    rows = normal(800, 1).assign(g=np.arange(800) % 2 == 0)
    limits = np.where(rows.g, 0.0, 4.0)
    rows = rows.assign(time=np.minimum(rows.y, limits), event=rows.y <= limits)
    result = fit(rows, "Surv(time, event) ~ x0 + g", method="linear", tau=0.75)
    assert list(np.isinf(result.predict(pd.DataFrame({"x0": 0.5, "g": [False, True]}))[0.75])) == [
        False,
        True,
    ]
    assert list(result.population_quantiles(by="g").note) == ["", "not reached"]


def test_a_mean_under_a_detection_limit_is_bounded_by_zero():
    y = np.random.default_rng(0).lognormal(size=500)
    rows = pd.DataFrame({"y": np.maximum(y, 0.5), "seen": y > 0.5})
    mean = fit(rows, "Surv(y, seen, type='left') ~ 1").population_statistics().iloc[0]
    assert mean.note == "not reached"
    assert 1 < mean.conf_low < (y * rows.seen).mean() < rows.y.mean() < mean.conf_high < 2.5


def test_treatments_and_decompositions_allow_for_unequal_follow_up():
    rows = pd.concat(
        [followed(800, end=1.0).assign(arm=0), followed(800, 1, end=6.0).assign(arm=1)]
    )
    options = {"tau": [0.25, 0.9], "method": "linear"}
    result, gap = (
        fit(rows, SURV, treatment="arm", **options),
        pycqr.decompose(SURV, rows, "arm", **options),
    )
    for table in (
        result.quantile_effects(),
        gap.table(),
        result.treatment_effects(horizon=1),
        gap.statistics(horizon=1),
    ):
        known = table.dropna(subset="estimate")
        assert len(known) and (known.estimate.abs() < 3 * known.std_error).all()
    assert list(result.quantile_effects().note) == ["", "not reached"]
    assert list(gap.contributions().note[:2]) == ["", "not reached"]


def test_sites_differ_as_much_as_without_censoring():
    rows = hospitals(range(20))
    limits = np.random.default_rng(0).normal(1, 2, len(rows))
    rows = rows.assign(time=np.minimum(rows.y, limits), event=rows.y <= limits)
    shifts = [
        fit(rows, f"{x} ~ x", site="site", method="linear").sites["shift"]
        for x in ("y", "Surv(time, event)")
    ]
    assert 0.85 < np.polyfit(*shifts, 1)[0] < 1.15


def test_recalibration_follows_censored_rows():
    later = followed(1_500, 1)
    later = later.assign(y=later.y + 1, time=later.time + 1)
    result = fit(followed(), SURV, method="linear").recalibrate(later)
    new = pd.DataFrame({"x0": [0.0], "x1": 0.0})
    assert_same(result.predict(new, 0.5), 1, 0.1)


def test_design_weights_count_as_copies_do():
    rows = followed().assign(w=1 + np.arange(400) % 3)
    copies = rows.loc[rows.index.repeat(rows.w)]
    weighted = fit(pycqr.survey(rows, "w"), SURV, method="linear")
    assert_same(weighted.params, fit(copies, SURV, method="linear").params, 1e-6)


@pytest.mark.parametrize("include_data", [False, True])
def test_a_censored_fit_survives_saving(method, tmp_path, include_data):
    rows, target = followed(), followed(200, 1)
    result = fit(rows, "Surv(time, event + 1) ~ x0 + x1", target=target, method=method)
    result.save(tmp_path / "fit", include_data)
    opened = pycqr.load(tmp_path / "fit")
    assert str(opened.summary()) == str(result.summary())
    for name in ("predict", "predict_interval"):
        pd.testing.assert_frame_equal(getattr(opened, name)(target), getattr(result, name)(target))
    with refused("no events in `labelled`"):  # all ones, under the source's coding by 1 and 2
        opened.check(target.assign(event=0))


def test_plots_mark_censored_rows_and_stop_with_the_follow_up():
    rows = followed(end=1.0)
    result = fit(rows, SURV, target=followed(200, 1), method="linear")
    source, target = result.plot("survival").axes[0].lines
    curve = SurvfuncRight(rows.time, rows.event)
    assert_same(source.get_xydata()[-1], [1, curve.surv_prob[-1]])
    assert target.get_xdata().max() <= 1
    marked = [x for x in result.plot("fit").axes[0].collections if x.get_label() == "Censored"]
    assert len(marked[0].get_offsets()) == (~rows.event).sum()
    assert result.plot("process").axes


def test_scikit_learn_takes_times_and_events():
    rows = followed()
    x, y = rows[["x0", "x1"]], rows[["event", "time"]].to_records(index=False)
    model = pycqr.ShiftQuantileRegressor(method="linear").fit(x, y)
    assert_same(model.predict(x), pycqr.cqr(SURV, rows, method="linear").predict(rows)[0.5])
    assert 0.45 < model.score(x, rows[["time", "event"]]) < 0.65


@pytest.mark.parametrize(
    ("left", "cause"),
    [
        ("Surv(time, event * 0)", "no events"),
        ("Surv(time, event + g)", "holds 0.0, 1.0, 2.0.*Competing risks"),
        ("Surv(time, status)", "is text.*status == 'dead'"),
        ("Surv(y, time, event)", "Late entry"),
        ("Surv(y, time, type='interval2')", "Interval censoring"),
        ("log(Surv(time, event))", "whole left side"),
    ],
)
def test_what_is_not_supported_is_named(left, cause):
    with refused(cause):
        fit(followed().assign(status="dead"), f"{left} ~ x0", method="linear")


def test_a_reversed_event_is_noticed_only_at_a_heaped_end():
    with pytest.warns(pycqr.DataWarning, match="looks reversed"):
        fit(followed(end=1.0), "Surv(time, 1 - event) ~ 1")
    assert fit(followed(end=99), "Surv(time, 1 - event) ~ 1").nobs == 400
