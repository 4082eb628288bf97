"""What a fit keeps in a file in place of its rows, as each question declares it.

A stored answer stands. Any other is computed from the rows, or declined by name if there are none.
Nothing that is kept may have an entry for each row.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.common.fields import TEXT, Field, items, record
from pycqr.common.memo import Deferred, memoised
from pycqr.common.messages import phrase
from pycqr.errors import RowsNotKeptError
from pycqr.fit.state import Fit, RatioFit
from pycqr.inference.estimates import Covariance, Estimates
from pycqr.inference.estimates_form import ESTIMATES_FORM

T = TypeVar("T")
Points = tuple[float, ...]  # the second axis of `Estimates`: taus, or values of the response

KEPT_CONFIDENCES = (0.9, 0.95, 0.99)  # of stored tables; limits at any other need the rows

# By the name in the file, which never changes.
DECLARED: dict[str, "Kept[Any]"] = {}


class Kept(Generic[T]):
    """An answer that is computed from the fit alone. Call it on a fit."""

    def __init__(
        self, name: str, form: Field, compute: Callable[[Any], T], *, of_population: bool = False
    ) -> None:
        """An answer `of_population` changes when labelled rows recalibrate the fit."""
        self.name, self.form, self.of_population = name, form, of_population
        self._compute = memoised(compute)
        DECLARED[name] = self

    def __call__(self, fit: RatioFit) -> T:
        if self.name in fit.stored:
            return fit.stored[self.name]
        with declining(self.name):
            return self._compute(fit)

    def stored(self, fit: RatioFit) -> T | None:
        return fit.stored.get(self.name)

    def is_answerable(self, fit: RatioFit) -> bool:
        return fit.has_rows or self.name in fit.stored

    def to_keep(self, fit: Fit) -> T | None:
        return self(fit)


def kept(name: str, form: Field) -> Callable[[Callable[[Any], T]], Kept[T]]:
    """Declare that a file holds this function's value, in this form."""
    return partial(Kept, name, form)


class KeptTables(Kept[T]):
    """For a question with arguments, which looks through `stored` itself.

    Calling it gives all that a file is to hold, so what was stored before is passed on with it.
    """

    def to_keep(self, fit: Fit) -> T | None:
        return self._compute(fit)


class KeptWithRows(Kept[T]):
    """What the rows alone do not tell. It is put in `stored`, and only files with rows have it."""

    def __init__(self, name: str, form: Field) -> None:
        def lacking(fit: RatioFit) -> T:
            raise RowsNotKeptError

        super().__init__(name, form, lacking)

    def to_keep(self, fit: Fit) -> T | None:
        return None


@dataclass(frozen=True, eq=False)
class StoredEstimates:
    errors: str  # the kind of standard error, where there is a choice
    estimates: Estimates


STORED_ESTIMATES_FORM = items(record(StoredEstimates, errors=TEXT, estimates=ESTIMATES_FORM))


class KeptEstimates(KeptTables[tuple[StoredEstimates, ...]]):
    """`Estimates` at any points. A file holds them at some, with their covariance tabulated."""

    def __init__(
        self,
        name: str,
        estimate: Callable[[Fit, Points, Any], Estimates],
        kept_at: Callable[[Fit], Points],
        errors: str = "",
        *,
        of_population: bool = False,
    ) -> None:
        """`kept_at` gives no points for a fit that the question does not apply to."""

        def gather(fit: Fit) -> tuple[StoredEstimates, ...]:
            points, earlier = kept_at(fit), self.stored(fit) or ()
            if not points:
                return earlier
            return StoredEstimates(errors, self.at(fit, points, errors).tabulated()), *earlier

        super().__init__(name, STORED_ESTIMATES_FORM, gather, of_population=of_population)
        self._estimate = memoised(estimate)

    def at(self, fit: Fit, points: Points, errors: Any = "") -> Estimates:
        holding = [
            x.estimates
            for x in self.stored(fit) or ()
            if x.errors == errors and set(points) <= set(x.estimates.taus)
        ]
        if not holding:
            with declining(self.name):
                return self._estimate(fit, points, errors)
        stored = min(holding, key=lambda x: len(x.taus)).select(points)
        if not fit.has_rows:
            return stored
        computed = Deferred(train=partial(self._estimate, fit, points, errors))
        return replace(stored, covariance=_Completed(stored.covariance, computed))


@dataclass(frozen=True)
class _Completed(Covariance):
    """A stored covariance, with the blocks that it lacks from rows that were kept too."""

    stored: Covariance
    computed: Deferred[Estimates]

    def between(self, a: int, b: int) -> Floats:
        try:
            return self.stored.between(a, b)
        except RowsNotKeptError:
            computed = self.computed.get().covariance
            # Only the correlations are new, so that the standard errors stay as they were saved.
            left, right = (np.sqrt(self.paired(x, x) / computed.paired(x, x)) for x in (a, b))
            return computed.between(a, b) * np.outer(left, right)

    def paired(self, a: int, b: int) -> Floats:
        return self.stored.paired(a, b)


@contextmanager
def declining(name: str) -> Iterator[None]:
    """Name the answer that a file lacks."""
    try:
        yield
    except RowsNotKeptError:
        raise RowsNotKeptError(
            f"The file did not store {name!r} as it is asked for here. That needs the rows of the "
            "data, and " + phrase("no rows")
        ) from None


def answers_to_keep(fit: Fit) -> dict[str, Any]:
    """All that the fit must answer without its rows. What was asked before makes no difference."""
    answers = {name: question.to_keep(fit) for name, question in DECLARED.items()}
    return {name: x for name, x in answers.items() if x is not None}


def after_recalibration(fit: Fit) -> dict[str, Any]:
    """The stored answers that still stand. Only a site's effects reach each arm's quantiles."""
    reaches = bool(fit.design.sites) or not fit.design.treatment
    stale = {name for name, x in DECLARED.items() if x.of_population and reaches}
    return {name: answer for name, answer in fit.stored.items() if name not in stale}
