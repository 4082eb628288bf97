"""How sites and a fit's own clusters combine in a variance."""

from collections.abc import Callable
from dataclasses import replace

from pycqr.common.arrays import lie_within
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.fit.state import Fit
from pycqr.inference.estimates import Estimates, Summed
from pycqr.inference.sampling import SamplingDesign


def within_sites(rows: Population) -> SamplingDesign:
    """Clusters that hold whole sites say nothing more once the sites' effects are taken off."""
    return (
        replace(rows.sampling, clusters=None, survey=None)
        if sites_lie_in_clusters(rows)
        else rows.sampling
    )


def sites_lie_in_clusters(rows: Population) -> bool:
    return lie_within(rows.site_codes, rows.sampling.clusters)


def across_sites(fit: Fit, estimate: Callable[[Fit], Estimates]) -> Estimates:
    """Estimates of the shared model, whose errors take the sites for a sample of clusters.

    If the fit's own clusters cross the sites, the two variances add (Davezies, D'Haultfoeuille and
    Guyonvarch, 2021).
    """
    whole = estimate(site_clustered(fit))
    if not _crosses_sites(fit):
        return whole
    return replace(whole, covariance=Summed(whole.covariance, estimate(fit).covariance))


def _crosses_sites(fit: Fit) -> bool:
    source = fit.source
    if not fit.design.sites or source.sampling.clusters is None:
        return False
    return not (
        sites_lie_in_clusters(source) or lie_within(source.sampling.clusters, source.site_codes)
    )


@memoised
def site_clustered(fit: Fit) -> Fit:
    """The fit with `cluster` set to its sites, unless its own clusters hold them."""
    if not fit.design.sites or sites_lie_in_clusters(fit.source):
        return fit
    source = fit.source.sampled(clusters=fit.source.site_codes, survey=None)
    samples = replace(fit.samples, source=replace(fit.samples.source, population=source))
    counts = replace(fit.counts["source"], clusters=source.sampling.cluster_count, survey_df=None)
    return fit.on(samples, counts={**fit.counts, "source": counts})
