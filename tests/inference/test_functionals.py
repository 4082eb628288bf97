"""Each statistic against its plain definition, and its influence against a numerical one."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycqr.inference.functionals import Atoms, chosen
from tests.samples import assert_same

STATISTICS = chosen((1.3,), (0.23, 0.87), inequality=True)


def atoms(values, masses):
    return Atoms(values[None], masses[None], masses.cumsum()[None])


def drawn(seed):
    rng = np.random.default_rng(seed)
    return np.sort(rng.lognormal(size=30)), rng.dirichlet(np.ones(30))


def by_definition(y, masses):
    taus = (np.arange(200_000) + 0.5) / 200_000
    quantiles, mean = np.quantile(y, taus, weights=masses, method="inverted_cdf"), masses @ y
    return [
        mean,
        np.sqrt(masses @ (y - mean) ** 2),
        masses[y <= 1.3].sum(),
        masses @ np.maximum(1 - y / 1.3, 0),
        quantiles[taus < 0.23].mean(),
        quantiles[taus > 0.87].mean(),
        masses @ np.abs(y[:, None] - y) @ masses / 2 / mean,
        quantiles[taus > 0.8].mean() / quantiles[taus < 0.2].mean(),
    ]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_statistics_follow_their_definitions(seed):
    values = [x.of(atoms(*drawn(seed)))[0].item() for x in STATISTICS]
    assert_same(values, by_definition(*drawn(seed)), 1e-3)


@pytest.mark.parametrize("statistic", STATISTICS, ids=lambda x: x.name)
def test_an_influence_function_is_the_derivative_towards_each_atom(statistic):
    (y, masses), step = drawn(1), 1e-7
    value, influence = (x[0] for x in statistic.of(atoms(y, masses)))
    moved = [statistic.of(atoms(y, masses + step * (x - masses)))[0][0] for x in np.eye(len(y))]
    assert_same(influence - masses @ influence, (np.array(moved) - value) / step, 1e-3)
