"""Decide on held-out rows whether the neighbours earn their place, and by what shares."""

from dataclasses import dataclass, replace

import numpy as np

from pycqr.common.arrays import Floats, Ints, drawn_rows, effective_size
from pycqr.common.memo import Memoising, memoised
from pycqr.inference.tails import error_quantiles
from pycqr.models.kernel_choice import cross_fitted, exact_kriging, local_kriging
from pycqr.models.kriged import ExactKriging, LocalKriging
from pycqr.models.learner import Training
from pycqr.models.neighbours import Adjustment, Neighbours, kriged_by
from pycqr.models.pool import FARTHEST, Pool
from pycqr.models.stacking import Blend, Judge
from pycqr.nets.scaling import Scaling

LEAST_GAIN = 0.02  # of the held-out loss. Less is not worth a fit that needs its rows.
_EVIDENCE = 2.5  # standard errors of that gain
_FEWEST_ROWS = 60  # effective
_MOST_POOLED = 60_000
_LEAST_POOLED = 0.25  # of the effective rows; sparser neighbours add nothing to networks
_MOST_JUDGED = 3_000
_SUREST = 0.05  # the quantile of held-out deviations under which none is believed


def learn_neighbours(blend: Blend, training: Training) -> Neighbours | None:
    source, rng = training.source, training.settings.rng("neighbours")
    weights = training.ratio.inference_weights(source)
    if not _FEWEST_ROWS <= effective_size(weights) <= _MOST_POOLED / _LEAST_POOLED:
        return None
    # Where the rows are too many, those that are like the target's are kept.
    positions = np.sort(drawn_rows(weights / source.weights, _MOST_POOLED, rng))
    pool, weights = (
        Pool(blend, training, positions, Scaling.learn(source.x, may_warp=True)),
        weights[positions],
    )
    if len(np.unique(pool.folds)) < training.members:
        return None
    local = local_kriging(pool, weights, rng)
    exact = exact_kriging(pool, weights, rng)
    if not (local or exact):
        return None
    trial = _Trial.of(pool, weights, rng)
    hopeful = trial.best([local, exact], rng)
    if hopeful and local and (honest := cross_fitted(local, pool, weights, rng)) is not local:
        return trial.best([honest, exact], rng)
    return hopeful


@dataclass(frozen=True, eq=False)
class _Trial(Memoising):
    """Some held-out rows of the pool, with the blend's curves."""

    pool: Pool
    rows: Ints
    latent: Floats
    judge: Judge

    @classmethod
    def of(cls, pool: Pool, weights: Floats, rng: np.random.Generator) -> "_Trial":
        chances = np.sqrt(weights * pool.rows.weights)
        rows = np.sort(drawn_rows(chances, _MOST_JUDGED, rng))
        included = (
            np.minimum(chances[rows] / chances.sum() * _MOST_JUDGED, 1)
            if len(rows) < len(weights)
            else 1
        )
        judged, blend = pool.rows[rows].weighted(weights[rows] / included), pool.blend
        judge = Judge(judged, blend.mapping, blend.taus, pool.training.settings.taus)
        return cls(pool, rows, pool.held_out(rows), judge)

    def best(
        self, krigings: list[LocalKriging | ExactKriging | None], rng: np.random.Generator
    ) -> Neighbours | None:
        shaped = [self._shaped(x) for x in krigings if x]
        candidates = [self.latent, *(x for _, curves in shaped for x in curves)]
        shares = self.judge.shares(candidates, rng)
        mixed = np.stack(candidates, axis=2) @ shares
        gain = self.judge.gain(self.latent, mixed)[0]
        # In each row's own spreads, or the few rows of widest spread would hide the evidence.
        relative, error = self.judge.gain(self.latent, mixed, self.judge.spreads(self.latent))
        if gain < LEAST_GAIN or relative < _EVIDENCE * error:
            return None
        pairs = zip(shaped, shares[1:].reshape(-1, 2), strict=True)
        adjustments = tuple(replace(x, shares=pair) for (x, _), pair in pairs if pair.any())
        return Neighbours(self.pool.scaling, self.pool.positions, adjustments, gain)

    @memoised
    def _shaped(self, kriging: LocalKriging | ExactKriging) -> tuple[Adjustment, list[Floats]]:
        """With its held-out curves."""
        pool, rows, latent, weights = self.pool, self.rows, self.latent, self.judge.rows.weights
        kriged = kriged_by(kriging, pool, pool.points[rows], latent, pool.folds[rows], True)
        spreads = pool.medians_and_spreads(latent)[1]
        misses = pool.responses[rows] - kriged.centres
        least = float(np.quantile(kriged.deviations / spreads, _SUREST))
        # No row is surer than rows with the same covariates are of each other. Held-out rows do
        # not show this if their twins are held out with them.
        sizes = np.abs(misses) / np.maximum(kriged.deviations, least * spreads)
        usual = np.average(np.minimum(sizes, FARTHEST), weights=weights)
        least = max(least, pool.pure_error / usual if usual else 0.0)
        errors = misses / np.maximum(kriged.deviations, least * spreads)
        before = weights @ np.abs(pool.standardised(latent, rows))
        width = float(weights @ np.minimum(np.abs(errors), FARTHEST) / (before + 1e-300))
        shape = error_quantiles(errors, pool.blend.taus, weights)
        adjustment = Adjustment(kriging, least, shape, width, np.zeros(2))
        return adjustment, adjustment.curves(pool, kriged, latent)
