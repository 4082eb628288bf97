"""The error of the estimated density ratio, and the effective sample that no shift costs.

python -m benchmarks.weights --repeats 20
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd

import pycqr
from benchmarks import problems

LOSSES = ("logistic", "least_squares")


def total_variation(repeats: int) -> pd.DataFrame:
    """Between the estimated and the true weights, each of mean 1 over the source rows."""
    found = []
    for name, n, repeat in product(pycqr.datasets.designs(), problems.PAPER_SIZES, range(repeats)):
        problem = problems.simulated(name, n, repeat)
        for loss in LOSSES:
            source, control = problem.source[problem.covariates], pycqr.Control(ratio_loss=loss)
            ratio = pycqr.density_ratio("~ .", source, problem.target, control=control, seed=repeat)
            found.append((name, loss, np.abs(ratio.weights - problem.weights).mean() / 2))
    table = pd.DataFrame(found, columns=["design", "loss", "error"])
    return table.pivot_table("error", "design", "loss", margins=True).drop(columns="All")


def effective_share(repeats: int) -> pd.DataFrame:
    found = []
    for n, inputs, repeat in product((300, 2_000, 20_000), (1, 10, 50), range(repeats)):
        values = np.random.default_rng([n, inputs, repeat]).standard_normal((2, n, inputs))
        source, target = (pd.DataFrame(side).add_prefix("x") for side in values)
        ratio = pycqr.density_ratio("~ .", source, target, seed=repeat)
        found.append((n, inputs, ratio.shift.ess / n))
    table = pd.DataFrame(found, columns=["n", "inputs", "share"])
    return table.groupby(["n", "inputs"])["share"].agg(["mean", "min"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    warnings.simplefilter("ignore", pycqr.OverlapWarning)
    for measure in (total_variation, effective_share):
        print(f"{measure.__name__}\n{measure(repeats).round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
