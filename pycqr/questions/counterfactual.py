"""The gap between two groups' quantiles, split into composition and structure.

The fit's source is the reference group and its target is the other group, so its population
quantiles are the counterfactual ones of Chernozhukov, Fernández-Val and Melly (2013).
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from pycqr.common.arrays import Ints
from pycqr.fit.distributions import distribution
from pycqr.fit.state import Fit
from pycqr.inference.differences import differences
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import Estimates
from pycqr.inputs.two_groups import TwoGroups
from pycqr.models.learner import MOST_HELD_OUT
from pycqr.questions.contributions import Units, contributions
from pycqr.questions.long_tables import as_table, banded
from pycqr.response.latent_scale import UNBOUNDED
from pycqr.response.observed import Response

# Of the reference's, the counterfactual and the other group's quantiles.
_SIGNS = {"total": (-1, 0, 1), "composition": (-1, 1, 0), "structure": (0, -1, 1)}


@dataclass(frozen=True, eq=False)
class Gap:
    """A decomposition. It needs no rows once it is made, so a file keeps all of it."""

    fit: Fit  # of the reference group, for the other group's covariates
    group: str  # the column that tells the two apart
    parts: Estimates
    quantiles: Estimates  # the reference group's, the counterfactual ones, and the other group's
    contributions: Estimates

    # Each field's name among a file's estimates.
    KEPT: ClassVar = {
        "decomposition": "parts",
        "group quantiles": "quantiles",
        "contributions": "contributions",
    }

    @property
    def labels(self) -> tuple[str, str]:
        return self.quantiles.terms[0], self.quantiles.terms[-1]

    def parts_table(self, confidence: float) -> pd.DataFrame:
        return banded(self.parts, confidence).rename(columns={"term": "part"})

    def quantiles_table(self, confidence: float) -> pd.DataFrame:
        rows = banded(self.quantiles, confidence)
        return rows.rename(columns={"term": "group"}).drop(columns="p_value")

    def contributions_table(self, confidence: float) -> pd.DataFrame:
        """A share of a composition that is within two errors of zero would mean nothing."""
        whole, errors = self.parts.values[1], self.parts.errors[1]
        shares = self.contributions.values / np.where(np.abs(whole) > 2 * errors, whole, np.nan)
        rows = as_table(self.contributions, confidence).rename(columns={"term": "variable"})
        return rows.assign(share=shares.ravel(), note=rows.pop("note"))


def decomposed(fit: Fit, y: Response, groups: TwoGroups, clusters: tuple[Ints, Ints] | None) -> Gap:
    """Composition is Q_c - Q_0 and structure Q_1 - Q_c, where Q_c are the counterfactual quantiles.

    `y` is the target's responses, and `clusters` numbers both groups' rows' clusters together.
    """
    kept = fit.population.kept_by_thinning(MOST_HELD_OUT)
    reference, other = fit.source[fit.training.held_rows], fit.population.thinned(MOST_HELD_OUT)
    if clusters:
        units = Units(pd.unique(clusters[0][fit.training.held_rows]), pd.unique(clusters[1][kept]))
    else:
        count = reference.sampling.cluster_count or len(reference)
        units = Units(np.arange(count), count + np.arange(len(other)))
    tau = np.array(fit.taus)
    seen = Distribution.observed(y[kept], other.sampling).quantiles(tau)
    parts = [
        Distribution.observed(reference.response, reference.sampling).quantiles(tau),
        distribution(fit, None).quantiles(tau),
        replace(seen, terms={"target": seen.terms["source"]}),
    ]
    parts = [replace(x, terms={"both": units.joined(x.terms)}) for x in parts]
    names = groups.labels[0], "(counterfactual)", groups.labels[1]
    gaps = differences({name: np.array(x) for name, x in _SIGNS.items()}, parts, 0, UNBOUNDED)
    curves = differences(dict(zip(names, np.eye(3), strict=True)), parts, 0, UNBOUNDED)
    return Gap(
        fit, groups.name, gaps, curves, contributions(fit, reference, other, parts, units, gaps)
    )
