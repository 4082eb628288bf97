"""One kind of problem over simulated and real data, and the suites made of it."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from formulaic import Formula
from numpy.typing import NDArray

import pycqr
from benchmarks import designs, public_tasks
from benchmarks.structured_tasks import STRUCTURED, StructuredTask
from pycqr import datasets
from pycqr.datasets.drawing import repeat_seed

Array = NDArray[np.float64]

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
PAPER_SIZES = (512, 2048)
SUITES = ("paper", "own", "unseen", "real", "segment", "small", "structured")
PUBLIC = {"segment": public_tasks.SEGMENT, "small": public_tasks.SMALL}


@dataclass(frozen=True, eq=False)
class Problem:
    """What every model is given, and how its predictions for `test` are scored.

    `target` and `test` hold covariates only. A simulation has `truth` and `true_ratio`.
    """

    name: str
    repeat: int
    seed: int
    formula: str
    response: str
    source: pd.DataFrame
    target: pd.DataFrame
    test: pd.DataFrame
    test_response: Array
    truth: Array | None = None
    true_ratio: Array | None = None
    is_shifted: bool = True
    segment: str = ""  # a query for the source rows that are like the target

    @property
    def covariates(self) -> list[str]:
        return list(self.test.columns)

    @cached_property
    def weights(self) -> Array:
        """Source weights of mean 1: the true ratio where it is known, else pycqr's estimate."""
        if self.true_ratio is not None:
            return self.true_ratio / self.true_ratio.mean()
        one_sided = "~" + self.formula.partition("~")[2]
        return pycqr.density_ratio(one_sided, self.source, self.target).weights.to_numpy()

    @cached_property
    def digest(self) -> str:
        """A fingerprint of the data, so that a cached score is never used for other rows."""
        responses = np.concatenate([self.source[self.response], self.test_response])
        # Single precision hides last-digit differences between platforms.
        content = self.formula.encode() + responses.astype("<f4").tobytes()
        return hashlib.sha256(content).hexdigest()[:10]

    def score(self, predicted: Array) -> float:
        """L1 distance to the true quantiles, or else pinball loss, averaged over the levels."""
        if predicted.shape != (len(self.test), len(LEVELS)) or not np.isfinite(predicted).all():
            raise ValueError(f"{self.name}: expected a finite prediction for every row and level.")
        if self.truth is not None:
            return float(np.abs(predicted - self.truth).mean())
        residual = self.test_response[:, None] - predicted
        return float((residual * (np.array(LEVELS) - (residual < 0))).mean())


def suite(name: str, repeats: int, tasks: Path | None = None) -> Iterator[Problem]:
    """A suite's problems, one repeat after another, so that an interrupted run is balanced."""
    for repeat in range(repeats):
        if name == "real":
            yield from _folder(tasks, repeat) if tasks else _shipped(repeat)
        elif name in PUBLIC:
            yield from (public(label, task, repeat) for label, task in PUBLIC[name].items())
        elif name == "structured":
            yield from (_structured(label, task, repeat) for label, task in STRUCTURED.items())
        elif name == "paper":
            yield from _simulations(datasets.designs(), PAPER_SIZES, repeat)
        else:
            chosen = {"own": designs.TUNING, "unseen": designs.UNSEEN}[name]
            yield from _simulations(chosen.values(), designs.SIZES, repeat)


def simulated(design: str | datasets.Design, n: int, repeat: int) -> Problem:
    """The draw that `pycqr.study` makes for this repeat at its default seed."""
    name = design if isinstance(design, str) else design.name
    seed = repeat_seed(0, name, n, repeat)
    draw = datasets.simulate(design, n, seed)
    return Problem(
        name,
        repeat,
        seed,
        draw.formula,
        "y",
        draw.source,
        draw.target.drop(columns="y"),
        draw.test.drop(columns="y"),
        draw.test["y"].to_numpy(),
        truth=draw.quantile(draw.test, LEVELS).to_numpy(),
        true_ratio=draw.ratio(draw.source).to_numpy(),
    )


def public(name: str, task: public_tasks.Task, repeat: int) -> Problem:
    problem = _real(name, repeat, task.formula, *task.split(repeat))
    return replace(problem, is_shifted=bool(task.segment), segment=task.segment)


def _structured(name: str, task: StructuredTask, repeat: int) -> Problem:
    training, test = task.split()
    formula = "y ~ " + " + ".join(training.columns[1:])
    return replace(_real(name, repeat, formula, training, test), is_shifted=False)


def _simulations(
    chosen: Iterable[str | datasets.Design], sizes: Sequence[int], repeat: int
) -> Iterator[Problem]:
    return (simulated(design, n, repeat) for design in chosen for n in sizes)


def _shipped(repeat: int) -> Iterator[Problem]:
    for name in datasets.names():
        data = datasets.load(name)
        yield _real(name, repeat, data.formula, data.source, data.target)


def _folder(tasks: Path, repeat: int) -> Iterator[Problem]:
    """Each task is a folder of source.csv, target.csv and a task.json with its `formula`."""
    for path in sorted(tasks.glob("*/task.json")):
        task = json.loads(path.read_text())
        factors = dict.fromkeys(task.get("categorical", []), str)
        source, target = (
            pd.read_csv(path.with_name(f"{side}.csv"), dtype=factors)
            for side in ("source", "target")
        )
        yield _real(path.parent.name, repeat, task["formula"], source, target)


def _real(
    name: str, repeat: int, formula: str, source: pd.DataFrame, target: pd.DataFrame
) -> Problem:
    """The split is fixed, so repeats differ only in the models' seed."""
    response, _, right = (part.strip() for part in formula.partition("~"))
    used = Formula(right).required_variables
    covariates = [column for column in source.columns if column in used]
    return Problem(
        name,
        repeat,
        repeat,
        formula,
        response,
        source[[response, *covariates]],
        target[covariates],
        target[covariates],
        target[response].to_numpy(dtype=float),
    )
