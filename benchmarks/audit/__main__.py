"""Sample again and again from real populations, and count how often the limits hold the truth.

python -m benchmarks.audit --repeats 30 --jobs 2
python -m benchmarks.audit --draw 20 --seed 7 --repeats 20 --jobs 2

held      the per cent of finite 95% limits that hold the truth, or of 90% intervals the response
answered  the per cent of limits that are finite
width     their mean width over 3.92 root mean squared errors, in the median cell: 1 is just right
error     the root mean squared error, in standard deviations of the response
"""

import argparse
import warnings
from itertools import product

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import pycqr
from benchmarks.audit.populations import STANDING, Population, Recipe, drawn
from benchmarks.audit.questions import STUDIES, Trial, Truth

LEAST_HELD = {"worst region": 85}
USUAL_LEAST_HELD = 88


def checks(name: str, recipe: Recipe, options: argparse.Namespace) -> pd.DataFrame:
    """A row for each limit. A refused fit gives one row, under the question "refused"."""
    truth, tables = Truth(Population.load(recipe)), []
    seeds = range(options.first, options.first + options.repeats)
    for seed, method, study in product(seeds, options.methods, options.studies):
        with warnings.catch_warnings(action="ignore", category=pycqr.errors.PycqrWarning):
            try:
                answers = list(STUDIES[study](Trial(truth, seed, method, options.censored)))
            except pycqr.InputError as error:
                answers = [pd.DataFrame({"question": ["refused"], "cell": f"{study}: {error}"})]
        tables += [x.assign(method=method, seed=seed) for x in answers]
    table = pd.concat(tables, ignore_index=True)
    unit = truth.population.rows["y"].std()
    table, slack = table.assign(miss=(table["estimate"] - table["truth"]) / unit), 1e-9 * unit
    held = table["truth"].between(table["conf_low"] - slack, table["conf_high"] + slack)
    width = table["conf_high"] - table["conf_low"]
    is_answered = np.isfinite(table["conf_low"] if options.censored else width)
    return table.assign(population=name, held=held, width=width, is_answered=is_answered)


def scores(asked: pd.DataFrame) -> pd.Series:
    finite = asked[asked["is_answered"]]
    finite = finite.assign(square=np.square(finite["estimate"] - finite["truth"]))
    finite["width"] = finite["width"].replace(np.inf, np.nan)
    cells = finite.groupby("cell")[["held", "width", "square"]].mean()
    held = cells["held"].min() if asked.name[1] == "worst region" else finite["held"].mean()
    widths = (cells["width"] / 3.92 / np.sqrt(cells["square"].where(cells["square"] > 0))).dropna()
    answered = len(finite) / len(asked)
    error = np.sqrt(np.square(asked["miss"]).mean())
    answered = answered if asked["width"].notna().any() else np.nan
    return pd.Series(
        {"held": 100 * held, "answered": 100 * answered, "width": widths.median(), "error": error}
    )


def report(table: pd.DataFrame) -> None:
    is_refused = table["question"] == "refused"
    cells = table[~is_refused].groupby(["method", "question", "population"], sort=False)
    cells = cells.apply(scores).sort_index(level="method", sort_remaining=False)
    overall = cells.groupby(["method", "question"], sort=False).agg(
        held=("held", "mean"),
        least=("held", "min"),
        answered=("answered", "mean"),
        width=("width", "median"),
        widest=("width", "max"),
        error=("error", "mean"),
    )
    print(overall.round(3).to_string())
    least = [LEAST_HELD.get(x, USUAL_LEAST_HELD) for x in cells.index.get_level_values("question")]
    short = cells[(cells["held"] < least) | (cells["answered"] < 90)]
    print(f"\n{len(short)} of {len(cells)} cells hold too seldom, or are under 90% answered:")
    print(short.round(2).to_string())
    for (name, method), refusals in table[is_refused].groupby(["population", "method"]):
        print(f"Refused {len(refusals)} times, {name}, {method}: {refusals['cell'].iloc[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--draw", type=int, help="so many populations, in place of the standing six"
    )
    parser.add_argument("--seed", type=int, default=0, help="of the draw")
    parser.add_argument("--only", nargs="*", help="some of the populations, by name")
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--first", type=int, default=0, help="the first repeat's seed")
    parser.add_argument("--methods", nargs="*", default=["net", "linear"])
    parser.add_argument("--studies", nargs="*", default=list(STUDIES), choices=list(STUDIES))
    parser.add_argument("--censored", action="store_true", help="limits may then be open above")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", help="a Parquet file for every limit")
    options = parser.parse_args()
    recipes = drawn(options.draw, options.seed) if options.draw else STANDING
    recipes = {name: recipes[name] for name in options.only or recipes}
    print(*recipes.values(), sep="\n", end="\n\n", flush=True)
    tasks = (delayed(checks)(name, recipe, options) for name, recipe in recipes.items())
    table = pd.concat(Parallel(options.jobs)(tasks), ignore_index=True)
    if options.out:
        table.to_parquet(options.out)
    report(table)


if __name__ == "__main__":
    main()
