"""What each site's rows say of it, from the normal scores of their responses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import digamma, fdtrc, polygamma

from pycqr.common.arrays import Flags, Floats, Ints, robust_spread
from pycqr.inference.pooling import Readings
from pycqr.inference.sampling import SamplingDesign

# In standard deviations within a site. Beyond them a score counts as no farther.
_FARTHEST_FOR_SHIFT, _FARTHEST_FOR_SHAPE = 2.5, 3.5
_FEWEST_FOR_SKEW = 10  # effective rows
_LEAST_INDEX_VARIANCE = 1e-3  # within a site, for it to show a slope
_NARROWEST = 0.05  # of the usual spread, for a site whose responses are all alike


@dataclass(frozen=True)
class Noise:
    """How scores vary within sites. The source tells it, and it serves for later rows too."""

    spread: float
    variance: float  # of a clipped score
    kurtosis: float  # the variance of a square, over the normal one
    skewness: float  # the same for the third Hermite polynomial
    correlation: float  # between the rows of one cluster


@dataclass(frozen=True, eq=False)
class SiteScores:
    scores: Floats
    row_places: Floats
    sampling: SamplingDesign

    @cached_property
    def places(self) -> Floats:
        return np.unique(self.row_places)

    @cached_property
    def codes(self) -> Ints:
        return np.searchsorted(self.places, self.row_places)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.codes)

    @cached_property
    def shares(self) -> Floats:
        """Of each row, in its site."""
        weights = self.sampling.weights
        return weights / np.bincount(self.codes, weights)[self.codes]

    @cached_property
    def cells(self) -> Ints:
        """Each row's cluster within its site, or else the row itself."""
        if (clusters := self.sampling.clusters) is not None:
            cells = pd.factorize(clusters.astype(np.int64) * len(self.places) + self.codes)[0]
            if cells.max() >= len(self.places):  # or else the clusters are the sites
                return cells
        return np.arange(len(self.codes))

    def means(self, values: Floats) -> Floats:
        return np.bincount(self.codes, self.shares * values)

    def sizes(self, correlation: float = 0.0) -> Floats:
        """The effective rows of each site."""
        apart, together = self.means(self.shares), self.means(self.of_cells(1.0))
        return 1 / (apart + correlation * (together - apart))

    def of_cells(self, values: Floats | float) -> Floats:
        """At each row, the part of its site's mean that comes from its cell."""
        return np.bincount(self.cells, self.shares * values)[self.cells]

    def deviations(self, values: Floats) -> Floats:
        """From the site's mean, with their variance restored. They are NaN in a site of one row."""
        left = 1 - 2 * self.shares + self.means(self.shares)[self.codes]
        gaps = values - self.means(values)[self.codes]
        return gaps / np.sqrt(np.where(left > 1e-9, left, np.nan))

    def clipped(self, spread: float, farthest: float = _FARTHEST_FOR_SHIFT) -> Floats:
        medians = pd.Series(self.scores).groupby(self.codes).median().to_numpy()
        centres = (medians * self.counts / (self.counts + 1))[self.codes]
        return centres + (self.scores - centres).clip(-farthest * spread, farthest * spread)

    def noise(self) -> Noise:
        gaps = self.deviations(self.scores)
        spread = robust_spread(gaps[~np.isnan(gaps)])
        gaps = self.deviations(self.clipped(spread))
        variance = max(float(np.nanmean(gaps**2)), 1e-12)
        wide = np.nan_to_num(self.deviations(self.clipped(spread, _FARTHEST_FOR_SHAPE)))
        standard = self._standard(spread)[self.sizes()[self.codes] >= _FEWEST_FOR_SKEW]
        if not len(standard):
            standard = wide[self.counts[self.codes] > 1] / spread
        gaps = np.nan_to_num(gaps)
        pairs = (np.bincount(self.cells) ** 2).sum() - len(gaps)
        products = np.square(np.bincount(self.cells, gaps)).sum() - gaps @ gaps
        return Noise(
            spread,
            variance,
            max(float(np.var(standard**2) / (2 * np.mean(standard**2) ** 2 + 1e-12)), 0.5),
            max(float(np.var(standard**3 - 3 * standard) / 6), 0.5),
            float(np.clip(products / max(pairs, 1) / variance, 0, 1)),
        )

    def shifts(self, noise: Noise, log_scales: Floats) -> Readings:
        """The mean score. `log_scales` are the sites' own, as far as they are known."""
        variances = noise.variance * np.exp(2 * log_scales) / self.sizes(noise.correlation)
        return self._readings(self.means(self.clipped(noise.spread)), variances, True)

    def log_scales(self, noise: Noise) -> Readings:
        """The log of the standard deviation, less the bias that it has in normal samples."""
        sizes = self.sizes(noise.correlation**2)
        half = np.maximum(sizes - 1, 1e-3) / 2 / noise.kurtosis
        logs = np.log(self.spreads(noise.spread) / noise.spread)
        logs -= (digamma(half) - np.log(half)) / 2
        return self._readings(logs, polygamma(1, half) / 4, sizes > 1.5)

    def skews(self, noise: Noise) -> Readings:
        """A third of the skewness."""
        sizes = self.sizes(noise.correlation**3)
        skews = self.means(self._standard(noise.spread) ** 3) / 3
        return self._readings(skews, 2 / 3 * noise.skewness / sizes, sizes >= _FEWEST_FOR_SKEW)

    def slopes(self, noise: Noise, index: Floats) -> Readings:
        """Of the scores on an index, within each site."""
        centred = index - self.means(index)[self.codes]
        spreads = self.means(centred**2)
        is_known = spreads > _LEAST_INDEX_VARIANCE
        spreads = np.where(is_known, spreads, 1)
        slopes = self.means(centred * self.clipped(noise.spread, _FARTHEST_FOR_SHAPE)) / spreads
        apart = self.means(self.shares * centred**2)
        together = self.means(self.of_cells(centred) * centred)
        variances = apart + noise.correlation * (together - apart)
        return self._readings(slopes, noise.spread**2 * variances / spreads**2, is_known)

    def less(self, values: Floats) -> "SiteScores":
        return SiteScores(self.scores - values, self.row_places, self.sampling)

    def analysis_of_variance(self) -> tuple[float, float]:
        """The share of the variance that lies between sites, and the p-value for none."""
        scores, rows, count = self.scores, len(self.scores), len(self.places)
        means = np.bincount(self.codes, scores) / self.counts
        within = np.square(scores - means[self.codes]).sum() / max(rows - count, 1) + 1e-300
        between = self.counts @ np.square(means - scores.mean()) / (count - 1)
        size = (rows - self.counts @ self.counts / rows) / (count - 1)
        variance = max(between - within, 0) / size
        chance = fdtrc(count - 1, max(rows - count, 1), between / within)
        return float(variance / (variance + within)), float(chance)

    def spreads(self, usual: float) -> Floats:
        gaps = np.nan_to_num(self.deviations(self.clipped(usual, _FARTHEST_FOR_SHAPE)))
        return np.maximum(np.sqrt(self.means(gaps**2)), _NARROWEST * usual)

    def _standard(self, usual: float) -> Floats:
        gaps = np.nan_to_num(self.deviations(self.clipped(usual, _FARTHEST_FOR_SHAPE)))
        standard = gaps / self.spreads(usual)[self.codes]
        return standard.clip(-_FARTHEST_FOR_SHAPE, _FARTHEST_FOR_SHAPE)

    def _readings(self, values: Floats, variances: Floats, is_known: Flags | bool) -> Readings:
        readings = Readings(self.places, values, variances, np.ones((len(values), 1)))
        return readings[np.broadcast_to(is_known, len(values))]
