"""The gap between two groups' quantiles, split into composition and structure.

The fit's source is the reference group and its target is the other group, so its population
quantiles are the counterfactual ones of Chernozhukov, Fernández-Val and Melly (2013).
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from pycqr.common.memo import memoised
from pycqr.errors import InputError
from pycqr.fit.distributions import distribution, own_distribution
from pycqr.fit.keeping import KeptTables, KeptWithRows, declining
from pycqr.fit.state import Fit
from pycqr.fit.two_samples import UNITS_FORM, Units, compared_rows
from pycqr.inference.differences import differences
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import Estimates
from pycqr.inference.measured import Measured
from pycqr.inference.quantile_errors import Errors, Quantiles
from pycqr.inputs.statistic_choice import Asked
from pycqr.inputs.two_groups import TwoGroups
from pycqr.models.learner import MOST_HELD_OUT
from pycqr.questions.contributions import contributions, structure_contributions
from pycqr.questions.long_tables import as_table, banded, with_reach_notes
from pycqr.questions.population_statistics import (
    STORED_FORM,
    at_kept_confidences,
    from_file,
    long_table,
    measured,
    standard_choice,
)
from pycqr.response.latent_scale import UNBOUNDED

# Of the reference's, the counterfactual and the other group's quantiles.
SIGNS = {
    "total": np.array([-1, 0, 1]),
    "composition": np.array([-1, 1, 0]),
    "structure": np.array([0, -1, 1]),
}


@dataclass(frozen=True, eq=False)
class Gap:
    """A decomposition. Only statistics of the user's own choice need its rows once it is made."""

    fit: Fit  # of the reference group, for the other group's covariates
    group: str  # the column that tells the two apart
    parts: Estimates
    quantiles: Estimates  # the reference group's, the counterfactual ones, and the other group's
    contributions: Estimates
    structure: Estimates | None = None  # each variable's part of it; files before 0.3.0 have none

    # Each field's name among a file's estimates.
    KEPT: ClassVar = {
        "decomposition": "parts",
        "group quantiles": "quantiles",
        "contributions": "contributions",
        "structure contributions": "structure",
    }

    @property
    def labels(self) -> tuple[str, str]:
        return self.quantiles.terms[0], self.quantiles.terms[-1]

    def parts_table(self, confidence: float) -> pd.DataFrame:
        return banded(self.parts, confidence).rename(columns={"term": "part"})

    def quantiles_table(self, confidence: float) -> pd.DataFrame:
        rows = banded(self.quantiles, confidence)
        return rows.rename(columns={"term": "group"}).drop(columns="p_value")

    def contributions_table(self, confidence: float, part: str = "composition") -> pd.DataFrame:
        """A share of a part that is within two errors of zero would mean nothing."""
        estimates = self.structure if part == "structure" else self.contributions
        if estimates is None:
            raise InputError("The file has no contributions to the structure. Decompose again.")
        whole, errors = (
            x[self.parts.terms.index(part)] for x in (self.parts.values, self.parts.errors)
        )
        shares = estimates.values / np.where(np.abs(whole) > 2 * errors, whole, np.nan)
        rows = as_table(estimates, confidence).rename(columns={"term": "variable"})
        return rows.assign(share=shares.ravel(), note=rows.pop("note"))

    def statistics_table(self, asked: Asked, confidence: float) -> pd.DataFrame:
        rows = from_file(_STATISTICS.stored(self.fit), asked, confidence)
        if rows is None:
            with declining(_STATISTICS.name):
                rows = long_table(
                    self.fit, asked, measured_parts(self.fit, asked), confidence, True
                )
        return with_reach_notes(self.fit, rows.rename(columns={"term": "part"}))


def decomposed(fit: Fit, groups: TwoGroups, units: Units) -> Gap:
    """Composition is Q_c - Q_0 and structure Q_1 - Q_c, where Q_c are the counterfactual quantiles.

    The fit's target has its responses.
    """
    fit = replace(fit, stored={_UNITS.name: units})
    parts, names = joint_quantiles(fit), (groups.labels[0], "(counterfactual)", groups.labels[1])
    gaps = differences(SIGNS, parts, 0, UNBOUNDED)
    curves = differences(dict(zip(names, np.eye(3), strict=True)), parts, 0, UNBOUNDED)
    sides = list(zip(_distributions(fit), parts, strict=True))
    by_variable = (f(fit, sides, units, gaps) for f in (contributions, structure_contributions))
    return Gap(fit, groups.name, gaps, curves, *by_variable)


def joint_quantiles(fit: Fit) -> list[Quantiles]:
    parts = [x.quantiles(np.array(fit.taus)) for x in _distributions(fit)]
    parts[2] = replace(parts[2], terms={"target": parts[2].terms["source"]})
    return [replace(x, terms={"both": _UNITS(fit).joined(x.terms)}) for x in parts]


def measured_parts(fit: Fit, asked: Asked) -> dict[str, Measured]:
    def joint(part: Measured, own: str) -> Measured:
        """An observed distribution calls its one sample the source."""
        terms, sums, dfs = (
            {own if name == "source" else name: x for name, x in each.items()}
            for each in (part.errors.terms, part.errors.sums, part.errors.dfs)
        )
        df = np.minimum.reduce(list(dfs.values()))
        errors = Errors(
            {"source": _UNITS(fit).joined(terms)}, sums, part.errors.missed, {"source": df}
        )
        return replace(part, errors=errors)

    each = zip(_distributions(fit), ("source", "source", "target"), strict=True)
    parts = [joint(measured(fit, asked, x), own) for x, own in each]
    return {name: Measured.combined(signs, parts) for name, signs in SIGNS.items()}


@memoised
def _distributions(fit: Fit) -> list[Distribution]:
    """The reference group's, the counterfactual one and the other group's."""
    kept = fit.training.held_rows, fit.population.kept_by_thinning(MOST_HELD_OUT)
    reference, other = (
        replace(own_distribution(x), origins=((role, rows),) * 2)
        for x, role, rows in zip(compared_rows(fit), ("source", "target"), kept, strict=True)
    )
    return [reference, distribution(fit, None), other]


def _statistics_to_keep(fit: Fit) -> pd.DataFrame | None:
    if _UNITS.stored(fit) is None:
        return None
    return at_kept_confidences(fit, measured_parts(fit, standard_choice(fit)), True)


_UNITS: KeptWithRows[Units] = KeptWithRows("units", UNITS_FORM)
_STATISTICS: KeptTables[pd.DataFrame | None] = KeptTables(
    "parts of statistics", STORED_FORM, _statistics_to_keep
)
