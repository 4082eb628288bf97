"""Print Python's predictions for the source and target files that the R test names."""

import sys
import warnings

import pandas as pd

import pycqr

warnings.simplefilter("ignore", pycqr.ConvergenceWarning)
source, target = (pd.read_csv(path, float_precision="round_trip") for path in sys.argv[1:])
for method in ("net", "paper"):
    fit = pycqr.cqr(
        "y ~ x + np.log(z) + g + C(k) + flag",
        source,
        tau=[0.1, 0.9],
        target=target,
        method=method,
        seed=7,
        control=pycqr.Control(steps=100, ratio_steps=50),
    )
    print(*fit.predict(target).to_numpy().ravel(order="F"), sep="\n")
