"""The two ways to describe a model: by its average effects, or by coefficients if it has them."""

from dataclasses import dataclass, replace

from pycqr.common.arrays import Taus
from pycqr.common.messages import phrase
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.estimands import coefficients, contrasts, effects, rounded, thin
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
        return self.of_terms(population, taus, None)

    def of_terms(
        self, population: Population, taus: Taus, terms: tuple[str, ...] | None
    ) -> Estimates:
        fit, population = rounded.jittered_with(self.fit, population)
        return thin.flag_effects(fit, effects.average_effects(fit, population, taus, terms))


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
        found = coefficients.coefficients(self.fit, self.model, taus, errors)
        if twin := self._jittered(found):  # the coefficients stay rq's
            smooth = coefficients.coefficients(twin.fit, twin.model, taus, errors)
            found = replace(smooth, values=found.values)
        return thin.flag_coefficients(self.fit, found)

    def effects(self, population: Population, taus: Taus, errors: str) -> Estimates:
        found = coefficients.linear_effects(self.fit, self.model, population, taus, errors)
        if twin := self._jittered(found):
            population = rounded.jittered_with(self.fit, population)[1]
            found = coefficients.linear_effects(twin.fit, twin.model, population, taus, errors)
        return thin.flag_effects(self.fit, found)

    def _jittered(self, found: Estimates) -> "Coefficients | None":
        """Where the lines stick to a rounded response's values, only a jittered fit has errors."""
        if not ((found.note_table == effects.POINT_MASS).any() and rounded.cells(self.fit)):
            return None
        fit = rounded.jittered(self.fit)
        assert isinstance(fit.model, LinearModel)
        return Coefficients(fit, fit.model)


def parameters_of(fit: Fit) -> AverageEffects | Coefficients:
    model = fit.model
    return Coefficients(fit, model) if isinstance(model, LinearModel) else AverageEffects(fit)
