"""The gap between two groups' quantiles, split into composition and structure.

The fit's source is the reference group and its target is the other group, so its population
quantiles are the counterfactual ones of Chernozhukov, Fernández-Val and Melly (2013).
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints, effective_size
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.estimands.fit import Fit
from pycqr.estimands.held_out import held_out_rows
from pycqr.estimands.population_quantiles import distribution
from pycqr.estimands.stored import StoredEstimates
from pycqr.inference.averages import leverage_factor, whitening
from pycqr.inference.differences import differences
from pycqr.inference.estimates import POINT_MASS, UNDEFINED, Estimates, Influence, cluster_sums
from pycqr.inference.population import Distribution, Quantiles
from pycqr.learners.protocol import MOST_HELD_OUT

PARTS, CURVES, SHARES = "decomposition", "group quantiles", "contributions"
REMAINDER = "(remainder)"
# Of the reference's, the counterfactual and the other group's quantiles.
_SIGNS = {"total": (-1, 0, 1), "composition": (-1, 1, 0), "structure": (0, -1, 1)}
_MOST_LEVELS = 50  # of one factor; rarer ones are pooled


@dataclass(frozen=True)
class Units:
    """Where each group's clusters lie among those of both, since a cluster may span them."""

    source: Ints
    target: Ints

    def joined(self, terms: dict[str, Floats]) -> Floats:
        count = max(self.source.max(), self.target.max()) + 1
        found = np.zeros((count, *next(iter(terms.values())).shape[1:]))
        for name in ("source", "target"):
            if name in terms:
                found[getattr(self, name)] += terms[name]
        return found


def decomposed(
    fit: Fit, y: Floats, labels: tuple[str, str], clusters: tuple[Ints, Ints] | None
) -> Fit:
    """The fit with the decomposition among its answers.

    `y` is the target's responses, and `clusters` numbers both groups' rows' clusters together.
    """
    kept = fit.population.kept_by_thinning(MOST_HELD_OUT)
    own, other = fit.source[fit.training.held_rows], fit.population.thinned(MOST_HELD_OUT)
    if clusters:
        units = Units(pd.unique(clusters[0][fit.training.held_rows]), pd.unique(clusters[1][kept]))
    else:
        count = own.cluster_count or len(own)
        units = Units(np.arange(count), count + np.arange(len(other)))
    tau = np.array(fit.taus)
    seen = Distribution.observed(y[kept], other.averaging).quantiles(tau)
    parts = [
        Distribution.observed(own.y, own.averaging).quantiles(tau),
        distribution(fit, None).quantiles(tau),
        replace(seen, terms={"target": seen.terms["source"]}),
    ]
    parts = [replace(x, terms={"both": units.joined(x.terms)}) for x in parts]
    curves = dict(zip((labels[0], "(counterfactual)", labels[1]), np.eye(3), strict=True))
    found = {
        PARTS: differences(
            {k: np.array(x) for k, x in _SIGNS.items()}, parts, 0, (-np.inf, np.inf)
        ),
        CURVES: differences(curves, parts, 0, (-np.inf, np.inf)),
    }
    found[SHARES] = _contributions(fit, own, other, parts, units, found[PARTS])
    estimates = tuple(StoredEstimates(name, "", x) for name, x in found.items())
    return replace(fit, stored=replace(fit.stored, estimates=estimates))


def _contributions(
    fit: Fit,
    own: Population,
    other: Population,
    parts: list[Quantiles],
    units: Units,
    whole: Estimates,
) -> Estimates:
    """Each variable's gap in means times its slopes in a regression of the recentred influence
    function (Firpo, Fortin and Lemieux, 2009).

    The slopes are the mean of those at both ends, the reference group and the counterfactual one,
    which leaves a smaller remainder than either does.
    """
    names, tau = list(fit.design.variables), np.array(fit.taus)
    blocks = [_columns(own.encoded.table[x], other.encoded.table[x]) for x in names]
    x, aimed = (np.hstack(side) for side in zip(*blocks, strict=True))
    owners = np.repeat(np.eye(len(names)), [block.shape[1] for block, _ in blocks], axis=0)
    (start, of_start), (end, of_end) = own.averaging.influence(x), other.averaging.influence(aimed)
    gaps = (end - start)[:, None] * owners
    slopes, of_slopes, of_sparsity = np.zeros((len(gaps), len(tau))), [], []
    for part, rows in zip(parts, (own, held_out_rows(fit)), strict=False):
        shares = rows.averaging.shares
        centred, recentred = x - shares @ x, (own.y[:, None] > part.values) * part.sparsity / 2
        transform = whitening(centred, shares)
        whitened = centred @ transform
        found = whitened.T @ (recentred * shares[:, None])
        residuals = recentred - shares @ recentred - whitened @ found
        residuals *= (shares * leverage_factor(whitened, shares))[:, None]
        slopes += transform @ found
        of_slopes.append((whitened @ (transform.T @ gaps))[:, :, None] * residuals[:, None])
        # A sparsity is read from the rows between two limits, and errs by the root of their number.
        of_sparsity.append(
            gaps.T @ transform @ found / np.sqrt(1 + 2 * part.reach * effective_size(shares))
        )
    slopes[:, whole.note_table[1] == POINT_MASS] = 0  # no gap in means moves such a quantile
    values, samples = gaps.T @ slopes, dict[str, list[Floats]](both=[], sparsity=[])
    for a in range(len(tau)):
        direction = slopes[:, [a]] * owners
        source = cluster_sums(of_slopes[0][..., a] + of_slopes[1][..., a], own.clusters)
        terms = units.joined(
            {"source": source - of_start @ direction, "target": of_end @ direction}
        )
        samples["both"].append(np.pad(terms, ((0, 0), (0, 1))))
        samples["sparsity"].append(np.pad(np.array(of_sparsity)[..., a], ((0, 0), (0, 1))))
    values = np.vstack([values, whole.values[1] - values.sum(axis=0)])
    notes = np.vstack([*[whole.note_table[1]] * len(names), [UNDEFINED] * len(tau)])
    return Estimates(
        (*names, REMAINDER), fit.taus, values, Influence(samples), whole.df, notes
    ).tabulated()


def _columns(own: Values, other: Values) -> tuple[Floats, Floats]:
    """A factor's indicators, or a number with its square and a flag for missing values."""
    if isinstance(own, pd.Categorical):
        levels = pd.Series(own.codes).value_counts().index[:_MOST_LEVELS].to_numpy()
        first, second = (pd.Categorical(x).codes[:, None] == levels for x in (own, other))
        return first * 1.0, second * 1.0
    centre, scale = np.nanmean(own), np.nanstd(own) or 1.0
    found = []
    for values in (own, other):
        scaled = np.nan_to_num((np.asarray(values) - centre) / scale)
        found.append(np.column_stack([scaled, scaled**2, is_missing(values)]))
    return found[0], found[1]
