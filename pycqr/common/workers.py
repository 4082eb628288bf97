"""Share independent pieces of work among threads. The pieces never depend on how many there are."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Piece = TypeVar("Piece")
T = TypeVar("T")


def threads(n_jobs: int | None) -> int:
    """By default torch's count, which follows `OMP_NUM_THREADS` and joblib's limit for a worker."""
    if n_jobs is None:
        return sys.modules["torch"].get_num_threads() if "torch" in sys.modules else 1
    if n_jobs > 0:
        return n_jobs
    from joblib import cpu_count  # unlike os's, it respects CPU affinity and a container's quota

    return max(cpu_count() + 1 + n_jobs, 1)


def each(work: Callable[[Piece], T], pieces: Sequence[Piece], n_jobs: int | None) -> list[T]:
    """No thread outlives the call, so a forked child has none to wait for."""
    count = min(threads(n_jobs), len(pieces))
    if count < 2:
        return [work(piece) for piece in pieces]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, pieces))
