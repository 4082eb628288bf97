"""Every function that a formula may call without the user supplying it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from pycqr.design.operands import as_number


@dataclass(frozen=True)
class Declared:
    """What `C()` returns: values to be treated as a factor, and how to code it."""

    values: Any
    contrasts: Any = None
    levels: Any = None


def _numpy(name: str) -> Callable[..., Any]:
    function = getattr(np, name)
    if not isinstance(function, np.ufunc):
        return function

    def apply(*values: Any) -> Any:
        if len(values) != function.nin:  # NumPy would take the 2 of log(x, 2) as the output
            raise ValueError(f"{name}() takes {function.nin} argument(s), not {len(values)}")
        return function(*map(as_number, values))

    return apply


_NUMPY = (
    "abs absolute arccos arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip cos cosh deg2rad "
    "digitize exp exp2 expm1 floor hypot isnan log log10 log1p log2 logical_and logical_not "
    "logical_or maximum minimum mod nan_to_num power radians reciprocal round sign sin sinh sqrt "
    "square tan tanh where"
)
_CONTRASTS = ("treatment", "sum", "helmert", "poly", "diff", "SAS")

# These learn something from the source, which is then replayed on all other rows.
BASES: dict[str, Callable[..., Any]] = {
    "poly": TRANSFORMS["poly"],
    "bs": partial(TRANSFORMS["bs"], extrapolation="extend"),
    # Left uncentred, these two span the intercept.
    **{name: partial(TRANSFORMS[name], constraints="center") for name in ("cr", "cc")},
}
STATEFUL = {**{name: TRANSFORMS[name] for name in ("center", "scale", "standardize")}, **BASES}
PLAIN: dict[str, Callable[..., Any]] = {
    "I": lambda values: values,
    "C": Declared,
    "pd.cut": pd.cut,
    **{name: _numpy(name) for name in ("abs", "exp", "log", "log10", "log1p", "log2", "sqrt")},
    **{f"np.{name}": _numpy(name) for name in _NUMPY.split()},
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{f"contr.{name}": getattr(TRANSFORMS["contr"], name) for name in _CONTRASTS},
}
CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf}
METHODS = frozenset(
    {"abs", "astype", "between", "clip", "fillna", "isin", "isna", "notna", "round", "where"}
)
# An expression that calls one of these decides for itself what a missing value becomes.
READS_MISSING = frozenset({"fillna", "isna", "notna", "np.isnan", "np.nan_to_num"})
# Named only so that the error can say what is wrong with them.
_OF_ALL_ROWS = (
    "average cumsum diff lag len max mean median min nanmean nanstd percentile qcut quantile rank "
    "rolling shift std sum var"
)
BATCH_DEPENDENT = frozenset(_OF_ALL_ROWS.split())
FROM_R = {"factor": "C", "ifelse": "np.where", "cut": "pd.cut", "ns": "cr", "s": "bs"}
