"""Designs whose population quantiles are known, for `benchmarks.populations`."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import pycqr

SITES = ["east", "north", "south", "west"]
TRUTH_ROWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Design:
    """Two numbers and a factor. The target is an exponential tilt of the source in all three.

    Treatment, and a target row's site, depend on the covariates.
    """

    formula: str
    options: dict = field(default_factory=dict)
    is_skewed: bool = False
    is_clustered: bool = False  # in tens, which share `x2`, the arm and part of the noise
    is_weighted: bool = False  # rows with a large `x2` are oversampled
    is_wavy: bool = False  # the target and the treatment follow `x1` in waves, and are no tilt

    def covariates(self, rng, rows, shifted):
        size = 10 if self.is_clustered else 1

        def shared(values):
            return values[: rows // size].repeat(size)

        frame = pd.DataFrame(
            {
                "x1": rng.normal(0.5 * shifted, 1, rows),
                "x2": shared(rng.normal(0.3 * shifted + 0.4 * self.is_weighted, 1, rows)),
                "g": rng.choice(list("abc"), rows, p=self.shares(shifted)),
                "unit": np.arange(rows) // size + rows * shifted,
            }
        )
        if self.is_wavy and shifted:
            frame["x1"] = 0.4 + rng.choice([-0.7, 0.7], rows) + rng.normal(0, 0.35, rows)
        frame["w"] = np.exp(-0.4 * self.is_weighted * frame.x2)
        own = 0 if self.is_clustered else 0.5 * frame.x1 + 0.3 * np.tanh(frame.x1 * frame.x2)
        own += self.is_wavy * np.sin(3 * frame.x1)
        frame["arm"] = (shared(rng.random(rows)) < expit(own - 0.5 * frame.x2)).astype(int)
        frame["site"] = pd.cut(
            frame.x1 + 2 * rng.normal(size=rows), [-np.inf, -1, 0.5, 2, np.inf], labels=SITES
        )
        noise = rng.normal(size=rows)
        frame["noise"] = 0.5 * shared(rng.normal(size=rows)) + 0.75**0.5 * noise
        return frame

    @staticmethod
    def shares(shifted):
        return [0.3, 0.3, 0.4] if shifted else [0.5, 0.3, 0.2]

    def response(self, rows, arm):
        centre = (
            rows.x1 + 0.5 * rows.x2 + 0.3 * rows.x1**2 + (rows.g == "c") + 0.4 * rows.x1 * rows.x2
        )
        y = centre + arm * (1 + 0.5 * rows.x1) + (0.8 + 0.3 * arm) * rows.noise
        return np.exp(y / 3) if self.is_skewed else y

    def draw(self, rng, rows, shifted, arm):
        """`arm` is 0 or 1 for every row, or `None` for each row's own."""
        frame = self.covariates(rng, rows, shifted)
        return frame.assign(y=self.response(frame, frame.arm if arm is None else arm))

    @cache  # noqa: B019
    def truth(self, taus):
        rng = np.random.default_rng(0)
        source, target = (self.covariates(rng, TRUTH_ROWS, shifted) for shifted in (0, 1))

        def quantiles(rows, arm):
            y = self.response(rows, arm)
            return np.quantile(y, taus, weights=rows.w, method="inverted_cdf")

        return {
            "source": [quantiles(source, arm) for arm in (0, 1)],
            "target": [quantiles(target, arm) for arm in (0, 1)],
            "sites": np.concatenate([quantiles(target[target.site == x], 0) for x in SITES]),
        }


_RIGHT = "y ~ x1 * x2 + I(x1**2) + g"
DESIGNS = {
    "network": Design("y ~ x1 + x2 + g"),
    "clustered": Design(_RIGHT, {"method": "linear", "cluster": "unit"}, is_clustered=True),
    # A line, where the truth is the exponential of a quadratic.
    "wrong outcome": Design(
        "y ~ x1 + x2 + g",
        {"method": "linear", "survey_weights": "w"},
        is_skewed=True,
        is_weighted=True,
    ),
    # The ratio network is left untrained, and no tilt of means and variances makes waves.
    "wrong ratio": Design(
        _RIGHT, {"method": "linear", "control": pycqr.Control(ratio_steps=1)}, is_wavy=True
    ),
}
