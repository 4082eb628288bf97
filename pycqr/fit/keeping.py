"""The answers that a fit carries in its file, because they cannot be computed without the rows."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.inference.checking import Shares
from pycqr.inference.conformal import Calibration
from pycqr.inference.estimates import Estimates
from pycqr.inference.jackknife import Typical
from pycqr.inference.regional import Stretch
from pycqr.shift.classifier import RatioModel
from pycqr.shift.ranges import Cloud


@dataclass(frozen=True, eq=False)
class RatioLimit:
    """The source has no rows where the ratio is over this. It shows holes of any shape."""

    model: RatioModel
    log_limit: float
    causes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Support:
    """Where a source, or one of its arms, has rows."""

    ranges: dict[str, Floats]  # of each number: edges, in pairs
    cloud: Cloud | None
    ratio_limit: RatioLimit | None = None  # kept only if some of the target is over it
    absent_levels: dict[str, tuple[int, ...]] = field(default_factory=dict)  # their codes


@dataclass(frozen=True, eq=False)
class Diagnostics:
    ess: float
    auc: float
    truncated: float
    balance: pd.DataFrame
    unsupported: int  # target rows
    causes: dict[str, int]  # each variable at fault, and in how many of them


@dataclass(frozen=True, eq=False)
class ArmDiagnostics:
    overlap: pd.DataFrame  # a row for each arm
    balance: pd.DataFrame  # and for each variable in it


@dataclass(frozen=True, eq=False)
class Comparison:
    table: pd.DataFrame
    verdict: str


@dataclass(frozen=True, eq=False)
class StoredEstimates:
    estimand: str  # such as "effects" or "coefficients"
    errors: str
    estimates: Estimates


@dataclass(frozen=True, eq=False)
class Precision:
    typical: Typical | None  # of a network's curves, in the fit's population
    thin_levels: dict[str, tuple[int, ...]]
    is_whole: bool = False  # the responses are whole numbers, and many are tied


@dataclass(frozen=True, eq=False)
class Stored:
    """Empty in a fit that was never saved. Where it has an answer, that answer stands."""

    support: Support | None = None
    arm_supports: dict[float, Support] = field(default_factory=dict)  # by value, or level's code
    calibration: Calibration | None = None
    stretch: Stretch | None = None  # goes with the calibration
    precision: Precision | None = None
    shares: Shares | None = None
    diagnostics: Diagnostics | None = None
    performance: pd.DataFrame | None = None
    estimates: tuple[StoredEstimates, ...] = ()
    population: pd.DataFrame | None = None  # a row for each tau, arm and `confidence`
    arms: ArmDiagnostics | None = None
    comparisons: dict[str, Comparison] = field(default_factory=dict)  # by baseline
    # For each row, as files of earlier formats answer them. They are never written.
    weights: pd.Series | None = None
    unsupported: pd.Series | None = None

    def find_estimates(self, estimand: str, taus: Taus, errors: str) -> Estimates | None:
        found = [
            x.estimates
            for x in self.estimates
            if (x.estimand, x.errors) == (estimand, errors) and set(taus) <= set(x.estimates.taus)
        ]
        return min(found, key=lambda x: len(x.taus)).select(taus) if found else None

    def find_population(self, taus: Taus, confidence: float, band: bool) -> pd.DataFrame | None:
        if self.population is None:
            return None
        table = self.population[self.population["confidence"] == confidence]
        if band:  # it holds the levels that it was made for
            table = table.dropna(subset="band_low")
        if set(taus) - set(table["tau"]) or (band and set(table["tau"]) - set(taus)):
            return None
        table = table[table["tau"].isin(taus)].drop_duplicates(["arm", "tau"])
        table = table.iloc[np.lexsort((table["tau"], pd.factorize(table["arm"])[0]))]
        unwanted = [
            "confidence",
            *["arm"] * (not self.arms),
            *["band_low", "band_high"] * (not band),
        ]
        return table.drop(columns=unwanted).reset_index(drop=True)
