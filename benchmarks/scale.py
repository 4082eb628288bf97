"""Time, memory and error as rows grow, with 20 covariates and five levels.

    python -m benchmarks.scale --rows 100000 1000000 10000000
    python -m benchmarks.scale --rows 1000000 --models pycqr lightgbm

Each fit runs in a new process, so that its peak memory is its own.
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

import pycqr
from benchmarks.problems import LEVELS

NAMES = [f"x{j + 1}" for j in range(20)]
FORMULA = "y ~ " + " + ".join(NAMES)
LIGHTGBM_ROUNDS = 300


def quantile(x: pd.DataFrame, scores: Any) -> Any:
    """Smooth terms, interactions, a kink, a jump and five irrelevant inputs."""
    centre = np.sin(2 * x.x1) + 0.5 * x.x2 * x.x3 + np.abs(x.x4) + 0.8 * (x.x5 > 0.3)
    centre += np.tanh(x.x6 + x.x7) + 0.4 * np.cos(x.x8 * x.x9)
    for name in NAMES[9:15]:
        centre += 0.15 * x[name]
    return centre + 0.6 * np.exp(0.3 * x.x1 - 0.2 * x.x4) * scores


def draw(rows: int, is_target: bool, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((len(NAMES), rows))
    values[:3] += 0.4 * is_target
    frame = pd.DataFrame(values.T, columns=NAMES, copy=False)
    frame["y"] = quantile(frame, rng.standard_normal(rows))
    return frame


def fit_pycqr(source: pd.DataFrame, target: pd.DataFrame, threads: int) -> Any:
    fit = pycqr.cqr(FORMULA, source, target=target, tau=LEVELS, n_jobs=threads)
    return lambda frame: fit.predict(frame).to_numpy()


def fit_lightgbm(source: pd.DataFrame, target: pd.DataFrame, threads: int) -> Any:
    """A fixed number of rounds, which is quicker here than early stopping. Bins are shared."""
    import lightgbm as lgb

    data = lgb.Dataset(source[NAMES], source["y"], params={"verbosity": -1})
    settings = {"objective": "quantile", "learning_rate": 0.05, "num_threads": threads}
    settings["verbosity"] = -1
    models = [lgb.train(settings | {"alpha": x}, data, LIGHTGBM_ROUNDS) for x in LEVELS]
    return lambda frame: np.column_stack(
        [x.predict(frame[NAMES], num_threads=threads) for x in models]
    )


def measure(model: str, rows: int, threads: int) -> dict[str, Any]:
    __import__({"pycqr": "torch"}.get(model, model))  # imports are not timed
    source, target = draw(rows, False, 0), draw(min(rows, 100_000), True, 1)
    with threadpool_limits(threads):
        start = time.perf_counter()
        predict = {"pycqr": fit_pycqr, "lightgbm": fit_lightgbm}[model](source, target, threads)
        fitted = time.perf_counter()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        test = draw(1_000_000, True, 2)
        before = time.perf_counter()
        predicted = np.sort(predict(test))
        seconds = time.perf_counter() - before
    truth = np.column_stack([quantile(test, ndtri(level)) for level in LEVELS])
    return {
        "model": model,
        "rows": rows,
        "threads": threads,
        "fit, s": fitted - start,
        "predict 1M, s": seconds,
        "L1": np.abs(predicted - truth).mean(),
        "peak, GB": peak / 1e9,
        "peak / frame": peak / source.memory_usage().sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--models", nargs="+", choices=["pycqr", "lightgbm"], default=["pycqr"])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    options = parser.parse_args()
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        cases = product(options.models, options.rows, options.threads)
        found = [pool.submit(measure, *case).result() for case in cases]
    print(pd.DataFrame(found).round(4).to_string(index=False))


if __name__ == "__main__":
    main()
