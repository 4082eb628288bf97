"""The six designs of Feng, He, Jiao, Kang and Wang (2024), section 5 and appendix B.

scipy.stats is imported inside the functions because it would slow `import pycqr`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pycqr.datasets.simulation import Design

Array = NDArray[np.float64]


@dataclass(frozen=True)
class _Law:
    """A scipy.stats distribution by name, so that a design pickles as plain values."""

    family: str
    parameters: tuple[float, ...] = ()

    def frozen(self) -> Any:
        from scipy import stats

        return getattr(stats, self.family)(*self.parameters)


def _normal(mean: float, variance: float) -> _Law:
    return _Law("norm", (mean, variance**0.5))


def _draw_univariate(law: _Law, rng: np.random.Generator, n: int) -> pd.DataFrame:
    return pd.DataFrame({"x": law.frozen().rvs(size=n, random_state=rng)})


def _draw_multivariate(law: _Law, rng: np.random.Generator, n: int) -> pd.DataFrame:
    x1 = law.frozen().rvs(size=n, random_state=rng)
    return pd.DataFrame({"x1": x1, "x2": rng.random(n), "x3": rng.random(n)})


def _ratio(column: str, source: _Law, target: _Law, frame: pd.DataFrame) -> Array:
    x = frame[column].to_numpy(dtype=float)
    above, below = target.frozen().logpdf(x), source.frozen().logpdf(x)
    # Where the target has no density the ratio is zero, even if the source has none either.
    return np.exp(above - np.where(np.isneginf(above), 0.0, below))


def _univariate_quantile(frame: pd.DataFrame, tau: Array) -> Array:
    from scipy.special import ndtri

    x = frame["x"].to_numpy(dtype=float)
    with np.errstate(divide="ignore", over="ignore"):  # the limit at x = 0 is exp(-inf) = 0
        return np.exp(-1 / x**6) + 0.05 * ndtri(tau)


def _multivariate_quantile(frame: pd.DataFrame, tau: Array) -> Array:
    from scipy.special import stdtrit

    x1, x2, x3 = frame[["x1", "x2", "x3"]].to_numpy(dtype=float).T
    centre = np.sin(2 * np.pi * x1) + 0.5 * np.exp(x2) + 1.5 * np.abs((x3 - 0.4) * (x3 - 0.6))
    return centre + 0.1 * x2 * stdtrit(3, tau)


def _univariate(name: str, source: _Law, target: _Law, *, bounded: bool) -> Design:
    draws = partial(_draw_univariate, source), partial(_draw_univariate, target)
    ratio = partial(_ratio, "x", source, target)
    return Design(name, *draws, ratio, _univariate_quantile, bounded)


def _multivariate(name: str, source: _Law, target: _Law, *, bounded: bool) -> Design:
    draws = partial(_draw_multivariate, source), partial(_draw_multivariate, target)
    ratio = partial(_ratio, "x1", source, target)
    return Design(name, *draws, ratio, _multivariate_quantile, bounded)


# In the order of the paper's tables.
DESIGNS = {
    design.name: design
    for design in (
        _univariate("univariate_bounded", _normal(0, 0.4), _normal(0.5, 0.3), bounded=True),
        _univariate("univariate_unbounded", _normal(0, 0.3), _normal(1, 0.5), bounded=False),
        _multivariate(
            "multivariate_bounded", _Law("beta", (2.5, 1.5)), _Law("beta", (3, 4)), bounded=True
        ),
        _multivariate(
            "multivariate_unbounded", _Law("beta", (4, 1)), _Law("beta", (3, 6)), bounded=False
        ),
        _univariate("cauchy_to_normal", _Law("cauchy"), _normal(0, 1), bounded=True),
        _univariate(
            "student_to_pareto", _Law("t", (3,)), _Law("pareto", (2, 0, 0.2)), bounded=False
        ),
    )
}
