"""Fit random small, untidy problems. Each must give finite, ordered quantiles or an InputError.

Linear quantiles are exactly `rq`'s and may cross, so only a network's must be ordered.

    python -m benchmarks.random_problems [--count 200]
"""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import pycqr
from pycqr.errors import PycqrWarning

METHODS = ("net", "paper", "linear")
KINDS = {
    "plain": 0.3,
    "skewed": 0.15,
    "tied": 0.15,
    "flag": 0.12,
    "factor": 0.15,
    "date": 0.1,
    "constant": 0.03,
}


@dataclass(frozen=True)
class Outcome:
    method: str
    verdict: str  # "answered", "refused" or "failed"
    detail: str = ""


def covariate(rng: np.random.Generator, shift: np.ndarray) -> Any:
    """`shift` is zero in the source's rows."""
    values = rng.standard_t(rng.choice([1.5, 4, 50]), len(shift)) + shift
    match rng.choice(list(KINDS), p=list(KINDS.values())):
        case "skewed":
            values = np.exp(values.clip(-30, 30))
        case "tied":
            values = values.round()
        case "flag":
            return values > 0.5
        case "factor":
            return np.array(list("abcde"))[np.digitize(values, [-1, -0.3, 0.3, 1])]
        case "date":
            return pd.Timestamp("2020-01-01") + pd.to_timedelta(values.clip(-99, 99), unit="D")
        case "constant":
            values = np.ones(len(shift))
    return (values + rng.choice([0, 0, 1e6])) * 10 ** rng.uniform(-8, 8)


def response(rng: np.random.Generator, frame: pd.DataFrame) -> np.ndarray:
    signal = frame.rank(pct=True).to_numpy() @ rng.normal(0, 2, frame.shape[1])
    y = signal + rng.standard_t(rng.choice([1, 3, 50]), len(frame)) * rng.choice([0, 0.1, 1, 1])
    match rng.choice(["plain", "plain", "zeros", "integers", "outlier"]):
        case "zeros":
            y = np.maximum(y - np.quantile(y, 0.7), 0)
        case "integers":
            y = y.round()
        case "outlier":
            y[0] = 1e12
    return (y + rng.choice([0, 0, 1e9])) * 10 ** rng.uniform(-8, 8)


def problem(seed: int) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    """The source, new rows to predict, and the options of the fit."""
    rng = np.random.default_rng(seed)
    rows, later = np.exp(rng.uniform(np.log([6, 9]), np.log(600))).astype(int)
    shift = np.r_[np.zeros(rows), np.full(later, rng.choice([0, 0.3, 1, 3]))]
    frame = pd.DataFrame(
        {f"x{j}": covariate(rng, shift * (j < 2)) for j in range(rng.integers(1, 7))}
    )
    frame["y"] = response(rng, frame)
    frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0, 0.02, 0.2]))
    options = {
        "method": METHODS[seed % len(METHODS)],
        "tau": rng.choice([0.01, 0.05, 0.25, 0.5, 0.51, 0.9, 0.99], rng.integers(2, 5)),
        "target": frame[rows:] if rng.random() < 0.7 else None,
        "weights": rng.lognormal(0, 2, rows).round(1) if rng.random() < 0.25 else None,
        "missing": rng.choice(np.array([None, None, "keep", "drop"])),
        "seed": seed,
    }
    return frame[:rows], frame[rows:], options


def solve(seed: int, control: pycqr.Control | None = None) -> Outcome:
    source, later, options = problem(seed)
    method = options["method"]
    with warnings.catch_warnings(action="error"):  # a stray NumPy warning is a failure too
        warnings.simplefilter("ignore", PycqrWarning)
        try:
            fit = pycqr.cqr("y ~ .", source, control=control, progress=False, **options)
            complete = later.drop(columns="y").dropna()
            quantiles = np.vstack([fit.fittedvalues, fit.predict(complete)])
            ends = fit.predict_interval(complete, 0.8)
            fit.summary()
        except pycqr.InputError as error:
            return Outcome(method, "refused", str(error))
        except Exception as error:
            return Outcome(method, "failed", repr(error))
    if not np.isfinite(quantiles).all():
        return Outcome(method, "failed", "a quantile is not finite")
    if method != "linear" and (np.diff(quantiles) < 0).any():
        return Outcome(method, "failed", "quantiles cross")
    if not (ends["lower"] <= ends["upper"]).all():
        return Outcome(method, "failed", "an interval is missing or reversed")
    return Outcome(method, "answered")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=200)
    outcomes = [solve(seed) for seed in range(parser.parse_args().count)]
    for seed, outcome in enumerate(outcomes):
        if outcome.detail:
            print(f"{seed:4} {outcome.method:6} {outcome.verdict}: {outcome.detail[:120]}")
    for method in METHODS:
        print(method, dict(Counter(x.verdict for x in outcomes if x.method == method)))
    return any(outcome.verdict == "failed" for outcome in outcomes)


if __name__ == "__main__":
    raise SystemExit(main())
