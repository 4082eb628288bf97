"""The two ways to describe a model: by its average effects, or by coefficients if it has them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pycqr.common.arrays import Flags, Taus
from pycqr.common.messages import phrase
from pycqr.errors import InputError
from pycqr.fit import contrasts, jittered, thin
from pycqr.fit.groups import Groups
from pycqr.fit.state import Fit
from pycqr.inference.estimates import FEW_ROWS, POINT_MASS, Estimates, Tabulated
from pycqr.inputs import arguments
from pycqr.models.linear_learner import LinearModel
from pycqr.questions import average_effects, coefficients
from pycqr.questions.linear_effects import linear_effects

DEFAULT_ERRORS = "ker"
# Each group's, with the terms that the whole source had to tell for it.
GroupEffects = Iterator[tuple[Estimates, Flags]]


@dataclass(frozen=True)
class AverageEffects:
    """Serves any model, from its curves and its held-out residuals."""

    fit: Fit
    estimand = "effects"
    title = "Average effects"
    are_coefficients = False

    def terms(self) -> list[str]:
        return list(contrasts.compared(self.fit))

    def choose_errors(self, se: object) -> str:
        if se is not None:
            linear = phrase("argument", "method", "linear")
            raise InputError("`se` applies to " + linear + ". A network has one kind of error.")
        return DEFAULT_ERRORS

    def describe_errors(self, errors: str) -> str:
        return "cross-fitted, bias-corrected"

    def estimates(self, taus: Taus, errors: str) -> Estimates:
        return self.effects(taus, errors)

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
    estimand = "coefficients"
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
        if (estimates.note_table == POINT_MASS).any() and fit.source.response.rounding:
            twin = jittered.jittered(fit)
            smooth = coefficients.coefficients(twin, coefficients.linear_model(twin), taus, errors)
            estimates = jittered.with_errors_of(smooth, estimates.values)
        return thin.flag_coefficients(fit, estimates)

    def effects(self, taus: Taus, errors: str) -> Estimates:
        return thin.flag_effects(self.fit, next(linear_effects(self.fit, taus, errors))[0])

    def effects_by(self, groups: Groups, taus: Taus, errors: str) -> GroupEffects:
        return linear_effects(self.fit, taus, errors, groups)


def effects_by_group(fit: Fit, groups: Groups, taus: Taus, errors: str) -> GroupEffects:
    """With their variances alone, so that a thousand groups keep no influence values.

    The source's few rows of a group outside the formula say that it may differ, but not how.
    """
    own = average_effects.own_rows(fit, groups, groups.source_codes)
    has_some = np.isin(np.arange(len(groups)), groups.source_codes) & groups.is_outside
    for group, (estimates, is_assumed) in enumerate(
        parameters_of(fit).effects_by(groups, taus, errors)
    ):
        estimates = thin.flag_effects(fit, estimates)
        if has_some[group] and own[group] is None:
            estimates = replace(
                estimates,
                notes=np.where(estimates.note_table == "", FEW_ROWS, estimates.note_table),
            )
        yield (
            replace(estimates, covariance=Tabulated(estimates.errors.T**2, None, None, None)),
            is_assumed,
        )


def parameters_of(fit: Fit) -> AverageEffects | Coefficients:
    model = fit.model
    return Coefficients(fit, model) if isinstance(model, LinearModel) else AverageEffects(fit)
