"""Each variable's part of a decomposition's composition."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from pycqr.common.arrays import Floats, Ints, effective_size
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.offset_matching import borrowed_offsets
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Quantiles
from pycqr.inference.estimates import FEW_ROWS, POINT_MASS, UNDEFINED, Estimates, Influence
from pycqr.inference.sampling import hc3_factor, whitening

REMAINDER = "(remainder)"
_WINDOW = 0.25  # normal scores to either side of tau: from 0.4 to 0.6 at the median
_MOST_LEVELS = 50  # of one factor; rarer ones are pooled


@dataclass(frozen=True)
class Units:
    """Where each group's clusters lie among those of both, since a cluster may span them."""

    source: Ints
    target: Ints

    def joined(self, terms: dict[str, Floats]) -> Floats:
        count = max(self.source.max(), self.target.max()) + 1
        summed = np.zeros((count, *next(iter(terms.values())).shape[1:]))
        for name in ("source", "target"):
            if name in terms:
                summed[getattr(self, name)] += terms[name]
        return summed


def contributions(
    fit: Fit,
    reference: Population,
    other: Population,
    parts: list[Quantiles],
    units: Units,
    whole: Estimates,
) -> Estimates:
    """Each variable's gap in means times its slopes in a regression of the recentred influence
    function (Firpo, Fortin and Lemieux, 2009).

    The function is that of the quantiles' mean over a fixed window around tau: the response, kept
    within the window's two quantiles, over the window's length. It needs no density, which a heaped
    response lacks. The slopes are the mean of those at both ends, the reference group and the
    counterfactual one, which leaves a smaller remainder than either does.

    An offset that is taken as exact has the slope 1, since an estimate would be carried too far.
    """
    names, tau = fit.design.matched_variables, np.array(fit.taus)
    blocks = [_columns(reference.encoded.table[x], other.encoded.table[x]) for x in names]
    reweighted, y = held_out_rows(fit), reference.response.values
    moved = y  # the responses as the counterfactual quantiles count them
    if exact := None if fit.design.is_offset_matched else fit.design.offset:
        names.append(exact.text)
        blocks.append((reference.offset[:, None], other.offset[:, None]))
        moved = y - reference.offset + borrowed_offsets(reweighted, reweighted.weights, other)
    x, other_columns = (np.hstack(side) for side in zip(*blocks, strict=True))
    owners = np.repeat(np.eye(len(names)), [block.shape[1] for block, _ in blocks], axis=0)
    (start, of_start), (end, of_end) = (
        reference.sampling.influence(x),
        other.sampling.influence(other_columns),
    )
    gaps = (end - start)[:, None] * owners
    slopes, of_slopes, of_windows = np.zeros((len(gaps), len(tau))), [], []
    for part, rows, responses in zip(parts, (reference, reweighted), (y, moved), strict=False):
        shares = rows.sampling.shares
        centred, (recentred, *changes) = (
            x - shares @ x,
            _recentred(responses, part, shares) / 2,
        )
        transform = whitening(centred, shares)
        whitened = centred @ transform
        projection, to_terms = whitened.T * shares, gaps.T @ transform
        if exact:  # its slope has no error
            to_terms[-1] = 0
        residuals = recentred - shares @ recentred - whitened @ (projection @ recentred)
        residuals *= (shares * hc3_factor(shares * np.vecdot(whitened, whitened)))[:, None]
        slopes += transform @ (projection @ recentred)
        of_slopes.append((whitened @ to_terms.T)[:, :, None] * residuals[:, None])
        of_windows.append([to_terms @ (projection @ change) for change in changes])
    if exact:
        slopes[-1] = 1
    values, samples = gaps.T @ slopes, dict[str, list[Floats]](both=[], windows=[])
    for a in range(len(tau)):
        direction = slopes[:, [a]] * owners
        source = reference.sampling.totals(of_slopes[0][..., a] + of_slopes[1][..., a])
        terms = units.joined(
            {"source": source - of_start @ direction, "target": of_end @ direction}
        )
        samples["both"].append(np.pad(terms, ((0, 0), (0, 1))))
        # Both windows are read from the same rows, and so err together.
        samples["windows"].append(np.pad(np.sum(of_windows, axis=0)[..., a], ((0, 0), (0, 1))))
    is_flat = ~np.array([terms.any() for terms in samples["both"]])
    values = np.vstack([values, whole.values[1] - values.sum(axis=0)])
    notes = np.where(is_flat, POINT_MASS, np.where(whole.note_table[1] == FEW_ROWS, FEW_ROWS, ""))
    notes = np.vstack([*[notes] * len(names), [UNDEFINED] * len(tau)])
    return Estimates(
        (*names, REMAINDER), fit.taus, values, Influence(samples), whole.df, notes
    ).tabulated()


def _recentred(y: Floats, quantiles: Quantiles, shares: Floats) -> Floats:
    """Three arrays of rows by taus: the function, less a constant, and its changes when the
    window's place and its length err by one standard error. Those are read across two."""
    low, high = ndtr(ndtri(quantiles.taus) + np.array([[-_WINDOW], [_WINDOW]]))

    def within(down: Floats | float, up: Floats | float) -> Floats:
        ends = quantiles.inverse(0, np.array([low + down, high + up])).clip(y.min(), y.max())
        return (y[:, None].clip(ends[0], ends.max(axis=0)) - ends[0]) / (high - low)

    place = 2 * quantiles.errors[0]
    length = np.sqrt((high - low) * (1 - high + low) / effective_size(shares))
    moved = (within(place, place) - within(-place, -place)) / 4
    return np.array([within(0, 0), moved, (within(-length, length) - within(length, -length)) / 4])


def _columns(reference: Values, other: Values) -> tuple[Floats, Floats]:
    """A factor's indicators, or a number with its square and a flag for missing values."""
    if isinstance(reference, pd.Categorical):
        levels = pd.Series(reference.codes).value_counts().index[:_MOST_LEVELS].to_numpy()
        first, second = (pd.Categorical(x).codes[:, None] == levels for x in (reference, other))
        return first * 1.0, second * 1.0
    centre, scale = np.nanmean(reference), np.nanstd(reference) or 1.0
    blocks = []
    for values in (reference, other):
        scaled = np.nan_to_num((np.asarray(values) - centre) / scale)
        blocks.append(np.column_stack([scaled, scaled**2, is_missing(values)]))
    return blocks[0], blocks[1]
