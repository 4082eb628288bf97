"""Each site's or period's own distribution, as a move along the curves that all of them share.

    q_s(z | x) = q(a_s + d_s u(x) + exp(b_s) skewed(h(z), c_s) | x)

z is a normal score and h the quantile function of the scores within a site. The index u is the
shared median, standardised and measured from the site's mean of it. The shift a, the log scale b,
the skew c and the slope d are each shrunk by `inference.pooling`. The last two are seldom large,
but limits that took them for zero would be too short.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import exprel, ndtri

from pycqr.common.arrays import Floats, Ints, weighted_quantile
from pycqr.inference.pooling import Pooling, Readings
from pycqr.inference.site_scores import Noise, SiteScores
from pycqr.inference.tails import rows_in_tail
from pycqr.response.curves import GRID, Curves
from pycqr.response.latent_scale import IDENTITY

# Large standard deviations between sites: of the log scale, of the skew, and in spreads of a slope
# or an arm's effect. They set the priors.
_USUAL_LOG_SCALE, _USUAL_SKEW, _USUAL_SLOPE = 0.25, 0.08, 0.25
_CLEAR_SHARE = 0.08  # of the variance between sites, at which they half clearly differ
_LEAST_EXPECTED = 0.1  # of the usual sizes, where the shifts do not differ
_FARTHEST_INDEX = 3.0
_ROWS_BEYOND_KNOT = 5
_MOST_SKEW = 0.4
_FEWEST_COMPARED = 4  # sites with both arms, to tell how their difference varies
_OUTER = np.array([[-1.645, 0, 1.645]])  # scores that every model has a knot near


@dataclass(frozen=True)
class Index:
    """The shared model's median, standardised."""

    centre: float
    spread: float

    @classmethod
    def learn(cls, curves: Curves) -> "Index":
        """Never in units far below the noise, where it would show only a model's errors."""
        centre, noise = float(np.median(curves.medians)), np.ptp(curves.latent_at(_OUTER), axis=1)
        return cls(centre, max(float(curves.medians.std()), 0.1 * float(noise.mean()), 1e-300))

    def of(self, curves: Curves) -> Floats:
        index = (curves.medians - self.centre) / self.spread
        return np.nan_to_num(index).clip(-_FARTHEST_INDEX, _FARTHEST_INDEX)


@dataclass(frozen=True, eq=False)
class SiteEffects:
    poolings: tuple[Pooling, ...]  # of the shift, the log scale, the skew and the slope
    centres: Floats  # what is taken off each, since the shared curves or h have it already
    noise: Noise
    index: Index
    straightening: float  # see `straightened`
    knots: Floats  # of h
    within: Floats
    arm_shifts: Floats  # of each treatment arm
    arm_variances: Floats  # of each arm's shift between sites, against the first arm's
    pivots: dict[float, float]  # by place: the mean index
    # By place: what a model that was trained on the site's rows has learned already, of its shift
    # and of its log scale.
    absorbed: tuple[dict[float, float], ...] = ()

    @classmethod
    def learn(
        cls,
        rows: SiteScores,
        curves: Curves,
        straightening: float,
        is_ordered: bool,
        arms: Ints | None,
    ) -> "SiteEffects":
        """`rows` has the scores of held-out rows on their `curves`, once those are straightened."""
        noise, weights = rows.noise(), np.bincount(rows.codes, rows.sampling.weights)
        overall, index = float(np.std(rows.clipped(noise.spread))) or 1.0, Index.learn(curves)
        indices, expected = index.of(curves), max(clarity(straightening) ** 0.5, _LEAST_EXPECTED)
        pivots = rows.means(indices)
        centred = indices - pivots[rows.codes]
        slope = _pooled(
            rows.slopes(noise, indices), expected * _USUAL_SLOPE * noise.spread, is_ordered
        )
        slopes = slope.at(rows.places)[0]
        # A slope that all sites share mends the model as far as their differences misled it.
        mending = straightening * min(centred.var() / (indices.var() + 1e-12), 1)
        slope_centre = (1 - mending) * np.average(slopes, weights=weights)
        rows = rows.less((slopes - slope_centre)[rows.codes] * centred)

        noise = rows.noise()
        log_scale = _pooled(rows.log_scales(noise), expected * _USUAL_LOG_SCALE, is_ordered)
        skew = _pooled(rows.skews(noise), expected * _USUAL_SKEW, is_ordered)
        logs, skews = (x.at(rows.places)[0] for x in (log_scale, skew))
        centres = np.r_[0, np.average([logs, skews], axis=1, weights=weights), slope_centre]
        logs = logs - centres[1]
        shift, arm_shifts = _shifts(
            rows, rows.shifts(noise, logs), noise, overall, is_ordered, arms
        )

        knots, seen = _shape(rows, logs)
        # Where sites hardly differ, the shared curves are right as they are.
        normal = knots * np.sqrt(noise.variance) / overall ** (1 - straightening)
        normal /= np.exp(np.average(logs**2, weights=weights) / 2)
        return cls(
            (shift, log_scale, skew, slope),
            centres,
            noise,
            index,
            straightening,
            knots,
            normal + straightening * (seen - normal),
            arm_shifts,
            _arm_variances(rows, noise, arms),
            dict(zip(rows.places.tolist(), pivots, strict=True)),
        )

    def at(self, places: Floats) -> tuple[Floats, Floats]:
        """The means and the variances of the four effects: four by places."""
        distinct, codes = np.unique(places, return_inverse=True)
        means, variances = np.swapaxes([x.at(distinct) for x in self.poolings], 0, 1)
        return (means - self.centres[:, None])[:, codes], variances[:, codes]

    def held_out(self, places: Floats) -> tuple[Floats, Floats]:
        """As `at`, with each site's own rows left out, and for periods those of later ones too."""
        means, variances = self.at(places)
        for k, pooling in enumerate(self.poolings):
            if len(pooling.readings) > 1:
                codes = pd.Index(pooling.readings.places).get_indexer(pd.Index(places))
                mean, variance = (x[codes] for x in pooling.held_out())
                is_known = (codes >= 0) & (np.isfinite(mean) | (k == 0))
                means[k, is_known] = mean[is_known] - self.centres[k]
                variances[k, is_known] = variance[is_known]
        return means, variances

    def absorbing(
        self, held_out: tuple[SiteScores, Curves], trained: tuple[SiteScores, Curves]
    ) -> "SiteEffects":
        """From the source's scores on curves that were trained without each site, and with it."""

        def read(rows: SiteScores, curves: Curves) -> Floats:
            slopes = self.at(rows.places)[0][3]
            rows = rows.less(slopes[rows.codes] * self.leverage(rows.row_places, curves))
            logs = np.log(rows.spreads(self.noise.spread))
            return np.array([rows.means(rows.clipped(self.noise.spread)), logs])

        places = held_out[0].places.tolist()
        gaps = read(*held_out) - read(*trained)
        return replace(self, absorbed=tuple(dict(zip(places, x, strict=True)) for x in gaps))

    def absorbed_at(self, places: Floats) -> Floats:
        """Two by places."""
        return np.array([_looked_up(x, places) for x in self.absorbed or ({}, {})])

    def leverage(self, places: Floats, curves: Curves) -> Floats:
        """What each row's slope is multiplied by."""
        return self.index.of(curves) - _looked_up(self.pivots, places)

    def scores(self, scores: Floats, effects: Floats, variances: Floats | None = None) -> Floats:
        """Where a site's own scores lie on the shared curves. `effects` are three, by `of_rows`.

        With `variances` the effects are uncertain, and the scores are of the mixture over them.
        """
        shift, log_scale, skew = effects
        spread, scale = self.noise.spread, np.exp(log_scale)
        shape = Curves(self.knots, self.within[None], IDENTITY)
        within = shape.latent_at(np.reshape(scores, (1, -1))).reshape(np.shape(scores))
        skew = skew.clip(-_MOST_SKEW, _MOST_SKEW)
        within = within * exprel(skew * (within / spread).clip(-4, 4)) - skew * spread / 2
        if variances is not None:
            scale = np.sqrt(scale**2 * np.exp(variances[1]) + variances[0] / spread**2)
        return shift + scale * within

    def errors(self, scores: Floats, effects: Floats, variances: Floats) -> Floats:
        """The standard errors of `scores`."""
        centre = self.scores(scores, effects)
        squares = np.zeros_like(centre)
        for k, axis in enumerate(np.eye(3)):
            step = np.multiply.outer(axis, np.sqrt(variances[k]))
            moved = [self.scores(scores, effects + sign * step) - centre for sign in (-1, 1)]
            squares = squares + np.square(moved).mean(axis=0)
        return np.sqrt(squares)

    def updated(self, later: "LaterReadings") -> "SiteEffects":
        return replace(self, poolings=tuple(map(Pooling.updated, self.poolings, later.readings)))


@dataclass(frozen=True, eq=False)
class LaterReadings:
    """From labelled rows of the target."""

    readings: tuple[Readings, ...]  # of the four effects
    counts: Ints  # of the rows at each place of the first
    labels: tuple[Any, ...]

    @classmethod
    def of(
        cls, rows: SiteScores, leverage: Floats, effects: SiteEffects, labels: tuple[Any, ...]
    ) -> "LaterReadings":
        def known(k: int, readings: Readings) -> Floats:
            return effects.poolings[k].updated(readings).at(rows.places)[0] - effects.centres[k]

        noise = effects.noise
        slopes = rows.slopes(noise, leverage)
        rows = rows.less(known(3, slopes)[rows.codes] * leverage)
        log_scales = rows.log_scales(noise)
        log_scales = log_scales.plus(effects.absorbed_at(log_scales.places)[1])
        shifts = rows.shifts(noise, known(1, log_scales)).plus(effects.absorbed_at(rows.places)[0])
        return cls((shifts, log_scales, rows.skews(noise), slopes), rows.counts, labels)


def of_rows(effects: Floats, leverage: Floats) -> Floats:
    """From the four effects at each row to three: the slope's part joins the shift."""
    return np.stack([effects[0] + effects[3] * leverage, effects[1], effects[2]])


def straightened(curves: Curves, share: float) -> Curves:
    """Drawn by this share towards normal ones of the same centre and spread.

    The shared curves' shape is in part that of the source's few sites, as far as those account for
    the variance. That part is no guide to another site, least of all to one beyond them.
    """
    if not share:
        return curves
    outer = curves.latent_at(_OUTER)
    normal = outer.mean(axis=1)[:, None] + np.outer(np.ptp(outer, axis=1), curves.scores) / 3.29
    return replace(curves, latent=curves.latent + share * (normal - curves.latent))


def clarity(share: float) -> float:
    """Sites whose shifts clearly differ are expected to differ in all else too."""
    return share**2 / (share**2 + _CLEAR_SHARE**2)


def _pooled(readings: Readings, usual: float, is_ordered: bool) -> Pooling:
    """With too few readings, the effect is taken to be the same everywhere."""
    if len(readings) >= _FEWEST_COMPARED:
        return Pooling.learn(readings, usual, is_ordered)
    return Pooling(readings[:0], np.zeros(1), np.full((1, 1), 1e12), np.zeros(1))


def _looked_up(values: dict[float, float], places: Floats) -> Floats:
    return pd.Series(values, dtype=float).reindex(places, fill_value=0.0).to_numpy()


def _shape(rows: SiteScores, log_scales: Floats) -> tuple[Floats, Floats]:
    """Some normal scores, and the quantiles there of the deviations within sites."""
    gaps = rows.deviations(rows.scores) / np.exp(log_scales)[rows.codes]
    count = np.count_nonzero(is_known := ~np.isnan(gaps))
    taus = GRID[rows_in_tail(count, GRID) >= min(_ROWS_BEYOND_KNOT, count / 4)]
    return ndtri(taus), weighted_quantile(gaps[is_known], taus, rows.sampling.weights[is_known])


def _shifts(
    rows: SiteScores,
    readings: Readings,
    noise: Noise,
    usual: float,
    is_ordered: bool,
    arms: Ints | None,
) -> tuple[Pooling, Floats]:
    """Of the sites and of the arms, estimated together so that neither is taken for the other."""
    if arms is None:
        return Pooling.learn(readings, usual, is_ordered), np.zeros(1)
    dummies = np.eye(arms.max() + 1)[:, 1:]
    dummies -= np.average(dummies[arms], axis=0, weights=rows.sampling.weights)
    shares = np.column_stack([rows.means(x) for x in dummies[arms].T])
    within = np.pad(dummies[arms] - shares[rows.codes], [(0, 0), (1, 0)])
    weighted = within.T * (rows.shares / readings.noise[rows.codes])
    known = weighted @ within, weighted @ rows.clipped(noise.spread)
    readings = replace(readings, x=np.column_stack([readings.x, shares]))
    pooling = Pooling.learn(readings, usual, is_ordered, known)
    return pooling, dummies @ pooling.coefficients[1:]


def _arm_variances(rows: SiteScores, noise: Noise, arms: Ints | None) -> Floats:
    if arms is None:
        return np.zeros(1)
    variances, scores, by_arm = np.zeros(arms.max() + 1), rows.clipped(noise.spread), []
    for arm in range(len(variances)):
        own = SiteScores(
            scores[arms == arm], rows.row_places[arms == arm], rows.sampling[arms == arm]
        )
        parts = {
            "mean": own.means(own.scores),
            "noise": noise.variance / own.sizes(noise.correlation),
        }
        by_arm.append(pd.DataFrame(parts, own.places))
    for arm, of_arm in enumerate(by_arm[1:], 1):
        gaps = (of_arm - by_arm[0] * [1, -1]).dropna()
        places, values, noises = gaps.reset_index().to_numpy().T
        readings = Readings(places, values, noises, np.ones((len(gaps), 1)))
        variances[arm] = _pooled(readings, _USUAL_SLOPE * noise.spread, False).variances[0]
    return variances
