"""Quantiles of the response over a whole population, by a doubly robust distribution function.

F(t) is the population's mean of the model's F(t | x), plus the weighted mean over labelled rows
of 1{y <= t} - F(t | x). It is right if either the model or the weights are. Subgroups, treatment
arms and counterfactual groups differ only in the rows and the weights.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from pycqr.common.arrays import GOLDEN, Flags, Floats, Ints
from pycqr.inference.calibration import Calibrated
from pycqr.inference.moves import Moves
from pycqr.inference.quantile_errors import Errors, Quantiles, variance_of
from pycqr.inference.redistribution import FollowUp
from pycqr.inference.sampling import SamplingDesign, effective_counts
from pycqr.inference.tails import rows_in_tail
from pycqr.response.censoring import Reach
from pycqr.response.curves import Curves
from pycqr.response.observed import Response

_ROWS_IN_TAIL = 10  # with fewer, limits get a binomial floor; chosen on the audit
_MOST_DRAWS = 1_000_000  # from one sample's modelled distributions, in all
_MOST_CELLS = 1_000_000  # of F: values by groups
_MODELLED_VALUES = 1_000  # at which F is kept, beside the observed ones
_ROWS_PER_VALUE = 5  # on average, from which a response counts as discrete
_LIMIT_PASSES = 3
_EDGE_FACTORS = 0.5, 3.0  # the most that an error is rescaled from the edge of a step to tau


def draws_per_row(rows: int) -> int:
    return int(np.clip(_MOST_DRAWS // rows, 4, 50))


def draw(curves: Curves) -> Floats:
    """A stratified sample from each row's modelled distribution.

    Offsets step by the golden ratio, so that rows which are alike fill in each other's gaps.
    """
    count = draws_per_row(len(curves))
    taus = (np.arange(count) + (0.5 + GOLDEN * np.arange(len(curves)))[:, None] % 1) / count
    return curves.at(ndtri(taus.clip(1e-9, 1 - 1e-9)))


def _on_observed(draws: Floats, observed: Floats) -> Floats:
    """Each moved to the nearest observed value, unless it lies beyond them all."""
    nearest = observed[np.searchsorted((observed[1:] + observed[:-1]) / 2, draws)]
    return np.where((draws < observed[0]) | (draws > observed[-1]), draws, nearest)


class SiteDraws(Protocol):
    """Of a population whose sites' effects are uncertain."""

    @property
    def df(self) -> float: ...

    def __call__(self, group: int) -> tuple[Ints, Floats]:
        """Some equally likely rows, and their responses: as estimated, then in each replicate."""


@dataclass(frozen=True)
class Distribution:
    """F at each of `values`, for each group. Responses and draws are kept as positions in them."""

    values: Floats
    cdf: Floats  # groups by values
    population: SamplingDesign
    draws: Ints  # the population's rows by draws; with no model, its own responses
    drawn: Floats  # the same, as values
    unknown: Floats | None = None  # the part of F that is a guess for unsupported rows
    labelled: "Correcting | None" = None
    steadied: Floats | None = None  # F under trimmed weights, if any were
    groups_are_clusters: bool = False  # each group's rows are then a sample of its one cluster
    replicates: SiteDraws | None = None
    # Which sample the population's rows are from, and then the labelled ones, with their positions.
    origins: tuple[tuple[str, Any], ...] = ()
    reach: Reach | None = None  # of each group, if the responses are censored
    lent: Floats | float = 0.0  # what borrowed offsets added to each labelled row's responses

    @classmethod
    def observed(cls, response: Response, population: SamplingDesign) -> "Distribution":
        """Of a population whose responses are all seen."""
        y = response.values
        values = _support(y, population)
        positions = _positions(values, y[:, None])
        return cls(
            values,
            _cumulated(population.matrix, positions, len(values)),
            population,
            positions,
            y[:, None],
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
        followed: FollowUp | None = None,
        lent: Floats | float = 0.0,
    ) -> "Distribution":
        """`held_out` and `draws` come from the model, at the labelled and the population's rows."""
        y, is_used = response.values, weights.weights.any(axis=1)
        observed, reach = np.unique(y[is_used]), None
        if is_used.sum() >= _ROWS_PER_VALUE * len(observed):  # no 9.4 visits, then
            held_out, draws = (_on_observed(x, observed) for x in (held_out, draws))
        ends = response.attained_bounds
        held_out, draws = held_out.clip(*ends), draws.clip(*ends)
        shares: tuple[Floats | None, Floats | None] = None, None
        if followed:
            own, of_draws = followed.masses(held_out - lent)
            shares = own, np.r_[np.full(held_out.shape[1], 1 / held_out.shape[1]), 0] - of_draws
            past = followed.side * np.nextafter((followed.side * y[is_used]).max(), np.inf)
            held_out = np.pad(held_out, [(0, 0), (0, 1)], constant_values=past)
            reach = followed.reach_of_groups(weights.weights, np.ravel(lent))
        some, top = (
            held_out[:: max(len(held_out) // 2_000, 1)].ravel(),
            max(draws.max(), held_out.max()),
        )
        beyond = np.append(draws[(draws < some.min()) | (draws > some.max())], top)
        modelled = np.r_[_spaced(some, _MODELLED_VALUES), _spaced(beyond, _MODELLED_VALUES)]
        modelled = np.r_[modelled, past] if followed else modelled
        values = np.union1d(_support(y[is_used], population), modelled)
        seen, held, target_draws = (_positions(values, x) for x in (y[:, None], held_out, draws))
        modelled_cdf = _cumulated(population.matrix, target_draws, len(values))

        def corrected(by_row: Floats) -> Floats:
            of_seen = _cumulated(by_row.T, seen, len(values), shares[0])
            of_held = _cumulated(by_row.T, held, len(values), shares[1])
            return modelled_cdf + of_seen - of_held

        trimmed = weights.trimmed()
        steadied = None if np.allclose(trimmed, weights.weights, 0, 1e-12) else corrected(trimmed)
        unknown = None
        if unsupported is not None:
            unknown = _cumulated(population.matrix * unsupported, target_draws, len(values))
        labelled = Correcting(
            seen, held, y[:, None], held_out, weights, sampling, is_shared, shares
        )
        return cls(
            values,
            corrected(weights.weights),
            population,
            target_draws,
            draws,
            unknown,
            labelled,
            steadied,
            reach=reach,
            lent=lent,
        )

    def quantiles(self, taus: Floats) -> Quantiles:
        # Degrees of freedom are judged at the median, so that no tau's limits depend on another.
        levels = np.tile(np.append(taus, 0.5), (len(self.cdf), 1))
        positions = _search(self._monotone, levels)
        edges, factors, centres = self._edges(positions, levels)
        terms, apart, df = self.influence(edges, factors)
        terms = {name: x[..., :-1] for name, x in terms.items()}
        # With few rows beyond a quantile, their variance says little, and can be zero.
        size = self.sizes[:, None]
        is_thin = rows_in_tail(size, taus) < _ROWS_IN_TAIL
        variance = sum(map(variance_of, terms.values()))
        floor = np.maximum((taus * (1 - taus) / size - variance) * is_thin, apart[:, :-1])
        slack = is_thin / size
        guessed = np.zeros(len(df)) if self.unknown is None else self.unknown[:, -1]
        parts = terms, floor, slack / 2, df, guessed
        positions = self.positions(taus)
        moves = self.moves(lambda _, y: _sample_quantiles(y, taus))
        functions = self.values, self._monotone
        return Quantiles(
            taus, self.values[positions], centres[:, :-1], *parts, *functions, moves, self.reach
        )

    def positions(self, taus: Floats) -> Ints:
        """Groups by taus: of the quantiles, among `values`."""
        return _search(self.reported, np.tile(taus, (len(self.cdf), 1)))

    def moves(self, statistics: Callable[[Ints, Floats], Floats]) -> Moves | None:
        """`statistics` gives a row for each replicate, from some rows and their responses."""
        if self.replicates is None:
            return None
        values = np.stack([statistics(*self.replicates(k)) for k in range(len(self.cdf))], axis=1)
        return Moves(np.nan_to_num(values[1:] - values[0], nan=0), self.replicates.df)

    def limits(self, quantiles: Quantiles, margin: Floats) -> tuple[Floats, Floats]:
        """Where F is within `margin` of each tau. Unsupported rows could have any response."""
        share: Floats = np.zeros((1, 1))
        lowest = highest = self._monotone
        if self.unknown is not None:
            share, highest = self.unknown[:, -1:], _monotone(self.cdf - self.unknown)
            lowest = highest + share
        down, up = (self._moved(quantiles, x * margin) for x in (-1, 1))
        low = np.where(down > share, self._at(lowest, down), -np.inf)
        return low, np.where(up < 1 - share, self._at(highest, up), np.inf)

    def _moved(self, quantiles: Quantiles, margin: Floats) -> Floats:
        """The level of F at a limit.

        Under censoring F's error grows along it. So that is read at the limit itself, and for the
        log of the survival function, as `survfit` has it.
        """
        levels: Floats = quantiles.centres + margin
        if not (reach := self.reach):
            return levels
        end, critical = (1 + reach.side) / 2, margin / np.maximum(quantiles.errors, 1e-100)
        last = np.searchsorted(self.values, reach.values)[:, None].clip(max=len(self.values) - 1)
        for _ in range(_LIMIT_PASSES):
            positions = (np.minimum if end else np.maximum)(_search(self._monotone, levels), last)
            variance = (
                sum(map(variance_of, self.influence(positions)[0].values())) + quantiles.floor
            )
            left = np.abs(end - np.take_along_axis(self._monotone, positions, 1))
            logs = critical * np.sqrt(variance) / np.maximum(left, np.abs(end - quantiles.taus) / 2)
            levels = end + (quantiles.taus - end) * np.exp((-reach.side * logs).clip(-30, 30))
        return levels

    @cached_property
    def sizes(self) -> Floats:
        """The effective number of responses behind each group."""
        weights = self.labelled.weights.weights if self.labelled else self.population.matrix.T
        return effective_counts(weights)

    @cached_property
    def reported(self) -> Floats:
        """The F that estimates are read from."""
        return self._monotone if self.steadied is None else _monotone(self.steadied)

    @cached_property
    def _monotone(self) -> Floats:
        return _monotone(self.cdf)

    def _at(self, cdf: Floats, chances: Floats) -> Floats:
        return self.values[_search(cdf, chances)]

    def _edges(self, positions: Ints, taus: Floats) -> tuple[Ints, Floats, Floats]:
        """Where F's error is read, the factor that carries it to tau as in Wilson's interval, and
        the level on which limits are centred.

        A quantile changes when the nearer edge of its step crosses tau. F has no error at 0 or 1. A
        survey's own quantile on a small step is read at the step's top, as `svyquantile` reads it.
        """
        top, foot = (np.take_along_axis(self._monotone, x, 1) for x in (positions, positions - 1))
        foot = foot * (positions > 0)
        is_foot = ((taus - foot < top - taus) | (top > 1 - 1e-9)) & (foot > 1e-9)
        edge = np.where(is_foot, foot, top).clip(1e-9, 1 - 1e-9)
        factors = np.sqrt(taus * (1 - taus) / (edge * (1 - edge))).clip(*_EDGE_FACTORS)
        if self.labelled or not self.population.survey:
            return positions - is_foot, factors, taus
        is_small = top - foot < 2 * np.sqrt(taus * (1 - taus) / self.sizes[:, None])
        is_small &= rows_in_tail(self.sizes[:, None], top) >= 1
        return (
            positions - (is_foot & ~is_small),
            np.where(is_small, 1, factors),
            np.where(is_small, top, taus),
        )

    def influence(
        self, positions: Ints, factors: Floats | float = 1.0
    ) -> tuple[dict[str, Floats], Floats, Floats]:
        """The error of F at some `values`, whose positions are given as groups by points.

        It is the independent terms of each sample, as units by groups by points; the variance that
        they miss inside a single cluster; and each group's degrees of freedom at the last point.
        """
        below = _share_below(self.draws, positions[self.population.codes])
        errors = self.errors(
            below, partial(self.labelled.below, positions) if self.labelled else None
        )
        terms = {name: x * np.asarray(factors) for name, x in errors.terms.items()}
        return terms, errors.missed * np.square(factors), errors.df[:, -1]

    def errors(self, of_rows: Floats, residuals: "Residuals | None") -> Errors:
        """Of the means of some functions of the response.

        `of_rows` is their modelled mean at each row of the population, in the row's own group.
        """
        population, labelled = self.population, self.labelled
        if labelled and residuals:
            of_labelled, slopes = labelled.terms(residuals, of_rows.shape[1])
            of_rows = of_rows.copy()
            for group, rows in enumerate(population.members):
                of_rows[rows] += labelled.weights.population_moments[rows] @ slopes[:, group]
        _, of_population, table = population.terms(of_rows)
        samples = {"source": (of_population, population.matrix.T, population)}
        if labelled:
            if not labelled.is_shared:
                samples["target"], of_population = samples["source"], 0 * of_labelled
            samples["source"] = (
                of_labelled + of_population,
                labelled.weights.weights,
                labelled.sampling,
            )
        terms, sums, dfs = {"table": table}, {}, {}
        missed = np.zeros(table.shape[1:])
        for name, (by_row, weights, sampling) in samples.items():
            terms[name] = sampling.totals(by_row, weights)
            sums[name] = sampling.cluster_sums(by_row) if sampling.survey else terms[name]
            df = sampling.degrees_of_freedom(weights)
            if self.groups_are_clusters and (is_single := df < 1e-6).any():
                missed = missed + variance_of(by_row) * is_single[:, None]
                df = np.where(is_single, effective_counts(weights) - 1, df)
            dfs[name] = np.where((df < 1e-6) & (name == "source"), np.nan, np.maximum(df, 1))
        return Errors(terms, sums, missed, dfs)


# From some labelled rows and groups: rows by groups by functions, each less its modelled mean.
Residuals = Callable[[Ints, Ints], Floats]


@dataclass(frozen=True)
class Correcting:
    """The rows whose held-out residuals correct the model."""

    responses: Ints  # rows by one
    draws: Ints
    observed: Floats  # these two as values
    drawn: Floats
    weights: Calibrated
    sampling: SamplingDesign
    is_shared: bool  # they are the population's rows too, so their terms add up
    # A residual is the response's point mass less the draws' even ones. If any row is censored,
    # these
    # signed masses take the place of both.
    shares: tuple[Floats | None, Floats | None] = (None, None)

    def standing_for(self, function: Callable[[Floats], Floats]) -> Floats:
        """In a censored sample, what stands for a function of each row's response."""
        (own, of_draws), drawn = self.shares, function(self.drawn)
        assert own is not None and of_draws is not None
        return (
            (own * function(self.observed))[:, 0]
            + drawn[:, :-1].mean(axis=1)
            - np.vecdot(of_draws, drawn)
        )

    def below(self, positions: Ints, rows: Ints, groups: Ints) -> Floats:
        """The residuals of being at or below each group's positions."""
        cuts = positions[groups].ravel()
        own, of_draws = (x if x is None else x[rows] for x in self.shares)
        seen = self.responses[rows] <= cuts
        return (seen if own is None else seen * own) - _share_below_all(
            self.draws[rows], cuts, of_draws
        )

    def terms(self, residuals_of: Residuals, count: int) -> tuple[Floats, Floats]:
        """Rows by groups by functions, and the residuals' slopes on the moments."""
        weights = self.weights
        terms = np.zeros((*weights.weights.shape, count))
        slopes = np.zeros((weights.population_moments.shape[1], *terms.shape[1:]))
        for regression in weights.regressions:
            rows, groups = regression.rows, regression.groups
            residuals, on_moments = regression.residuals(
                residuals_of(rows, groups).reshape(len(rows), -1)
            )
            shares = weights.weights[np.ix_(rows, groups)][:, :, None]
            terms[np.ix_(rows, groups)] = shares * residuals.reshape(-1, len(groups), count)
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
    """Where there are too many, the outermost all stay, since means and tails lean on them."""
    most = _MOST_CELLS // population.count
    if len(y) <= most:
        return np.unique(y)
    ordered, outer = np.sort(y), most // 10
    return np.union1d(_spaced(ordered, most), np.r_[ordered[:outer], ordered[-outer:]])


def _spaced(values: Floats, most: int) -> Floats:
    """The distinct ones among so many evenly spaced order statistics."""
    ranks = np.linspace(0, len(values) - 1, min(most, len(values)))
    return np.unique(np.sort(values)[ranks.round().astype(int)])


def _positions(values: Floats, points: Floats) -> Ints:
    return np.searchsorted(values, points).clip(max=len(values) - 1)


def _cumulated(
    weights: Floats | sparse.csr_array, positions: Ints, size: int, shares: Floats | None = None
) -> Floats:
    """Groups by values: the weight at or below each, with a row's shared among its positions."""
    rows, count = positions.shape
    masses = np.full(positions.size, 1 / count) if shares is None else shares.ravel()
    entries = masses, positions.ravel(), np.arange(rows + 1) * count
    summed = weights @ sparse.csr_array(entries, shape=(rows, size))
    return np.cumsum(summed.toarray() if sparse.issparse(summed) else summed, axis=1)


def _share_below(draws: Ints, cuts: Ints) -> Floats:
    """Each row has cuts of its own."""
    return np.column_stack([(draws <= x[:, None]).mean(axis=1) for x in cuts.T])


def _share_below_all(draws: Ints, cuts: Ints, shares: Floats | None) -> Floats:
    """Rows by cuts, in one pass over the draws however many the cuts are."""
    distinct, order = np.unique(cuts, return_inverse=True)
    rows, width = len(draws), len(distinct) + 1
    bins = np.searchsorted(distinct, draws) + width * np.arange(rows)[:, None]
    counts = np.bincount(bins.ravel(), None if shares is None else shares.ravel(), rows * width)
    below = counts.reshape(rows, width).cumsum(axis=1).take(order, axis=1)
    return below / (draws.shape[1] if shares is None else 1)


def _monotone(cdf: Floats) -> Floats:
    """The correction can make F dip, so take the middle of its two monotone envelopes."""
    return (np.maximum.accumulate(cdf, 1) + np.minimum.accumulate(cdf[:, ::-1], 1)[:, ::-1]) / 2


def _search(cdf: Floats, chances: Floats) -> Ints:
    positions = [np.searchsorted(row, x - 1e-12) for row, x in zip(cdf, chances, strict=True)]
    return np.array(positions).clip(max=cdf.shape[1] - 1)
