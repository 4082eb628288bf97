"""How the errors in a population's table go together, across its groups, terms and columns."""

import math
from collections.abc import Iterable

import numpy as np

from pycqr.common.arrays import Floats, Taus
from pycqr.fit.arms import arms
from pycqr.fit.distributions import distributions
from pycqr.fit.groups import Groups
from pycqr.fit.state import Fit
from pycqr.inference.measured import Measured
from pycqr.inference.moves import Moves
from pycqr.inference.quantile_errors import Quantiles
from pycqr.inputs.statistic_choice import Asked
from pycqr.questions.counterfactual import SIGNS, joint_quantiles, measured_parts
from pycqr.questions.population_statistics import by_term
from pycqr.questions.quantile_effects import arm_contrasts

Terms = dict[str, Floats]  # of each independent sample: units by groups by columns


def of_statistics(fit: Fit, asked: Asked, groups: Groups | None, is_contrast: bool) -> Floats:
    parts = by_term(fit, asked, groups, is_contrast)
    return _correlation(([*map(measured_terms, terms.values())], count) for terms, count in parts)


def of_quantiles(fit: Fit, taus: Taus, groups: Groups | None, is_contrast: bool) -> Floats:
    by_arm = [distributions(fit, arm, groups, len(taus)) for arm in arms(fit) or (None,)]
    signs = list(arm_contrasts(fit).values() if is_contrast else np.eye(len(by_arm)))
    return _correlation(
        (_combined(signs, [x.quantiles(np.array(taus)) for x, _ in parts]), parts[0][1])
        for parts in zip(*by_arm, strict=True)
    )


def of_gap(fit: Fit, asked: Asked | None) -> Floats:
    """Of the parts of the gap in quantiles, or in some statistics."""
    if asked:
        return _correlation([([*map(measured_terms, measured_parts(fit, asked).values())], 1)])
    return _correlation([(_combined(SIGNS.values(), joint_quantiles(fit)), 1)])


def measured_terms(measured: Measured) -> Terms:
    return measured.errors.terms | _of_sites(measured.moves)


def _of_sites(moves: Moves | None) -> Terms:
    return {"sites": moves.replicates / np.sqrt(len(moves.replicates))} if moves else {}


def _combined(signs: Iterable[Floats], parts: list[Quantiles]) -> list[Terms]:
    """A quantile falls as the distribution function rises."""
    each = []
    for part in parts:
        slopes = np.array([part.slopes(group) for group in range(len(part.cdf))])
        each.append({name: -slopes * x for name, x in part.terms.items()} | _of_sites(part.moves))
    names = {name for terms in each for name in terms}
    return [
        {
            name: np.sum(
                [sign * x[name] for sign, x in zip(row, each, strict=True) if name in x], axis=0
            )
            for name in names
        }
        for row in signs
    ]


def _correlation(chunks: Iterable[tuple[list[Terms], int]]) -> Floats:
    """In the order of the tables: by group, then term, then column."""
    columns: dict[str, list[Floats]] = {}
    for terms, count in chunks:
        for name in {name for x in terms for name in x}:
            blank = 0 * next(x[name] for x in terms if name in x)
            stacked = np.stack([x.get(name, blank)[:, :count] for x in terms], axis=2)
            columns.setdefault(name, []).append(
                stacked.reshape(len(stacked), math.prod(stacked.shape[1:]))
            )
    covariance = np.sum([x.T @ x for x in map(np.hstack, columns.values())], axis=0)
    errors = np.sqrt(np.diag(covariance)) + 1e-150
    correlation = covariance / np.outer(errors, errors)
    np.fill_diagonal(correlation, 1)
    return correlation
