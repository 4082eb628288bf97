"""The map between the response and the scale that models are trained on."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from pycqr.common.warp import Warp
from pycqr.response.latent_scale import ResponseMap
from tests.samples import assert_same


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from(["plain", "zeros", "counts", "capped", "middle"]))
def test_the_response_map_is_monotone_and_exact(seed, kind):
    rng = np.random.default_rng(seed)
    y = rng.standard_t(2, 300) * 10.0 ** rng.integers(-6, 6)
    y = {
        "plain": y,
        "zeros": y.clip(0),
        "counts": rng.poisson(3, 300) * 1.0,
        "capped": y.clip(*np.quantile(y, [0.2, 0.9])),
        "middle": y * (rng.random(300) < 0.6),
    }[kind]
    mapping = ResponseMap.learn(y)
    np.testing.assert_allclose(
        mapping.response(mapping.latent(y, rng)), y, atol=1e-7 * mapping.scale
    )
    assert (np.diff(mapping.response(np.linspace(-30, 30, 2_000))) >= 0).all()


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 999), st.sampled_from([1, -1]), st.floats(-1e3, 1e3))
def test_a_warp_follows_units_and_its_map_is_exact(seed, sign, origin):
    y = sign * np.exp(np.random.default_rng(seed).normal(0, 1.2, 300))
    warp, moved = Warp.for_skew(y), Warp.for_skew(7 * y + origin)
    assert_same(moved(7 * y + origin), warp(y), 1e-6)
    mapping = ResponseMap.learn(y, (0, np.inf) if sign > 0 else (-np.inf, 0), warp)
    latent = np.linspace(-12, 12, 500)
    assert (sign * mapping.response(latent) > 0).all()
    assert_same(mapping.latent_range(mapping.response(latent))[0], latent, 1e-6)
