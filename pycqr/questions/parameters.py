"""The two ways to describe a model: by its average effects, or by coefficients if it has them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Taus
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.design.frames import listing
from pycqr.errors import DataWarning, InputError, warn
from pycqr.fit import contrasts, jittered, thin
from pycqr.fit.groups import Groups, read_groups
from pycqr.fit.keeping import KeptEstimates
from pycqr.fit.site_clusters import across_sites, site_clustered
from pycqr.fit.state import Fit
from pycqr.inference.estimates import ALIASED, FEW_ROWS, POINT_MASS, Estimates, Tabulated
from pycqr.inputs import arguments
from pycqr.linear.resampling import Bootstrap
from pycqr.models.linear_learner import LinearModel
from pycqr.models.offset import inner_model
from pycqr.questions import average_effects, coefficients
from pycqr.questions.linear_effects import linear_effects
from pycqr.questions.long_tables import as_table

DEFAULT_ERRORS = "ker"
# Each group's, with the terms that the whole source had to tell for it.
GroupEffects = Iterator[tuple[Estimates, Flags]]


@dataclass(frozen=True)
class AverageEffects:
    """Serves any model, from its curves and its held-out residuals."""

    fit: Fit
    title = "Average effects"
    are_coefficients = False

    def terms(self) -> list[str]:
        return list(contrasts.compared(self.fit))

    def choose_errors(self, se: object) -> str:
        if se is not None:
            linear = phrase("argument", "method", "linear")
            noun = self.fit.learner.noun
            raise InputError("`se` applies to " + linear + f", and {noun} has one kind of error.")
        return DEFAULT_ERRORS

    def describe_errors(self, errors: str) -> str:
        return "cross-fitted, bias-corrected"

    def effects(self, taus: Taus, errors: str) -> Estimates:
        return self.of_terms(taus, None)

    def of_terms(self, taus: Taus, terms: tuple[str, ...] | None) -> Estimates:
        return thin.flag_effects(
            self.fit, next(average_effects.average_effects(self.fit, taus, terms))[0]
        )

    def effects_by(self, groups: Groups, taus: Taus, errors: str) -> GroupEffects:
        return average_effects.group_effects(self.fit, taus, groups)


@dataclass(frozen=True)
class Coefficients:
    fit: Fit
    model: LinearModel
    title = "Coefficients"
    are_coefficients = True

    def terms(self) -> list[str]:
        return self.fit.design.column_names

    def choose_errors(self, se: object) -> str:
        kinds = list(coefficients.ERRORS)
        return DEFAULT_ERRORS if se is None else arguments.choice(se, "se", kinds)

    def describe_errors(self, errors: str) -> str:
        return f"{coefficients.ERRORS[errors]} ({errors})"

    def estimates(self, taus: Taus, errors: str) -> Estimates:
        fit = self.fit
        estimates = coefficients.coefficients(fit, self.model, taus, errors)
        if (
            estimates.note_table == POINT_MASS
        ).any() and fit.source.without_offset.response.rounding:
            twin = jittered.jittered(fit)
            smooth = coefficients.coefficients(twin, coefficients.linear_model(twin), taus, errors)
            estimates = jittered.with_errors_of(smooth, estimates.values)
        return thin.flag_coefficients(fit, estimates)

    def effects(self, taus: Taus, errors: str) -> Estimates:
        return thin.flag_effects(self.fit, next(linear_effects(self.fit, taus, errors))[0])

    def effects_by(self, groups: Groups, taus: Taus, errors: str) -> GroupEffects:
        return linear_effects(self.fit, taus, errors, groups)


def _effects_by_group(fit: Fit, groups: Groups, taus: Taus, errors: str) -> GroupEffects:
    """With their variances alone, so that a thousand groups keep no influence values.

    The source's few rows of a group outside the formula say that it may differ, but not how.
    """
    group_rows = average_effects.own_rows(fit, groups, groups.source_codes)
    has_some = np.isin(np.arange(len(groups)), groups.source_codes) & groups.is_outside
    for group, (estimates, is_assumed) in enumerate(
        parameters_of(fit).effects_by(groups, taus, errors)
    ):
        estimates = thin.flag_effects(fit, estimates)
        if has_some[group] and group_rows[group] is None:
            estimates = replace(
                estimates,
                notes=np.where(estimates.note_table == "", FEW_ROWS, estimates.note_table),
            )
        yield (
            replace(estimates, covariance=Tabulated(estimates.errors.T**2, None, None, None)),
            is_assumed,
        )


def parameters_of(fit: Fit) -> AverageEffects | Coefficients:
    model = inner_model(fit.model)
    return Coefficients(fit, model) if isinstance(model, LinearModel) else AverageEffects(fit)


def _coefficients(fit: Fit, taus: Taus, errors: Any) -> Estimates:
    return across_sites(
        fit, lambda x: Coefficients(x, coefficients.linear_model(x)).estimates(taus, errors)
    )


EFFECTS = KeptEstimates(
    "effects",
    lambda fit, taus, errors: across_sites(fit, lambda x: parameters_of(x).effects(taus, errors)),
    lambda fit: fit.taus,
    DEFAULT_ERRORS,
)
COEFFICIENTS = KeptEstimates(
    "coefficients",
    _coefficients,
    lambda fit: fit.taus if parameters_of(fit).are_coefficients else (),
    DEFAULT_ERRORS,
)


@memoised
def parameter_estimates(fit: Fit, taus: Taus, errors: Any) -> Estimates:
    """Coefficients if the model has them, and otherwise average effects."""
    return (COEFFICIENTS if parameters_of(fit).are_coefficients else EFFECTS).at(fit, taus, errors)


def asked_errors(fit: Fit, se: Any) -> Any:
    """The kind of standard error that `se` names, or a bootstrap's options."""
    has_options = isinstance(se, Bootstrap)
    kind = parameters_of(fit).choose_errors("boot" if has_options else se)
    return se if has_options else kind


def effects_table(fit: Fit, taus: Taus, confidence: float, errors: Any, by: Any) -> pd.DataFrame:
    if by is None:
        effects = as_table(EFFECTS.at(fit, taus, errors), confidence)
    else:
        groups = read_groups(fit := site_clustered(fit), by)
        of_groups, is_assumed = zip(*_effects_by_group(fit, groups, taus, errors), strict=True)
        effects = pd.concat([as_table(x, confidence) for x in of_groups], ignore_index=True)
        effects = groups.lead(effects, np.array(is_assumed))
    if len(aliased := effects["term"][effects["note"] == ALIASED].unique()):
        warn(
            f"The effects of {listing(aliased, 8)} are aliased: the source never varies them "
            "apart from other terms. Drop a constant variable, or one of each collinear set.",
            DataWarning,
        )
    return effects
