"""Messages whose remedies are data, so that each front can word them for its own language."""

from collections.abc import Mapping
from dataclasses import dataclass

PYTHON = {
    "argument": "{0}={1!r}",
    "as date": "pandas.to_datetime or pandas.to_timedelta",
    "as number": "pandas.to_numeric, or read the file with the right `decimal`, `thousands` and "
    "`na_values`",
    "centre": "center(x)",
    "control": "Control()",
    "control option": "control=Control({0}={1})",
    "factor": "C({0})",
    "lonely": "lonely={0!r}",
    "missing raises": "missing='raise'",
    "no rows": "the fit was saved without them. Save it with include_data=True.",
    "none": "None",
    "quantreg": "pycqr.r.RQ",
    "simulate": "`simulate`",
    "unsupported": "`shift.unsupported`",
}


@dataclass(frozen=True)
class Phrase:
    name: str
    values: tuple[object, ...]


class Message(str):
    """Text in Python's words that remembers its parts. Build it with `+`, not an f-string."""

    parts: tuple[str | Phrase, ...]

    def __add__(self, other: str) -> "Message":
        return _joined(*self.parts, *_parts(other))

    def __radd__(self, other: str) -> "Message":
        return _joined(*_parts(other), *self.parts)


def phrase(name: str, *values: object) -> Message:
    return _joined(Phrase(name, values))


def worded(message: str, wording: Mapping[str, str]) -> str:
    return _text(_parts(message), wording)


def _parts(message: str) -> tuple[str | Phrase, ...]:
    return message.parts if isinstance(message, Message) else (message,)


def _text(parts: tuple[str | Phrase, ...], wording: Mapping[str, str]) -> str:
    return "".join(x if isinstance(x, str) else wording[x.name].format(*x.values) for x in parts)


def _joined(*parts: str | Phrase) -> Message:
    message = Message(_text(parts, PYTHON))
    message.parts = parts
    return message
