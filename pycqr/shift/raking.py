"""The density ratio that gives the source a published table's margins.

It is exp(tilt . moments): the least change of the design weights, in relative entropy, that
matches them. For factors that is raking (Deming and Stephan, 1940).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp, softmax

from pycqr.common.arrays import Floats, effective_size
from pycqr.common.centred import Centred
from pycqr.design.frames import listing
from pycqr.design.margins import Margin, Margins, bind, moments
from pycqr.design.population import Population
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.inference.moments import calibrating_tilt
from pycqr.inference.sampling import Raking
from pycqr.shift.ratios import ListedRatio
from pycqr.shift.unmatched import warn_of_unmatched
from pycqr.shift.weights import Normaliser

_TOLERANCE = 1e-6  # of a share, or of a mean in standard deviations
_PRINTED_ERROR = 0.005  # of a share that was rounded to a whole percentage
_FEWEST_EFFECTIVE, _LEAST_SHARE_KEPT = 20, 0.05


@dataclass(frozen=True)
class RakedRatio(ListedRatio):
    margins: tuple[Margin, ...]
    size: float  # of the sample behind the margins; infinite if they are exact
    tilt: Floats
    offset: float
    scaling: Normaliser
    values: Floats | None  # at the source's rows

    def at(self, rows: Population) -> Floats:
        ratio = self.scaling.capped(self.uncapped_at(rows, None))
        return np.where(rows.design.answerable(rows.encoded), ratio, np.nan)

    def uncapped_at(self, rows: Population, n_jobs: int | None) -> Floats:
        logs = moments(self.margins, rows.encoded.table) @ self.tilt + self.offset
        return np.exp(logs.clip(max=40))

    def raking(self, source: Population) -> Raking:
        return Raking(moments(self.margins, source.encoded.table), self.size)


def rake(source: Population, published: Margins, cap: float | None) -> RakedRatio:
    """`cap` limits the weights for training. Statements about the target use the whole ratio."""
    margins, logs = bind(published, source), np.log(source.weights)
    x = moments(margins, source.encoded.table)
    x = replace(x, centre=x.centre + _disagreement(x, margins))
    # The ridge only settles the direction that a factor's indicators share.
    tilt = calibrating_tilt(x, logs, 1e-12, steps=200, tolerance=1e-18)
    shares = softmax(logs + x @ tilt)
    owners = np.repeat([m.variable for m in margins], [len(m.scales) for m in margins])
    if missed := list(dict.fromkeys(owners[~(np.abs(x.totals(shares)) < _TOLERANCE)])):
        raise InputError(
            f"The source cannot reach the margins of {listing(missed, 8)} together: no weights on "
            "its rows give them all. Merge sparse levels, or leave a margin out."
        )
    size = effective_size(shares)
    if size < min(max(_FEWEST_EFFECTIVE, _LEAST_SHARE_KEPT * len(source)), len(source) / 2, 200):
        warn(
            f"The margins lie so far from the source that its {len(source):,} rows are worth "
            f"{size:,.0f}. Every statement about the target rests on those few.",
            OverlapWarning,
        )
    warn_of_unmatched(source, margins)
    log_ratio = moments(margins, source.encoded.table) @ tilt
    offset = -float(logsumexp(log_ratio, b=source.weights / source.weights.sum()))
    values = np.exp((log_ratio + offset).clip(min=-40))
    scaling = Normaliser.learn(values, source.weights, cap)
    return RakedRatio(margins, published.n or np.inf, tilt, offset, scaling, values)


def _disagreement(x: Centred, margins: tuple[Margin, ...]) -> Floats:
    """The least change of the margins that makes them agree, if rounding can account for it.

    Tables of sex by area and of sex by age both fix the share of women, seldom quite alike. Such
    a combination of the moments is constant over the rows, so no weights can move it.
    """
    scales = np.concatenate([margin.scales for margin in margins])
    shares = np.full(x.shape[0], 1 / x.shape[0])
    variances, directions = np.linalg.eigh(x.covariance(shares))
    constant = directions[:, variances < 1e-12]
    change = scales * np.linalg.lstsq(constant.T * scales, x.totals(shares) @ constant, 1e-10)[0]
    return change if np.abs(change).max() <= _PRINTED_ERROR else np.zeros_like(change)
