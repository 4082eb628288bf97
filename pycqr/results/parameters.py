"""The part of a result that is about its coefficients or, for a network, its average effects."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.common.arrays import Taus
from pycqr.errors import InputError
from pycqr.estimands import answers, coefficients
from pycqr.estimands.parameters import Coefficients, parameters_of
from pycqr.inference.estimates import MOST_COMPARED_TAUS, Estimates
from pycqr.inputs import arguments
from pycqr.report.tables.estimates import as_table, equality_table
from pycqr.results.weighted import Weighted

Errors = Literal["ker", "nid", "boot"] | None


class Parameters(Weighted):
    @property
    def tau(self) -> tuple[float, ...]:
        """The fitted levels."""
        return self._fit.taus

    def equality_test(self, tau: ArrayLike | None = None, se: Errors = None) -> pd.DataFrame:
        """F tests that each of `params`, and then all of them, is the same at every level.

        Columns: `term`, `statistic`, `df`, `p_value`. With one fitted level, the test is across
        the levels 0.1, 0.25, 0.5, 0.75 and 0.9.
        """
        taus = (
            (0.1, 0.25, 0.5, 0.75, 0.9) if tau is None and len(self.tau) == 1 else self._taus(tau)
        )
        if not 2 <= len(taus) <= MOST_COMPARED_TAUS:
            raise InputError(f"Give `tau` from 2 to {MOST_COMPARED_TAUS} levels to compare.")
        return equality_table(answers.parameters(self._fit, taus, self._errors(se)))

    @property
    def params(self) -> pd.DataFrame:
        """Coefficients for `"linear"`, average effects for networks; a column for each level."""
        kind = parameters_of(self._fit)
        if isinstance(kind, Coefficients):  # they need no standard errors
            return self._wide(kind.model.coefficients(self.tau), kind.terms())
        return self._wide(self._estimates().values, self._estimates().terms)

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors of `params`."""
        return self._wide(self._estimates().errors, self._estimates().terms)

    @property
    def pvalues(self) -> pd.DataFrame:
        """Two-sided p-values for `params` being zero."""
        return self._wide(self._estimates().p_values, self._estimates().terms)

    def conf_int(self, alpha: float = 0.05, se: Errors = None) -> pd.DataFrame:
        """Confidence limits for `params`. Columns are pairs of a level and `lower` or `upper`."""
        found = self._estimates(se)
        limits = np.stack(found.limits(1 - arguments.probability(alpha, "alpha")), axis=2)
        columns = pd.MultiIndex.from_product([self.tau, ["lower", "upper"]], names=["tau", None])
        return pd.DataFrame(
            limits.reshape(-1, len(columns)), pd.Index(found.terms, name="term"), columns
        )

    def params_table(
        self, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """`params` with their errors, limits and p-values, in the long form of `effects`."""
        found = answers.parameters(self._fit, self._taus(tau), self._errors(se))
        return as_table(found, arguments.probability(level, "level"))

    def cov_params(self, se: Errors = None) -> dict[float, pd.DataFrame]:
        """For each level, the covariance matrix of `params`."""
        found = self._estimates(se)
        terms = list(found.terms)
        return {tau: pd.DataFrame(found.within(a), terms, terms) for a, tau in enumerate(self.tau)}

    @property
    def llf(self) -> pd.Series:
        """A linear fit's asymmetric Laplace log-likelihood at each level, as in `logLik.rq`."""
        if not parameters_of(self._fit).are_coefficients:
            raise InputError("A network has no likelihood. Use compare() for its held-out loss.")
        values = coefficients.log_likelihood(self._fit, coefficients.objective(self._fit))
        return pd.Series(values, pd.Index(self.tau, name="tau"), name="llf")

    def _taus(self, tau: Any) -> Taus:
        return self.tau if tau is None else arguments.taus(tau)

    def _errors(self, se: Any) -> str:
        return parameters_of(self._fit).choose_errors(se)

    def _estimates(self, se: Any = None) -> Estimates:
        return answers.parameters(self._fit, self.tau, self._errors(se))

    def _wide(self, values: Any, terms: Any) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(terms, name="term"), pd.Index(self.tau, name="tau"))
