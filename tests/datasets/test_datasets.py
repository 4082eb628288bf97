"""The simulations have the truth they claim, and the shipped data is what it says it is."""

import pickle
import runpy
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from formulaic import Formula
from scipy import stats

from pycqr import InputError, datasets
from pycqr.datasets import Design, simulate

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
# The benchmarks are not installed, so their designs are read by path.
EXTRA = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "designs.py"))
EVERY_DESIGN = {name: name for name in datasets.designs()} | EXTRA["TUNING"] | EXTRA["UNSEEN"]

OWN = Design(
    "own",
    source=lambda rng, n: pd.DataFrame({"dose mg": rng.random(n)}),
    target=lambda rng, n: pd.DataFrame({"dose mg": np.sqrt(rng.random(n))}),
    ratio=lambda frame: 2 * frame["dose mg"],
    quantile=lambda frame, tau: frame["dose mg"] + tau,
)


@pytest.fixture(scope="module", params=EVERY_DESIGN)
def draw(request):
    return simulate(EVERY_DESIGN[request.param], 40_000, n_test=20_000)


def test_the_ratio_turns_the_source_into_the_target(draw):
    source, target = draw.ratio(draw.source), draw.ratio(draw.test)
    # E_P[r; r <= c] = Q(r <= c). The cut gives unbounded ratios a usable standard error.
    for cut in (1, 3, 20):
        weighted = source * (source <= cut)
        error = np.hypot(weighted.sem(), (target <= cut).sem())
        assert abs(weighted.mean() - (target <= cut).mean()) < 4 * error


def test_the_ratio_averages_one_under_the_source(draw):
    ratio = draw.ratio(draw.source)
    assert abs(ratio.mean() - 1) < 4 * ratio.sem()


def test_quantiles_cover_and_do_not_cross(draw):
    for frame in (draw.source.head(20_000), draw.test):
        quantiles = draw.quantile(frame, LEVELS)
        np.testing.assert_allclose(quantiles.ge(frame["y"], axis=0).mean(), LEVELS, atol=0.015)
        assert (np.diff(quantiles, axis=1) > 0).all()


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("univariate_bounded", stats.norm(0, 0.4**0.5), stats.norm(0.5, 0.3**0.5)),
        ("univariate_unbounded", stats.norm(0, 0.3**0.5), stats.norm(1, 0.5**0.5)),
        ("multivariate_bounded", stats.beta(2.5, 1.5), stats.beta(3, 4)),
        ("multivariate_unbounded", stats.beta(4, 1), stats.beta(3, 6)),
        ("cauchy_to_normal", stats.cauchy(), stats.norm()),
        ("student_to_pareto", stats.t(3), stats.pareto(2, scale=0.2)),
    ],
)
def test_covariates_follow_the_paper(name, source, target):
    draw = simulate(name, 5000)
    first = draw.unlabeled.columns[0]
    laws = {"source": source, "unlabeled": source, "target": target, "test": target}
    for sample, law in laws.items():
        assert stats.kstest(getattr(draw, sample)[first], law.cdf).pvalue > 1e-3


def test_quantiles_follow_the_paper():
    line = simulate("univariate_bounded", 1).quantile(pd.DataFrame({"x": [0, -1.0]}), 0.975)
    np.testing.assert_allclose(line, [0.098, np.exp(-1) + 0.098], atol=1e-5)
    point = pd.DataFrame({"x1": [0.25], "x2": [1.0], "x3": [0.5]})
    surface = simulate("multivariate_bounded", 1).quantile(point, 0.95)
    np.testing.assert_allclose(surface, 1 + np.e / 2 + 0.015 + 0.23534, atol=1e-5)


def test_sizes_columns_and_labels():
    draw = simulate("multivariate_bounded", 50)
    sizes = [len(frame) for frame in (draw.source, draw.target, draw.unlabeled, draw.test)]
    assert sizes == [50, 1000, 1000, 10_000]
    assert draw.formula == "y ~ x1 + x2 + x3"
    assert list(draw.target) == list(draw.test) == ["y", *draw.unlabeled]
    rows = draw.test.iloc[[7, 3]]
    assert list(draw.quantile(rows, 0.5).index) == list(draw.ratio(rows).index) == [7, 3]
    assert list(draw.quantile(rows, [0.9, 0.1, 0.9])) == [0.1, 0.9]


def test_a_sample_depends_on_the_seed_and_not_on_the_other_sizes():
    first, second = simulate(OWN, 30, 5), simulate(OWN, 30, 5, n_target=7, n_unlabeled=0)
    pd.testing.assert_frame_equal(first.source, second.source)
    pd.testing.assert_frame_equal(first.test, second.test)
    assert not first.source.equals(simulate(OWN, 30, 6).source)
    assert not first.source["dose mg"].isin(first.unlabeled["dose mg"]).any()


def test_odd_column_names_are_quoted_in_the_formula():
    assert simulate(OWN, 5).formula == "y ~ `dose mg`"


def test_the_papers_designs_survive_pickling():
    draw = simulate("student_to_pareto", 20)
    assert pickle.loads(pickle.dumps(draw)).ratio(draw.source).equals(draw.ratio(draw.source))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: simulate("univariate", 10), "univariate_bounded"),
        (lambda: simulate(OWN, 0), "`n`"),
        (lambda: simulate(OWN, 2.5), "`n`"),
        (lambda: simulate(OWN, 10, seed=-1), "`seed`"),
        (lambda: simulate(OWN, 10, n_test="many"), "`n_test`"),
        (lambda: simulate(replace(OWN, source=lambda rng, n: rng.random(n)), 10), "DataFrame"),
        (lambda: simulate(replace(OWN, quantile=lambda frame, tau: 1.0), 10), "per row"),
        (lambda: replace(OWN, ratio=None), "function"),
        (lambda: simulate(OWN, 10).quantile(simulate(OWN, 10).source, [0.5, 1]), "`tau`"),
        (lambda: simulate(OWN, 10).ratio(pd.DataFrame({"x": [1]})), "dose mg"),
        (lambda: datasets.load("iris"), "concrete"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("name", datasets.names())
def test_shipped_data_is_described_and_usable(name):
    data = datasets.load(name)
    assert list(data.source) == list(data.target) == list(data.columns)
    assert data.shift.startswith(("Natural", "Induced"))
    assert all((data.description, data.origin, data.licence, data.citation))
    for column in Formula(data.formula).required_variables:
        if not pd.api.types.is_numeric_dtype(data.source[column]):
            assert set(data.target[column]) <= set(data.source[column])
    if data.cluster:
        assert data.source[data.cluster].duplicated().any()
        assert not data.target[data.cluster].isin(data.source[data.cluster]).any()


def test_engel_is_whole():
    from statsmodels.datasets import engel

    data = datasets.load("engel")
    ours = pd.concat([data.source, data.target])
    for column, values in engel.load_pandas().data.items():
        np.testing.assert_allclose(np.sort(ours[column]), np.sort(values), atol=0.0051)


def test_shipped_data_is_small():
    shipped = [path for path in files("pycqr.data").iterdir() if path.is_file()]
    assert sum(len(path.read_bytes()) for path in shipped) < 2_000_000
