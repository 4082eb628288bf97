"""The source's and the population's distribution functions, with a band around the latter."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pycqr.common.arrays import Floats
from pycqr.design.population import Population
from pycqr.fit.arms import arms
from pycqr.fit.distributions import distribution, own_distribution
from pycqr.fit.keeping import declining
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import largest_t
from pycqr.inference.functionals import shares_below
from pycqr.inference.measured import Measured
from pycqr.inputs.statistic_choice import Asked
from pycqr.questions.correlations import measured_terms
from pycqr.questions.population_statistics import measured

_TAUS = np.r_[0.005, np.linspace(0.01, 0.99, 60), 0.995]


def distribution_curves(fit: Fit, confidence: float) -> pd.DataFrame:
    """`sample`, `x`, `estimate`, `band_low` and `band_high`. A curve is level to the next x.

    The band holds all the points at once. The source has none, and no curve if it is the
    population.
    """
    with declining("distribution functions"):
        source = own_distribution(_without_covariates(fit.source))
    whom = (
        "target" if fit.has_target else "weighted source" if fit.ratio.raw is not None else "source"
    )
    each = {f"{whom}, {x.label}": distribution(fit, x) for x in arms(fit)} or {
        whom: distribution(fit, None)
    }
    every = source, *each.values()
    # The curves take turns at the levels, since each point costs a pass over the rows.
    levels = (np.r_[_TAUS[k :: len(every)], _TAUS[[0, -1]]] for k in range(len(every)))
    points = np.unique(
        np.concatenate([x.values[x.positions(y)[0]] for x, y in zip(every, levels, strict=True)])
    )
    points = np.union1d(points, [x.reach.values[0] for x in every if x.reach])
    asked = Asked(shares_below(tuple(points.tolist())))
    tables = [_banded(fit, asked, x, confidence).assign(sample=name) for name, x in each.items()]
    if "source" not in each:
        own = pd.DataFrame({"estimate": _shares(measured(fit, asked, source))})
        tables.insert(0, own.assign(sample="source"))
    curves = pd.concat([x.assign(x=points) for x in tables], ignore_index=True)
    return curves[["sample", "x", "estimate", "band_low", "band_high"]].dropna(subset="estimate")


def _without_covariates(rows: Population) -> Population:
    """Their own distribution is then Kaplan and Meier's, if any is censored."""
    return replace(rows, design=replace(rows.design, blocks={}, offset=None))


def _banded(fit: Fit, asked: Asked, population: Distribution, confidence: float) -> pd.DataFrame:
    shares = measured(fit, asked, population)
    covariance: Floats = np.sum(
        [x[:, 0].T @ x[:, 0] for x in measured_terms(shares).values()], axis=0
    )
    jointly = max(2 * float(ndtr(largest_t(covariance, np.inf, confidence))) - 1, confidence)
    low, high = shares.limits(jointly, np.ones(len(covariance), dtype=bool), False)[:, 0].clip(0, 1)
    return pd.DataFrame({"estimate": _shares(shares), "band_low": low, "band_high": high})


def _shares(shares: Measured) -> Floats:
    return np.where(shares.is_past, np.nan, shares.values)[0]
