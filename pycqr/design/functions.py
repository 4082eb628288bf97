"""Every function that a formula may call without the user supplying it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS


@dataclass(frozen=True)
class Declared:
    """What `C()` returns: values to be treated as a factor, and how to code it."""

    values: Any
    contrasts: Any = None
    levels: Any = None


_NUMPY = (
    "abs absolute arccos arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip cos cosh deg2rad "
    "digitize exp exp2 expm1 floor hypot isnan log log10 log1p log2 logical_and logical_not "
    "logical_or maximum minimum mod nan_to_num power radians reciprocal round sign sin sinh sqrt "
    "square tan tanh where"
)
_CONTRASTS = ("treatment", "sum", "helmert", "poly", "diff", "SAS")

# These learn something from the source, which is then replayed on all other rows.
STATEFUL: dict[str, Callable[..., Any]] = {
    **{name: TRANSFORMS[name] for name in ("center", "scale", "standardize", "poly", "cr", "cc")},
    "bs": partial(TRANSFORMS["bs"], extrapolation="extend"),
}
PLAIN: dict[str, Callable[..., Any]] = {
    "I": lambda values: values,
    "C": Declared,
    "pd.cut": pd.cut,
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log10", "log1p", "log2", "sqrt")},
    **{f"np.{name}": getattr(np, name) for name in _NUMPY.split()},
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Poly", "Diff")},
    **{f"contr.{name}": getattr(TRANSFORMS["contr"], name) for name in _CONTRASTS},
}
CONSTANTS = {"np.pi": np.pi, "np.e": np.e, "np.inf": np.inf, "int": int, "float": float}
METHODS = frozenset(
    {"abs", "astype", "between", "clip", "fillna", "isin", "isna", "notna", "round", "where"}
)
# An expression that calls one of these decides for itself what a missing value becomes.
READS_MISSING = frozenset({"fillna", "isna", "notna", "np.isnan", "np.nan_to_num"})
# Named only so that the error can say what is wrong with them.
BATCH_DEPENDENT = frozenset(
    ["mean", "median", "std", "var", "sum", "min", "max", "quantile", "percentile", "rank", "shift", "diff", "cumsum", "lag", "len", "qcut", "nanmean", "nanstd", "average", "rolling"]
)
