"""Quantiles of the response over a whole population, by a doubly robust distribution function.

F(t) is the population's mean of the model's F(t | x), plus the weighted mean over labelled rows
of 1{y <= t} - F(t | x). It is right if either the model or the weights are. Subgroups, treatment
arms and counterfactual groups differ only in the rows and the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtrit

from pycqr.common.arrays import GOLDEN, Flags, Floats, Ints
from pycqr.inference.calibration import Calibrated
from pycqr.inference.estimates import largest_t
from pycqr.inference.moves import Moves
from pycqr.inference.sampling import SamplingDesign, effective_counts
from pycqr.inference.tails import rows_in_tail
from pycqr.response.curves import Curves
from pycqr.response.observed import Response

_ROWS_IN_TAIL = 10  # with fewer, limits get a binomial floor; chosen on the audit
_MOST_DRAWS = 1_000_000  # from one sample's modelled distributions, in all
_MOST_CELLS = 1_000_000  # of F: values by groups
_MODELLED_VALUES = 1_000  # at which F is kept, beside the observed ones
_ROWS_PER_VALUE = 5  # on average, from which a response counts as discrete
_EDGE_FACTORS = 0.5, 3.0  # the most that an error is rescaled from the edge of a step to tau


def draw(curves: Curves) -> Floats:
    """A stratified sample from each row's modelled distribution.

    Offsets step by the golden ratio, so that rows which are alike fill in each other's gaps.
    """
    count = int(np.clip(_MOST_DRAWS // len(curves), 4, 50))
    taus = (np.arange(count) + (0.5 + GOLDEN * np.arange(len(curves)))[:, None] % 1) / count
    return curves.at(ndtri(taus.clip(1e-9, 1 - 1e-9)))


def _on_observed(draws: Floats, observed: Floats) -> Floats:
    """Each moved to the nearest observed value, unless it lies beyond them all."""
    nearest = observed[np.searchsorted((observed[1:] + observed[:-1]) / 2, draws)]
    return np.where((draws < observed[0]) | (draws > observed[-1]), draws, nearest)


class Replicates(Protocol):
    """Of a population whose sites' effects are uncertain."""

    @property
    def df(self) -> float: ...

    def __call__(self, group: int) -> tuple[Ints, Floats]:
        """Some equally likely rows, and their responses: as estimated, then in each replicate."""


@dataclass(frozen=True)
class Quantiles:
    """Groups by taus, with the terms of the errors of F there: units by groups by taus."""

    taus: Floats
    values: Floats
    terms: dict[str, Floats]  # for each independent sample
    floor: Floats  # variance added where few rows lie in the tail
    slack: Floats  # a continuity correction there
    df: Floats  # for each group
    guessed: Floats  # the share of each group that is unsupported
    support: Floats  # the values that a quantile can take
    cdf: Floats  # groups by those values
    moves: Moves | None = None  # of the values, with the sites' effects

    def inverse(self, group: int, chances: Floats) -> Floats:
        """The quantile function, which is open past both ends."""
        positions = np.searchsorted(self.cdf[group], chances - 1e-12)
        values = self.support[positions.clip(max=len(self.support) - 1)]
        return np.where(chances <= 0, -np.inf, np.where(chances >= 1, np.inf, values))

    @cached_property
    def errors(self) -> Floats:
        """Of F."""
        return np.sqrt(sum(map(_variance, self.terms.values())) + self.floor)

    def margin(self, confidence: float) -> Floats:
        return stdtrit(self.df, (1 + confidence) / 2)[:, None] * self.errors + self.slack

    def band_margin(self, confidence: float) -> Floats:
        critical = []
        for group, df in enumerate(self.df):
            covariance = sum(x[:, group].T @ x[:, group] for x in self.terms.values())
            critical.append(largest_t(covariance + np.diag(self.floor[group]), df, confidence))
        margin = np.array(critical)[:, None] * self.errors + self.slack
        return np.maximum(margin, self.margin(confidence))


@dataclass(frozen=True)
class Distribution:
    """F at each of `values`, for each group. Responses and draws are kept as positions in them."""

    values: Floats
    cdf: Floats  # groups by values
    population: SamplingDesign
    draws: Ints  # the population's rows by draws; with no model, its own responses
    unknown: Floats | None = None  # the part of F that is a guess for unsupported rows
    labelled: "Correcting | None" = None
    steadied: Floats | None = None  # F under trimmed weights, if any were
    groups_are_clusters: bool = False  # each group's rows are then a sample of its one cluster
    replicates: Replicates | None = None

    @classmethod
    def observed(cls, response: Response, population: SamplingDesign) -> "Distribution":
        """Of a population whose responses are all seen."""
        y = response.values
        values = _support(y, population)
        positions = _positions(values, y[:, None])
        return cls(
            values, _cumulated(population.matrix, positions, len(values)), population, positions
        )

    @classmethod
    def modelled(
        cls,
        response: Response,
        held_out: Floats,
        weights: Calibrated,
        sampling: SamplingDesign,
        *,
        draws: Floats,
        population: SamplingDesign,
        is_shared: bool,
        unsupported: Flags | None,
    ) -> "Distribution":
        """`held_out` and `draws` come from the model, at the labelled and the population's rows."""
        y, is_used = response.values, weights.weights.any(axis=1)
        observed = np.unique(y[is_used])
        if is_used.sum() >= _ROWS_PER_VALUE * len(observed):  # no 9.4 visits, then
            held_out, draws = (_on_observed(x, observed) for x in (held_out, draws))
        some, top = (
            held_out[:: max(len(held_out) // 2_000, 1)].ravel(),
            max(draws.max(), held_out.max()),
        )
        beyond = np.append(draws[(draws < some.min()) | (draws > some.max())], top)
        modelled = np.r_[_spaced(some, _MODELLED_VALUES), _spaced(beyond, _MODELLED_VALUES)]
        values = np.union1d(_support(y[is_used], population), modelled)
        seen, held, target_draws = (_positions(values, x) for x in (y[:, None], held_out, draws))
        modelled_cdf = _cumulated(population.matrix, target_draws, len(values))

        def corrected(by_row: Floats) -> Floats:
            of_seen, of_held = (_cumulated(by_row.T, x, len(values)) for x in (seen, held))
            return modelled_cdf + of_seen - of_held

        trimmed = weights.trimmed()
        steadied = None if np.allclose(trimmed, weights.weights, 0, 1e-12) else corrected(trimmed)
        unknown = None
        if unsupported is not None:
            unknown = _cumulated(population.matrix * unsupported, target_draws, len(values))
        labelled = Correcting(seen, held, weights, sampling, is_shared)
        return cls(
            values,
            corrected(weights.weights),
            population,
            target_draws,
            unknown,
            labelled,
            steadied,
        )

    def quantiles(self, taus: Floats) -> Quantiles:
        # Degrees of freedom are judged at the median, so that no tau's limits depend on another.
        levels = np.tile(np.append(taus, 0.5), (len(self.cdf), 1))
        positions = _search(self._monotone, levels)
        terms, apart, df = self.influence(*self._edges(positions, levels))
        positions, terms = positions[:, :-1], {name: x[..., :-1] for name, x in terms.items()}
        # With few rows beyond a quantile, their variance says little, and can be zero.
        size = self.sizes[:, None]
        is_thin = rows_in_tail(size, taus) < _ROWS_IN_TAIL
        variance = sum(map(_variance, terms.values()))
        floor = np.maximum((taus * (1 - taus) / size - variance) * is_thin, apart[:, :-1])
        slack = is_thin / size
        guessed = np.zeros(len(df)) if self.unknown is None else self.unknown[:, -1]
        parts = terms, floor, slack / 2, df, guessed
        if self.steadied is not None:
            positions = _search(_monotone(self.steadied), levels[:, :-1])
        moves = self.moves(lambda _, y: _sample_quantiles(y, taus))
        return Quantiles(taus, self.values[positions], *parts, self.values, self._monotone, moves)

    def moves(self, statistics: Callable[[Ints, Floats], Floats]) -> Moves | None:
        """`statistics` gives a row for each replicate, from some rows and their responses."""
        if self.replicates is None:
            return None
        values = np.stack([statistics(*self.replicates(k)) for k in range(len(self.cdf))], axis=1)
        return Moves(np.nan_to_num(values[1:] - values[0], nan=0), self.replicates.df)

    def limits(self, taus: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """Where F is within `margin` of each tau. Unsupported rows could have any response."""
        share: Floats = np.zeros((1, 1))
        lowest = highest = self._monotone
        if self.unknown is not None:
            share, highest = self.unknown[:, -1:], _monotone(self.cdf - self.unknown)
            lowest = highest + share
        down, up = taus - margin, taus + margin
        low = np.where(down > share, self._at(lowest, down), -np.inf)
        return low, np.where(up < 1 - share, self._at(highest, up), np.inf)

    @cached_property
    def sizes(self) -> Floats:
        """The effective number of responses behind each group."""
        weights = self.labelled.weights.weights if self.labelled else self.population.matrix.T
        return effective_counts(weights)

    @cached_property
    def _monotone(self) -> Floats:
        return _monotone(self.cdf)

    def _at(self, cdf: Floats, chances: Floats) -> Floats:
        return self.values[_search(cdf, chances)]

    def _edges(self, positions: Ints, taus: Floats) -> tuple[Ints, Floats]:
        """Where F's error is read, and the factor that carries it to tau as in Wilson's interval.

        A quantile changes when the nearer edge of its step crosses tau. F has no error at 0 or 1.
        """
        top, foot = (np.take_along_axis(self._monotone, x, 1) for x in (positions, positions - 1))
        foot = foot * (positions > 0)
        is_foot = ((taus - foot < top - taus) | (top > 1 - 1e-9)) & (foot > 1e-9)
        edge = np.where(is_foot, foot, top).clip(1e-9, 1 - 1e-9)
        factors = np.sqrt(taus * (1 - taus) / (edge * (1 - edge))).clip(*_EDGE_FACTORS)
        return positions - is_foot, factors

    def influence(
        self, positions: Ints, factors: Floats | float = 1.0
    ) -> tuple[dict[str, Floats], Floats, Floats]:
        """The error of F at some `values`, whose positions are given as groups by points.

        It is the independent terms of each sample, as units by groups by points; the variance that
        they miss inside a single cluster; and each group's degrees of freedom at the last point.
        """
        population, labelled = self.population, self.labelled
        below = _share_below(self.draws, positions[population.codes])
        if labelled:
            residuals, slopes = labelled.terms(positions)
            for group, rows in enumerate(population.members):
                below[rows] += labelled.weights.population_moments[rows] @ slopes[:, group]
        _, of_rows, table = population.terms(below)
        samples = {"source": (of_rows, population.matrix.T, population)}
        if labelled:
            if not labelled.is_shared:
                samples["target"], of_rows = samples["source"], 0 * residuals
            samples["source"] = residuals + of_rows, labelled.weights.weights, labelled.sampling
        terms: dict[str, Floats] = {"table": table * factors}
        missed, parts = np.zeros(positions.shape), []
        for name, (by_row, weights, sampling) in samples.items():
            terms[name] = sampling.totals(by_row) * factors
            units, variance = sampling.effective_units(weights), _variance(terms[name])[:, -1]
            if self.groups_are_clusters and (is_single := units < 1 + 1e-6).any():
                within = _variance(by_row) * factors**2 * is_single[:, None]
                missed, variance = missed + within, variance + within[:, -1]
                units = np.where(is_single, effective_counts(weights), units)
            is_unknown = (units < 1 + 1e-6) & (name == "source")
            parts.append(
                (variance + 1e-100, np.where(is_unknown, np.nan, np.maximum(units - 1, 1)))
            )
        # Satterthwaite's, since a small group's own rows can carry most of the error.
        variances, dfs = np.array(parts).swapaxes(0, 1)
        return terms, missed, variances.sum(axis=0) ** 2 / (variances**2 / dfs).sum(axis=0)


@dataclass(frozen=True)
class Correcting:
    """The rows whose held-out residuals correct the model."""

    responses: Ints  # rows by one
    draws: Ints
    weights: Calibrated
    sampling: SamplingDesign
    is_shared: bool  # they are the population's rows too, so their terms add up

    def terms(self, positions: Ints) -> tuple[Floats, Floats]:
        """Rows by groups by taus, and the residuals' slopes on the moments."""
        weights, count = self.weights, positions.shape[1]
        terms = np.zeros((len(self.draws), *positions.shape))
        slopes = np.zeros((weights.population_moments.shape[1], *positions.shape))
        for regression in weights.regressions:
            rows, groups = regression.rows, regression.groups
            cuts, shape = positions[groups].ravel(), (-1, len(groups), count)
            errors = (self.responses[rows] <= cuts) - _share_below_all(self.draws[rows], cuts)
            residuals, on_moments = regression.residuals(errors)
            shares = weights.weights[np.ix_(rows, groups)][:, :, None]
            terms[np.ix_(rows, groups)] = shares * residuals.reshape(shape)
            slopes[np.ix_(regression.columns, groups)] = on_moments.reshape(
                len(on_moments), len(groups), count
            )
        return terms, slopes


def _sample_quantiles(samples: Floats, taus: Floats) -> Floats:
    """Each is the mean of a few order statistics, since it is their change that counts."""
    ordered, count = np.sort(samples), samples.shape[1]
    reach = np.sqrt(taus * (1 - taus) / count)[:, None] * np.linspace(-1, 1, 5)
    return ordered[:, ((taus[:, None] + reach) * count).astype(int).clip(0, count - 1)].mean(axis=2)


def _support(y: Floats, population: SamplingDesign) -> Floats:
    return _spaced(y, _MOST_CELLS // population.count)


def _spaced(values: Floats, most: int) -> Floats:
    """The distinct ones among so many evenly spaced order statistics."""
    ranks = np.linspace(0, len(values) - 1, min(most, len(values)))
    return np.unique(np.sort(values)[ranks.round().astype(int)])


def _positions(values: Floats, points: Floats) -> Ints:
    return np.searchsorted(values, points).clip(max=len(values) - 1)


def _cumulated(weights: Floats | sparse.csr_array, positions: Ints, size: int) -> Floats:
    """Groups by values: the weight at or below each, with a row's shared among its positions."""
    rows, count = positions.shape
    entries = np.full(positions.size, 1 / count), positions.ravel(), np.arange(rows + 1) * count
    masses = weights @ sparse.csr_array(entries, shape=(rows, size))
    return np.cumsum(masses.toarray() if sparse.issparse(masses) else masses, axis=1)


def _share_below(draws: Ints, cuts: Ints) -> Floats:
    """Each row has cuts of its own."""
    return np.column_stack([(draws <= x[:, None]).mean(axis=1) for x in cuts.T])


def _share_below_all(draws: Ints, cuts: Ints) -> Floats:
    """Rows by cuts, in one pass over the draws however many the cuts are."""
    distinct, order = np.unique(cuts, return_inverse=True)
    rows, width = len(draws), len(distinct) + 1
    bins = np.searchsorted(distinct, draws) + width * np.arange(rows)[:, None]
    counts = np.bincount(bins.ravel(), minlength=rows * width).reshape(rows, width)
    return counts.cumsum(axis=1).take(order, axis=1) / draws.shape[1]


def _variance(terms: Floats) -> Floats:
    return np.einsum("igt,igt->gt", terms, terms)


def _monotone(cdf: Floats) -> Floats:
    """The correction can make F dip, so take the middle of its two monotone envelopes."""
    return (np.maximum.accumulate(cdf, 1) + np.minimum.accumulate(cdf[:, ::-1], 1)[:, ::-1]) / 2


def _search(cdf: Floats, chances: Floats) -> Ints:
    positions = [np.searchsorted(row, x - 1e-12) for row, x in zip(cdf, chances, strict=True)]
    return np.array(positions).clip(max=cdf.shape[1] - 1)
