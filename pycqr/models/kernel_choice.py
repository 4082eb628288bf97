"""Learn the kernels of the two kinds of kriging, or find out cheaply that they cannot help."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from pycqr.common.arrays import Floats, Ints, drawn_rows, effective_size, thinned, weighted_quantile
from pycqr.common.memo import memoised
from pycqr.inference.exact_kriging import Process, likeliest_kernel
from pycqr.inference.kernel import Kernel
from pycqr.inference.local_kriging import NEIGHBOURS, KernelLearner, Search
from pycqr.models.kriged import ExactKriging, LocalKriging, centre_and_scale
from pycqr.models.pool import Pool
from pycqr.nets.specs import ONE_HOT_UP_TO

# These were chosen on the structured and the broad suites.
_ROUNDS = (10, 10, 12)  # steps; neighbours are found afresh before each round
_BATCH = 128
_RATES = (0.3, 0.25, 0.15)
_LENGTH_PRIOR = 0.3  # the precision of the log lengths about their mean
_PROMISING = (-0.015, 0.015, -np.inf)  # the log-likelihood that a row must gain in each round
_FARTHER = 1.15  # the target's median distance to a neighbour over held-out rows', past chance
_GAP_QUANTILES = np.linspace(0.025, 0.975, 20)
_MOST_COMPARED = 500  # rows of each side, for those distances
# With fewer rows for each parameter, a kernel flatters the rows that it was learned from.
_ROWS_PER_PARAMETER = 80
_MOST_EXACT, _MOST_FOR_LIKELIHOOD = 2_500, 250  # rows
_LEAST_EXPLAINED = 0.25  # of the absolute error, by the blend; with more noise, exactness is no use
_SCREENED = range(2, 13)  # numeric variables; the pairs of more would take long
_FEWEST_SCREENED, _MOST_SCREENED = 500, 1_500  # rows
_SHARP_EVIDENCE = 4.5  # standard errors
_SHARP_SPACINGS = 4  # the first length, over the distance between the screened rows
_EXACT_MARGIN = 0.9  # the exact process's left-out error over the blend's, to go on


def local_kriging(pool: Pool, weights: Floats, rng: np.random.Generator) -> LocalKriging | None:
    """`weights` carry the pool's rows to the target."""
    if len(pool.rows) < 10 * pool.owners[-1]:
        return None
    chances = np.sqrt(weights * pool.rows.weights)
    if (kernel := _learned(pool, weights, chances, rng, _PROMISING)) is None:
        return None
    logs = np.tile(kernel.logs, (pool.training.members + 1, 1))
    return LocalKriging(logs, _gaps(pool, kernel, weights, rng))


def cross_fitted(
    kriging: LocalKriging, pool: Pool, weights: Floats, rng: np.random.Generator
) -> LocalKriging:
    """In a small sample, the odd folds get a kernel from the even ones, and the reverse."""
    if effective_size(weights) >= _ROWS_PER_PARAMETER * kriging.logs.shape[1]:
        return kriging
    logs = kriging.logs.copy()
    for half in (0, 1):
        chances = np.sqrt(weights * pool.rows.weights) * (pool.folds % 2 != half)
        kernel = _learned(pool, weights, chances, rng, (-np.inf,) * len(_ROUNDS))
        assert kernel is not None
        logs[half:-1:2] = kernel.logs
    return replace(kriging, logs=logs)


def exact_kriging(pool: Pool, weights: Floats, rng: np.random.Generator) -> ExactKriging | None:
    if len(pool.rows) > _MOST_EXACT:
        return None
    medians = pool.medians_and_spreads(pool.held_out(slice(None)))[0]
    error = np.abs(pool.responses - medians).mean()
    centre, scale = centre_and_scale(pool)
    unexplained = error / (np.abs(pool.responses - np.median(pool.responses)).mean() or np.inf)
    if not 0 < unexplained < 1 - _LEAST_EXPLAINED:
        return None
    points, values = pool.points.astype(float), (pool.responses - centre) / scale
    count, noise = pool.owners[-1] + 1, np.clip((error / scale) ** 2, 1e-3, 1)
    start = Kernel(
        np.r_[np.full(count, -np.log(4 * count) / 2), np.log([1, 0.05, 1, noise])], pool.owners
    )

    def learned(fold: int | None) -> tuple[Kernel, Ints]:
        rows = pool.others(fold)
        rows = rows[thinned(len(rows), _MOST_FOR_LIKELIHOOD)]
        return likeliest_kernel(start, points[rows], values[rows]), rows

    kernel, rows = learned(None)
    left_out = np.abs(Process(kernel, points[rows], values[rows]).left_out_errors()).mean()
    # A process cannot pass over the nearest rows, as it must if the target lies farther off.
    if scale * left_out > _EXACT_MARGIN * error or _gaps(pool, kernel, weights, rng).size:
        return None
    is_large = len(pool.rows) >= _ROWS_PER_PARAMETER * len(start.logs)
    folds = range(pool.training.members)
    return ExactKriging(
        np.array([*((kernel if is_large else learned(k)[0]).logs for k in folds), kernel.logs])
    )


def _learned(
    pool: Pool,
    weights: Floats,
    chances: Floats,
    rng: np.random.Generator,
    promising: tuple[float, ...],
) -> Kernel | None:
    """From rows that are drawn by these chances. `None` if it falls short of `promising`."""
    count, sizes = pool.owners[-1] + 1, np.array(pool.scaling.factor_sizes)
    lengths = np.full(count, -np.log(count) / 2)
    # The rows of one level among many must start as neighbours, or no gradient would lead to them.
    lengths[count - len(sizes) :] += sizes > ONE_HOT_UP_TO
    for variable, log in _sharp_lengths(pool).items():
        lengths[variable] = log
    start = Kernel(np.r_[lengths, np.log([0.25, 0.25, 1, 0.5])], pool.owners)
    learner = KernelLearner(start, _LENGTH_PRIOR / np.count_nonzero(chances))
    gaps: Floats = np.empty(0)
    for turn, (steps, rate) in enumerate(zip(_ROUNDS, _RATES, strict=True)):
        rows = _drawn(pool, chances, _BATCH * steps * 3 // 4, rng)
        gaps = _gaps(pool, learner.kernel, weights, rng) if turn == 1 or gaps.size else gaps
        nearest, residuals = _neighbourhoods(pool, learner.kernel, rows, gaps)
        if not turn:
            learner.kernel.logs[[-4, -3, -1]] += np.log(
                2 * np.abs(residuals[:, 0]).mean() ** 2 + 1e-9
            )
        gains = []
        for batch in np.resize(np.arange(len(rows)), (steps, min(_BATCH, len(rows)))):
            points, own = pool.points[rows[batch]], residuals[batch, 0]
            loss = learner.step(
                points, pool.points[nearest[batch]], own, residuals[batch, 1:], rate
            )
            gains.append(1 + np.log(np.abs(own).mean() + 1e-9) - loss)
        if np.mean(gains[steps // 3 :]) < promising[turn]:
            return None
    return learner.kernel


def _drawn(pool: Pool, chances: Floats, most: int, rng: np.random.Generator) -> Ints:
    """In random order, and from as few folds as will do, since each needs a search of its own."""
    is_open = np.zeros(len(chances), dtype=bool)
    for fold in rng.permutation(np.unique(pool.folds[chances > 0])):
        is_open |= (pool.folds == fold) & (chances > 0)
        if effective_size(chances[is_open]) >= 1.5 * most:
            break
    return rng.permutation(drawn_rows(chances * is_open, most, rng))


def _neighbourhoods(pool: Pool, kernel: Kernel, rows: Ints, gaps: Floats) -> tuple[Ints, Floats]:
    """Each row's nearest in other folds, no nearer than a target row's would be; and its own
    residual followed by theirs."""
    count = min(NEIGHBOURS, len(pool.folds) - int(np.bincount(pool.folds).max()))
    nearest, residuals = np.empty((len(rows), count), dtype=int), np.empty((len(rows), 1 + count))
    for fold in np.unique(pool.folds[rows]).tolist():
        others, is_held = pool.others(fold), pool.folds[rows] == fold
        search, points = Search(kernel, pool.points[others]), pool.points[rows[is_held]]
        radii = np.interp(search.distance(points), *gaps) if gaps.size else None
        nearest[is_held] = others[search.nearest(points, radii)[:, :count]]
        residuals[is_held] = pool.residuals(fold, np.column_stack([rows, nearest])[is_held])
    return nearest, residuals


def _gaps(pool: Pool, kernel: Kernel, weights: Floats, rng: np.random.Generator) -> Floats:
    """See `LocalKriging`. Both sides are measured against the rows of one member."""
    if (target := pool.training.target) is None:
        return np.empty(0)
    fold = int(np.bincount(pool.folds, weights).argmax())
    search, chances = Search(kernel, pool.points[pool.others(fold)]), weights * (pool.folds == fold)
    held = rng.choice(len(chances), _MOST_COMPARED, p=chances / chances.sum())
    target = target.thinned(_MOST_COMPARED)
    of_source = np.quantile(search.distance(pool.points[held]), _GAP_QUANTILES)
    of_target = weighted_quantile(
        search.distance(pool.points_of(target)), _GAP_QUANTILES, target.weights
    )
    is_farther = np.median(of_target / (of_source + 1e-6)) > _FARTHER
    return np.array([of_source, of_target]) if is_farther else np.empty(0)


@memoised
def _sharp_lengths(pool: Pool) -> dict[int, float]:
    """For a variable or a pair, such as a day or a place, by which near rows have like residuals.

    Among all the variables those rows are not near, so no gradient would lead to them.
    """
    rows, numbers = np.flatnonzero(pool.folds == 0), range(pool.scaling.continuous)
    rows = rows[thinned(len(rows), _MOST_SCREENED)]
    if len(numbers) not in _SCREENED or len(rows) < _FEWEST_SCREENED:
        return {}
    residuals, points = pool.residuals(0, rows), pool.points[rows]
    residuals = residuals - residuals.mean()

    def likeness(subset: tuple[int, ...]) -> float:
        first, second = KDTree(points[:, subset]).query(points[:, subset], 2)[1].T
        return residuals @ residuals[np.where(first == np.arange(len(rows)), second, first)]

    subset = max((*combinations(numbers, 1), *combinations(numbers, 2)), key=likeness)
    is_clear = likeness(subset) > _SHARP_EVIDENCE * np.sqrt(len(rows)) * residuals.var()
    if not is_clear or len(subset) == len(numbers):
        return {}
    distinct = np.unique(points[:, subset], axis=0)
    spacing = np.median(KDTree(distinct).query(distinct, 2)[0][:, 1])
    return dict.fromkeys(subset, float(np.clip(-np.log(_SHARP_SPACINGS * spacing), 0, 6)))
