"""Properties that hold on any data, on seeded random problems."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import pycqr
from benchmarks import random_problems
from tests.samples import METHODS, assert_same, draw, fit, tolerant

pytestmark = tolerant

each_method = pytest.mark.parametrize("method", METHODS)
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=6, phases=[Phase.generate]
)
factors = st.floats(-9, 9).map(lambda power: 10**power)


@st.composite
def samples(choose):
    """A source, and a target that holds its levels."""
    seed, rows = choose(st.integers(0, 10**6)), choose(st.integers(60, 200))
    return draw(rows, seed), draw(50, seed + 1, shift=choose(st.floats(0, 1)))


@each_method
@seeded
@given(samples(), factors, st.floats(-1e3, 1e3))
def test_quantiles_are_equivariant_in_the_response(method, pair, scale, origin):
    source, target = pair
    options = {"target": target, "method": method, "bounds": None}
    moved = fit(source.assign(y=(source.y + origin) * scale), **options)
    expected = fit(source, **options).predict(target)
    assert_same(moved.predict(target) / scale - origin, expected, 1e-4)


@each_method
@seeded
@given(samples(), st.permutations("xzgby"), st.permutations("abc"))
def test_the_order_of_columns_and_categories_does_not_matter(method, pair, columns, levels):
    source, target = pair
    shuffled = source[columns].astype({"g": pd.CategoricalDtype(levels)})
    found = fit(shuffled, "y ~ .", target=target[columns[::-1]], method=method)
    expected = fit(source, target=target, method=method)
    assert_same(found.weights, expected.weights)
    if method == "linear":  # the optimum need not be unique, but its loss is
        losses = (pinball_loss(x) for x in (found, expected))
        assert_same(*losses, 1e-7)
    else:
        assert_same(found.predict(target), expected.predict(target))


def pinball_loss(found):
    residuals = found.resid
    return found.weights @ (residuals * (np.array(found.tau) - (residuals < 0)))


@each_method
@seeded
@given(samples(), factors, st.sampled_from(["weights", "survey_weights", "target_weights"]))
def test_the_scale_of_weights_does_not_matter(method, pair, scale, name):
    def predict(scale):
        source, target = (x.assign(w=np.exp(x.x / 3) * scale) for x in pair)
        return fit(source, target=target, method=method, **{name: "w"}).predict(target)

    assert_same(predict(scale), predict(1), 1e-4)


@each_method
@seeded
@given(samples(), st.lists(st.integers(0, 49), min_size=1, max_size=70))
def test_a_rows_answers_do_not_depend_on_its_batch(method, pair, rows):
    source, target = pair
    found = fit(source, "y ~ bs(x, df=4) + scale(z) + g", target=target, method=method)
    for answer in (found.predict, found.predict_interval, found.density_ratio):
        assert_same(answer(target.iloc[rows]), answer(target).iloc[rows])


@pytest.mark.parametrize("method", ["net", "paper"])
@seeded
@given(samples(), st.lists(st.floats(0.02, 0.98), min_size=2, max_size=12), factors)
def test_networks_never_cross(method, pair, levels, reach):
    source, target = pair
    found = fit(source, tau=levels, method=method)
    asked = [*levels, 1e-6, 0.499, 0.501, 1 - 1e-6] if method == "net" else levels
    with warnings.catch_warnings(action="ignore", category=pycqr.DataWarning):
        quantiles = found.predict(target.assign(x=target.x * reach), asked).to_numpy()
    assert np.isfinite(quantiles).all() and (np.diff(quantiles) >= 0).all()


@each_method
@settings(seeded, max_examples=3)
@given(samples(), st.booleans())
def test_saving_and_loading_is_the_identity(method, tmp_path_factory, pair, include_data):
    source, target = pair
    found, path = fit(source, target=target, method=method), tmp_path_factory.mktemp("fit") / "a"
    found.save(path, include_data)
    loaded = pycqr.load(path)
    for name in ("predict", "predict_interval"):
        assert getattr(loaded, name)(target).equals(getattr(found, name)(target))
    assert loaded.effects().equals(found.effects())


@pytest.mark.parametrize("seed", range(15))
def test_a_random_problem_is_answered_or_refused(seed):
    outcome = random_problems.solve(seed, pycqr.Control(steps=20, ratio_steps=15))
    assert outcome.verdict in ("answered", "refused"), outcome.detail
