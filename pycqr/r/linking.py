"""Keep R's BLAS out of torch.

On Linux, a library that is loaded into R finds R's BLAS before its own. torch then multiplies
matrices with other code than in plain Python, and with a recent OpenBLAS it crashes.
"""

import ctypes
import os
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path


class _BindFirst:
    """An import hook that finds nothing, so that torch still loads only when it is needed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.origin:
            library = Path(spec.origin).parent / "lib" / "libtorch_cpu.so"
            with suppress(OSError):  # another layout: torch's own import will say what is wrong
                ctypes.CDLL(str(library), os.RTLD_DEEPBIND)


def protect_torch() -> None:
    if hasattr(os, "RTLD_DEEPBIND") and "torch" not in sys.modules:
        sys.meta_path.insert(0, _BindFirst())
