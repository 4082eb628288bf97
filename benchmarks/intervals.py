"""Coverage of 90% prediction intervals, and how `check` and `recalibrate` behave.

python -m benchmarks.intervals --repeats 20 [--tasks DIR]
"""

import argparse
import json
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pycqr
from benchmarks import problems
from benchmarks.problems import Problem
from pycqr.datasets.drawing import as_design

LABELLED = 200
SAMPLES = 10  # of labelled rows, for each fit


def measure(problem: Problem, group: str) -> dict[str, Any]:
    test = problem.test.assign(**{problem.response: problem.test_response})

    def covered(interval: pd.DataFrame) -> float:
        return test.loc[interval.index, problem.response].between(*interval.T.to_numpy()).mean()

    with warnings.catch_warnings(action="ignore", category=pycqr.OverlapWarning):
        fit = pycqr.cqr(problem.formula, problem.source, target=problem.target, seed=problem.seed)
        interval = fit.predict_interval(test)
        width = interval["upper"] - interval["lower"]
        samples = [
            test.sample(min(LABELLED, len(test) // 2), random_state=SAMPLES * problem.repeat + k)
            for k in range(SAMPLES)
        ]
        corrected = [fit.recalibrate(x).predict_interval(test.drop(x.index)) for x in samples]
        return {
            "group": group,
            "problem": problem.name,
            "n": len(problem.source),
            "coverage": covered(interval),
            "if finite": covered(interval[np.isfinite(width)]),
            "median width": width.median(),
            "infinite": np.isinf(width).mean(),
            "check rejects": np.mean([fit.check(x).rejected for x in samples]),
            "recalibrated": np.mean([covered(x) for x in corrected]),
        }


def cases(repeats: int, task_repeats: int, tasks: Path | None) -> list[tuple[Problem, str]]:
    found = []
    for name, n, repeat in product(pycqr.datasets.designs(), problems.PAPER_SIZES, range(repeats)):
        group = "bounded" if as_design(name).bounded else "unbounded"
        found.append((problems.simulated(name, n, repeat), group))
    found += [(problem, "segment") for problem in problems.suite("segment", 1, None)]
    for problem in problems.suite("real", task_repeats, tasks) if tasks else ():
        assert tasks is not None
        shift = json.loads((tasks / problem.name / "task.json").read_text())["shift"]
        found.append((problem, "induced" if shift.startswith("induced") else "natural"))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--tasks", type=Path, help="a folder of real tasks")
    parser.add_argument("--task-repeats", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    chosen = cases(options.repeats, options.task_repeats, options.tasks)
    found = pd.DataFrame(Parallel(options.jobs)(delayed(measure)(*case) for case in chosen))
    table = found.groupby(["group", "problem", "n"]).mean()
    print(table.round(3).to_string())
    print(table.drop(columns="median width").groupby("group").mean().round(3).to_string())


if __name__ == "__main__":
    main()
