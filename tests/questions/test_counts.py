"""Counts, heaps and point masses."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

import pycqr
from tests.samples import LEVELS, assert_same, tolerant

pytestmark = tolerant


def visits(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "arm": rng.integers(0, 2, rows)})
    return frame.assign(y=rng.poisson(np.exp(0.3 + 0.3 * frame.x)), person=np.arange(rows) // 4)


def test_a_difference_has_whole_limits_also_inside_a_mass_and_after_saving(tmp_path):
    fit = pycqr.cqr("y ~ x", visits(1_000, 0), treatment="arm", tau=LEVELS, method="linear")
    table = fit.quantile_effects()
    limits = table[["estimate", "conf_low", "conf_high"]]
    assert not (limits % 1).any(axis=None)
    assert limits.iloc[0].tolist() == [0, 0, 0] and table.note[0] == "point mass"
    assert ((table.std_error > 0) == (table.conf_low < table.conf_high)).all()
    fit.save(tmp_path / "fit")
    loaded = pycqr.load(tmp_path / "fit")
    assert loaded.quantile_effects(0.9, 0.97).equals(fit.quantile_effects(0.9, 0.97))


def test_population_quantiles_of_a_count_are_counts():
    fit = pycqr.cqr("y ~ x", visits(500, 1), target=visits(500, 2), method="linear")
    table = fit.population_quantiles(np.arange(1, 20) / 20)
    assert not (table[["estimate", "conf_low", "conf_high"]] % 1).any(axis=None)
    assert ((table.std_error > 0) == (table.conf_low < table.conf_high)).all()


@pytest.mark.parametrize("method", ["linear", "net"])
def test_a_band_on_large_counts_holds_their_whole_quantiles(method, tmp_path):
    rng = np.random.default_rng(3)
    rows = pd.DataFrame({"x": rng.random(4_000)})
    rows["y"] = rng.poisson(30 + 5 * rows.x)
    pycqr.cqr("y ~ x", rows, method=method).save(tmp_path / "fit")
    band = pycqr.load(tmp_path / "fit").confidence_band(rows[:500])
    assert (np.ceil(band.conf_low) <= band.conf_high).all()
    truth = pd.Series(poisson.ppf(0.5, 30 + 5 * rows.x[:500]))
    assert truth.between(band.conf_low, band.conf_high).mean() > 0.93


def test_a_linear_fits_errors_follow_neither_row_order_nor_names_nor_the_seed():
    rows, options = visits(200, 4), {"method": "linear", "cluster": "person"}
    expected = pycqr.cqr("y ~ x + arm", rows, **options)
    for seed in range(3):
        shuffled = rows.sample(frac=1, random_state=seed).rename(columns={"x": "a"})
        fit = pycqr.cqr("y ~ a + arm", shuffled, seed=seed, **options)
        assert_same(fit.bse, expected.bse, 1e-6)
        assert_same(fit.effects().std_error, expected.effects().std_error, 1e-6)
