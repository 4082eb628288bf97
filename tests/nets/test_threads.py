"""The number of threads changes no result."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from pycqr.models import families, plan
from tests.samples import draw, fit, tolerant

pytestmark = tolerant


def test_members_that_train_apart_give_one_result_on_any_number_of_threads(monkeypatch):
    monkeypatch.setattr(plan, "_MOST_TOGETHER", 0)
    monkeypatch.setattr(families, "_is_gaining", lambda run, rows: True)
    source, new = draw(2_600), draw(140_000, 1)
    one, three = (pycqr.cqr("y ~ x + z + g", source, n_jobs=n) for n in (1, 3))
    assert one._fit.model.log.histories[-1].name.endswith("longer")
    pd.testing.assert_frame_equal(one.predict(new), three.predict(new), check_exact=True)
    np.testing.assert_allclose(three.predict(new).tail(), three.predict(new.tail()), atol=1e-5)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "all"])
def test_a_bad_number_of_threads_is_refused(n_jobs):
    with pytest.raises(pycqr.InputError, match="n_jobs"):
        fit(draw(), n_jobs=n_jobs)
