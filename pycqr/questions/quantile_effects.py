"""Differences between the quantiles of two distributions, such as those under two arms."""

from collections.abc import Iterator

import numpy as np

from pycqr.common.arrays import Taus
from pycqr.errors import InputError
from pycqr.fit.arms import arms
from pycqr.fit.groups import Groups
from pycqr.fit.state import Fit
from pycqr.inference.differences import differences
from pycqr.inference.estimates import Estimates
from pycqr.questions.population_quantiles import distributions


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
        found = [part.quantiles(tau, bool(groups and groups.are_clusters)) for part, _ in parts]
        for group in range(parts[0][1]):
            yield differences(
                dict(zip(terms, signs, strict=True)), found, group, fit.settings.bounds
            )
