"""Seconds for each feature and each interface, with every core open. Run it on a quiet machine.

python -m benchmarks.timing [--only features growth replicates paper linear cold]
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot
from statsmodels.regression.quantile_regression import QuantReg

import pycqr
from benchmarks import scale
from benchmarks.problems import LEVELS
from pycqr.studies import ESTIMATORS

FOLDER = tempfile.TemporaryDirectory()


def seconds(call: Callable[[], Any], repeats: int = 1) -> float:
    """The median over the repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def drawn(plot: Any) -> None:
    plot.savefig(io.BytesIO())
    pyplot.close(plot)


def calls(target: pd.DataFrame, by: Any) -> dict[str, Callable[[pycqr.Result], Any]]:
    every = {"below": [0, 1], "shortfall": [0.05, 0.95], "inequality": True}
    plots = ["fit", "process", "shift", "calibration", "compare", "population", "distribution"]
    return {
        "predict": lambda fit: fit.predict(target),
        "predict_interval": lambda fit: fit.predict_interval(target),
        "confidence_band": lambda fit: fit.confidence_band(target),
        "cdf": lambda fit: fit.cdf(target, 0),
        "effects": lambda fit: fit.effects(),
        "effects by": lambda fit: fit.effects(by=by),
        "equality_test": lambda fit: fit.equality_test(),
        "summary": lambda fit: str(fit.summary()),
        "population_quantiles": lambda fit: fit.population_quantiles(),
        "population_quantiles by": lambda fit: fit.population_quantiles(by=by),
        "population_statistics": lambda fit: fit.population_statistics(**every),
        "compare": lambda fit: fit.compare(quiet=True),
        "check": lambda fit: fit.check(target),
        "recalibrate": lambda fit: fit.recalibrate(target),
        "retarget": lambda fit: fit.retarget(target),
        **{f"{x} plot": lambda fit, x=x: drawn(fit.plot(x)) for x in plots},
        "save": lambda fit: fit.save(Path(FOLDER.name, "fit"), include_data=False),
    }


def time_calls(fit: pycqr.Result, each: dict[str, Any], measure: Any = seconds) -> dict[str, float]:
    """Each on a fresh copy of the fit, so that none gains from what another has cached."""
    fit.save(path := Path(FOLDER.name, "whole"), include_data=True)
    return {name: measure(partial(call, pycqr.load(path))) for name, call in each.items()}


def time_features(rows: int, method: Any) -> dict[str, float]:
    source, target = scale.draw(rows, False, 0), scale.draw(rows, True, 1)
    options: dict[str, Any] = {"tau": LEVELS, "method": method}
    start = time.perf_counter()
    fit = pycqr.cqr(scale.FORMULA, source, target=target, **options)
    found = {"fit": time.perf_counter() - start}
    estimator = pycqr.ShiftQuantileRegressor(**options)
    x, aimed = source[scale.NAMES], target[scale.NAMES]
    found["fit, scikit-learn"] = seconds(lambda: estimator.fit(x, source["y"], X_target=aimed))
    found["predict one row"] = seconds(lambda: fit.predict(target.head(1)), 50)
    return found | time_calls(fit, calls(target, np.arange(rows) % 4))


def features() -> pd.DataFrame:
    for method in ("net", "linear"):
        time_features(300, method)  # imports
    cases = [(method, rows) for method in ("net", "linear") for rows in (2_000, 100_000)]
    return pd.DataFrame({case: time_features(case[1], case[0]) for case in cases})


def peak_bytes(call: Callable[[], Any]) -> float:
    """Of NumPy's and Python's own allocations."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def costs(
    method: Any,
    rows: int = 5_000,
    columns: int = 5,
    levels: int = 10,
    groups: int = 10,
    margins: int = 0,
) -> pd.DataFrame:
    def sample(seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        x = pd.DataFrame(rng.normal(0.1 * seed / columns**0.5, 1, (rows, columns))).add_prefix("x")
        codes = rng.integers(margins or levels, size=rows)
        return x.assign(
            g=pd.Series(codes).map("level {}".format), y=x["x0"] + codes % 2 + rng.normal(size=rows)
        )

    source, target = sample(0), sample(1)
    aim = pycqr.margins({"g": target["g"].value_counts()}, n=rows) if margins else target
    fit = partial(pycqr.cqr, "y ~ .", source, tau=LEVELS, target=aim, method=method)
    each = calls(target, np.arange(rows) % groups)
    names = ["summary", "population_quantiles", "population_statistics", "predict_interval"]
    names += ["population_quantiles by", "effects by"] * (not margins)
    each = {name: each[name] for name in [*names, "confidence_band", "save"]}
    return pd.DataFrame(
        {f.__name__: {"fit": f(fit)} | time_calls(fit(), each, f) for f in (seconds, peak_bytes)}
    )


def growth() -> pd.DataFrame:
    """The call whose time, and the one whose memory, grows most at ten times each size."""
    sizes = {"rows": 5_000, "columns": 10, "levels": 50, "groups": 20, "margins": 100}
    found = {}
    costs("net", 300)  # imports
    for method, (name, size) in product(("net", "linear"), sizes.items()):
        more = {"rows": 20_000} if name in ("levels", "margins") else {}
        ratios = costs(method, **more, **{name: 10 * size}) / costs(method, **more, **{name: size})
        found[method, name] = pd.concat([ratios.max().round(1), ratios.idxmax()])
        print(method, name, ratios.round(1).T.to_string(), sep="\n", file=sys.stderr)
    return pd.DataFrame(found).T


def replicates() -> pd.DataFrame:
    """A fit and its summary with 80 replicate weights, over the same with none."""
    found = {}
    for method, rows in product(("net", "linear"), (2_000, 50_000)):
        source = scale.draw(rows, False, 0)
        factors = np.random.default_rng(0).choice([0.5, 1.5], (rows, 80))

        def answer(weights: Any, source: Any = source, method: Any = method) -> None:
            design = pycqr.survey(source, replicates=weights)
            fit = pycqr.cqr(scale.FORMULA, design, tau=LEVELS, method=method)
            fit.summary(), fit.population_quantiles(), fit.population_statistics()

        found[method, rows] = {
            "none": seconds(partial(answer, None)),
            "80": seconds(partial(answer, factors)),
        }
    table = pd.DataFrame(found).T
    return table.assign(ratio=table["80"] / table["none"])


def paper() -> pd.DataFrame:
    """The default against the published PWDQR, at n = 2,048."""
    found = {}
    for name in pycqr.datasets.designs():
        draw = pycqr.datasets.simulate(name, 2_048)
        recipe: Any = ESTIMATORS["paper_pwdqr"]

        def fit(draw: Any = draw, **options: Any) -> Any:
            return pycqr.cqr(draw.formula, draw.source, target=draw.target, tau=LEVELS, **options)

        published = seconds(lambda: fit(**recipe(draw)))  # noqa: B023
        found[name] = {"default": seconds(fit, 3), "paper": published}
    table = pd.DataFrame(found).T
    table.loc["total"] = table.sum()
    return table.assign(ratio=table["default"] / table["paper"])


def linear() -> pd.DataFrame:
    """One level at 200,000 by 20. benchmarks/r_front.R times `rq`."""
    data = scale.draw(200_000, False, 0)
    found = {}
    for tau in (0.1, 0.5):
        found[tau] = {
            "pycqr": seconds(lambda: pycqr.cqr(scale.FORMULA, data, tau=tau, method="linear"), 5),  # noqa: B023
            "statsmodels": seconds(lambda: QuantReg.from_formula(scale.FORMULA, data).fit(tau)),  # noqa: B023
        }
    table = pd.DataFrame(found).T
    return table.assign(ratio=table["pycqr"] / table["statsmodels"])


def cold() -> pd.DataFrame:
    """From a new process to the first summary."""
    code = (
        "import pycqr; d = pycqr.datasets.load('engel'); "
        "str(pycqr.cqr(d.formula, d.source, target={}, method={!r}).summary())"
    )
    scripts = {"network": code.format("d.target", "net"), "linear": code.format(None, "linear")}
    runs = {
        name: partial(subprocess.run, [sys.executable, "-W", "ignore", "-c", x], check=True)
        for name, x in scripts.items()
    }
    return pd.DataFrame({"seconds": {name: seconds(run, 3) for name, run in runs.items()}})


def main() -> None:
    tables = {
        table.__name__: table for table in (features, growth, replicates, paper, linear, cold)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(tables), default=list(tables))
    warnings.simplefilter("ignore", pycqr.errors.PycqrWarning)
    for name in parser.parse_args().only:
        print(f"{name}\n{tables[name]().round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
