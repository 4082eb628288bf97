"""Differences between the quantiles of two distributions, such as those under two arms."""

from collections.abc import Iterator, Mapping

import numpy as np

from pycqr.common.arrays import Floats, Taus
from pycqr.errors import InputError
from pycqr.estimands.arms import arms
from pycqr.estimands.effects import FEW_ROWS, POINT_MASS
from pycqr.estimands.fit import Fit
from pycqr.estimands.groups import Groups
from pycqr.estimands.population_quantiles import distributions
from pycqr.inference.estimates import Estimates, Tabulated
from pycqr.inference.population import Quantiles


def quantile_effects(fit: Fit, taus: Taus, groups: Groups | None = None) -> Iterator[Estimates]:
    """Each arm against the first, for one group after another."""
    name, tau = fit.design.treatment, np.array(taus)
    if name is None:
        raise InputError(
            "Quantile effects compare the arms of a treatment: fit with `treatment`, the name of "
            "its column. For effects on conditional quantiles, use effects()."
        )
    terms = [f"{name}[T.{arm.label}]" for arm in arms(fit)[1:]]
    signs = np.column_stack([-np.ones(len(terms)), np.eye(len(terms))])
    for parts in zip(*(distributions(fit, x, groups, len(taus)) for x in arms(fit)), strict=True):
        found = [part.quantiles(tau) for part, _ in parts]
        for group in range(parts[0][1]):
            yield combined(dict(zip(terms, signs, strict=True)), found, group, fit.settings.bounds)


def combined(
    signs: Mapping[str, Floats], parts: list[Quantiles], group: int, bounds: tuple[float, float]
) -> Estimates:
    """Signed sums of quantiles. Terms from a sample of one name belong to the same units."""
    weights, taus = np.array(list(signs.values())), parts[0].taus
    slopes = weights[:, :, None] * np.array([x.sparsity[group] for x in parts])
    # The unsupported rows' part of F could be anything from none of them to all, with equal chance.
    added = [x.floor[group] + x.guessed[group] ** 2 / 12 for x in parts]
    floors = np.einsum("kpt,pt->kt", slopes**2, added)
    covariance = floors[:, :, None] * np.eye(len(taus))
    for sample in dict.fromkeys(name for x in parts for name in x.terms):
        for k, slope in enumerate(slopes):
            shared = (x.terms[sample][:, group] * s for x, s in zip(parts, slope, strict=True))
            terms = np.sum(list(shared), axis=0)
            covariance[k] += terms.T @ terms
    variances = np.einsum("ktt->tk", covariance)
    is_few = np.abs(weights) @ [x.is_beyond_rows[group] for x in parts] > 0
    notes = np.where(is_few, FEW_ROWS, np.where(variances.T > 0, "", POINT_MASS))
    values = weights @ [x.values[group].clip(*bounds) for x in parts]
    tabulated = Tabulated(variances, np.moveaxis(covariance, 0, 2), None, None)
    df = float(np.nan_to_num(min(x.df[group] for x in parts), nan=1))
    return Estimates(tuple(signs), tuple(taus.tolist()), values, tabulated, df, notes)
