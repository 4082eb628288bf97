"""Ordered periods: trends, horizons, gaps, and the ways in which users write time."""

import numpy as np
import pandas as pd
import pytest

from tests.samples import assert_same, fit, refused, tolerant, years

pytestmark = tolerant
SOURCE = years(np.arange(2000, 2010))


def linear(source=SOURCE, **options):
    return fit(source, "y ~ x", **{"method": "linear", "period": "year", **options})


def band_at(result, numbers):
    return result.confidence_band(pd.DataFrame({"x": 0.0, "year": numbers}), 0.5)


@pytest.mark.parametrize("method", ["net", "linear"])
def test_a_trend_goes_on_with_damping_and_limits_widen(method):
    band = band_at(linear(method=method, control=None), [2009, 2010, 2011, 2012, 2050, 2060])
    steps = np.diff(band.estimate)
    assert band.estimate[1] == pytest.approx(5, abs=0.4)
    assert steps[0] > steps[1] > steps[2] > 0 and steps[-1] < 0.05
    assert band.std_error.is_monotonic_increasing


def test_the_latest_periods_count_most():
    source = years(np.arange(2000, 2010), trend=0)
    result = linear(source.assign(y=source.y + 2 * (source.year > 2005)))
    assert band_at(result, [2010]).estimate[0] == pytest.approx(2, abs=0.3)


def test_gaps_and_periods_inside_the_source_are_interpolated():
    result = linear(SOURCE[~SOURCE.year.isin([2004, 2005])])
    band = band_at(result, [2003, 2004, 2005, 2006])
    assert_same(band.estimate, [1.5, 2, 2.5, 3], 0.15)


def test_no_later_period_predicts_a_held_out_one():
    source = years(np.arange(2000, 2010), trend=0)
    table = linear(source.assign(y=source.y + 4 * (source.year >= 2005))).sites.set_index("year")
    assert np.isnan(table.loss[2000]) and table.loss.idxmax() == 2005
    assert table.loss[2004] < 1.3 * table.loss[2002]


def test_limits_hold_the_next_step_of_a_random_walk():
    held, covered = [], []
    for seed in range(30):
        rows = years(np.arange(2000, 2011), seed=seed, trend=0)
        walk = np.random.default_rng([seed, 1]).normal(0, 0.4, 11).cumsum()
        rows["y"] += walk[rows.year - 2000]
        target = rows[rows.year == 2010]
        result = linear(rows[rows.year < 2010], target=target[["x"]])
        table, ends = result.population_quantiles(0.5), result.predict_interval(target[["x"]])
        held.append(table.conf_low[0] <= walk[-1] <= table.conf_high[0])
        covered.append(target.y.between(ends.lower, ends.upper).mean())
    assert sum(held) >= 26 and 0.87 < np.mean(covered) < 0.94


@pytest.mark.parametrize(
    "written",
    [
        lambda x: pd.to_datetime(x.astype(str)),
        lambda x: pd.PeriodIndex(x.astype(str), freq="Y"),
        lambda x: 10.0 * x + 3,
        lambda x: pd.Categorical("year " + x.astype(str), ordered=True),
    ],
)
def test_dates_numbers_and_ordered_factors_agree(written):
    rows = years(np.arange(2008, 2012), 5)
    result = linear(SOURCE.assign(year=written(SOURCE.year)))
    assert_same(result.predict(rows.assign(year=written(rows.year))), linear().predict(rows), 0.01)
    assert_same(result.predict(rows[["x"]]), linear().predict(rows.assign(year=2010)), 0.01)
    assert len(result.sites) == 10 and result.plot("sites").axes


def test_labelled_rows_of_the_next_period_move_later_ones_too():
    result, jumped = linear(), years([2010], 50, 1).eval("y = y + 3")
    moved = band_at(result.recalibrate(jumped), [2010, 2011]).estimate
    assert moved[0] == pytest.approx(8, abs=0.5) and moved[1] > band_at(result, [2011]).estimate[0]


def test_periods_need_an_order():
    with refused("must have an order"):
        linear(SOURCE.assign(year="y" + SOURCE.year.astype(str)))
    ordered = SOURCE.assign(year=pd.Categorical(SOURCE.year, ordered=True))
    with refused("no level of the source's"):
        band_at(linear(ordered), [2010])


@pytest.mark.parametrize("written", [lambda x: x, lambda x: pd.to_datetime(x.astype(str))])
def test_a_date_past_the_source_points_to_period(written):
    source, target = (x.assign(year=written(x.year)) for x in (SOURCE, years([2015])))
    with refused("runs past the source's.*period='year'"):
        fit(source, "y ~ x + year", target=target, method="linear")
