"""Groups that are a function of the covariates are recognised, and others are not."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pycqr.inference.partition import carried_over


def columns(rng):
    ages = rng.integers(18, 80, 1_500).astype(float)
    return [np.where(rng.random(1_500) < 0.05, np.nan, ages), rng.integers(0, 6, 1_500)]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 1_000),
    st.lists(st.integers(25, 70), min_size=1, max_size=3, unique=True),
    st.lists(st.integers(0, 5), max_size=3),
)
def test_classes_within_merged_levels_carry_over(seed, cuts, levels):
    def groups(age, level):
        codes = 2 * np.digitize(age, sorted(cuts)) + np.isin(level, levels)
        return np.unique(codes, return_inverse=True)[1]

    rng = np.random.default_rng(seed)
    known, others = columns(rng), columns(rng)
    carried = carried_over(groups(*known), known, others, [False, True])
    assert np.mean(carried == groups(*others)) > 0.99


def test_groups_that_the_covariates_only_predict_are_given_up():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1_000)
    assert carried_over(1 * (x + 0.3 * rng.normal(size=1_000) > 0), [x], [x], [False]) is None
