"""The two ways to describe a model: by its average effects, or by coefficients if it has them."""

from dataclasses import dataclass

from pycqr.common.arrays import Taus
from pycqr.common.messages import phrase
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.estimands import coefficients, contrasts, effects
from pycqr.estimands.fit import Fit
from pycqr.inference.estimates import Estimates
from pycqr.inputs import arguments
from pycqr.learners.linear import LinearModel

DEFAULT_ERRORS = "ker"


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

    def estimates(self, population: Population, taus: Taus, errors: str) -> Estimates:
        return self.effects(population, taus, errors)

    def effects(self, population: Population, taus: Taus, errors: str) -> Estimates:
        return effects.average_effects(self.fit, population, taus)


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

    def estimates(self, population: Population, taus: Taus, errors: str) -> Estimates:
        return coefficients.coefficients(self.fit, self.model, taus, errors)

    def effects(self, population: Population, taus: Taus, errors: str) -> Estimates:
        return coefficients.linear_effects(self.fit, self.model, population, taus, errors)


def parameters_of(fit: Fit) -> AverageEffects | Coefficients:
    model = fit.model
    return Coefficients(fit, model) if isinstance(model, LinearModel) else AverageEffects(fit)
