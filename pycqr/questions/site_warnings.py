"""Say when sites are too few for short limits, and when a fit seems to have sites unawares."""

from typing import Any

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from pycqr.common.arrays import Ints, thinned
from pycqr.design.sites import Sites
from pycqr.errors import DataWarning, warn
from pycqr.fit.groups import Groups, read_groups
from pycqr.fit.smooth import smooth
from pycqr.fit.state import Fit
from pycqr.inference.sampling import SamplingDesign
from pycqr.inference.site_scores import SiteScores
from pycqr.inputs.site_column import FEWEST_SITES

_FEW_SITES = 8
_FEWEST_ROWS = 10  # in an average group; smaller ones are households or repeated measures
_LEAST_SHARE, _SIGNIFICANCE = 0.01, 0.001
_MOST_TESTED = 20_000


def few_sites(sites: Sites) -> str:
    count, noun = len(sites.labels), sites.noun
    text = (
        f"Only {count} {noun}s show how much {noun}s differ, so limits for a new one are wide. "
        "A few labelled rows from it, through recalibrate(), shorten them."
    )
    return text * (count < _FEW_SITES)


def check_sites(fit: Fit) -> None:
    if sites := fit.design.sites:
        if (why := few_sites(sites)) and (fit.population.site_codes < 0).any():
            warn(why, DataWarning)
    elif fit.counts["source"].clusters and (clusters := fit.source.sampling.clusters) is not None:
        warn_of_differences(fit, clusters, "`cluster`")


def warn_of_differences(fit: Fit, codes: Ints, name: str) -> None:
    """By the analysis of variance of the residuals' normal scores. `codes` are -1 for no group."""
    known = np.flatnonzero(codes >= 0)
    count = len(np.unique(codes[known]))
    if fit.design.sites or not FEWEST_SITES <= count <= len(known) / _FEWEST_ROWS:
        return
    known = known[thinned(len(known), _MOST_TESTED)]
    rows, middle = fit.source[known], min(fit.taus, key=lambda tau: abs(tau - 0.5))
    residuals = rows.response.completed - smooth(fit).model.quantiles(rows, (middle,))[:, 0]
    scores = ndtri(rankdata(residuals) / (len(rows) + 1))
    grouped = SiteScores(scores, codes[known] * 1.0, SamplingDesign.simple(len(rows)))
    share, p_value = grouped.analysis_of_variance()
    if share > _LEAST_SHARE and p_value < _SIGNIFICANCE:
        warn(
            f"The groups of {name} differ beyond the covariates, by {share:.0%} of the residual "
            "variance. If they are sites or periods, give their column as `site` or `period`: "
            "without that, limits for any one of them, or for a new one, are too short.",
            DataWarning,
        )


def read_population_groups(fit: Fit, by: Any) -> Groups:
    groups = read_groups(fit, by)
    if groups.is_outside:
        warn_of_differences(fit, groups.of_source, "`by`")
    return groups
