"""The classes into which a published table cuts a number, such as "18-34" and "65+"."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.design.column_checks import folded
from pycqr.design.frames import listing
from pycqr.errors import InputError

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|\.\d+|inf)"
_LOW, _HIGH = rf"(?P<low>{_NUMBER})", rf"(?P<high>{_NUMBER})"
# The groups `above` and `below` mark an end that the class leaves out.
_FORMS = (
    rf"(?:\[|(?P<above>\()){_LOW}, ?{_HIGH}(?:\]|(?P<below>\)))",
    rf"{_LOW} ?(?:-|\u2013|\u2014|to) ?(?P<below>under |< ?)?{_HIGH}",
    rf"{_LOW} ?(?:\+|plus|(?:and|or) (?:over|above|older|more))",
    rf"(?:>=|\u2265|(?P<above>>|over|above|more than)) ?{_LOW}",
    rf"(?:<=|\u2264|up to|(?P<below><|under|below|less than)) ?{_HIGH}",
    rf"{_HIGH} (?:and|or) (?:under|below|younger|less|fewer)",
    rf"(?={_LOW}$){_HIGH}",
)


def ends(label: Any) -> tuple[float, float] | None:
    """The least and the greatest number in a class, or `None` if the label is not one."""
    for form in _FORMS:
        if match := re.fullmatch(form, folded(label)):
            parts = match.groupdict()
            low, high = float(parts.get("low", "-inf")), float(parts.get("high", "inf"))
            low = np.nextafter(low, np.inf) if parts.get("above") else low
            high = np.nextafter(high, -np.inf) if parts.get("below") else high
            return (low, high) if low <= high else None
    return None


def is_range(label: Any) -> bool:
    return (limits := ends(label)) is not None and limits[0] < limits[1]


def read_classes(
    name: str, entry: Mapping[Any, float], values: Floats
) -> tuple[list[str], tuple[float, ...]]:
    """The classes that the source has, in order, and where each one after the first starts."""
    limits = {str(label): found for label in entry if (found := ends(label))}
    if unread := [label for label in entry if str(label) not in limits]:
        raise InputError(
            f"{name!r} is a number, and {listing(unread)} in its margin is not a class of "
            "numbers. Write classes as '18-34', '[18, 35)', 'under 18' or '65+'."
        )
    labels, distinct = sorted(limits, key=limits.__getitem__), np.unique(values)
    spans = [
        slice(distinct.searchsorted(limits[x][0]), distinct.searchsorted(limits[x][1], "right"))
        for x in labels
    ]
    holders = np.zeros(len(distinct), dtype=int)
    for span in spans:
        holders[span] += 1
    for problem, is_wrong in {"no class": holders == 0, "two classes": holders > 1}.items():
        if is_wrong.any():
            raise InputError(
                f"The source has {name!r} of {listing(distinct[is_wrong], 3)}, in {problem} of its "
                "margin. Give each value one class, with 0 for a class that the target lacks. "
                "'[18, 35)' holds 18 and all that is below 35."
            )
    labels = [label for label, span in zip(labels, spans, strict=True) if span.stop > span.start]
    return labels, tuple(float(limits[label][0]) for label in labels[1:])
