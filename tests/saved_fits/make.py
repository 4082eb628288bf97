"""Write the fits of the current format version that every later release must open.

Run `python -m tests.saved_fits.make` once for each new version. Released files never change.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import pycqr
from pycqr.saving import VERSION
from tests.samples import LEVELS, draw, put

FOLDER = Path(__file__).parent
NEW_ROWS = pd.DataFrame(
    {"x": [-1, 0.2, np.nan], "z": [3, 15, 28], "g": ["a", "b", "c"], "b": [True, False, True]}
)


def answers(fit, has_data):
    found = {
        "predict": fit.predict(NEW_ROWS),
        "predict_interval": fit.predict_interval(NEW_ROWS, 0.6),
        "cdf": fit.cdf(NEW_ROWS, 2),
        "density_ratio": fit.density_ratio(NEW_ROWS),
        "params": fit.params,
        "bse": fit.bse,
        "population_quantiles": fit.population_quantiles(),
        "held_out": fit.summary().performance,
        "ess": fit.shift.ess,
    }
    if has_data:
        found["resid"] = fit.resid[:3]
    return {name: np.ravel(values).tolist() for name, values in found.items()}


def main():
    source = put(draw(120), "x", range(6), np.nan).rename(index="row {}".format)
    target = draw(80, seed=1, shift=0.8)
    control = pycqr.Control(width=6, members=2, steps=150, ratio_width=4)
    expected = {}
    for method in ("net", "linear"):
        options = {"tau": LEVELS, "target": target, "method": method, "missing": "keep"}
        fit = pycqr.cqr("y ~ scale(x) + bs(z, df=3) + g + b", source, control=control, **options)
        for has_data in (False, True):
            name = f"v{VERSION}_{method}{'_with_data' if has_data else ''}.pycqr"
            fit.save(FOLDER / name, include_data=has_data)
            expected[name] = answers(fit, has_data)
    (FOLDER / f"v{VERSION}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
