"""Repeated simulation studies."""

import inspect
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr import datasets
from pycqr.api import cqr
from pycqr.datasets import Design, Simulation
from pycqr.datasets.drawing import as_design, repeat_seed
from pycqr.datasets.simulation import checked_count, checked_levels
from pycqr.errors import InputError, OverlapWarning, silenced

Options = Mapping[str, Any]
Estimator = Options | Callable[[Simulation], Options]


def _wdqr(draw: Simulation) -> Options:
    return {"weights": draw.ratio(draw.source).to_numpy(), "temper": 1.0}


def _truncation(draw: Simulation) -> Options:
    """The paper truncates only unbounded ratios."""
    return {"method": "paper", "truncate": None if draw.design.bounded else "auto"}


def _paper_wdqr(draw: Simulation) -> Options:
    return {**_wdqr(draw), **_truncation(draw)}


def _paper_pwdqr(draw: Simulation) -> Options:
    return {"weights": "pretrain", "unlabeled": draw.unlabeled, **_truncation(draw)}


ESTIMATORS: dict[str, Estimator] = {
    "default": {},
    "dqr": {"weights": "none"},
    "wdqr": _wdqr,
    "pwdqr": {"weights": "pretrain", "temper": 1.0},
    "paper_dqr": {"method": "paper", "weights": "none"},
    "paper_wdqr": _paper_wdqr,
    "paper_pwdqr": _paper_pwdqr,
}


def study(
    designs: str | Design | Iterable[str | Design] | None = None,
    sizes: int | Iterable[int] = (512, 2048),
    estimators: str | Iterable[str] | Mapping[str, str | Estimator] = "default",
    *,
    repeats: int = 20,
    tau: ArrayLike = (0.05, 0.25, 0.5, 0.75, 0.95),
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | Literal["auto"] = "auto",
    **options: Any,
) -> pd.DataFrame:
    """Fit estimators to repeated draws from designs, and score them against the truth.

    Within a repeat every estimator sees the same rows. Apart from `seconds`, a row of the result
    does not depend on the number of workers or on what else the study holds. The fits give no
    `OverlapWarning`, since their errors already show what extrapolation costs.

    Parameters
    ----------
    designs
        Names from `datasets.designs()`, or `datasets.Design` objects. By default the paper's six.
    sizes
        Numbers of labelled source rows.
    estimators
        Ready names: `"default"`; `"dqr"` (unweighted), `"wdqr"` (the true ratio) and `"pwdqr"`
        (the estimated ratio, untempered); and `"paper_dqr"`, `"paper_wdqr"` and `"paper_pwdqr"`,
        which follow the paper's recipe, unlabelled rows and truncation. Or a mapping from your
        own labels to a ready name, a dict of `cqr` arguments, or a function that takes the
        `datasets.Simulation` and returns such a dict.
    n_jobs
        Workers, as in `joblib.Parallel`. Under `joblib.parallel_config(backend="dask")` the
        repeats run on the cluster. Each fit uses one thread.
    progress
        Show a bar. `"auto"` shows it in a terminal or notebook.
    **options
        Arguments of `cqr` for every estimator, such as `control`. An estimator's own prevail.

    Returns
    -------
    DataFrame
        A row per `design`, `n`, `repeat`, `estimator` and `tau`. Over fresh target rows, `l1` and
        `l2sq` are the mean absolute and squared distance to the true quantile, `pinball` is the
        loss, and `l1_noisy` is the mean absolute distance to the response. `seconds` is the time
        to fit and predict all levels.
    """
    # Imported here to keep `import pycqr` quick.
    from joblib import Parallel, delayed
    from tqdm.auto import tqdm

    listed = _listed(datasets.designs() if designs is None else designs, "designs")
    chosen = [as_design(design) for design in listed]
    if len({design.name for design in chosen}) < len(chosen):
        raise InputError("`designs` holds the same name twice. Give each design its own.")
    counts = dict.fromkeys(checked_count(n, "sizes", 2) for n in _listed(sizes, "sizes"))
    cells = list(product(chosen, counts, range(checked_count(repeats, "repeats", 1))))
    if progress not in (True, False, "auto"):
        raise InputError(f"`progress` must be True, False or 'auto', not {progress!r}.")
    if n_jobs is not None and (not isinstance(n_jobs, int | np.integer) or n_jobs == 0):
        raise InputError(f"`n_jobs` must be a whole number other than 0, not {n_jobs!r}.")
    task = partial(
        _repeat,
        estimators=_estimators(estimators),
        options=_checked_options(options, "`study`"),
        levels=checked_levels(tau),
        seed=checked_count(seed, "seed", 0),
    )
    try:
        parallel = Parallel(n_jobs=n_jobs, return_as="generator")
    except ValueError:  # this back end cannot stream, so the bar fills only at the end
        parallel = Parallel(n_jobs=n_jobs)
    hidden = None if progress == "auto" else not progress
    # Threads of this process share its limits. Holding them here stops one task from lifting
    # them while another still runs.
    with _one_thread():
        tables = parallel(delayed(task)(*cell) for cell in cells)
        done = list(tqdm(tables, total=len(cells), unit="repeat", disable=hidden))
    return pd.concat(done, ignore_index=True)


def _listed(values: Any, name: str) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    if not (items := list(values) if several else [values]):
        raise InputError(f"`{name}` is empty.")
    return items


def _estimators(given: Any) -> dict[str, Estimator]:
    labels = _listed(given, "estimators")
    entries = given.values() if isinstance(given, Mapping) else labels
    resolved: dict[str, Estimator] = {}
    for label, entry in zip(labels, entries, strict=True):
        if isinstance(entry, str) and entry in ESTIMATORS:
            resolved[label] = ESTIMATORS[entry]
        elif isinstance(given, Mapping) and not isinstance(entry, str):
            resolved[label] = entry if callable(entry) else _checked_options(entry, repr(label))
        else:
            raise InputError(
                f"Unknown estimator {entry!r}. Choose from {', '.join(ESTIMATORS)}, "
                "or give a mapping from labels to dicts of `cqr` arguments."
            )
    return resolved


def _checked_options(options: Any, owner: str) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise InputError(f"{owner} must give a dict of `cqr` arguments, not {options!r}.")
    allowed = [name for name in inspect.signature(cqr).parameters if name not in ("data", "tau")]
    if unknown := [name for name in options if name not in allowed]:
        raise InputError(f"{owner} cannot pass {unknown} to `cqr`. It can pass {allowed}.")
    return dict(options)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The order of a floating-point sum depends on the number of threads, so fix it at one."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        # torch keeps its own count, and applies it again in each new thread.
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
        stack.enter_context(threadpool_limits(1))
        yield


def _repeat(
    design: Design,
    n: int,
    repeat: int,
    *,
    estimators: Mapping[str, Estimator],
    options: Options,
    levels: list[float],
    seed: int,
) -> pd.DataFrame:
    """Draw once, where the task runs, and score every estimator on that draw."""
    seed = repeat_seed(seed, design.name, n, repeat)
    draw = datasets.simulate(design, n, seed)
    truth = draw.quantile(draw.test, levels).to_numpy()
    shared = {"formula": draw.formula, "target": draw.target, "seed": seed, "progress": False}
    tables = []
    for label, estimator in estimators.items():
        own = _checked_options(estimator(draw), repr(label)) if callable(estimator) else estimator
        arguments: dict[str, Any] = {**shared, **options, **own}
        if arguments.get("method") != "linear":
            import torch  # noqa: F401  # so that its threads are limited and its import not timed
        with _one_thread(), silenced(OverlapWarning):
            start = time.perf_counter()
            try:
                fit = cqr(data=draw.source, tau=levels, **arguments)
                predicted = fit.predict(draw.test).to_numpy()
            except Exception as error:
                error.add_note(f"Estimator {label!r}, {design.name}, n = {n}, repeat {repeat}.")
                raise
            seconds = time.perf_counter() - start
        residual = draw.test["y"].to_numpy()[:, None] - predicted
        columns = {
            "design": design.name,
            "n": n,
            "repeat": repeat,
            "estimator": label,
            "tau": levels,
            "l1": np.abs(predicted - truth).mean(axis=0),
            "l2sq": np.square(predicted - truth).mean(axis=0),
            "pinball": (residual * (np.array(levels) - (residual < 0))).mean(axis=0),
            "l1_noisy": np.abs(residual).mean(axis=0),
            "seconds": seconds,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables)
