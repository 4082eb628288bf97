"""Numbers as text, to the precision that their errors support, in any units."""

import math
from collections.abc import Iterable, Sequence

_MOST_DIGITS = 14


def measured(values: Iterable[float], error: float) -> list[str]:
    """Values in one unit, each rounded at the third digit of `error`. NaN is left blank."""
    values = list(values)
    largest = max((abs(x) for x in values if math.isfinite(x)), default=0.0)
    if not 0 < error < math.inf:
        error = largest or 100.0
    top = _exponent(largest or error)
    place = max(_exponent(error) - 2, top - _MOST_DIGITS + 1)
    # A large number known to many digits, such as 1e9 + 3.2, is shortest written out.
    is_plain = -7 <= place <= 3
    return [_rounded(x, place, is_plain) for x in values]


def fixed(value: float, decimals: int = 3) -> str:
    return "" if math.isnan(value) else f"{value:z.{decimals}{'f' if abs(value) < 1e6 else 'e'}}"


def p_value(value: float) -> str:
    return "<0.001" if value < 0.001 else fixed(value)


def share(value: float) -> str:
    """A percentage that never rounds some rows to none."""
    return "under 0.1%" if 0 < value < 0.0005 else f"{value:.1%}"


def level(tau: float) -> str:
    return f"{tau:.12g}"


def centile(tau: float) -> str:
    """Such as 3rd or 97.5th."""
    text = f"{100 * tau:.10g}"
    is_plain = "." in text or "e" in text or text[-2:-1] == "1"
    return text + ("th" if is_plain else {"1": "st", "2": "nd", "3": "rd"}.get(text[-1], "th"))


def percent(confidence: float) -> str:
    return f"{100 * confidence:.10g}%"


def levels(tau: Sequence[float]) -> str:
    if len(tau) > 9:
        return f"{len(tau):,} levels from {level(tau[0])} to {level(tau[-1])}"
    return ", ".join(map(level, tau))


def _exponent(value: float) -> int:
    return int(f"{value:.2e}".partition("e")[2])


def _rounded(value: float, place: int, is_plain: bool) -> str:
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(value)
    if is_plain:
        return f"{value:z.{max(-place, 0)}f}"
    if not round(value, -place):
        return "0"
    return f"{value:.{max(_exponent(value) - place, 0)}e}"
