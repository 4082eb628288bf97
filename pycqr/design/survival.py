"""`Surv(time, event)` on the left of a formula."""

import ast

import numpy as np

from pycqr.common.arrays import Flags, Floats
from pycqr.design.frames import listing
from pycqr.errors import DataWarning, InputError, warn
from pycqr.response.censoring import SIDES

USE_SURV = "For a censored response, write Surv(time, event) on the left of the formula."
_FEWEST_AT_END, _SHARE_AT_END = 10, 0.05


def read_surv(call: ast.Call) -> tuple[str, ast.expr, ast.expr]:
    """The kind of censoring, the time and the event."""
    named = {x.arg: x.value for x in call.keywords}
    kind = named.pop("type", ast.Constant("right"))
    kind_text = str(kind.value) if isinstance(kind, ast.Constant) else ast.unparse(kind)
    parts = [*call.args, *(named.pop(x) for x in ("time", "time2", "event") if x in named)]
    if named or not parts:
        raise InputError("Surv() takes a time, an event and a `type` of 'right' or 'left'.")
    require_kind(kind_text, len(parts))
    is_seen = ast.Compare(parts[0], [ast.Eq()], [parts[0]])
    return kind_text, parts[0], parts[1] if parts[1:] else is_seen


def require_kind(kind: str, columns: int) -> None:
    if kind.startswith("interval"):
        raise InputError("Interval censoring is not supported: only right or left censoring is.")
    if kind in ("mstate", "mright", "mcounting"):
        raise InputError(_COMPETING)
    if columns > 2 or kind == "counting":
        raise InputError(
            "Late entry, as in Surv(start, stop, event), is not supported. Every row must be "
            "followed from time zero."
        )
    if kind not in SIDES:
        raise InputError(f"The `type` of Surv() must be 'right' or 'left', not {kind!r}.")


_COMPETING = (
    "Competing risks are not supported. For the time to any event, write Surv(time, status > 0)."
)


def event_code(events: Floats, usual: int = 1) -> int:
    """What marks an event: 1 beside 0, or 2 beside 1 as in R. Only the source can tell all ones."""
    seen = set(np.unique(events).tolist())
    if seen <= {0, 1} or seen <= {1, 2}:
        return usual if seen == {1} else 2 if 2 in seen else 1
    raise InputError(
        f"The event of Surv() must be true or false, 1 or 0, or 2 or 1, but it holds "
        f"{listing(sorted(seen))}. Compare it with the code that you mean, as in status == 1. "
        f"{_COMPETING}"
    )


def check_events(values: Floats, is_censored: Flags, side: int, role: str) -> None:
    """Many rows tied at the very end are a study's close or a detection limit, and so censored."""
    if is_censored.all():
        raise InputError(
            f"There are no events in `{role}`: every response is censored. The event of Surv() is "
            "true, or 1, where the response was observed."
        )
    distinct, counts = np.unique(side * values, return_counts=True)
    at_end = side * values == distinct[-1]
    is_heap = counts[-1] >= max(
        _FEWEST_AT_END, _SHARE_AT_END * len(values), 3 * counts[:-1].max(initial=0)
    )
    if is_heap and is_censored.any() and not is_censored[at_end].any():
        warn(
            f"The event of Surv() looks reversed: the {counts[-1]:,} rows of `{role}` at "
            f"{side * distinct[-1]:g}, where the responses end, all count as observed. It must be "
            "true where the response was observed, and false where it was censored.",
            DataWarning,
        )
