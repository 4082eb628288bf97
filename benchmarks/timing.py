"""Seconds for each feature and each interface, with every core open. Run it on a quiet machine.

python -m benchmarks.timing [--only features paper linear cold]
"""

import argparse
import io
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.regression.quantile_regression import QuantReg

import pycqr
from benchmarks import scale
from benchmarks.problems import LEVELS
from pycqr.studies import ESTIMATORS


def seconds(call: Callable[[], Any], repeats: int = 1) -> float:
    """The median over the repeats."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def time_features(rows: int, method: Any) -> dict[str, float]:
    """Each on a fresh copy of the fit, so that none gains from what another has cached."""
    source, target = scale.draw(rows, False, 0), scale.draw(rows, True, 1)
    options: dict[str, Any] = {"tau": LEVELS, "method": method}
    start = time.perf_counter()
    fit = pycqr.cqr(scale.FORMULA, source, target=target, **options)
    found = {"fit": time.perf_counter() - start}
    estimator = pycqr.ShiftQuantileRegressor(**options)
    x, aimed = source[scale.NAMES], target[scale.NAMES]
    found["fit, scikit-learn"] = seconds(lambda: estimator.fit(x, source["y"], X_target=aimed))
    found["predict one row"] = seconds(lambda: fit.predict(target.head(1)), 50)
    with tempfile.TemporaryDirectory() as folder:
        whole, small = Path(folder, "whole"), Path(folder, "small")
        fit.save(whole, include_data=True)
        calls: dict[str, Callable[[pycqr.Result], Any]] = {
            "predict": lambda fit: fit.predict(target),
            "predict_interval": lambda fit: fit.predict_interval(target),
            "confidence_band": lambda fit: fit.confidence_band(target),
            "fit plot": lambda fit: fit.plot("fit").savefig(io.BytesIO()),
            "effects": lambda fit: fit.effects(),
            "summary": lambda fit: str(fit.summary()),
            "population_quantiles": lambda fit: fit.population_quantiles(),
            "compare": lambda fit: fit.compare(quiet=True),
            "process plot": lambda fit: fit.plot("process").savefig(io.BytesIO()),
            "save": lambda fit: fit.save(small, include_data=False),
        }
        for name, call in calls.items():
            fresh = pycqr.load(whole)
            found[name] = seconds(lambda: call(fresh))  # noqa: B023
    return found


def features() -> pd.DataFrame:
    time_features(300, "net")  # imports
    cases = [(method, rows) for method in ("net", "linear") for rows in (2_000, 100_000)]
    return pd.DataFrame({case: time_features(case[1], case[0]) for case in cases})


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
    tables = {table.__name__: table for table in (features, paper, linear, cold)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(tables), default=list(tables))
    warnings.simplefilter("ignore", pycqr.OverlapWarning)
    for name in parser.parse_args().only:
        print(f"{name}\n{tables[name]().round(4).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
