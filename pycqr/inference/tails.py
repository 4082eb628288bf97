"""The one measure of whether a sample reaches a quantile."""

from typing import Any

import numpy as np


def rows_in_tail(effective_rows: Any, tau: Any) -> Any:
    """n min(tau, 1 - tau): the rows that are expected beyond the quantile, on its thinner side.

    Each use says how many it needs. It is rounded, so that ten rows have one beyond 0.9.
    """
    return np.round(effective_rows * np.minimum(tau, 1 - np.asarray(tau)), 9)
