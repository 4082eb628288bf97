"""One progress bar over all the training runs of a stage."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 2.0


class Progress:
    """With `show="auto"` the bar appears only on a long fit, in a terminal or a notebook."""

    def __init__(self, show: bool | str = False, label: str = "Training") -> None:
        self._label = label
        self._delay = 0.0 if show is True else _QUIET_SECONDS
        self._show = show
        if show == "auto":
            self._show = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @contextmanager
    def task(self, steps: int) -> Iterator[Callable[[int], Any]]:
        """Add a run's steps to the total, which is not known at the start of a fit."""
        if not self._show:
            yield lambda done: None
            return
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(
                total=steps, desc=self._label, unit="step", delay=self._delay, leave=False
            )
        self._bar.total = self._bar.n + steps
        yield self._bar.update
