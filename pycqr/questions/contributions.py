"""Each variable's part of a decomposition's composition, and of its structure."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from pycqr.common.arrays import Flags, Floats, effective_size
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.offset_matching import borrowed_offsets
from pycqr.fit.state import Fit
from pycqr.fit.two_samples import Units, compared_rows
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import (
    FEW_ROWS,
    NOT_REACHED,
    POINT_MASS,
    UNDEFINED,
    Estimates,
    Influence,
)
from pycqr.inference.quantile_errors import Quantiles
from pycqr.inference.sampling import hc3_factor, whitening

REMAINDER = "(remainder)"
Part = tuple[Distribution, Quantiles]
_WINDOW = 0.25  # normal scores to either side of tau: from 0.4 to 0.6 at the median
_MOST_LEVELS = 50  # of one factor; rarer ones are pooled


def contributions(fit: Fit, parts: list[Part], units: Units, whole: Estimates) -> Estimates:
    """Each variable's gap in means times its slopes in a regression of the recentred influence
    function (Firpo, Fortin and Lemieux, 2009).

    The function is that of the quantiles' mean over a fixed window around tau: the response, kept
    within the window's two quantiles, over the window's length. It needs no density, which a heaped
    response lacks. The slopes are the mean of those at both ends, the reference group and the
    counterfactual one, which leaves a smaller remainder than either does.

    An offset that is taken as exact has the slope 1, since an estimate would be carried too far.
    """
    (reference, other), names = compared_rows(fit), fit.design.matched_variables
    blocks = [_columns(reference.encoded.table[x], other.encoded.table[x]) for x in names]
    if exact := None if fit.design.is_offset_matched else fit.design.offset:
        names.append(exact.text)
        blocks.append((reference.offset[:, None], other.offset[:, None]))
    x, other_columns, owners = _stacked(blocks, len(reference), len(other))
    (start, of_start), (end, of_end) = (
        reference.sampling.influence(x),
        other.sampling.influence(other_columns),
    )
    gaps = (end - start)[:, None] * owners
    estimated = gaps * (np.arange(len(names)) < len(names) - bool(exact))
    first = _Regression.of(x, reference.response.values, reference, parts[0], estimated / 2)
    second = _Regression.of(x, _moved(fit), held_out_rows(fit), parts[1], estimated / 2)
    slopes = (first.slopes + second.slopes) / 2
    if exact:
        slopes[-1] = 1
    directions = slopes[:, None] * owners[..., None]
    source = reference.sampling.totals(first.errors + second.errors) - np.tensordot(
        of_start, directions, 1
    )
    terms = units.joined({"source": source, "target": np.tensordot(of_end, directions, 1)})
    # Both windows are read from the same rows, and so err together.
    values = np.where(first.is_reached & second.is_reached, gaps.T @ slopes, np.nan)
    return _estimates(names, values, terms, first.windows + second.windows, whole, 1)


def structure_contributions(
    fit: Fit, parts: list[Part], units: Units, whole: Estimates
) -> Estimates:
    """The other group's mean of each variable, times its slope less the counterfactual one.

    A number is measured from zero, and a factor from the plain mean over its levels, so that no
    level is the reference (Yun, 2005). The intercepts' difference is in the remainder.
    """
    (reference, other), names = compared_rows(fit), fit.design.matched_variables
    blocks = [_from_origin(reference.encoded.table[x], other.encoded.table[x]) for x in names]
    x, other_columns, owners = _stacked(blocks, len(reference), len(other))
    means, of_means = other.sampling.influence(other_columns)
    places = means[:, None] * owners
    before = _Regression.of(x, _moved(fit), held_out_rows(fit), parts[1], places)
    after = _Regression.of(other_columns, other.response.values, other, parts[2], places)
    changes = after.slopes - before.slopes
    target = other.sampling.totals(after.errors) + np.tensordot(
        of_means, changes[:, None] * owners[..., None], 1
    )
    terms = units.joined({"source": -reference.sampling.totals(before.errors), "target": target})
    windows = np.concatenate([before.windows, after.windows])
    values = np.where(before.is_reached & after.is_reached, places.T @ changes, np.nan)
    return _estimates(names, values, terms, windows, whole, 2)


class _Regression(NamedTuple):
    """Of the recentred influence function on some columns."""

    slopes: Floats  # columns by taus
    errors: (
        Floats  # rows by variables by taus: the influence on each variable's combination of them
    )
    is_reached: Flags  # by tau
    windows: Floats  # two by variables by taus: how those move with the window's errors

    @classmethod
    def of(
        cls, x: Floats, y: Floats, rows: Population, part: Part, combinations: Floats
    ) -> "_Regression":
        shares = rows.sampling.shares
        centred, (recentred, *changes) = x - shares @ x, _recentred(y, part, shares)
        transform = whitening(centred, shares)
        whitened = centred @ transform
        projection, to_terms = whitened.T * shares, combinations.T @ transform
        residuals = recentred - shares @ recentred - whitened @ (projection @ recentred)
        residuals *= (shares * hc3_factor(shares * np.vecdot(whitened, whitened)))[:, None]
        return cls(
            transform @ (projection @ recentred),
            (whitened @ to_terms.T)[:, :, None] * residuals[:, None],
            _is_reached(part[1]),
            np.array([to_terms @ (projection @ change) for change in changes]),
        )


def _moved(fit: Fit) -> Floats:
    """The reference group's responses, as the counterfactual quantiles count them."""
    rows = held_out_rows(fit)
    if fit.design.is_offset_matched:
        return rows.response.values
    return (
        rows.response.values
        - rows.offset
        + borrowed_offsets(rows, rows.weights, compared_rows(fit)[1])
    )


def _stacked(blocks: list[tuple[Floats, Floats]], *rows: int) -> tuple[Floats, Floats, Floats]:
    """Each group's columns, and columns by variables: whose each is."""
    first, second = (
        np.hstack([np.empty((n, 0)), *(x[k] for x in blocks)]) for k, n in enumerate(rows)
    )
    return (
        first,
        second,
        np.repeat(np.eye(len(blocks)), np.array([x.shape[1] for x, _ in blocks], int), axis=0),
    )


def _estimates(
    names: list[str], values: Floats, terms: Floats, windows: Floats, whole: Estimates, part: int
) -> Estimates:
    """With what they leave of that part of the `whole`."""
    samples = {
        name: list(np.moveaxis(np.pad(x, ((0, 0), (0, 1), (0, 0))), 2, 0))
        for name, x in (("both", terms), ("windows", windows))
    }
    values = np.vstack([values, whole.values[part] - values.sum(axis=0)])
    is_flat, is_thin = ~terms.any(axis=(0, 1)), whole.note_table[part] == FEW_ROWS
    notes = np.where(is_flat, POINT_MASS, np.where(is_thin, FEW_ROWS, ""))
    notes = np.vstack([*[notes] * len(names), [UNDEFINED] * len(whole.taus)])
    notes = np.where(np.isnan(values), NOT_REACHED, notes)
    return Estimates(
        (*names, REMAINDER), whole.taus, values, Influence(samples), whole.df, notes
    ).tabulated()


def _window(taus: Floats) -> Floats:
    return ndtr(ndtri(taus) + np.array([[-_WINDOW], [_WINDOW]]))


def _is_reached(quantiles: Quantiles) -> Flags:
    if not quantiles.reach:
        return np.ones(len(quantiles.taus), dtype=bool)
    return ~quantiles.reach.is_past(quantiles.inverse(0, _window(quantiles.taus))).any(axis=0)


def _recentred(y: Floats, part: Part, shares: Floats) -> Floats:
    """Three arrays of rows by taus: the function, less a constant, and its changes when the
    window's place and its length err by one standard error. Those are read across two."""
    labelled, quantiles = part[0].labelled, part[1]
    low, high = _window(quantiles.taus)

    def within(down: Floats | float, up: Floats | float) -> Floats:
        ends = quantiles.inverse(0, np.array([low + down, high + up])).clip(y.min(), y.max())
        ends[1] = ends.max(axis=0)
        clipped = y[:, None].clip(*ends)
        if labelled and quantiles.reach:
            clipped = np.column_stack(
                [labelled.standing_for(partial(np.clip, a_min=a, a_max=b)) for a, b in ends.T]
            )
        return (clipped - ends[0]) / (high - low)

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


def _from_origin(reference: Values, other: Values) -> tuple[Floats, Floats]:
    """A number with a flag for missing values, or a factor's indicators less their even share."""
    if isinstance(reference, pd.Categorical):
        codes = [pd.Categorical(x).codes for x in (reference, other)]
        counts = pd.Series(codes[0]).value_counts()
        levels = counts.index[counts.index.isin(codes[1])][:_MOST_LEVELS].to_numpy()
        # Levels that one group lacks have a slope in the other alone, and count for nothing.
        first, second = (x[:, None] == levels for x in codes)
        origin = second.any(axis=1).mean() / max(len(levels), 1)
        return first - origin, second - origin
    centre = float(np.nanmean(reference))
    first, second = (
        np.column_stack([np.nan_to_num(np.asarray(x), nan=centre), is_missing(x)])
        for x in (reference, other)
    )
    return first, second
