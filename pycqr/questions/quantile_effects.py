"""Quantile treatment effects: the population's quantiles under each arm, minus the first's."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.errors import InputError
from pycqr.fit.arms import arms
from pycqr.fit.state import Fit
from pycqr.inference.differences import differences
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import Estimates
from pycqr.questions.population_question import PopulationQuestion


def arm_contrasts(fit: Fit) -> dict[str, Floats]:
    """Each later arm's term, with the sign of every arm in it."""
    terms = [f"{fit.design.treatment}[T.{arm.label}]" for arm in arms(fit)[1:]]
    return dict(
        zip(terms, np.column_stack([-np.ones(len(terms)), np.eye(len(terms))]), strict=True)
    )


def _differences(fit: Fit, under_arms: list[Distribution], taus: Floats) -> Iterator[Estimates]:
    """Q_a(tau) - Q_0(tau), where Q_a inverts the distribution function that everyone would have
    under arm a (Firpo, 2007)."""
    quantiles = [x.quantiles(taus) for x in under_arms]
    for group in range(len(under_arms[0].cdf)):
        yield differences(arm_contrasts(fit), quantiles, group, fit.settings.bounds)


_QUESTION = PopulationQuestion(
    "quantile effects",
    _differences,
    lambda fit: fit.taus if fit.design.treatment else (),
    is_contrast=True,
)


def quantile_effects_table(fit: Fit, taus: Taus, confidence: float, by: Any) -> pd.DataFrame:
    if fit.design.treatment is None:
        raise InputError(
            "Quantile effects compare the arms of a treatment: fit with `treatment`, the name of "
            "its column. For effects on conditional quantiles, use effects()."
        )
    return _QUESTION.table(fit, taus, confidence, by)
