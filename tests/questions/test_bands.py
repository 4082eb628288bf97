"""Confidence bands, one-sided bounds and centile charts, against known truths and invariances."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri

import pycqr
from pycqr.inference.estimates import largest_t
from pycqr.report import numbers
from pycqr.report.plots import plot_data
from tests.samples import fit, tolerant

pytestmark = tolerant
LEVELS = [0.1, 0.5, 0.9]


def centre(rows):
    return np.sin(2 * rows["x"]) + (rows["g"] == "b") + rows["z"] / 2


def sample(rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
    x["g"] = rng.choice(["a", "b"], rows)
    return x.assign(y=centre(x) + rng.normal(size=rows) / 2)


@pytest.fixture(scope="module")
def trained():
    return pycqr.cqr("y ~ x + z + g", sample(800, 0), tau=LEVELS)


def test_a_networks_band_covers_the_true_quantiles_and_is_not_wasteful():
    new, covered, widths = sample(500, 99), [], []
    truth = np.ravel(centre(new).to_numpy()[:, None] + ndtri(LEVELS) / 2)
    for seed in range(4):
        band = pycqr.cqr("y ~ x + z + g", sample(800, seed), tau=LEVELS).confidence_band(new)
        covered.append(np.mean((band["conf_low"] <= truth) & (truth <= band["conf_high"])))
        error = np.sqrt(np.mean((band["estimate"] - truth) ** 2))
        widths.append((band["conf_high"] - band["conf_low"]).median() / 2 / error)
    assert 0.9 < np.mean(covered) < 0.999 and np.mean(widths) < 2.5


def test_a_band_surrounds_the_prediction_whatever_rows_come_with_it(method, tmp_path):
    found, new = fit(sample(200, 0), "y ~ x + z + g", method=method), sample(20, 1)
    band = found.confidence_band(new)
    np.testing.assert_allclose(band["estimate"], np.ravel(found.predict(new)), atol=1e-6)
    assert band["estimate"].between(band["conf_low"], band["conf_high"]).all()
    alone = found.confidence_band(new.head(1))
    pd.testing.assert_frame_equal(alone, band.head(len(alone)), rtol=1e-5)
    found.save(tmp_path / "fit")
    pd.testing.assert_frame_equal(pycqr.load(tmp_path / "fit").confidence_band(new), band)


def test_a_band_widens_where_the_source_is_thin_and_opens_beyond_it(trained):
    with pytest.warns(pycqr.OverlapWarning, match="1 of 3 confidence limits are open"):
        band = trained.confidence_band({"x": [0, 3.0, 30], "z": 0, "g": "a"}, 0.5)
    assert band["std_error"][1] > 1.3 * band["std_error"][0]
    assert band.loc[2, ["conf_low", "conf_high"]].tolist() == [-np.inf, np.inf]
    assert np.isinf(trained.confidence_band(sample(2, 1), 1e-4)["conf_low"]).all()


def test_a_level_of_three_rows_has_an_open_band_and_the_others_do_not(method):
    source = sample(200, 0)
    source.loc[:2, "g"] = "Rare"
    band = fit(source, "y ~ x + g", method=method).confidence_band(
        {"x": 0, "g": ["Rare", "a"]}, 0.5
    )
    assert np.isfinite(band["conf_high"]).tolist() == [False, True]


def test_bands_keep_to_the_bounds():
    source = sample(200, 0).assign(y=lambda x: 1 / (1 + np.exp(-3 * x.y)))
    band = fit(source, "y ~ x + z + g", bounds=(0, 1)).confidence_band(source, [0.01, 0.99])
    assert band["conf_low"].min() >= 0 and band["conf_high"].max() <= 1


@pytest.mark.parametrize("method", ["net", "linear"])
def test_copies_in_a_cluster_do_not_narrow_a_band(method):
    source = sample(300, 0).assign(id=range(300))
    once, often = (
        pycqr.cqr("y ~ x + z + g", pd.concat([source] * n), cluster="id", method=method)
        for n in (1, 6)
    )
    errors = [x.confidence_band(source)["std_error"].median() for x in (once, often)]
    assert errors[1] > 0.7 * errors[0]


@pytest.mark.parametrize(("side", "other"), [("lower", "upper"), ("upper", "lower")])
def test_one_bound_holds_its_level_under_skewed_noise(side, other):
    source, new = (sample(n, n).assign(y=lambda x: x.z - np.exp(x.y)) for n in (2_000, 5_000))
    limits = pycqr.cqr("y ~ x + z + g", source, method="linear").predict_interval(new, 0.95, side)
    assert new["y"].between(limits["lower"], limits["upper"]).mean() == pytest.approx(
        0.95, abs=0.015
    )
    assert np.isinf(limits[other]).all()


def test_a_centile_chart_holds_the_bands_at_its_values(trained):
    chart = plot_data(trained._fit, "fit", variable="x", by="g", at={"z": 1})
    curve = chart.curves.query("panel == 'g = b' and tau == 0.9")
    band = trained.confidence_band({"x": curve["x"], "z": 1, "g": "b"}, 0.9)
    np.testing.assert_allclose(
        curve[["quantile", "conf_low"]], band[["estimate", "conf_low"]], 1e-5
    )
    figure = trained.plot("fit", variable="x", by="g", at={"z": 1})
    assert [x.get_title() for x in figure.axes[:2]] == ["g = a", "g = b"]
    assert [x.get_text() for x in figure.axes[0].texts] == ["10th", "50th", "90th"]
    plt.close(figure)


def test_an_averaged_curve_has_a_band_about_the_truth(trained):
    curve = plot_data(trained._fit, "fit", variable="z", by="g", tau=0.5).curves
    curve = curve[(curve["panel"] == "g = a") & (curve["x"].abs() < 2)]
    assert (curve["quantile"] - curve["x"] / 2).abs().max() < 0.35
    assert curve["std_error"].between(0.01, 0.25).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "z"}, "at most 12 values"),
        ({"variable": "x", "at": {"x": 0}}, "different variables"),
        ({"at": {"w": 0}}, "`at`"),
        ({"at": {"g": "c"}}, "levels in `at`"),
        ({"at": {"z": [0, 1]}}, "one value"),
    ],
)
def test_a_chart_names_what_it_cannot_draw(trained, options, message):
    with pytest.raises(pycqr.InputError, match=message):
        trained.plot("fit", **options)


def test_centiles_are_named_as_they_are_spoken():
    names = [numbers.centile(x) for x in (0.01, 0.03, 0.11, 0.22, 0.975)]
    assert names == ["1st", "3rd", "11th", "22nd", "97.5th"]


def test_a_simultaneous_band_lies_between_the_pointwise_and_sidaks():
    sidak = ndtri((1 + 0.95 ** (1 / 9)) / 2)
    assert largest_t(np.eye(9), 1e9, 0.95) == pytest.approx(sidak, abs=0.04)
    assert largest_t(np.ones((9, 9)), 1e9, 0.95) == pytest.approx(1.96, abs=0.04)


def test_the_process_is_smooth_and_its_band_for_all_levels_is_wider(trained):
    evenly = ndtr(np.linspace(-1.6, 1.6, 17))
    table = plot_data(trained._fit, "process", tau=evenly, simultaneous=True).estimates
    assert (table["band_low"] < table["conf_low"]).all()
    for _, term in table.groupby("term"):
        assert np.abs(np.diff(term["estimate"], 2)).max() < 0.4 * term["std_error"].median()


def test_with_a_linear_truth_coarse_effects_are_about_as_precise_as_a_lines():
    rng = np.random.default_rng(0)
    source = pd.DataFrame({"rating": rng.integers(1, 6, 1_500), "x": rng.normal(size=1_500)})
    source["rare"] = 1 * (rng.random(1_500) < 0.05)
    source["y"] = source.sum(axis=1) + rng.normal(size=1_500)
    net, line = (pycqr.cqr("y ~ .", source, method=x).effects() for x in ("net", "linear"))
    assert (net["std_error"] < 1.3 * line["std_error"]).all()
    assert ((net["estimate"] - 1).abs() < 3 * net["std_error"]).all()
