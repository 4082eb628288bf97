"""One source with one target after another."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import draw, fit, refused, tolerant

pytestmark = tolerant


def test_retargeting_gives_the_fit_for_that_target(source, target, method):
    table = pycqr.margins({"x": 0.3})
    for first, second in [(None, target), (target, table), (table, target)]:
        moved = fit(source, target=first, method=method).retarget(second)
        fresh = fit(source, target=second, method=method)
        assert moved.predict(target).equals(fresh.predict(target))
        assert moved.population_quantiles().equals(fresh.population_quantiles())


def test_retargeting_keeps_the_networks_and_no_known_ratio(source, target):
    first = fit(source, target=draw(100, 5))
    assert first.retarget(target)._fit.model.blend.general is first._fit.model.blend.general
    with refused("ratio to its own target"):
        fit(source, weights="z", method="linear").retarget(target)


@pytest.mark.parametrize(("method", "unit"), [("linear", 100), ("net", 1_000)])
def test_two_cells_with_counts_are_their_expansion(source, method, unit):
    cells = pd.DataFrame({"b": [False, True], "N": [9 * unit, 21 * unit]})
    counted = fit(source, "y ~ b", target=cells, target_counts="N", method=method)
    whole = fit(source, "y ~ b", target=cells.loc[cells.index.repeat(cells.N)], method=method)
    found, expected = counted.population_quantiles(), whole.population_quantiles()
    assert (np.abs(found.estimate - expected.estimate) < 0.1 * expected.std_error).all()
    assert counted.population_quantiles(by="b").b.unique().tolist() == [False, True]
