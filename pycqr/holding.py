"""From what a file holds to the object that users hold, and back."""

from dataclasses import replace
from typing import Any

from pycqr.decomposition import Decomposition
from pycqr.fit.state import Fit, RatioFit
from pycqr.questions.counterfactual import Gap
from pycqr.ratio_result import DensityRatio
from pycqr.result import Result
from pycqr.storage.format3 import Saved

Held = Result | Decomposition | DensityRatio


def held(saved: Saved) -> Held:
    if isinstance(saved, Gap):
        return Decomposition(saved)
    return Result(saved) if isinstance(saved, Fit) else DensityRatio(saved)


def contents(result: Held) -> Saved:
    return result._gap if isinstance(result, Decomposition) else result._fit


def stage_one(result: Held) -> RatioFit:
    return result._fit


def with_fit(saved: Saved, **changes: Any) -> Saved:
    """With some fields of its fit changed."""
    if isinstance(saved, Gap):
        return replace(saved, fit=replace(saved.fit, **changes))
    return replace(saved, **changes)
