"""Keep what was computed on request. None of it is saved or pickled."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner", bound="Memoising")


class Memo(dict[Any, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()


@dataclass(frozen=True, eq=False)
class Memoising:
    """A frozen record with a memo. A changed copy starts with an empty one."""

    memo: Memo = field(default_factory=Memo, init=False, repr=False)


def memoised(compute: Callable[Concatenate[Owner, P], T]) -> Callable[Concatenate[Owner, P], T]:
    """Keep the result in the memo of the first argument."""

    @wraps(compute)
    def lookup(owner: Owner, /, *arguments: P.args, **options: P.kwargs) -> T:
        key = (compute, *arguments, *options.items())
        if key not in owner.memo:
            owner.memo[key] = compute(owner, *arguments, **options)
        return owner.memo[key]

    return lookup


@dataclass(eq=False)
class Deferred(Generic[T]):
    """A part of a fit that takes training, and so waits until it is first needed."""

    value: T | None = None
    train: Callable[[], T] | None = None

    def get(self) -> T:
        if self.value is None:
            assert self.train is not None
            self.value = self.train()
        return self.value
