"""Run pycqr and its peers on the same draws with the same threads, and print Markdown tables.

Peers' scores are cached in benchmarks/results/. The tables show every peer cached for these
draws, so `--models pycqr` is a quick comparison. pycqr's own scores are never cached.
"""

import argparse
import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

import pycqr
from benchmarks.peers import PEERS, PEERS_OF_SUITE, Model, is_affordable, timed
from benchmarks.problems import LEVELS, PUBLIC, SUITES, Array, Problem, simulated, suite

RESULTS = Path(__file__).with_name("results")
SETTING = ["problem", "n"]
DRAW = [*SETTING, "repeat"]
KEY = [*DRAW, "data", "threads", "model"]
COLUMNS = [*KEY, "score", "wall_seconds", "cpu_seconds"]


@timed
def _pycqr(problem: Problem, threads: int, **options: Any) -> Array:
    fit = pycqr.cqr(
        problem.formula,
        problem.source,
        target=problem.target if problem.is_shifted else None,
        tau=LEVELS,
        seed=problem.seed,
        progress=False,
        **options,
    )
    return fit.predict(problem.test).to_numpy()


OURS: dict[str, Model] = {"pycqr": _pycqr, "pycqr_unweighted": partial(_pycqr, weights="none")}
MODELS = OURS | PEERS


def _available(name: str, threads: int) -> bool:
    """Whether the model is installed. The small untimed fit also pays for its lazy imports."""
    try:
        MODELS[name](replace(simulated("multivariate_bounded", 200, 0), segment="x1 > 0"), threads)
    except ImportError as error:
        print(f"Skipping {name}: {error}", file=sys.stderr)
        return False
    return True


def run(
    problems: Iterable[Problem],
    models: Sequence[str],
    refresh: Sequence[str],
    threads: int,
    cache: Path,
) -> pd.DataFrame:
    """One row per draw and model: fresh for pycqr, and from the cache for peers where it can be."""
    if not cache.exists():
        cache.parent.mkdir(exist_ok=True)
        cache.write_text(",".join(COLUMNS) + "\n")
    # A refreshed score is appended, so later lines replace earlier ones.
    lines = pd.read_csv(cache, dtype={"problem": str, "data": str}).itertuples(index=False)
    known = {tuple(line[: len(KEY)]): tuple(line) for line in lines}
    available: dict[str, bool] = {}
    rows = []
    for problem in problems:
        for name, model in MODELS.items():
            key = (problem.name, len(problem.source), problem.repeat, problem.digest, threads, name)
            wanted = name in refresh or (name in models and key not in known)
            wanted = wanted and is_affordable(name, problem)
            if wanted and name not in available:
                available[name] = _available(name, threads)
            if wanted and available[name]:
                with threadpool_limits(threads):
                    outcome = model(problem, threads)
                score = float(f"{problem.score(outcome.predicted):.6g}")
                seconds = round(outcome.wall_seconds, 3), round(outcome.cpu_seconds, 3)
                known[key] = (*key, score, *seconds)
                print(*key[:3], name, score, f"{seconds[0]} s", file=sys.stderr, flush=True)
                if name in PEERS:
                    with cache.open("a") as file:
                        print(*known[key], sep=",", file=file)
            if key in known:
                rows.append(known[key])
    return pd.DataFrame(rows, columns=COLUMNS)


def markdown(table: pd.DataFrame) -> str:
    """The frame's columns as a Markdown table, with numbers to four significant digits."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return "" if np.isnan(value) else f"{value:,.0f}" if value >= 1e3 else f"{value:.4g}"
        return str(value)

    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(cell, line)) + " |" for line in lines) + "\n"


def geometric_mean(values: Any) -> Any:
    return np.exp(np.log(values).mean())


def _by_draw(results: pd.DataFrame, value: str) -> pd.DataFrame:
    """A row per draw and a column per model, both in the order in which they ran."""
    wide = results.pivot(index=DRAW, columns="model", values=value)
    draws = pd.MultiIndex.from_frame(results[DRAW].drop_duplicates())
    return wide.reindex(index=draws, columns=[name for name in MODELS if name in wide])


def _by_setting(wide: pd.DataFrame) -> pd.DataFrame:
    return wide.groupby(SETTING, sort=False).mean()


def _over_best(scores: pd.DataFrame, model: str, rivals: Sequence[str]) -> pd.Series:
    """Per setting, the model's mean score over the best rival's, on the draws both have run."""
    ratios = {}
    for rival in rivals:
        paired = _by_setting(scores[[model, rival]].dropna())
        ratios[rival] = paired[model] / paired[rival]
    return pd.DataFrame(ratios).max(axis=1)


def _ratios(scores: pd.DataFrame, model: str, listed: pd.Series | None) -> pd.DataFrame:
    groups = {
        "RealMLP": ["realmlp"],
        "CatBoost": ["catboost"],
        "the better CatBoost": ["catboost", "catboost_weighted"],
        "the best peer": list(PEERS),
        "linear": ["linear"],
        "pycqr_unweighted": ["pycqr_unweighted"],
    }
    means = _by_setting(scores)
    table = pd.DataFrame(index=means.index)
    for label, group in groups.items():
        if rivals := [name for name in group if name in scores and name != model]:
            table[f"over {label}"] = _over_best(scores, model, rivals)
    if listed is not None:
        best = listed.reindex(means.index.get_level_values("problem")).to_numpy()
        table["over the best in peers.csv"] = means[model] / best
    return table


def _time_ratios(results: pd.DataFrame, model: str) -> pd.DataFrame:
    columns = {}
    for clock in ("wall_seconds", "cpu_seconds"):
        wide = _by_draw(results, clock)
        pairs = {peer: wide[[model, peer]].dropna().sum() for peer in PEERS if peer in wide}
        columns[clock] = {peer: total[model] / total[peer] for peer, total in pairs.items()}
    wall = _by_setting(_by_draw(results, "wall_seconds"))
    columns["typical wall"] = {x: geometric_mean(wall[model] / wall[x]) for x in PEERS if x in wall}
    return pd.DataFrame(columns).round(3).rename_axis("peer").reset_index()


def _with_footer(table: pd.DataFrame, footer: dict[str, pd.Series]) -> str:
    rows = pd.DataFrame(footer).T.rename_axis("problem").reset_index().assign(n="")
    return markdown(pd.concat([table.reset_index(), rows]))


def report(results: pd.DataFrame, measure: str, listed: pd.Series | None) -> None:
    """Print scores, times, and pycqr's ratios to the peers. `listed` is a best score per task."""
    scores = _by_draw(results, "score")
    means = _by_setting(scores)
    # A model that lacks some settings gets no overall figure, as it would not be comparable.
    overall = geometric_mean(means).where(means.notna().all())
    print(f"## {measure}\n")
    print(_with_footer(means, {"geometric mean": overall, "fits": scores.count().astype(float)}))
    for clock, title in (("wall_seconds", "Wall"), ("cpu_seconds", "CPU")):
        seconds = _by_setting(_by_draw(results, clock)).round(2)
        print(f"## {title} seconds to fit and predict\n")
        print(_with_footer(seconds, {"total": seconds.sum(skipna=False)}))
    for model in (name for name in OURS if name in scores):
        ratios = _ratios(scores, model, listed)
        if not ratios.empty:
            footer = {"geometric mean": geometric_mean(ratios), "worst": ratios.max()}
            print(f"## {model}: ratios of scores, on the draws both have run\n")
            print(_with_footer(ratios.round(3), {k: v.round(3) for k, v in footer.items()}))
        if any(peer in scores for peer in PEERS):
            print(
                f"## {model}: total and typical time over each peer's, on the draws both have run\n"
            )
            print(markdown(_time_ratios(results, model)))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", choices=SUITES, required=True)
    add("--tasks", type=Path, help="a folder of real tasks (default: the shipped data)")
    add("--repeats", type=int, help="default: 2 for simulations, 1 for real and structured, else 3")
    add("--models", nargs="*", choices=MODELS, help="default: ours, and the suite's peers")
    add("--refresh", nargs="+", choices=PEERS, default=[], help="peers to run even if cached")
    add("--only", nargs="+", metavar="PROBLEM", help="run just these designs or tasks")
    add("--threads", type=int, default=1, help="for every model (default: 1)")
    args = parser.parse_args()
    if args.tasks and args.suite != "real":
        parser.error("--tasks goes with --suite real")
    if args.tasks and not any(args.tasks.glob("*/task.json")):
        parser.error(f"no folder in {args.tasks} has a task.json")
    if args.repeats is None:
        args.repeats = {"real": 1, "structured": 1, "segment": 3, "small": 3}.get(args.suite, 2)
    if args.models is None:
        args.models = [*OURS, *PEERS_OF_SUITE[args.suite]]
    return args


def main() -> None:
    args = _arguments()
    torch.set_num_threads(args.threads)
    problems = suite(args.suite, args.repeats, args.tasks)
    chosen = (problem for problem in problems if not args.only or problem.name in args.only)
    cache = RESULTS / f"peers_{args.suite}.csv"
    results = run(chosen, args.models, args.refresh, args.threads, cache)
    if results.empty:
        sys.exit("Nothing was run, and nothing is cached for these problems.")
    if args.suite == "small":  # each split has its own number of rows
        results["n"] = results.groupby("problem")["n"].transform("first")
    listed = None
    if args.tasks and (args.tasks / "peers.csv").exists():
        listed = pd.read_csv(args.tasks / "peers.csv").groupby("task")["pinball"].min()
    measure = (
        "Target pinball loss"
        if args.suite in ("real", "structured", *PUBLIC)
        else "L1 to the true quantile"
    )
    report(results, measure, listed)


if __name__ == "__main__":
    main()
