"""Gather the finished tables that summaries and plots are drawn from."""

from typing import Any

from pycqr.analysis import models
from pycqr.analysis.state import State


def brief(state: State) -> str:
    source = state.census["source"]
    return f"{state.design.formula.text} {source.used} {models.temper(state)}"


def summary(state: State, confidence: float, errors: str) -> Any:
    raise NotImplementedError


def plot(state: State, kind: str, **options: Any) -> Any:
    raise NotImplementedError
