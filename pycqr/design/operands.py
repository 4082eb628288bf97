"""How columns enter the operators and transforms of a formula."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import require_memory

MOST_BASIS_COLUMNS = 1_000


def as_plain(values: Any) -> Any:
    """Categoricals refuse arithmetic and ordering, so operators see their labels."""
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype):
        labels = values.cat.categories
        plain = values.astype(object)
        if labels.inferred_type == "boolean":
            return plain.astype("boolean")
        return plain if labels.inferred_type == "string" else plain.infer_objects()
    return values


def as_number(values: Any) -> Any:
    """True + True is 2 in a formula, as in R, where pandas would make it True."""
    values = as_plain(values)
    if isinstance(values, str | bytes | list):
        raise ValueError("arithmetic needs numbers")
    return values.astype(float) if hasattr(values, "astype") else values


def compared(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Python would find text unequal to every number, and so make a constant without a word."""

    def apply(left: Any, right: Any) -> Any:
        for column, other in ((left, right), (right, left)):
            if isinstance(other, str) and getattr(column, "dtype", None) == np.float64:
                raise ValueError(
                    f"it compares numbers with the text {other!r} (a date is a number of days "
                    "since 1970)"
                )
        return compare(left, right)

    return apply


def on_present(
    transform: Callable[..., Any], state: dict[str, Any], is_basis: bool
) -> Callable[..., Any]:
    """Run a stateful transform on the finite values, since one NaN would spoil its state."""

    def apply(values: Any, *args: Any, **options: Any) -> Any:
        values = np.asarray(as_number(values), dtype=float)
        if is_basis:
            _require_basis(len(values), *args[:1], options.get("df"), options.get("degree"))
        present = np.isfinite(values)
        result = transform(
            values[present] if present.any() else np.zeros(1), *args, _state=state, **options
        )
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict):
            result = np.column_stack(list(result.values()))
        if len(values) and present.all():
            return result
        whole = np.empty((len(values), *result.shape[1:]))
        whole.T[...] = values
        whole[present] = result[: present.sum()]
        return whole

    return apply


def _require_basis(rows: int, *sizes: Any) -> None:
    columns = max((int(size) for size in sizes if isinstance(size, Integral | float)), default=1)
    if columns > MOST_BASIS_COLUMNS:
        raise ValueError(f"it has {columns:,} columns; the limit is {MOST_BASIS_COLUMNS:,}")
    require_memory(rows, columns, 8)
