"""Choose the response's scale with a cheap additive model, so that networks train only once."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.common.warp import Warp
from pycqr.design.population import Population
from pycqr.models.lines import columns
from pycqr.nets.scaling import Scaling

_MOST_ROWS = 2_000
_MOST_COLUMNS = 200
_MOST_FACTOR_LEVELS = 50
_MOST_KNOTS = 12
_LEAST_GAIN = 0.02  # in log-likelihood for each row


def response_warp(source: Population, scaling: Scaling) -> tuple[Warp | None, float]:
    """A warp of a skewed response, and the log-likelihood that it gains for each row.

    A response can be skewed only because its covariates are, and then a warp loses.
    """
    rows = source.thinned(_MOST_ROWS)
    if not (warp := Warp.for_skew(rows.response.completed)):
        return None, 0.0
    sizes = tuple(min(size, _MOST_FACTOR_LEVELS) for size in scaling.factor_sizes)
    x = columns(rows, replace(scaling, factor_sizes=sizes))[:, :_MOST_COLUMNS]
    smooth = x[:, 1 : 1 + scaling.continuous]
    count = min(min(len(rows) // 8, _MOST_COLUMNS) // max(scaling.continuous, 1), _MOST_KNOTS)
    knots = np.quantile(smooth, np.arange(1, count + 1) / (count + 1), axis=0)
    x = np.hstack([x, *(np.maximum(smooth - knot, 0) for knot in knots)])
    smoother = np.linalg.solve(x.T @ x + np.diag(np.r_[0, np.full(x.shape[1] - 1, 0.1)]), x.T)
    leverage = np.einsum("ij,ji->i", x, smoother)

    def log_error(y: Floats) -> float:
        """Of ridge residuals left out one at a time: the Laplace law's negative likelihood."""
        y = y - np.median(y)
        return float(np.log(np.abs((y - x @ (smoother @ y)) / (1 - leverage)).mean() + 1e-300))

    y = rows.response.completed.clip(
        *np.sort(rows.response.completed)[[1, -2]]
    )  # one gross value must not decide
    gain = float(log_error(y) - log_error(warp(y)) + np.log(warp.slope(y)).mean())
    return (warp, gain) if gain > _LEAST_GAIN else (None, 0.0)
