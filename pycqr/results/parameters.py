"""The part of a result that is about its coefficients or, for a network, its average effects."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pycqr.common.arrays import Taus
from pycqr.errors import InputError
from pycqr.inference.estimates import MOST_COMPARED_TAUS, Estimates
from pycqr.inputs import arguments
from pycqr.linear.rank import SCORES
from pycqr.linear.resampling import Bootstrap
from pycqr.questions import answers, coefficients, hypotheses
from pycqr.questions.long_tables import as_table, equality_table
from pycqr.questions.parameters import Coefficients, parameters_of
from pycqr.ratio_result import Weighted

Errors = Literal["ker", "nid", "iid", "boot", "rank", "rank-nid"] | Bootstrap | None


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
        return equality_table(self._for_test(taus, se))

    @property
    def params(self) -> pd.DataFrame:
        """Coefficients for `"linear"`, average effects for networks; a column for each level."""
        kind = parameters_of(self._fit)
        if (
            isinstance(kind, Coefficients) and not self._fit.design.withheld
        ):  # they need no standard errors
            return self._wide(kind.model.coefficients(self.tau), kind.terms())
        return self._wide(self._estimates().values, self._estimates().terms)

    @property
    def bse(self) -> pd.DataFrame:
        """The standard errors of `params`."""
        return self._wide(self._estimates().errors, self._estimates().terms)

    @property
    def tvalues(self) -> pd.DataFrame:
        """`params` over their standard errors."""
        return self.params / self.bse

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

    def t_test(
        self, r_matrix: Any, tau: ArrayLike | None = None, level: float = 0.95, se: Errors = None
    ) -> pd.DataFrame:
        """Test each of some linear hypotheses about `params`, at each level.

        As in statsmodels, `r_matrix` is text such as `"a = b, c = 1"` or `"a = b = 0"`, a matrix
        `R` for `R @ params = 0`, or a pair `(R, q)`. The table is that of `params_table`, for each
        left side minus its right side, with the t `statistic`.
        """
        table = as_table(self._combined(r_matrix, tau, se), arguments.probability(level, "level"))
        return table.assign(statistic=table["estimate"] / table["std_error"])

    def wald_test(
        self, r_matrix: Any, tau: ArrayLike | None = None, se: Errors = None
    ) -> pd.DataFrame:
        """The F test that the hypotheses of `t_test` all hold, at each level.

        Columns: `tau`, `statistic`, `df`, `residual_df`, `p_value`.
        """
        found = self._combined(r_matrix, tau, se, is_joint=True)
        return _test_table(found.taus, hypotheses.all_zero(found), found.df)

    def nested_test(
        self,
        smaller: "Parameters",
        tau: ArrayLike | None = None,
        *,
        test: Literal["wald", "rank"] = "wald",
        se: Errors = None,
        score: Literal["tau", "sign", "wilcoxon", "normal"] = "tau",
    ) -> pd.DataFrame:
        """Test a linear fit against a `smaller` one on the same rows, as `anova.rq` does.

        The columns are those of `wald_test`. The rank test takes a `score` function, and as `se`
        either `"iid"`, its default, or `"nid"`.
        """
        if not isinstance(smaller, Parameters):
            raise InputError(f"`smaller` must be a fit from cqr(), not {type(smaller).__name__}.")
        fit, taus = self._fit, self._taus(tau)
        if arguments.choice(test, "test", ("wald", "rank")) == "rank":
            is_iid = se is None or arguments.choice(se, "se", ("iid", "nid")) == "iid"
            chosen = arguments.choice(score, "score", SCORES)
            return _test_table(
                taus, *hypotheses.nested_rank(fit, smaller._fit, taus, chosen, is_iid)
            )
        if score != "tau":
            raise InputError("`score` applies only to the rank test.")
        return _test_table(taus, *hypotheses.nested_wald(fit, smaller._fit, taus, self._errors(se)))

    @property
    def llf(self) -> pd.Series:
        """A linear fit's asymmetric Laplace log-likelihood at each level, as in `logLik.rq`."""
        if not parameters_of(self._fit).are_coefficients:
            raise InputError("A network has no likelihood. Use compare() for its held-out loss.")
        values = coefficients.log_likelihood(self._fit, coefficients.objective(self._fit))
        return pd.Series(values, pd.Index(self.tau, name="tau"), name="llf")

    def _taus(self, tau: Any) -> Taus:
        return self.tau if tau is None else arguments.taus(tau)

    def _errors(self, se: Any) -> Any:
        has_options = isinstance(se, Bootstrap)
        kind = parameters_of(self._fit).choose_errors("boot" if has_options else se)
        return se if has_options else kind

    def _for_test(self, taus: Taus, se: Any) -> Estimates:
        if (errors := self._errors(se)) in coefficients.RANK_LIMITS:
            raise coefficients.only_limits()
        return answers.parameters(self._fit, taus, errors)

    def _combined(self, r_matrix: Any, tau: Any, se: Any, is_joint: bool = False) -> Estimates:
        found = self._for_test(self._taus(tau), se)
        constraints = hypotheses.constraints(r_matrix, found.terms)
        if is_joint:
            hypotheses.require_consistent(*constraints)
        return hypotheses.combined(found, *constraints)

    def _estimates(self, se: Any = None) -> Estimates:
        return answers.parameters(self._fit, self.tau, self._errors(se))

    def _wide(self, values: Any, terms: Any) -> pd.DataFrame:
        labels = pd.Index(terms, name="term"), pd.Index(self.tau, name="tau")
        return pd.DataFrame(values, *labels, copy=True)


def _test_table(taus: Taus, tests: list[hypotheses.Test], residual_df: float) -> pd.DataFrame:
    table = pd.DataFrame(tests, columns=["statistic", "df", "p_value"])
    table.insert(0, "tau", taus)
    table.insert(3, "residual_df", residual_df)
    return table
