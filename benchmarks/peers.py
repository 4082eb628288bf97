"""The peers, each as a function from a problem to predicted quantiles and the time they took.

Libraries are imported inside the functions, so that a missing peer does not stop the others.
A weighted peer is handed its weights: estimating them does not count towards its time.
"""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pycqr
from benchmarks.problems import LEVELS, Array, Problem
from benchmarks.smoothers import process_quantiles, ridge_quantiles

# The boosters stop when the loss on a held-out share has not improved for PATIENCE rounds.
HELD_OUT, PATIENCE, MOST_ROUNDS = 0.15, 50, 3000
# An exact Gaussian process costs the cube of its rows, and sees factors as one-hot columns.
PROCESS_ROWS, PROCESS_LEVELS = 6000, 100
LINEAR_UP_TO = 3.0  # standard deviations; beyond, a smoother's input is drawn in as an outlier


@dataclass(frozen=True)
class Outcome:
    predicted: Array
    wall_seconds: float
    cpu_seconds: float


Model = Callable[[Problem, int], Outcome]


def timed(predict: Callable[..., Any]) -> Callable[..., Outcome]:
    """Time a function that fits and predicts."""

    @wraps(predict)
    def run(*args: Any, **kwargs: Any) -> Outcome:
        wall, cpu = time.perf_counter(), time.process_time()
        # Sorting crossed quantiles never raises their error, so every model gets the benefit.
        predicted = np.sort(np.asarray(predict(*args, **kwargs), dtype=float), axis=1)
        return Outcome(predicted, time.perf_counter() - wall, time.process_time() - cpu)

    return run


def _factors(problem: Problem) -> list[str]:
    return [c for c in problem.covariates if not pd.api.types.is_numeric_dtype(problem.source[c])]


def _frames(problem: Problem, *, fill: bool = False) -> tuple[pd.DataFrame, Array, pd.DataFrame]:
    """Source covariates, their response and test covariates, with factors as shared categories.

    `fill` replaces missing numbers by the median and flags them, for peers that refuse them.
    """
    n = len(problem.source)
    both = pd.concat([problem.source[problem.covariates], problem.test], ignore_index=True)
    factors = _factors(problem)
    for column in problem.covariates:
        values = both[column]
        if column in factors:
            both[column] = values.astype(object).fillna("(missing)").astype("category")
        elif fill and values.isna().any():
            both[column] = values.fillna(values.iloc[:n].median())
            if values.iloc[:n].isna().any():
                both[f"{column}_missing"] = values.isna().astype(float)
    return both.iloc[:n], problem.source[problem.response].to_numpy(dtype=float), both.iloc[n:]


def _matrices(
    problem: Problem, *, fill: bool = False, drop_first: bool = False
) -> tuple[Array, Array, Array]:
    """The same with one-hot factors, for the forests."""
    x, y, test = _frames(problem, fill=fill)
    x, test = (pd.get_dummies(rows, drop_first=drop_first) for rows in (x, test))
    return x.to_numpy(dtype=float), y, test.to_numpy(dtype=float)


def _split(problem: Problem) -> list[Any]:
    """Positions of the rows to train on and of the rows to stop on."""
    order = np.random.default_rng(problem.seed).permutation(len(problem.source))
    return np.split(order, [round((1 - HELD_OUT) * len(order))])


def _at(weights: Array | None, rows: Any) -> Array | None:
    return None if weights is None else weights[rows]


@timed
def catboost(problem: Problem, threads: int, weights: Array | None = None) -> Array:
    from catboost import CatBoostRegressor, Pool

    x, y, test = _frames(problem)
    train, held_out = (
        Pool(x.iloc[rows], y[rows], weight=_at(weights, rows), cat_features=_factors(problem))
        for rows in _split(problem)
    )
    model = CatBoostRegressor(
        loss_function="MultiQuantile:alpha=" + ",".join(map(str, LEVELS)),
        learning_rate=0.08,
        one_hot_max_size=255,  # the default, target statistics, was slower and less accurate
        iterations=MOST_ROUNDS,
        early_stopping_rounds=PATIENCE,
        thread_count=threads,
        random_seed=problem.seed,
        allow_writing_files=False,
        verbose=False,
    )
    return model.fit(train, eval_set=held_out).predict(test, thread_count=threads)


@timed
def lightgbm(problem: Problem, threads: int, weights: Array | None = None) -> Array:
    import lightgbm as lgb

    x, y, test = _frames(problem)
    train, held_out = (
        lgb.Dataset(x.iloc[rows], y[rows], weight=_at(weights, rows), free_raw_data=False)
        for rows in _split(problem)
    )
    settings = {
        "objective": "quantile",
        "learning_rate": 0.05,
        "early_stopping_round": PATIENCE,
        "num_threads": threads,
        "seed": problem.seed,
        "verbosity": -1,
    }
    models = (
        lgb.train(settings | {"alpha": level}, train, MOST_ROUNDS, valid_sets=[held_out])
        for level in LEVELS
    )
    return np.column_stack([np.asarray(m.predict(test, num_threads=threads)) for m in models])


@timed
def quantile_forest(problem: Problem, threads: int, weights: Array | None = None) -> Array:
    from quantile_forest import RandomForestQuantileRegressor

    x, y, test = _matrices(problem, fill=True)
    model = RandomForestQuantileRegressor(
        n_estimators=100, min_samples_leaf=5, n_jobs=threads, random_state=problem.seed
    )
    return model.fit(x, y, sample_weight=weights).predict(test, quantiles=LEVELS)


@timed
def realmlp(problem: Problem, threads: int) -> Array:
    from pytabkit import RealMLP_TD_Regressor

    x, y, test = _frames(problem, fill=True)
    loss = f"multi_pinball({','.join(map(str, LEVELS))})"
    model = RealMLP_TD_Regressor(
        train_metric_name=loss,
        val_metric_name=loss,
        device="cpu",
        n_threads=threads,
        random_state=problem.seed,
    )
    return model.fit(x, y).predict(test)


def catboost_on_segment(problem: Problem, threads: int) -> Outcome:
    """Told the segment, and trained on its rows alone, as a user might do."""
    return catboost(replace(problem, source=problem.source.query(problem.segment)), threads)


def in_r(script: str, problem: Problem, threads: int) -> Outcome:
    """Needs `Rscript` on the path, with the package that the script is named after."""
    if not shutil.which("Rscript"):
        raise ImportError("Rscript is not on the path")
    with tempfile.TemporaryDirectory() as folder:
        matrices = _matrices(problem, drop_first=script == "qgam")
        for name, values in zip(("x", "y", "test"), matrices, strict=True):
            pd.DataFrame(values).to_csv(
                Path(folder, f"{name}.csv"), header=False, index=False, na_rep="NA"
            )
        arguments = [
            Path(__file__).with_name(f"{script}.R"),
            folder,
            threads,
            problem.seed,
            *LEVELS,
        ]
        if subprocess.run(["Rscript", *map(str, arguments)]).returncode:
            raise ImportError(f"R could not run {script}")
        predicted = np.loadtxt(Path(folder, "predicted.csv"), delimiter=",", ndmin=2)
        return Outcome(np.sort(predicted), *np.loadtxt(Path(folder, "seconds.csv")))


@timed
def linear(problem: Problem, threads: int, weights: Array | None = None) -> Array:
    """Exact linear quantile regression. Its threads are those of the BLAS, set by the caller."""
    x, y, test = _frames(problem, fill=True)
    # A level that the source lacks has no coefficient, so it is read as the commonest level.
    for column in _factors(problem):
        known = test[column].where(test[column].isin(x[column].unique()), x[column].mode()[0])
        x, test = x.astype({column: str}), test.assign(**{column: known.astype(str)})
    formula = f"`{problem.response}` ~ " + " + ".join(f"`{column}`" for column in x.columns)
    data = x.assign(**{problem.response: y})
    fit = pycqr.cqr(formula, data, tau=LEVELS, method="linear", weights=weights)
    return fit.predict(test).to_numpy()


def _standardised(problem: Problem) -> tuple[Array, Array, Array, list[int]]:
    """As `_matrices`, with numbers in standard deviations, and the variable of each column."""
    x, y, test = _frames(problem, fill=True)
    both, factors = pd.concat([x, test]), _factors(problem)

    def columns(name: str) -> Array:
        if name in factors:
            return pd.get_dummies(both[name]).to_numpy(dtype=float)
        z = (both[[name]].to_numpy(dtype=float) - x[name].mean()) / (x[name].std() or 1)
        inner = z.clip(-LINEAR_UP_TO, LINEAR_UP_TO)
        return np.asarray(inner + np.tanh(z - inner))

    blocks = [columns(name) for name in both]
    matrix = np.hstack(blocks)
    variables = [k for k, block in enumerate(blocks) for _ in range(block.shape[1])]
    return matrix[: len(x)], y, matrix[len(x) :], variables


@timed
def ridge(problem: Problem, threads: int) -> Array:
    """With one-hot factors it stands for a mixed model."""
    return ridge_quantiles(*_standardised(problem)[:3])


@timed
def gaussian_process(problem: Problem, threads: int) -> Array:
    return process_quantiles(*_standardised(problem), problem.seed)


def is_affordable(peer: str, problem: Problem) -> bool:
    if peer != "gaussian_process":
        return True
    levels = max((problem.source[name].nunique() for name in _factors(problem)), default=0)
    return len(problem.source) <= PROCESS_ROWS and levels <= PROCESS_LEVELS


def _weighted(peer: Callable[..., Outcome], problem: Problem, threads: int) -> Outcome:
    return peer(problem, threads, problem.weights)


# grf's quantile forest and RealMLP take no weights. qgam is too slow for any but small tasks.
PEERS: dict[str, Model] = {
    "catboost": catboost,
    "catboost_weighted": partial(_weighted, catboost),
    "lightgbm": lightgbm,
    "lightgbm_weighted": partial(_weighted, lightgbm),
    "quantile_forest": quantile_forest,
    "quantile_forest_weighted": partial(_weighted, quantile_forest),
    "catboost_on_segment": catboost_on_segment,
    "grf": partial(in_r, "grf"),
    "qgam": partial(in_r, "qgam"),
    "realmlp": realmlp,
    "linear": linear,
    "linear_weighted": partial(_weighted, linear),
    "ridge": ridge,
    "gaussian_process": gaussian_process,
}
_SPECIALISED = ("catboost_on_segment", "qgam", "ridge", "gaussian_process")
_BROAD = [name for name in PEERS if name not in _SPECIALISED]
PEERS_OF_SUITE = {
    **dict.fromkeys(("paper", "own", "unseen", "real"), _BROAD),
    "segment": ["catboost", "catboost_on_segment"],
    "small": ["catboost", "qgam", "linear"],
    "structured": ["catboost", "ridge", "gaussian_process"],
}
