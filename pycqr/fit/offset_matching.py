"""Whether the source is reweighted to the population's offsets, and what is done if it is not.

Matching the offset like a covariate guards population answers and intervals against a remainder
y - o that varies with it. Where the source cannot be matched, the offset is taken at its word.
"""

from collections.abc import Callable

import numpy as np
from scipy.stats import rankdata

from pycqr.common.arrays import (
    GOLDEN,
    Flags,
    Floats,
    Ints,
    effective_size,
    thinned,
    weighted_quantile,
)
from pycqr.design.population import Population
from pycqr.design.specification import Design
from pycqr.errors import OverlapWarning, warn
from pycqr.fit import overlap
from pycqr.fit.arm_ratios import arm_fits
from pycqr.fit.final_weights import matched_moments
from pycqr.fit.state import RatioFit
from pycqr.shift.ranges import outside_ranges, supported_ranges
from pycqr.shift.support import STRAY_SHARE

_MOST_OUTSIDE = 0.05  # of the population's offsets, beyond the source's range
_LEAST_SIZE_KEPT = 0.1  # of the effective size that matching the covariates alone leaves
_EDGE_SHARE, _FEWEST_AT_EDGE = 0.01, 5  # of the rows, whose mean offset stands for any beyond
# A remainder varies with the offset if their partial rank correlation passes both of these.
_ERRORS, _LEAST_CORRELATION = 4.0, 0.1
_MOST_TESTED, _ROWS_PER_MOMENT = 5_000, 10


def with_offset_settled(source: Population, stage_one: Callable[[Design], RatioFit]) -> RatioFit:
    """Stage 1 with the offset matched, if the source and each arm of it can bear that."""
    design = source.design.matching_offset(None)
    plain = stage_one(design)
    if design.is_offset_matched or not (sides := _sides(plain)):
        return plain
    assert design.offset is not None
    uses = [design.formula.uses[label] for label in design.offset.labels]
    # The ratio must not see the treatment, so it cannot see an offset that reads it.
    if all(map(design.unmatched.isdisjoint, uses)) and all(map(_covers, sides)):
        matched = stage_one(design.matching_offset(_edges(source.offset)))
        if all(map(_is_affordable, _sides(matched), sides)):
            return matched
    if _varies_with_offset(plain.source):
        warn(
            f"The source cannot be reweighted to the population's {design.offset.text}, so the "
            "offset is taken as exact. But in the source the response less the offset still varies "
            "with it, which biases intervals and population answers. Add it as a covariate too, or "
            "choose a `target` whose offsets are closer to the source's.",
            OverlapWarning,
        )
    return plain


def borrowed_offsets(
    rows: Population, weights: Floats, population: Population, codes: Ints | None = None
) -> Floats:
    """For each row, the population's offset of the same weighted rank, within its group if any.

    Unmatched rows must correct the model where the population's responses lie, and not where their
    own do. `codes` are the rows' groups among the population's.
    """
    offsets = rows.offset.copy()
    parts: list[tuple[Flags, Ints]] = [(weights > 0, np.arange(len(population)))]
    if codes is not None:
        members = enumerate(population.sampling.members)
        parts += [((codes == code) & (weights > 0), lenders) for code, lenders in members]
    for is_borrowing, lenders in parts:
        borrowers = np.flatnonzero(is_borrowing)
        if len(borrowers) and len(lenders):
            borrowers = borrowers[_ranking(rows.offset[borrowers])]
            shares = weights[borrowers] / weights[borrowers].sum()
            offsets[borrowers] = weighted_quantile(
                population.offset[lenders],
                np.cumsum(shares) - shares / 2,
                population.weights[lenders],
            )
    return offsets


def _ranking(offsets: Floats) -> Ints:
    """Ties are scattered, since a frame's own order may follow its responses."""
    return np.lexsort((np.arange(len(offsets)) * GOLDEN % 1, offsets))


def _sides(fit: RatioFit) -> list[RatioFit]:
    """Each source that is reweighted to target rows: the whole, and the arms."""
    return [*([fit] if fit.target else []), *(arm for *_, arm in arm_fits(fit))]


def _covers(side: RatioFit) -> bool:
    outside = outside_ranges(side.population.offset, supported_ranges(side.source.offset, 1))
    return bool(np.average(outside, weights=side.population.weights) <= _MOST_OUTSIDE)


def _edges(offsets: Floats) -> tuple[float, float]:
    ordered, count = np.sort(offsets), max(int(_EDGE_SHARE * len(offsets)), _FEWEST_AT_EDGE)
    return float(ordered[:count].mean()), float(ordered[-count:].mean())


def _is_affordable(matched: RatioFit, plain: RatioFit) -> bool:
    """The plain ratio is trained only if the matched one is costly."""
    kept, beyond = _size(matched), overlap.unsupported(matched, matched.population).rows.mean()
    is_small = kept < _LEAST_SIZE_KEPT * effective_size(matched.source.weights)
    if is_small and kept < _LEAST_SIZE_KEPT * _size(plain):
        return False
    return bool(
        beyond <= STRAY_SHARE
        or beyond <= STRAY_SHARE + overlap.unsupported(plain, plain.population).rows.mean()
    )


def _size(side: RatioFit) -> float:
    return effective_size(side.ratio.inference_weights(side.source))


def _varies_with_offset(source: Population) -> bool:
    """In its place or its spread, beyond what the covariates' moments explain."""
    rows = source[thinned(len(source), _MOST_TESTED)]
    moments = matched_moments(rows, rows)[0][:, : len(rows) // _ROWS_PER_MOMENT]
    x = np.column_stack([np.ones(len(rows)), moments])

    def unexplained(values: Floats) -> Floats:
        return values - x @ np.linalg.lstsq(x, values)[0]

    if not np.ptp(rows.offset):
        return False
    offset, place = (
        unexplained(rankdata(v)) for v in (rows.offset, rows.without_offset.response.values)
    )
    products = offset[:, None] * np.column_stack([place, unexplained(np.abs(place))])
    mean, error = rows.sampling.mean_and_error(products)
    least = _LEAST_CORRELATION * np.sqrt(np.square(products).mean(axis=0))
    return bool((np.abs(mean) > np.maximum(_ERRORS * error, least)).any())
