"""Reach R from Python, through rpy2. R starts on first use, not on import.

The R package calls the other way, through `pycqr.r.entry`, which needs no rpy2.
"""

from pycqr.r.handing import connect, from_r, to_r
from pycqr.r.quantreg import RQ, RqResult, rq

__all__ = ["RQ", "RqResult", "connect", "from_r", "rq", "to_r"]
