"""The conditions that tensor code runs under, put back afterwards."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from pycqr.errors import InputError

_lock = threading.Lock()
_entered = 0
_threads_outside = 1


@contextmanager
def tensor_mode(device: str = "cpu") -> Iterator[None]:
    """One thread, no autograd, no autocast and no denormal numbers.

    The operations are too small to gain from more threads, and with one the result is the same
    in any worker, and a forked child cannot hang on a thread pool.
    """
    global _entered, _threads_outside
    kind = torch.device(device).type
    has_autocast = torch.amp.is_autocast_available(kind)  # "mps" has none before torch 2.5
    full_precision = torch.autocast(kind, enabled=False) if has_autocast else nullcontext()
    with _lock:
        # While another fit runs, torch would report its setting, not the user's.
        current = torch.get_num_threads()
        if not _entered:
            _threads_outside = current
        _entered += 1
        torch.set_num_threads(1)
    was_flushing = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        with torch.inference_mode(), full_precision:
            yield
    finally:
        torch.set_flush_denormal(was_flushing)
        with _lock:
            _entered -= 1
            torch.set_num_threads(_threads_outside)


def tensor(values: object, device: str) -> torch.Tensor:
    """Float32 whatever torch's default is, without a copy where none is needed."""
    return torch.from_numpy(np.require(values, np.float32, ["C", "W"])).to(device)


def indices(values: object, device: str) -> torch.Tensor:
    return torch.from_numpy(np.require(values, np.int64, ["C", "W"])).to(device)


def check_device(device: str) -> None:
    try:
        torch.zeros(1, device=device).cpu()
    except Exception as error:  # each back end raises its own kind
        reason = str(error).partition("\n")[0]
        raise InputError(f"torch cannot use device={device!r}: {reason}") from None
