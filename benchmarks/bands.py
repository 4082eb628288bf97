"""Confidence bands, one-sided bounds and the precision of a network's effects, by known truth.

python -m benchmarks.bands curves --repeats 10
python -m benchmarks.bands linear --repeats 100
python -m benchmarks.bands qgam --repeats 10
"""

import argparse
import subprocess
import tempfile
import warnings
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import ndtri

import pycqr
from benchmarks.designs import SIZES, TUNING, UNSEEN
from pycqr.datasets import Design, simulate

LEVELS = [0.1, 0.5, 0.9]
FIRST_SEED = 100
TEST_ROWS = 2_000
DESIGNS: dict[str, Any] = {x: x for x in ("univariate_bounded", "multivariate_bounded")}
DESIGNS |= TUNING | UNSEEN


def _one_variable(name: str, quantile: Any) -> Design:
    def source(rng: np.random.Generator, n: int) -> pd.DataFrame:
        return pd.DataFrame({"x": rng.random(n)})

    return Design(name, source, source, lambda x: np.ones(len(x)), quantile)


ONE_VARIABLE = {
    "univariate_bounded": "univariate_bounded",
    "growth": _one_variable(
        "growth", lambda x, tau: 3 / (1 + np.exp(4 - 8 * x.x)) + (0.1 + 0.4 * x.x) * ndtri(tau)
    ),
    "wave": _one_variable("wave", lambda x, tau: np.sin(6 * x.x) + np.exp(0.5 * ndtri(tau)) / 2),
}


def scored(estimate: Any, low: Any, high: Any, truth: Any) -> dict[str, float]:
    estimate, low, high, truth = map(np.ravel, (estimate, low, high, truth))
    closed = np.isfinite(high - low)
    return {
        "coverage": np.mean(((truth >= low) & (truth <= high))[closed]),
        "half_width": np.median((high - low)[closed]) / 2,
        "squared_error": np.mean(np.square(estimate - truth)[closed]),
        "open": 1 - closed.mean(),
    }


def own_band(fit: pycqr.Result, rows: pd.DataFrame, truth: Any) -> dict[str, float]:
    band = fit.confidence_band(rows)
    return scored(band["estimate"], band["conf_low"], band["conf_high"], truth)


def curves(name: str, rows: int, seed: int, method: str) -> list[dict[str, Any]]:
    draw = simulate(DESIGNS[name], rows, seed, n_test=TEST_ROWS)
    fit = pycqr.cqr(
        draw.formula, draw.source, tau=LEVELS, target=draw.target, seed=seed, method=method
    )
    lower, upper = (fit.predict_interval(draw.test, 0.95, x)[x] for x in ("lower", "upper"))
    sides = {"lower": np.mean(draw.test["y"] >= lower), "upper": np.mean(draw.test["y"] <= upper)}
    found = own_band(fit, draw.test, draw.quantile(draw.test, LEVELS))
    return [{"design": name, "n": rows, **found, **sides}]


def beside_qgam(name: str, rows: int, seed: int, method: str) -> list[dict[str, Any]]:
    draw = simulate(ONE_VARIABLE[name], rows, seed, n_test=TEST_ROWS)
    fit = pycqr.cqr(draw.formula, draw.source, tau=LEVELS, seed=seed, method=method)
    truth = draw.quantile(draw.test, LEVELS)
    with tempfile.TemporaryDirectory() as folder:
        files = {"x": draw.source["x"], "y": draw.source["y"], "test": draw.test["x"]}
        for stem, values in files.items():
            values.to_csv(Path(folder, f"{stem}.csv"), header=False, index=False)
        script = Path(__file__).with_name("qgam.R")
        subprocess.run(["Rscript", script, folder, "1", str(seed), *map(str, LEVELS)], check=True)
        values, errors = (
            np.loadtxt(Path(folder, f"{stem}.csv"), delimiter=",")
            for stem in ("predicted", "errors")
        )
    margin = ndtri(0.975) * errors
    found = {
        "pycqr": own_band(fit, draw.test, truth),
        "qgam": scored(values, values - margin, values + margin, truth),
    }
    return [{"design": f"{name}, {who}", "n": rows, **x} for who, x in found.items()]


SLOPES = {"smooth": 1.0, "rating": 0.3, "count": -0.2, "rare": 0.5, "g[T.b]": 0.4, "g[T.c]": -0.4}


def linear_sample(rows: int, shift: float, rng: np.random.Generator) -> pd.DataFrame:
    """Coarse and sparse variables, with `centre` linear in them."""
    x = pd.DataFrame(
        {
            "smooth": rng.normal(shift, 1, rows),
            "rating": 1 + rng.binomial(4, 0.5 + shift / 5, rows),
            "count": rng.poisson(2, rows) * (rng.random(rows) < 0.2),
            "rare": 1 * (rng.random(rows) < 0.06),
            "g": rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]),
        }
    )
    columns = x.assign(**{f"g[T.{level}]": x["g"] == level for level in "bc"})
    x["centre"] = sum(slope * columns[term] for term, slope in SLOPES.items())
    return x.assign(y=x["centre"] + rng.standard_normal(rows))


def linear(name: str, rows: int, seed: int, method: str) -> list[dict[str, Any]]:
    rng = np.random.default_rng([rows, seed])
    source, target = linear_sample(rows, 0, rng), linear_sample(rows, 0.4, rng)
    options: dict[str, Any] = {"tau": LEVELS, "target": target, "seed": seed}
    net, line = (
        pycqr.cqr("y ~ . - centre", source, method=x, **options) for x in (method, "linear")
    )
    effects, truth = net.effects(), target[["centre"]].to_numpy() + ndtri(LEVELS)
    effects["coverage"] = effects["term"].map(SLOPES).between(effects.conf_low, effects.conf_high)
    effects["error_ratio"] = effects["std_error"] / line.effects()["std_error"]
    found = effects.groupby("term", sort=False)[["coverage", "error_ratio"]].mean()
    results = [{"design": f"effect of {term}", "n": rows, **x} for term, x in found.iterrows()]
    return [*results, {"design": "linear band", "n": rows, **own_band(line, target, truth)}]


STUDIES = {
    "curves": (curves, DESIGNS, SIZES),
    "qgam": (beside_qgam, ONE_VARIABLE, (500, 2_000)),
    "linear": (linear, ["linear"], (500, 2_000)),
}


def quietly(study: str, *cell: Any) -> list[dict[str, Any]]:
    with warnings.catch_warnings(action="ignore", category=pycqr.OverlapWarning):
        return STUDIES[study][0](*cell)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=list(STUDIES))
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--method", default="net")
    parser.add_argument("--designs", nargs="*")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    _, names, sizes = STUDIES[options.study]
    seeds = range(FIRST_SEED, FIRST_SEED + options.repeats)
    cells = product(options.designs or names, sizes, seeds, [options.method])
    found = Parallel(options.jobs)(delayed(quietly)(options.study, *cell) for cell in cells)
    table = pd.DataFrame([row for rows in found for row in rows])
    table = table.groupby(["design", "n"], sort=False).mean()
    table["width_over_error"] = table["half_width"] / np.sqrt(table.pop("squared_error"))
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
