"""The error and the warnings that pycqr raises."""

import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pycqr.common.messages import phrase


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause and the remedy."""


class RowsNotKeptError(InputError):
    """The question needs the rows of the data, and the fit was saved without them."""

    def __init__(self, message: str = "") -> None:
        super().__init__(message or "This needs the rows of the data, and " + phrase("no rows"))


class PycqrWarning(UserWarning):
    """The base class of pycqr's warnings."""


class OverlapWarning(PycqrWarning):
    """The source has too few rows like some of the target's to speak for them."""


class ConvergenceWarning(PycqrWarning):
    """Training or the linear solver stopped before it settled."""


class DataWarning(PycqrWarning):
    """The data cannot support part of the answer: too few rows, or an aliased variable."""


_silenced: ContextVar[type[PycqrWarning] | None] = ContextVar("silenced", default=None)


@contextmanager
def silenced(category: type[PycqrWarning]) -> Iterator[None]:
    """For this thread alone, which a warning filter would not be."""
    token = _silenced.set(category)
    try:
        yield
    finally:
        _silenced.reset(token)


def warn(message: str, category: type[PycqrWarning]) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    if category is _silenced.get():
        return
    package = os.path.dirname(__file__)
    frame, level = sys._getframe(), 1
    while frame.f_back and (
        frame.f_code.co_filename.startswith(package)
        or frame.f_globals.get("__name__") == "functools"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(category(message), stacklevel=level)
