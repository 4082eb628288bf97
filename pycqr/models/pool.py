"""The source rows that serve as neighbours, as points with responses and residuals."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Ints, thinned
from pycqr.common.memo import Memoising, memoised
from pycqr.design.population import Population
from pycqr.models.general import held_out_members
from pycqr.models.learner import Training
from pycqr.models.stacking import Blend, Members
from pycqr.nets.scaling import Scaling

_ONE_HOT_UP_TO = 6  # a factor with more levels gets this many random coordinates
FARTHEST = 6.0  # a residual, in its row's spreads
_LEAST_SPREAD = 0.1  # of the mean one, added to each row's so that no quiet row dominates
_LEAST_TWINNED = 0.05  # of the rows
_QUARTILES = np.array([0.25, 0.5, 0.75])


@dataclass(frozen=True, eq=False)
class Pool(Memoising):
    blend: Blend
    training: Training
    positions: Ints  # among the source's rows
    scaling: Scaling

    @cached_property
    def rows(self) -> Population:
        return self.training.source[self.positions]

    @cached_property
    def folds(self) -> Ints:
        return self.training.folds[self.positions]

    @cached_property
    def points(self) -> Floats:
        return self.points_of(self.rows)

    @cached_property
    def responses(self) -> Floats:
        """On the blend's latent scale."""
        return self.rows.response.latent_middles(self.blend.mapping)

    @cached_property
    def pure_error(self) -> float:
        """The mean error of predicting a row from its twins, or 0 if few rows have one."""
        groups = np.unique(self.points, axis=0, return_inverse=True)[1].ravel()
        order = np.argsort(groups, kind="stable")
        pairs = np.column_stack([order[:-1], order[1:]])[np.diff(groups[order]) == 0]
        if len(pairs) < _LEAST_TWINNED * len(groups):
            return 0.0
        residuals = self.residuals(0, pairs[thinned(len(pairs), 2_000)])
        sizes = np.bincount(groups)
        return float(
            np.abs(np.diff(residuals)).mean() * np.sqrt(np.mean(1 + 1 / sizes[groups]) / 2)
        )

    def held_out(self, rows: Any) -> Floats:
        """The blend's latent quantiles at some of the pool's rows."""
        members = held_out_members(self.training, bool(self.blend.region))
        return self.blend.curves(self.rows[rows], members[self.positions[rows]]).latent

    @property
    def owners(self) -> Ints:
        widths = [*[1] * self.scaling.dense, *(x.shape[1] for x in self._level_points)]
        return np.repeat(np.arange(len(widths)), widths)

    def points_of(self, rows: Population) -> Floats:
        inputs = self.scaling.apply(rows.x)
        levels = (x[codes] for x, codes in zip(self._level_points, inputs.codes.T, strict=True))
        return np.hstack([inputs.dense, *levels], dtype=np.float32)

    @memoised
    def others(self, fold: int | None) -> Ints:
        """The rows that a member trained on, or all of them."""
        return np.flatnonzero(self.folds != (-1 if fold is None else fold))

    def medians_and_spreads(self, latent: Floats) -> tuple[Floats, Floats]:
        medians, spreads = self._quartiles(latent)
        return medians, spreads + self._floor

    def standardised(self, latent: Floats, rows: Any) -> Floats:
        """Some rows' residuals from these curves, each in its own spreads."""
        medians, spreads = self.medians_and_spreads(latent)
        return ((self.responses[rows] - medians) / spreads).clip(-FARTHEST, FARTHEST)

    def residuals(self, fold: int | None, rows: Ints) -> Floats:
        """From the member that left this fold out, or from the mean of all.

        A correction must mend the very curves that it is added to. A member's is computed when it
        is first needed, since a fit that gains nothing from them needs few.
        """
        known = self._known_residuals(fold)
        if len(wanted := np.unique(rows[np.isnan(known[rows])])):
            wanted = np.arange(len(known)) if fold is None else wanted
            named = np.full(len(wanted), fold or 0)
            members = None if fold is None else Members(named, named, 0)
            known[wanted] = self.standardised(
                self.blend.curves(self.rows[wanted], members).latent, wanted
            )
        return known[rows]

    @memoised
    def _known_residuals(self, fold: int | None) -> Floats:
        return np.full(len(self.positions), np.nan)

    @cached_property
    def _floor(self) -> float:
        spreads = self._quartiles(self.held_out(thinned(len(self.positions), 1_000)))[1]
        return _LEAST_SPREAD * float(spreads.mean()) + 1e-9

    def _quartiles(self, latent: Floats) -> tuple[Floats, Floats]:
        low, middle, high = latent[:, np.searchsorted(self.blend.taus, _QUARTILES)].T.astype(float)
        return middle, (high - low) / (2 * ndtri(0.75))

    @cached_property
    def _level_points(self) -> list[Floats]:
        """Any two levels lie about equally far apart. Saved fits depend on these very numbers."""
        return [
            np.eye(size) if size <= _ONE_HOT_UP_TO else _scattered(size)
            for size in self.scaling.factor_sizes
        ]


def _scattered(levels: int) -> Floats:
    """From PCG64's raw stream, which NumPy promises never to change."""
    uniforms = (np.random.PCG64(levels).random_raw((levels, _ONE_HOT_UP_TO)) >> 12) + 0.5
    return ndtri(uniforms / 2**52) / np.sqrt(_ONE_HOT_UP_TO)
