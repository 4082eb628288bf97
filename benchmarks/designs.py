"""Designs beyond the paper's, some kind to trees and some to networks.

`TUNING` may guide pycqr's defaults. `UNSEEN` is held back to check them and must not.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats
from scipy.special import expit, ndtr, ndtri

from pycqr.datasets import Design

Array = NDArray[np.float64]
Quantile = Callable[[Any, Array], Any]

SIZES = (1000, 5000)


@dataclass(frozen=True)
class Factor:
    """A factor `g` with its level probabilities on each side."""

    source: Array
    target: Array

    @property
    def labels(self) -> pd.Index:
        return pd.Index([f"g{k:03d}" for k in range(len(self.source))])

    def codes(self, frame: pd.DataFrame) -> NDArray[np.intp]:
        return self.labels.get_indexer(frame["g"])


def _factor(levels: int, skew: float, seed: int) -> Factor:
    """Zipf-like frequencies, each raised or lowered at random in the target."""
    source = (np.arange(levels) + 3.0) ** -skew
    target = source * np.exp(0.6 * _fixed(seed, levels))
    return Factor(source / source.sum(), target / target.sum())


def _fixed(seed: int, size: int) -> Array:
    """Arbitrary constants that belong to a design and do not change between its draws."""
    return np.random.default_rng(seed).standard_normal(size)


def _design(
    name: str,
    quantile: Quantile,
    *,
    inputs: int,
    shift: Sequence[float],
    correlation: float = 0.0,
    spread: float = 1.0,
    margin: str = "normal",
    factor: Factor | None = None,
) -> Design:
    """Inputs x1, x2, ... with a Gaussian copula, whose latent mean moves by `shift` in the target.

    The target's latent scale in the shifted inputs is `spread`. Margins are monotone maps of the
    latent values, so they leave the density ratio as it is.
    """
    columns = [f"x{j + 1}" for j in range(inputs)]
    lags = np.abs(np.subtract.outer(np.arange(inputs), np.arange(inputs)))
    covariance = correlation**lags
    mean = np.pad(np.asarray(shift, dtype=float), (0, inputs - len(shift)))
    scale = np.where(mean != 0, spread, 1.0)
    source = stats.multivariate_normal(np.zeros(inputs), covariance)
    target = stats.multivariate_normal(mean, covariance * np.outer(scale, scale))
    forward, back = {
        "normal": (np.asarray, np.asarray),
        "uniform": (ndtr, ndtri),
        "lognormal": (np.exp, np.log),
    }[margin]

    def draw(law: Any, shares: Array | None, rng: np.random.Generator, n: int) -> pd.DataFrame:
        latent = law.mean + rng.standard_normal((n, inputs)) @ np.linalg.cholesky(law.cov).T
        frame = pd.DataFrame(forward(latent), columns=columns)
        if factor and shares is not None:
            # Systematic sampling keeps each level's share, and leaves none out of the source.
            points = (rng.permutation(n) + rng.random()) / n
            frame["g"] = factor.labels[np.searchsorted(np.cumsum(shares)[:-1], points)]
        return frame

    def ratio(frame: pd.DataFrame) -> Array:
        latent = back(frame[columns].to_numpy())
        values = np.atleast_1d(np.exp(target.logpdf(latent) - source.logpdf(latent)))
        return values * (factor.target / factor.source)[factor.codes(frame)] if factor else values

    return Design(
        name,
        lambda rng, n: draw(source, factor.source if factor else None, rng, n),
        lambda rng, n: draw(target, factor.target if factor else None, rng, n),
        ratio,
        quantile,
        bounded=spread < 1 and correlation == 0,
    )


def _two_modes(tau: Array, share: Any, gap: Any) -> Array:
    """Quantiles of unit normal noise that is moved up by `gap` with probability `share`."""
    tau, share, gap = np.asarray(tau), np.asarray(share), np.asarray(gap)
    low, high = ndtri(tau), ndtri(tau) + gap
    for _ in range(50):
        middle = (low + high) / 2
        short = (1 - share) * ndtr(middle) + share * ndtr(middle - gap) < tau
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2


def _jumps(x: Any, tau: Array) -> Any:
    centre = 2.0 * (x.x1 > 0.6) - 1.5 * (x.x2 < 0.3) + ((x.x3 > 0.5) & (x.x1 > 0.35)) + 0.5 * x.x4
    return centre + (0.3 + 0.4 * (x.x2 > 0.7)) * ndtri(tau)


def _interactions(x: Any, tau: Array) -> Any:
    centre = x.x1 * x.x2 + 1.5 * np.sin(x.x3 + x.x4) + np.maximum(x.x5, x.x6) * np.tanh(x.x1)
    return centre + (0.3 + 0.5 * expit(2 * x.x2 * x.x3)) * ndtri(tau)


def _irrelevant(x: Any, tau: Array) -> Any:
    # Friedman's (1991) first function, on five of fifty inputs.
    centre = 10 * np.sin(np.pi * x.x1 * x.x2) + 20 * (x.x3 - 0.5) ** 2 + 10 * x.x4 + 5 * x.x5
    return centre + (0.5 + 1.5 * x.x4) * ndtri(tau)


def _skewed(x: Any, tau: Array) -> Any:
    centre = np.log1p(x.x1) + 0.5 * np.minimum(x.x2, 2) + 1 / (1 + x.x3)
    return centre + 0.3 * np.sqrt(x.x1 + x.x4) * np.exp(0.8 * ndtri(tau))


def _bimodal(x: Any, tau: Array) -> Any:
    noise = _two_modes(tau, share=expit(1.2 * x.x1 - 0.5), gap=5 + 2 * np.tanh(x.x3))
    return np.abs(x.x2) + 0.5 * x.x1 + 0.35 * noise


def _heavy(x: Any, tau: Array) -> Any:
    centre = 3 * np.exp(-8 * ((x.x1 - 0.6) ** 2 + (x.x2 - 0.4) ** 2)) + 2 * np.abs(x.x3 - 0.5)
    return centre + (0.15 + 0.3 * x.x4) * stats.t.ppf(tau, 1.5)


_HUNDRED = _factor(100, skew=0.8, seed=1)


def _many_levels(x: Any, tau: Array) -> Any:
    g = _HUNDRED.codes(x)
    centre = _fixed(2, 100)[g] + (1 + 0.3 * _fixed(3, 100)[g]) * x.x1 + np.sin(2 * x.x2)
    return centre + 0.5 * np.exp(0.25 * _fixed(4, 100)[g]) * ndtri(tau)


def _linear(x: Any, tau: Array) -> Any:
    slopes = np.array([3, -2, 1.5, 1, -1, 0.5, 0.25, 0, 0, 0])
    return 1 + x.to_numpy() @ slopes + (0.4 + 0.6 * x.x1) * ndtri(tau)


def _unseen_a(x: Any, tau: Array) -> Any:
    centre = 0.8 * np.floor(np.clip(1.2 * x.x2, -2, 2)) + np.where(x.x7 > 0.2, x.x1, -0.5 * x.x1)
    return centre + np.cos(1.5 * x.x12) + (0.3 + 0.3 * expit(2 * x.x4)) * stats.t.ppf(tau, 2.5)


_THIRTY = _factor(30, skew=0.5, seed=5)


def _unseen_b(x: Any, tau: Array) -> Any:
    g = _THIRTY.codes(x)
    log_scale = 0.35 * _fixed(6, 30)[g] + 1.2 * x.x1 * x.x2 + 0.4 * (x.x3 > 0.75) - 0.5 * x.x5
    return np.exp(log_scale) * stats.gamma.ppf(tau, 4 + 6 * x.x4) / 4


def _unseen_c(x: Any, tau: Array) -> Any:
    centre = np.cos(2 * np.hypot(x.x1 - 0.3, x.x2)) + 0.8 * (x.x1 + x.x3 > 0.8)
    return centre - 0.2 * _two_modes(1 - tau, share=0.1 + 0.3 * ndtr(x.x2), gap=6)


def _unseen_d(x: Any, tau: Array) -> Any:
    logs = np.log(x.to_numpy())
    index = logs[:, :8] @ _fixed(7, 8) / 2
    centre = index + np.logaddexp(0, 2 * index) / 2 + np.minimum(x.x9, x.x10).clip(upper=2)
    return centre + 0.4 * np.exp(0.3 * logs[:, 2]) * stats.gumbel_r.ppf(tau)


TUNING = {
    design.name: design
    for design in (
        _design("jumps", _jumps, inputs=5, shift=[0.6, -0.5, 0.3], spread=0.9, margin="uniform"),
        _design("interactions", _interactions, inputs=6, shift=[0.5, 0.5, -0.4], correlation=0.3),
        _design("irrelevant", _irrelevant, inputs=50, shift=[0.3] * 8, margin="uniform"),
        _design("skewed", _skewed, inputs=4, shift=[0.7, -0.3], spread=0.85, margin="lognormal"),
        _design("bimodal", _bimodal, inputs=3, shift=[0.7, 0.4], spread=0.8),
        _design("heavy_tailed", _heavy, inputs=4, shift=[0.5, -0.4, 0, 0.6], margin="uniform"),
        _design("many_levels", _many_levels, inputs=3, shift=[0.5], spread=0.9, factor=_HUNDRED),
        _design("linear", _linear, inputs=10, shift=[0.6, 0.4], correlation=0.5, margin="uniform"),
    )
}

UNSEEN = {
    design.name: design
    for design in (
        _design("unseen_a", _unseen_a, inputs=25, shift=[0.5, 0.6, 0.2, 0.4], correlation=0.4),
        _design(
            "unseen_b", _unseen_b, inputs=7, shift=[0.4, 0, 0.6], margin="uniform", factor=_THIRTY
        ),
        _design("unseen_c", _unseen_c, inputs=3, shift=[0.6, -0.6, 0.3], spread=0.85),
        _design(
            "unseen_d", _unseen_d, inputs=14, shift=[0.4] * 5, correlation=0.2, margin="lognormal"
        ),
    )
}
