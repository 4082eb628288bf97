"""Other implementations of linear quantile regression, for a comparison."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pycqr.common.arrays import Floats, robust_spread
from pycqr.common.messages import phrase
from pycqr.errors import InputError
from pycqr.fit.state import Fit
from pycqr.linear.problem import LinearProblem

_MOST_FOR_STATSMODELS = 5_000  # design entries; it takes ten times as long as our solver
_FILTERS = threading.Lock()


@dataclass(frozen=True)
class Baseline:
    """Another implementation of unweighted linear quantile regression.

    `solve(x, y, tau)` returns the coefficients for a dense design of full rank.
    """

    name: str
    solve: Callable[[Floats, Floats, float], Floats]

    def solver(self, problem: LinearProblem, taus: Floats, weights: Floats) -> Floats:
        """On our conditioned design and a standardised response, so that units cannot hurt it."""
        kept = weights > 0
        x = problem.x[kept].toarray() if sparse.issparse(problem.x) else problem.x[kept]
        centre = np.median(problem.y) if problem.has_intercept else 0.0
        scale = robust_spread(problem.y - centre)
        y = (problem.y[kept] - centre) / scale
        # Design weights enter by scaling rows, which is exact for the check loss.
        x, y = x * weights[kept, None], y * weights[kept]
        solution = np.column_stack([self.solve(x, y, float(tau)) for tau in taus]) * scale
        solution[0] += centre / problem.x[0, 0] if problem.has_intercept else 0
        return solution


def _quantreg(x: Floats, y: Floats, tau: float) -> Floats:
    # Warning filters are global, and both this and the import of statsmodels change them.
    with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
        from statsmodels.regression.quantile_regression import QuantReg

        warnings.filterwarnings("ignore", module="statsmodels|pycqr.questions.baselines")
        return QuantReg(y, x).fit(q=tau, p_tol=1e-5).params


STATSMODELS = Baseline("statsmodels", _quantreg)


def choose_baseline(fit: Fit, baseline: object) -> Baseline | None:
    """`None` stands for our own solver, which gives the same fit many times faster."""
    if fit.counts["source"].censored:
        if baseline not in ("auto", "exact"):
            raise InputError("Of the baselines, only 'exact' allows for censoring.")
        return None
    if isinstance(baseline, Baseline):
        return baseline
    if not isinstance(baseline, str) or baseline not in ("auto", "statsmodels", "exact"):
        raise InputError(
            "`baseline` must be 'auto', 'statsmodels', 'exact' or "
            + phrase("quantreg")
            + f", not {baseline!r}."
        )
    width = sum(max(len(x.fill), len(x.column.levels)) for x in fit.design.blocks.values())
    is_small = fit.counts["source"].used * (width + 1) <= _MOST_FOR_STATSMODELS
    return STATSMODELS if baseline == "statsmodels" or (baseline == "auto" and is_small) else None
