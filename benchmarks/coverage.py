"""How often 95% intervals hold the truth: effects, linear coefficients and population quantiles.

python -m benchmarks.coverage --repeats 200 --jobs 2
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import pycqr

LEVELS = [0.1, 0.5, 0.9]
SIZES = (500, 2_000)
GROUPS = ["a", "b", "c"]
CLUSTER_SIZE = 5


@dataclass(frozen=True)
class Design:
    """y = centre + spread * noise. `null` has no effect, though its distribution shifts too."""

    centre: Callable[[Any], Any]
    spread: Callable[[Any], Any]
    noise: Any = stats.norm
    has_factor: bool = False
    is_clustered: bool = False

    @property
    def formula(self) -> str:
        return "y ~ x1 + x2 + null" + " + g" * self.has_factor

    def draw(self, rows: int, is_target: bool, rng: np.random.Generator) -> pd.DataFrame:
        cluster = np.arange(rows) // CLUSTER_SIZE

        def normal() -> Any:
            own = rng.standard_normal(rows)
            return (own + rng.standard_normal(rows)[cluster]) / 2**0.5 if self.is_clustered else own

        mean, sd = ((0.5, -0.3, 0.3), 0.85) if is_target else ((0, 0, 0), 1)
        x = pd.DataFrame(
            {k: m + sd * normal() for k, m in zip(("x1", "x2", "null"), mean, strict=True)}
        )
        x["g"] = rng.choice(GROUPS, rows, p=[0.25, 0.35, 0.4] if is_target else [0.5, 0.3, 0.2])
        x["cluster"] = cluster
        return x.assign(y=self.quantile(x, stats.norm.cdf(normal())))

    def quantile(self, x: pd.DataFrame, tau: Any) -> Any:
        return self.centre(x) + self.spread(x) * self.noise.ppf(tau)


DESIGNS = {
    "nonlinear": Design(
        lambda x: np.sin(1.5 * x.x1) + 0.5 * x.x2**2 + 0.5 * x.x1 * x.x2,
        lambda x: 0.6 * np.exp(0.3 * x.x1),
    ),
    "heavy-tailed": Design(
        lambda x: x.x1 + np.tanh(2 * x.x2), lambda x: 0.5 + 0.1 * x.x2**2, noise=stats.t(2.5)
    ),
    "factors": Design(
        lambda x: x.x1 * (1 + (x.g == "c")) + np.abs(x.x2) - 0.7 * (x.g == "b"),
        lambda x: 0.7 + 0.5 * (x.g == "c"),
        has_factor=True,
    ),
    "clustered": Design(
        lambda x: 0.8 * x.x1 + np.cos(x.x2), lambda x: 0.8 + 0.2 * np.tanh(x.x1), is_clustered=True
    ),
}


@cache
def truth(name: str) -> dict[str, Any]:
    """From a million target rows. Effects are true derivatives, not the fit's differences."""
    design = DESIGNS[name]
    x = design.draw(1_000_000, True, np.random.default_rng(0))
    ends = {
        k: (x.assign(**{k: x[k] - 0.005}), x.assign(**{k: x[k] + 0.005}), 0.01)
        for k in ("x1", "x2", "null")
    }
    if design.has_factor:
        ends |= {f"g[T.{g}]": (x.assign(g="a"), x.assign(g=g), 1) for g in GROUPS[1:]}
    effects = [
        np.mean(design.quantile(high, tau) - design.quantile(low, tau)) / step
        for (low, high, step), tau in product(ends.values(), LEVELS)
    ]
    coefficients = pycqr.cqr(design.formula, x, tau=LEVELS, method="linear").params
    return {
        "effects": np.array(effects),
        "linear": coefficients.to_numpy().ravel(),
        "population": np.quantile(x["y"], LEVELS),
    }


def fits(name: str, rows: int, repeat: int) -> list[pycqr.Result]:
    design, rng = DESIGNS[name], np.random.default_rng([list(DESIGNS).index(name), rows, repeat])
    source, target = design.draw(rows, False, rng), design.draw(rows, True, rng)
    cluster = "cluster" if design.is_clustered else None
    options: dict[str, Any] = {"tau": LEVELS, "target": target, "cluster": cluster, "seed": repeat}
    return [pycqr.cqr(design.formula, source, method=x, **options) for x in ("net", "linear")]


def measure(net: pycqr.Result, linear: pycqr.Result, true: dict[str, Any]) -> pd.DataFrame:
    tables = {
        "effects": net.effects(),
        "linear": linear.params_table(),
        "population": net.population_quantiles().assign(term="y"),
    }
    found = pd.concat(table.assign(kind=kind, truth=true[kind]) for kind, table in tables.items())
    return found.assign(covers=found["truth"].between(found["conf_low"], found["conf_high"]))


def one_repeat(name: str, rows: int, repeat: int, true: dict[str, Any]) -> pd.DataFrame:
    with warnings.catch_warnings(action="ignore", category=pycqr.OverlapWarning):
        net, linear = fits(name, rows, repeat)
        found = measure(net, linear, true)
        equal = net.equality_test().set_index("term").loc["null", "p_value"]
    return found.assign(design=name, n=rows, repeat=repeat, equality_rejects=equal < 0.05)


def report(found: pd.DataFrame) -> None:
    cells = found.groupby(["kind", "design", "n"], sort=False)["covers"].mean().unstack("kind")
    print(cells.round(3).to_string())
    single = found.groupby(["kind", "design", "n", "term", "tau"])["covers"].mean()
    null = found[found["term"] == "null"]
    overall = {
        "coverage": found.groupby("kind")["covers"].mean(),
        "lowest single term and level": single.groupby("kind").min(),
        "share of those under 90%": (single < 0.9).groupby("kind").mean(),
        "null rejected": (null["p_value"] < 0.05).groupby(null["kind"]).mean(),
    }
    print(pd.DataFrame(overall).round(3).to_string())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--first", type=int, default=2_000, help="the first repeat's seed")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    cells = product(DESIGNS, SIZES, range(options.first, options.first + options.repeats))
    tasks = (delayed(one_repeat)(*cell, truth(cell[0])) for cell in cells)
    found = pd.concat(Parallel(options.jobs)(tasks), ignore_index=True)
    report(found)
    print(
        f"Equality across levels rejected for the null term: {found['equality_rejects'].mean():.3f}"
    )


if __name__ == "__main__":
    main()
