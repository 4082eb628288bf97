"""The first stage of the default, on data that networks alone fit badly."""

import numpy as np
import pandas as pd
import pytest

import pycqr
from tests.samples import LEVELS, assert_same, normal

pytestmark = pytest.mark.filterwarnings(
    "ignore::pycqr.OverlapWarning", "ignore::pycqr.ConvergenceWarning"
)
SMOOTH = pycqr.Control(steps=150, neighbours=False)


def test_nearly_collinear_inputs_without_noise_are_resolved(tmp_path):
    def spectra(rows, seed):
        x = normal(rows, 8, seed)
        frame = x.drop(columns="y").mul(0.01).add(x.x0, axis=0)
        return frame.assign(y=x.x1 - x.x2 + x.y / 100)

    fit, new = pycqr.cqr("y ~ .", spectra(600, 0), tau=LEVELS, control=SMOOTH), spectra(500, 1)
    assert np.abs(fit.predict(new)[0.5] - new.y).mean() < 0.05
    fit.save(tmp_path / "fit")
    assert pycqr.load(tmp_path / "fit").predict(new).equals(fit.predict(new))


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    codes = np.r_[np.repeat(np.arange(1, 700), 6), 0, 0]
    rows = pd.DataFrame({"unit": [f"u{k:03}" for k in codes], "x": rng.normal(size=len(codes))})
    truth = rng.normal(0, 2, 700)[codes] + rows.x
    rows["y"] = truth + rng.normal(size=len(rows))
    return rows, truth, pycqr.cqr("y ~ unit + x", rows, tau=LEVELS, control=SMOOTH)


def test_a_factor_of_many_levels_is_fitted_about_as_a_mixed_model_would(panel):
    rows, truth, fit = panel
    assert fit._fit.model.log.shares["closed form"] > 0.3
    assert np.square(fit.predict(rows)[0.5] - truth).mean() < 1.3 * 4 / (1 + 6 * 4)


def test_a_default_file_forgets_the_effect_of_a_thin_level(panel, tmp_path):
    rows, _, fit = panel
    fit.save(tmp_path / "fit")
    loaded = pycqr.load(tmp_path / "fit")
    assert loaded.predict(rows[-2:]).isna().all(axis=None)
    assert_same(loaded.predict(rows[:-2]), fit.predict(rows[:-2]), 1e-4)
    kept, before = (
        next(x.fit for x in y._fit.model.blend.general if x.name == "closed form").centre.effects[0]
        for y in (loaded, fit)
    )
    assert before[:, 0].any() and not kept[:, 0].any()
