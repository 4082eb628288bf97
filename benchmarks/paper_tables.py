"""Print the paper's six tables beside the published figures.

published.csv holds tables 1 to 6, in plain units, of Feng, He, Jiao, Kang and Wang, "Deep
Nonparametric Quantile Regression under Covariate Shift", JMLR 25 (2024), CC BY 4.0.

The paper defines its errors as distances to the true quantile, but its authors' code measures
the distance to a noisy response. Both are printed.
"""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import joblib
import pandas as pd

import pycqr
from benchmarks.compare_peers import RESULTS, geometric_mean, markdown
from benchmarks.problems import LEVELS, PAPER_SIZES
from pycqr.studies import ESTIMATORS

CELL = ["design", "n", "tau", "estimator"]


@contextmanager
def local_dask(workers: int) -> Iterator[None]:
    """Send joblib's work to a Dask cluster on this computer."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # its health pages
        ) as cluster,
        Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        yield


def summarise(results: pd.DataFrame) -> pd.DataFrame:
    """Means over the repeats, each beside the published figure for the same kind of weights."""
    means = results.groupby(CELL, sort=False, as_index=False).agg(
        repeats=("repeat", "size"),
        l1=("l1", "mean"),
        l1_sd=("l1", "std"),
        l2sq=("l2sq", "mean"),
        l2sq_sd=("l2sq", "std"),
        l1_noisy=("l1_noisy", "mean"),
        pinball=("pinball", "mean"),
        seconds=("seconds", "mean"),
    )
    method = means["estimator"].replace("default", "pwdqr").str.removeprefix("paper_").str.upper()
    published = pd.read_csv(Path(__file__).with_name("published.csv"))
    return means.assign(method=method).merge(
        published, on=["design", "n", "tau", "method"], suffixes=("", "_published")
    )


def _with_sd(means: pd.DataFrame, column: str, sd: str) -> list[str]:
    pairs = zip(means[column], means[sd], strict=True)
    return [f"{m:.4f}" if pd.isna(s) else f"{m:.4f} ({s:.4f})" for m, s in pairs]


def report(means: pd.DataFrame) -> None:
    for (number, design), rows in means.groupby(["table", "design"]):
        rows = rows.sort_values(["n", "tau"], kind="stable")
        columns = {
            "L1": _with_sd(rows, "l1", "l1_sd"),
            "published L1": _with_sd(rows, "l1_published", "l1_sd_published"),
            "L1 to the response": rows["l1_noisy"].round(4),
            "squared L2": _with_sd(rows, "l2sq", "l2sq_sd"),
            "published squared L2": _with_sd(rows, "l2sq_published", "l2sq_sd_published"),
        }
        print(f"## Table {number}: {design}, mean (sd) of {rows['repeats'].max()} repeats\n")
        print(markdown(rows[["n", "tau", "estimator"]].assign(**columns)))
    for (estimator, method), rows in means.groupby(["estimator", "method"], sort=False):
        measures = ["l1", "l1_published", "l1_noisy", "seconds"]
        settings = rows.groupby(["design", "n"], sort=False)[measures].mean()
        table = pd.DataFrame(
            {
                "L1": settings["l1"],
                "published": settings["l1_published"],
                "ratio": settings["l1"] / settings["l1_published"],
                "L1 to the response": settings["l1_noisy"],
                "its ratio": settings["l1_noisy"] / settings["l1_published"],
                "seconds": settings["seconds"],
            }
        )
        overall = pd.DataFrame([{"design": "geometric mean", "n": "", **geometric_mean(table)}])
        print(f"## {estimator} over the published {method}, averaged over the levels\n")
        print(markdown(pd.concat([table.reset_index(), overall])))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--repeats", type=int, default=20, help="default: 20; the paper has 100")
    add(
        "--estimators",
        nargs="+",
        choices=ESTIMATORS,
        default=["default", "paper_dqr", "paper_wdqr", "paper_pwdqr"],
    )
    add("--designs", nargs="+", choices=pycqr.datasets.designs(), help="default: all six")
    add("--jobs", type=int, default=1, help="worker processes; -1 for one per core")
    add("--dask", action="store_true", help="run the workers as a Dask cluster on 127.0.0.1")
    add("--output", type=Path, help="the table of means (default: in benchmarks/results/)")
    args = parser.parse_args()
    workers = joblib.effective_n_jobs(args.jobs)
    with local_dask(workers) if args.dask else joblib.parallel_config(n_jobs=workers):
        results = pycqr.study(
            args.designs, PAPER_SIZES, args.estimators, repeats=args.repeats, tau=LEVELS
        )
    means = summarise(results)
    # The name tells runs apart, so that a quick one does not replace a long one.
    parts = ["paper", *(args.designs or []), *args.estimators, str(args.repeats)]
    output = args.output or RESULTS / f"{'-'.join(parts)}.csv"
    means.to_csv(output, index=False, float_format="%.5g")
    report(means)


if __name__ == "__main__":
    main()
