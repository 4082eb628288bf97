"""Means, shares, tails and inequality of a population."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import pycqr
from tests.samples import assert_same, draw, fit, hospitals, normal, refused, tolerant

pytestmark = tolerant
ALL = {"below": [9, 12], "shortfall": [0.1, 0.9], "inequality": True}


def positive(rows=300, **options):
    frame = draw(rows, **options)
    return frame.assign(y=frame.y + 10)


def estimate(table, name):
    return table.loc[table.statistic == name, "estimate"].to_numpy()


def test_a_sample_alone_has_its_own_statistics_and_the_jackknifes_errors():
    rows = positive(150)

    def table(rows):
        return pycqr.cqr("y ~ 1", rows).population_statistics(**ALL)

    whole = table(rows)
    assert_same(whole.estimate[:3], [rows.y.mean(), rows.y.std(), (rows.y <= 9).mean()])
    each = np.array([table(rows.drop(index=k)).estimate for k in rows.index])
    assert_same(whole.std_error / (each.std(axis=0) * 149**0.5), 1, 0.06)


def test_the_targets_known_statistics_are_found():
    source, target = normal(4_000, 1), normal(4_000, 1, seed=1)
    result = pycqr.cqr("y ~ x0", source, target=target.assign(x0=target.x0 + 0.5), method="linear")
    table = result.population_statistics(below=2, shortfall=0.95).query(
        "statistic != 'poverty_gap'"
    )
    truth = [1, 5**0.5, norm.cdf(5**-0.5), 1 + 5**0.5 * norm.pdf(norm.ppf(0.95)) / 0.05]
    assert (np.abs(table.estimate - truth) < 3 * table.std_error).all()
    assert (table.std_error < [0.04, 0.04, 0.01, 0.12]).all()


def test_errors_are_the_spread_over_samples():
    tables = [
        fit(
            positive(seed=k),
            "y ~ x + g",
            target=draw(seed=k + 999, shift=0.4),
            method="linear",
            control=None,
        ).population_statistics(**ALL)
        for k in range(60)
    ]
    spreads = np.std([x.estimate for x in tables], axis=0)
    assert_same(np.mean([x.std_error for x in tables], axis=0) / spreads, 1, 0.14)


def test_the_share_below_a_quantile_is_its_tau(source, target, method):
    result = fit(source, target=target, method=method)
    quantiles = result.population_quantiles()
    shares = estimate(result.population_statistics(quantiles.estimate), "share_below")
    assert (shares >= quantiles.tau - 1e-9).all()
    assert_same(shares, quantiles.tau, 0.015)


def test_a_heavy_tail_has_the_longer_limit():
    rows = pd.DataFrame({"y": np.random.default_rng(0).pareto(1.8, 400)})
    mean = pycqr.cqr("y ~ 1", rows).population_statistics().iloc[0]
    assert mean.conf_high - mean.estimate > 1.5 * (mean.estimate - mean.conf_low) > 0


def test_a_share_that_no_row_attains_is_not_known_to_be_zero(source):
    share = fit(source, "y ~ 1").population_statistics(below=-50).iloc[2]
    assert share.estimate == share.conf_low == 0
    assert_same(share.conf_high, 3.89 / 203.89, 1e-3)


def test_functions_transforms_and_horizons_agree(source, target):
    result = fit(source, target=target.assign(extra=target.z**2), method="linear")
    of = {"capped": lambda y, rows: np.minimum(np.exp(y / 4), 2), "x": lambda y, rows: rows.x}
    by_function = result.population_statistics(of=of)
    scaled = result.population_statistics(transform=lambda y: np.exp(y / 4), horizon=2)
    assert_same(by_function.iloc[2, 2:].astype(float), scaled.iloc[0, 2:].astype(float), 1e-3)
    assert_same(by_function.iloc[3, 2:4].astype(float), [target.x.mean(), target.x.sem(ddof=0)])
    with refused("`of` failed.*extra"):  # the source's rows need it too
        result.population_statistics(of={"extra": lambda y, rows: rows.extra})
    with refused("increasing"):
        result.population_statistics(transform=np.negative)


def test_groups_means_average_to_the_whole(source):
    result = fit(source, method="linear")
    means = estimate(result.population_statistics(by="g"), "mean")
    assert_same(means, source.groupby("g").y.mean())


def test_margins_and_sites_widen_the_limits_as_they_should(source):
    def error(result):
        return result.population_statistics().std_error[0]

    exact, sampled = (pycqr.margins({"x": 0.3}, n=n) for n in (None, 100))
    errors = [error(fit(source, target=x, method="linear")) for x in (exact, sampled)]
    assert_same(errors[1] ** 2 - errors[0] ** 2, 4 / 100, 0.012)
    new = fit(hospitals(range(30)), "y ~ x", site="site", target=hospitals([99]), method="linear")
    assert 0.7 < error(new) < 1.4


def test_a_mean_treatment_effect_is_adjusted_for_confounding():
    rows, rng = normal(3_000, 1), np.random.default_rng(1)
    rows["arm"] = rng.random(3_000) < norm.cdf(0.6 * rows.x0)
    result = pycqr.cqr(
        "y ~ x0", rows.assign(y=rows.y + 0.5 * rows.arm), treatment="arm", method="linear"
    )
    effect, arms = result.treatment_effects().iloc[0], result.population_statistics()
    assert_same(effect.estimate, np.diff(estimate(arms, "mean")).item())
    assert abs(effect.estimate - 0.5) < 3 * effect.std_error < 0.15
    at_zero = result.treatment_effects(level=1 - result.treatment_effects().p_value[1]).iloc[1]
    assert_same(min(abs(at_zero.conf_low), abs(at_zero.conf_high)), 0, 1e-5)


def test_a_gap_in_means_is_oaxaca_and_blinders():
    first, second = positive(600), positive(500, seed=1, shift=0.5)
    both = pd.concat([first.assign(side=0), second.assign(side=1, y=second.y + 1)])
    gap = pycqr.decompose("y ~ x", both, "side", tau=0.5, method="linear")
    total, composition, structure = estimate(gap.statistics(), "mean")
    assert_same([total, composition + structure], second.y.mean() + 1 - first.y.mean())
    assert_same(
        composition, np.polyfit(first.x, first.y, 1)[0] * (second.x.mean() - first.x.mean()), 0.02
    )


def test_the_structures_contributions_have_no_reference_level():
    first, second = draw(1_500), draw(1_500, seed=1)
    both = pd.concat([first.assign(side=0), second.assign(side=1, y=second.y + 0.1 * second.z)])
    reordered = both.assign(g=pd.Categorical(both.g, ["c", "b", "a"]))
    tables = [
        pycqr.decompose("y ~ x + z + g", x, "side", tau=0.5, method="linear").contributions(
            part="structure"
        )
        for x in (both, reordered)
    ]
    assert_same(tables[0].estimate, tables[1].estimate, 0.02)
    assert (np.abs(tables[0].estimate[:3] - [0, 1.5, 0]) < 3 * tables[0].std_error[:3]).all()


def test_a_file_without_rows_keeps_the_statistics_that_need_no_argument(target, tmp_path):
    result = fit(positive(), target=target, treatment="b", method="linear")
    result.save(tmp_path / "fit")
    opened, asked = pycqr.load(tmp_path / "fit"), {"shortfall": 0.9, "inequality": True}
    for name in ("population_statistics", "treatment_effects"):
        pd.testing.assert_frame_equal(*(getattr(x, name)(**asked) for x in (opened, result)))
    with refused("needs the rows"):
        opened.population_statistics(below=10)


def test_the_distribution_plot_has_a_band_around_the_target(source, target):
    axes = fit(source, target=target, method="linear").plot("distribution").axes[0]
    assert [x.get_label() for x in axes.lines] == ["Source", "Target"]
    x, heights = axes.lines[0].get_data()
    assert_same(heights, [(source.y <= point).mean() for point in x])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"below": np.nan}, "`below`"),
        ({"shortfall": 90}, "`shortfall`"),
        ({"of": np.mean}, "each name a function"),
        ({"of": {"a": lambda y, rows: y.mean()}}, "one number for each"),
        ({"horizon": "long"}, "`horizon`"),
    ],
)
def test_faulty_arguments_are_named(source, options, cause):
    with refused(cause):
        fit(source, "y ~ 1").population_statistics(**options)
