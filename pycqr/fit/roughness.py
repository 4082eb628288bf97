"""How lumpy a site's distribution is, beyond what its effects describe.

A real site has heaps, households and storms of its own. Its distribution function then errs as a
sample's does, with the variance F (1 - F) times a roughness, which is one over that sample's size.
"""

import numpy as np

from pycqr.common.arrays import summing, thinned
from pycqr.common.memo import memoised
from pycqr.fit.site_fit import site_model
from pycqr.fit.site_readings import held_out_scores
from pycqr.fit.state import Fit
from pycqr.inference.site_effects import clarity

_BINS, _MOST_ROWS = 25, 30_000
_LEAST_VARIANCE = 0.5  # of a cell's count
_FITTED = 2  # degrees of freedom that a site's total and its effects take
# The least roughness where shifts clearly differ, since few rows cannot show it; and the most,
# since narrow heaps show in the bins far more than in a quantile. Chosen on the audit.
_OF_SITES, _OF_PERIODS = (0.02, 0.02), (0.002, 0.008)
_BROAD_OVER_FINE = 8.0  # the most that roughness is believed to exceed what the bins show


@memoised
def roughness(fit: Fit) -> float:
    """From Pearson's dispersion of the sites' counts in bins of the response, less two errors."""
    model, (rows, share, scores, _) = site_model(fit), held_out_scores(fit)
    kept = thinned(len(rows), _MOST_ROWS)
    y, curves, codes = rows.response.completed[kept], model.held_out()[kept], scores.codes[kept]
    distinct = np.unique(y)
    ends = np.unique(np.searchsorted(distinct, np.quantile(y, np.arange(1, _BINS) / _BINS)))
    cuts = (distinct[ends] + distinct[np.minimum(ends + 1, len(distinct) - 1)]) / 2
    below = np.column_stack([curves.cdf(np.full(len(y), cut)) for cut in cuts])
    chances = np.diff(below, prepend=0, append=1)
    by_site = summing(codes)
    seen, expected = by_site @ np.eye(len(cuts) + 1)[np.searchsorted(cuts, y)], by_site @ chances
    # What all sites have in common, the correction of the estimate removes.
    factors = seen.sum(axis=0) / np.maximum(expected.sum(axis=0), 1e-9)
    variances = by_site @ (chances * (1 - chances)) * factors
    is_used = variances > _LEAST_VARIANCE
    statistic = (np.square(seen - expected * factors)[is_used] / variances[is_used]).sum()
    df = is_used.sum() - is_used.any(axis=0).sum() - _FITTED * is_used.any(axis=1).sum()
    assert fit.design.sites is not None
    least, most = _OF_PERIODS if fit.design.sites.is_ordered else _OF_SITES
    least *= clarity(share)
    if df <= 0:
        return least
    clustering = np.mean(scores.sizes() / scores.sizes(model.effects.noise.correlation))
    size = np.average(by_site.sum(axis=1), weights=is_used.sum(axis=1))
    estimate, margin = (statistic / df - clustering) / size, 2 * clustering * np.sqrt(2 / df) / size
    least = min(least, _BROAD_OVER_FINE * (max(estimate, 0) + margin))
    return float(np.clip(estimate - margin, least, most))
