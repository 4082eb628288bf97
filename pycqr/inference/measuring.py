"""Statistics of an estimated distribution, with all that is known of their errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats, Ints
from pycqr.inference.distribution import Distribution
from pycqr.inference.functionals import Atoms, Statistic
from pycqr.inference.heavy_tails import missed_tails
from pycqr.inference.measured import Measured
from pycqr.response.latent_scale import UNBOUNDED

# From the number of an origin, some of its rows, and rows by draws of their responses.
RowFunction = Callable[[int, Ints | slice, Floats], Floats]
_LEAST_PAST = 0.005  # of the mass; with less past the follow-up, the model stands in for it
_FAR = 1e60
_CENTRAL = 0.005, 0.995  # an unsupported row's response is taken to lie between these quantiles


@dataclass(frozen=True)
class Measures:
    """What to measure. `scale` is an increasing function that is applied to the response first."""

    statistics: Sequence[Statistic]
    scale: Callable[[Floats], Floats]
    functions: Sequence[RowFunction] = ()
    bounds: tuple[float, float] = UNBOUNDED  # on that scale

    def of(self, distribution: Distribution) -> Measured:
        population, labelled = distribution.population, distribution.labelled
        at_rows = _spread(distribution.values, distribution.draws, distribution.drawn)
        masses = (population.matrix @ at_rows).toarray()
        counts = np.bincount(population.codes)
        if labelled:
            corrections = _spread(
                distribution.values, labelled.responses, labelled.observed, labelled.shares[0]
            )
            corrections -= _spread(
                distribution.values, labelled.draws, labelled.drawn, labelled.shares[1]
            )
            masses += (corrections.T @ labelled.weights.weights).T
        support = np.broadcast_to(self.scale(distribution.values), masses.shape)
        bessel = 1.0 if labelled else counts / np.maximum(counts - 1, 1)
        atoms, unreached = self._within_reach(
            distribution, Atoms(support, masses, distribution.reported, bessel)
        )
        values, tables = self._evaluated(atoms)
        of_rows = np.empty((len(population.codes), len(self.statistics)))
        for table, rows in zip(tables, population.members, strict=True):
            of_rows[rows] = at_rows[rows] @ table

        modelled = self._row_means(0, distribution.drawn)
        means, misses = population.matrix @ modelled, np.empty((0, 0))
        if labelled:
            seen, drawn = (x - distribution.lent for x in (labelled.observed, labelled.drawn))
            misses = self._row_means(1, seen, labelled.shares[0]) - self._row_means(
                1, drawn, labelled.shares[1]
            )
            means += labelled.weights.weights.T @ misses

        def residuals(rows: Ints, groups: Ints) -> Floats:
            stacked = corrections[rows] @ tables[groups].swapaxes(0, 1).reshape(masses.shape[1], -1)
            own = np.broadcast_to(misses[rows, None], (len(rows), len(groups), misses.shape[1]))
            return np.concatenate([stacked.reshape(len(rows), len(groups), -1), own], axis=2)

        return Measured(
            np.hstack([values, means]),
            distribution.errors(np.hstack([of_rows, modelled]), residuals),
            distribution.moves(self._replicated),
            self._unknown(distribution, tables, modelled)
            + self._missed(distribution, tables)
            + unreached,
            distribution.sizes,
            unreached.any(axis=0),
        )

    def _within_reach(self, distribution: Distribution, atoms: Atoms) -> tuple[Atoms, Floats]:
        """With the mass past the follow-up moved to its end.

        And, as `_unknown`, how far each statistic would move with it as far out as it can be.
        """
        count = len(self.statistics)
        moves = np.zeros((2, len(atoms.masses), count + len(self.functions)))
        if not (reach := distribution.reach):
            return atoms, moves
        is_past = reach.is_past(distribution.values[None])
        is_past &= (np.abs(atoms.mean(is_past * 1.0)) > _LEAST_PAST)[:, None]
        far = np.clip(self.bounds[reach.side > 0], -_FAR, _FAR)
        ends = self.scale(reach.values + reach.side * 1e-9 * np.abs(reach.values).clip(1e-9))[
            :, None
        ]
        near, out = (replace(atoms, values=np.where(is_past, x, atoms.values)) for x in (ends, far))
        before, after = (self._evaluated(x)[0] for x in (near, out))
        is_moved = ~np.isclose(before, after, 1e-7, 1e-12, equal_nan=True) & ~np.isnan(before)
        change = np.where(np.abs(after) < np.sqrt(_FAR), after - before, reach.side * np.inf)
        is_monotone = np.array(
            [x.name in ("mean", "shortfall", "share_below") for x in self.statistics]
        )
        moves[..., :count] = np.where(
            is_moved, np.where(is_monotone, np.maximum([-change, change], 0), np.inf), 0
        )
        moves[..., count:] = np.where(is_past.any(axis=1)[:, None] & (ends != far), np.inf, 0)
        return near, moves

    def _evaluated(self, atoms: Atoms) -> tuple[Floats, Floats]:
        """Distributions by statistics, and distributions by atoms by statistics."""
        values, influences = zip(*(x.of(atoms) for x in self.statistics), strict=True)
        return np.column_stack(values), np.nan_to_num(np.stack(influences, axis=2))

    def _row_means(self, origin: int, responses: Floats, shares: Floats | None = None) -> Floats:
        each = (f(origin, slice(None), self.scale(responses)) for f in self.functions)
        means = [x.mean(axis=1) if shares is None else np.vecdot(x, shares) for x in each]
        return np.reshape(means, (len(self.functions), len(responses))).T

    def _replicated(self, rows: Ints, responses: Floats) -> Floats:
        scaled = self.scale(responses)
        atoms = Atoms.of_samples(scaled)
        values = [x.of(atoms)[0] for x in self.statistics]
        return np.column_stack(values + [f(0, rows, scaled.T).mean(axis=0) for f in self.functions])

    def _missed(self, distribution: Distribution, tables: Floats) -> Floats:
        """As `_unknown`, for a heavy tail. It moves each by its influence's slope out there."""
        labelled, support = distribution.labelled, self.scale(distribution.values)
        y, members = distribution.drawn, distribution.population.members
        if labelled:
            y, members = labelled.observed, [np.flatnonzero(x) for x in labelled.weights.weights.T]
        own = self._row_means(int(bool(labelled)), y - distribution.lent)
        columns = np.hstack([self.scale(y), own])
        tails = np.array([[missed_tails(x) for x in columns[rows].T] for rows in members])
        ends, inner = [0, -1], np.array([1, -2]) % len(support)
        runs = np.abs(support[ends] - support[inner])[:, None]
        slopes = (tables[:, ends] - tables[:, inner]) / np.where(runs > 0, runs, np.inf)
        slopes *= [x.name != "share_below" for x in self.statistics]
        moves = slopes * np.where(slopes != 0, tails[:, 0, :, None], 0)
        of_statistics = np.maximum([-moves, moves], 0).sum(axis=2)
        return np.concatenate([of_statistics, tails[:, 1:].transpose(2, 0, 1)], axis=2)

    def _unknown(self, distribution: Distribution, tables: Floats, modelled: Floats) -> Floats:
        """Two by groups by statistics: how far down and up unsupported rows could move each."""
        if distribution.unknown is None:
            return np.zeros((2, len(tables), tables.shape[2] + modelled.shape[1]))
        guessed, cdf = np.diff(distribution.unknown, prepend=0), distribution.reported
        is_central = (cdf >= _CENTRAL[0]) & (np.pad(cdf, [(0, 0), (1, 0)])[:, :-1] <= _CENTRAL[1])
        central = np.where(is_central[..., None], tables, np.nan)
        shares, taken = distribution.unknown[:, -1:], np.einsum("gv,gvk->gk", guessed, tables)
        down = taken - shares * np.nanmin(central, axis=1)
        up = shares * np.nanmax(central, axis=1) - taken
        of_functions = shares * np.ptp(modelled, axis=0)
        return np.maximum([np.hstack([x, of_functions]) for x in (down, up)], 0)


def _spread(
    support: Floats, positions: Ints, points: Floats, signed: Floats | None = None
) -> sparse.csr_array:
    """Rows by atoms. Each point is shared between the atoms beside it, so that its mean is kept."""
    (rows, count), upper = points.shape, np.maximum(positions, 1) % len(support)
    lower = np.maximum(upper - 1, 0)
    lengths = support[upper] - support[lower]
    shares = np.divide(
        points - support[lower], lengths, out=np.ones(points.shape), where=lengths > 0
    )
    masses, atoms = np.hstack([1 - shares, shares]), np.hstack([lower, upper])
    masses *= 1 / count if signed is None else np.tile(signed, 2)
    entries = masses.ravel(), atoms.ravel(), np.arange(rows + 1) * 2 * count
    return sparse.csr_array(entries, shape=(rows, len(support)))
