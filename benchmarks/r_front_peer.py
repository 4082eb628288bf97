"""The Python side of r_front.R: the same fit and prediction, on frames that are already pandas."""

import time
from typing import Any

import numpy as np
import pandas as pd

import pycqr


def as_frame(columns: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame({name: np.array(values) for name, values in columns.items()})


def run(formula: str, source: pd.DataFrame, target: pd.DataFrame, **options: Any) -> dict[str, Any]:
    wall, cpu = time.perf_counter(), time.process_time()
    aim = {"target": target} if options["method"] == "net" else {}
    quantiles = pycqr.cqr(formula, source, seed=0, **aim, **options).predict(target)
    return {
        "wall": time.perf_counter() - wall,
        "cpu": time.process_time() - cpu,
        "quantiles": quantiles.to_numpy(),
    }
