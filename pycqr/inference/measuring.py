"""Statistics of an estimated distribution, with all that is known of their errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats, Ints
from pycqr.inference.distribution import Distribution
from pycqr.inference.functionals import Atoms, Statistic
from pycqr.inference.heavy_tails import missed_tails
from pycqr.inference.measured import Measured

# From the number of an origin, some of its rows, and rows by draws of their responses.
RowFunction = Callable[[int, Ints | slice, Floats], Floats]
_CENTRAL = 0.005, 0.995  # an unsupported row's response is taken to lie between these quantiles


@dataclass(frozen=True)
class Measures:
    """What to measure. `scale` is an increasing function that is applied to the response first."""

    statistics: Sequence[Statistic]
    scale: Callable[[Floats], Floats]
    functions: Sequence[RowFunction] = ()

    def of(self, distribution: Distribution) -> Measured:
        population, labelled = distribution.population, distribution.labelled
        at_rows = _spread(distribution.values, distribution.draws, distribution.drawn)
        masses = (population.matrix @ at_rows).toarray()
        counts = np.bincount(population.codes)
        if labelled:
            corrections = _spread(distribution.values, labelled.responses, labelled.observed)
            corrections -= _spread(distribution.values, labelled.draws, labelled.drawn)
            masses += (corrections.T @ labelled.weights.weights).T
        support = np.broadcast_to(self.scale(distribution.values), masses.shape)
        bessel = 1.0 if labelled else counts / np.maximum(counts - 1, 1)
        values, tables = self._evaluated(Atoms(support, masses, distribution.reported, bessel))
        of_rows = np.empty((len(population.codes), len(self.statistics)))
        for table, rows in zip(tables, population.members, strict=True):
            of_rows[rows] = at_rows[rows] @ table

        modelled = self._row_means(0, distribution.drawn)
        means, misses = population.matrix @ modelled, np.empty((0, 0))
        if labelled:
            seen, drawn = (x - distribution.lent for x in (labelled.observed, labelled.drawn))
            misses = self._row_means(1, seen) - self._row_means(1, drawn)
            means += labelled.weights.weights.T @ misses

        def residuals(rows: Ints, groups: Ints) -> Floats:
            stacked = corrections[rows] @ tables[groups].swapaxes(0, 1).reshape(masses.shape[1], -1)
            own = np.broadcast_to(misses[rows, None], (len(rows), len(groups), misses.shape[1]))
            return np.concatenate([stacked.reshape(len(rows), len(groups), -1), own], axis=2)

        return Measured(
            np.hstack([values, means]),
            distribution.errors(np.hstack([of_rows, modelled]), residuals),
            distribution.moves(self._replicated),
            self._unknown(distribution, tables, modelled) + self._missed(distribution, tables),
            distribution.sizes,
        )

    def _evaluated(self, atoms: Atoms) -> tuple[Floats, Floats]:
        """Distributions by statistics, and distributions by atoms by statistics."""
        values, influences = zip(*(x.of(atoms) for x in self.statistics), strict=True)
        return np.column_stack(values), np.nan_to_num(np.stack(influences, axis=2))

    def _row_means(
        self, origin: int, responses: Floats, rows: Ints | slice = slice(None)
    ) -> Floats:
        means = [f(origin, rows, self.scale(responses)).mean(axis=1) for f in self.functions]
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


def _spread(support: Floats, positions: Ints, points: Floats) -> sparse.csr_array:
    """Rows by atoms. Each point is shared between the atoms beside it, so that its mean is kept."""
    (rows, count), upper = points.shape, np.maximum(positions, 1) % len(support)
    lower = np.maximum(upper - 1, 0)
    lengths = support[upper] - support[lower]
    shares = np.divide(
        points - support[lower], lengths, out=np.ones(points.shape), where=lengths > 0
    )
    masses, atoms = np.hstack([1 - shares, shares]) / count, np.hstack([lower, upper])
    entries = masses.ravel(), atoms.ravel(), np.arange(rows + 1) * 2 * count
    return sparse.csr_array(entries, shape=(rows, len(support)))
