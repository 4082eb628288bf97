"""The plots: the numbers behind them, what is drawn of those, and the demo."""

import io

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from matplotlib.text import Text

import pycqr
from pycqr import demo
from pycqr.report import plots

pytestmark = pytest.mark.filterwarnings("ignore::pycqr.errors.PycqrWarning")
QUICK = pycqr.Control(steps=150)


def tables(fit, kind, **options):
    return plots.plot_data(fit._fit, kind, **options)


def texts(figure):
    """Rendered first, since that is when a label that is not valid mathematics fails."""
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.fixture(autouse=True)
def no_windows():
    matplotlib.use("agg")


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"g": rng.choice(["a", "b", "c"], 900), "z": rng.normal(size=900)})
    frame["x"] = rng.normal(np.repeat([0, 0.6], [600, 300]))
    frame["y"] = 2 * frame["x"] + 3 * (frame["g"] == "c") + rng.normal(size=900)
    return frame[:600], frame[600:]


@pytest.fixture(scope="module")
def net(samples):
    source, target = samples
    unreadable = target.assign(y="not a response")
    return pycqr.cqr("y ~ g + x + z", source, target=unreadable, tau=[0.1, 0.9], control=QUICK)


@pytest.fixture(scope="module")
def linear(samples):
    return pycqr.cqr("y ~ g + x", samples[0], method="linear")


@pytest.mark.parametrize("kind", plots.KINDS)
@pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")
def test_each_kind_is_one_pyplot_figure_and_leaves_the_style_alone(net, kind):
    before = dict(matplotlib.rcParams)
    figure = net.plot(kind)
    assert isinstance(figure, Figure)
    assert plt.get_fignums() == [figure.number]
    assert texts(figure)
    assert dict(matplotlib.rcParams) == before


def test_the_process_draws_the_effects_on_a_grid_whatever_tau_was(net):
    figure = net.plot(level=0.8)
    panels = {axes.get_title(): axes for axes in figure.axes}
    assert list(panels) == ["g[T.b]", "g[T.c]", "x", "z"]
    tau, drawn = next(x for x in panels["x"].lines if x.get_label() == "Network").get_data()
    expected = net.effects(np.arange(1, 20) / 20, level=0.8).query("term == 'x'")
    np.testing.assert_allclose([tau, drawn], expected[["tau", "estimate"]].T)
    band = panels["x"].collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (expected["conf_low"].min(), expected["conf_high"].max())


def test_a_network_s_overlays_are_its_contrasts_of_linear_fits(samples):
    source = samples[0].assign(w=np.exp(samples[0]["z"] / 2))
    arguments = {"formula": "y ~ g + x * z", "data": source, "weights": "w"}
    data = tables(pycqr.cqr(**arguments, control=QUICK), "process", tau=[0.3, 0.6])
    rival = pycqr.cqr(**arguments, method="linear", tau=[0.3, 0.6]).effects()
    np.testing.assert_allclose(data.linear["estimate"], rival["estimate"], atol=1e-6)
    mean = smf.wls("y ~ g + x * z", source, weights=source["w"]).fit().params
    slope = mean["x"] + mean["x:z"] * np.average(source["z"], weights=source["w"])
    assert data.least_squares.set_index("term")["estimate"]["x"] == pytest.approx(slope)


def test_a_linear_process_shows_coefficients_beside_least_squares(linear, samples):
    data = tables(linear, "process")
    expected = smf.ols("y ~ g + x", samples[0]).fit(cov_type="HC0", use_t=True)
    assert data.terms == tuple(expected.params.index)
    assert data.linear.empty
    np.testing.assert_allclose(data.least_squares["estimate"], expected.params)
    np.testing.assert_allclose(data.least_squares[["conf_low", "conf_high"]], expected.conf_int())
    assert tables(linear, "process", terms=["x", "g"]).terms == ("x", "g[T.b]", "g[T.c]")


def test_flagged_levels_get_no_band(samples):
    source = samples[0].assign(y=samples[0]["y"].clip(lower=2))
    fit = pycqr.cqr("y ~ z", source, method="linear")
    estimates, figure = tables(fit, "process", terms="z").estimates, fit.plot(terms="z")
    banded = figure.axes[0].collections[0].get_paths()[0].vertices[:, 0]
    assert banded.min() > estimates.query("note == 'point mass'")["tau"].max() > 0.4
    assert "No band: point mass" in texts(figure)


def test_one_outlier_does_not_flatten_the_panels(samples):
    source = samples[0].copy()
    source.loc[0, ["y", "z"]] = 1e12
    fit = pycqr.cqr("y ~ x", source, method="linear")
    for axes in (fit.plot(terms="x").axes[0], fit.plot("fit").axes[0]):
        assert np.ptp(axes.get_ylim()) < 50
    assert np.ptp(pycqr.cqr("x ~ z", source, method="linear").plot("fit").axes[0].get_xlim()) < 50


def test_the_curves_of_one_variable_are_its_predictions(samples):
    fit = pycqr.cqr("y ~ x + I(x**2)", samples[0], method="linear", tau=0.3)
    curves = tables(fit, "fit").curves
    np.testing.assert_allclose(curves["quantile"], fit.predict(curves)[0.3])


def test_the_fit_shows_both_samples_and_factors(net):
    data = tables(net, "fit")
    assert data.spread.variable == "x"
    shares = data.spread.shares
    means = (shares["share"] * (shares["left"] + shares["right"]) / 2).groupby(shares["sample"])
    assert means.sum()["target"] - means.sum()["source"] == pytest.approx(0.6, abs=0.2)
    factor = tables(net, "fit", variable="g", tau=0.5)
    assert factor.spread.levels == ("a", "b", "c")
    np.testing.assert_allclose(np.diff(factor.curves["quantile"]), [0, 3], atol=0.7)


def test_a_large_sample_is_thinned(samples):
    fit = pycqr.cqr("y ~ x", pd.concat([samples[0]] * 10), method="linear")
    data = tables(fit, "fit")
    assert len(data.points) == 2_000
    assert "of 6,000 source rows" in data.caption


def test_the_diagnostics_agree_with_the_result(net, samples):
    shift = tables(net, "shift")
    assert shift.balance["variable"][0] == shift.spread.variable == "x"
    assert shift.balance["smd_after"][0] == net.shift.balance["smd_after"]["x"]
    assert shift.weights["share"].sum() == pytest.approx(1)

    held = tables(net, "calibration", tau=net.tau).coverage.query("sample == 'weighted source'")
    np.testing.assert_allclose(held["coverage"], net.summary().performance["coverage"])

    test = samples[1]
    compared, expected = tables(net, "compare", test=test), net.compare(test, quiet=True)
    assert compared.caption == expected.attrs["verdict"]
    own = expected["loss"][:2].tolist() * (len(expected) // 2)
    excess = 100 * (expected["loss"] / own - 1)
    np.testing.assert_allclose(compared.scores["excess"], excess, atol=1e-9)
    observed = net.predict(test).ge(test["y"], axis="index").mean()
    tested = tables(net, "calibration", test=test, tau=net.tau).coverage
    np.testing.assert_allclose(tested["coverage"], observed)


def test_names_are_never_read_as_mathematics(samples):
    source = samples[0].replace({"g": {"b": "$b^$", "c": "\\größe_"}})
    source = source.rename(columns={"y": "$y^$", "g": "$g^$"})
    fit = pycqr.cqr("`$y^$` ~ `$g^$`", source, method="linear")
    assert {"$g^$[T.\\größe_]", "Coefficient for $y^$"} <= texts(fit.plot(tau=0.5))
    assert {"$b^$", "$g^$", "$y^$"} <= texts(fit.plot("fit"))


@pytest.mark.parametrize("kind", ["process", "fit", "shift", "calibration", "compare"])
def test_a_formula_without_variables_plots(samples, kind):
    assert pycqr.cqr("y ~ 1", samples[0]).plot(kind).axes[0].has_data()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("proces", {}, "Did you mean 'process'"),
        ("process", {"term": "x"}, "Did you mean 'terms'"),
        ("process", {"terms": "nothing"}, "no term 'nothing'"),
        ("process", {"terms": []}, "must name"),
        ("process", {"level": 95}, "between 0 and 1"),
        ("fit", {"variable": "y"}, "one of 'g', 'x'"),
        ("training", {"state": 1}, "no option 'state'"),
        ("training", {}, "No network was trained"),
    ],
)
def test_bad_requests_are_refused_before_a_figure_opens(linear, kind, options, message):
    with pytest.raises(pycqr.InputError, match=message):
        linear.plot(kind, **options)
    assert not plt.get_fignums()


def test_without_its_data_a_fit_plots_only_its_training(net, tmp_path):
    net.save(tmp_path / "fit")
    loaded = pycqr.load(tmp_path / "fit")
    pd.testing.assert_frame_equal(tables(loaded, "training").losses, tables(net, "training").losses)
    with pytest.raises(pycqr.InputError, match="include_data=True"):
        loaded.plot()


def test_the_demo_prints_and_writes_every_plot(tmp_path, capsys):
    demo.main([str(tmp_path / "new")], QUICK)
    printed = capsys.readouterr().out
    assert "Average effects at tau = 0.5" in printed
    assert "On the test rows" in printed
    assert {path.stem for path in (tmp_path / "new").glob("*.png")} == set(plots.KINDS)


def test_a_density_ratio_has_the_shift_plot(source, target):
    figure = pycqr.density_ratio("~ x + g", source, target, control=QUICK).plot("g")
    assert "g" in [axes.get_xlabel() for axes in figure.axes]
