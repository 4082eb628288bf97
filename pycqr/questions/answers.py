"""A fit's answers for its own population: from what its file stored, or else from its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Taus
from pycqr.common.memo import Deferred, memoised
from pycqr.errors import RowsNotKeptError
from pycqr.fit import held_out, overlap
from pycqr.fit.keeping import ArmDiagnostics, Comparison, Diagnostics, Stored, StoredEstimates
from pycqr.fit.state import Fit
from pycqr.inference.estimates import Covariance, Estimates
from pycqr.questions import comparison as comparing
from pycqr.questions import drift, intervals, precision, shift_diagnostics
from pycqr.questions import population_quantiles as marginal
from pycqr.questions.parameters import DEFAULT_ERRORS, parameters_of
from pycqr.questions.quantile_effects import quantile_effects as between_arms
from pycqr.questions.stretching import stretch

_STORED_CONFIDENCES = (0.9, 0.95, 0.99)  # of population quantiles, whose limits need the rows
_QUANTILE_EFFECTS = "quantile effects"


@memoised
def effects(fit: Fit, taus: Taus, errors: str) -> Estimates:
    stored = fit.stored.find_estimates("effects", taus, errors)
    return _whole(fit, stored, lambda: parameters_of(fit).effects(taus, errors))


@memoised
def parameters(fit: Fit, taus: Taus, errors: str) -> Estimates:
    """Coefficients if the model has them, and otherwise average effects."""
    kind = parameters_of(fit)
    if not kind.are_coefficients:
        return effects(fit, taus, errors)
    stored = fit.stored.find_estimates(kind.estimand, taus, errors)
    return _whole(fit, stored, lambda: kind.estimates(taus, errors))


def _whole(fit: Fit, stored: Estimates | None, compute: Callable[[], Estimates]) -> Estimates:
    """Stored estimates stand. Rows that were kept too give the covariances that they lack."""
    if stored is None:
        return compute()
    if fit.kept_samples is None:
        return stored
    return replace(stored, covariance=_Completed(stored.covariance, Deferred(train=compute)))


@dataclass(frozen=True)
class _Completed(Covariance):
    stored: Covariance
    computed: Deferred[Estimates]

    def between(self, a: int, b: int) -> Floats:
        try:
            return self.stored.between(a, b)
        except RowsNotKeptError:
            computed = self.computed.get().covariance
            # Only the correlations are new, so that the standard errors stay as they were saved.
            left, right = (np.sqrt(self.paired(x, x) / computed.paired(x, x)) for x in (a, b))
            return computed.between(a, b) * np.outer(left, right)

    def paired(self, a: int, b: int) -> Floats:
        return self.stored.paired(a, b)


def population_quantiles(fit: Fit, taus: Taus, confidence: float, band: bool) -> pd.DataFrame:
    if (stored := fit.stored.find_population(taus, confidence, band)) is not None:
        return stored
    return marginal.population_quantiles(fit, taus, confidence, band=band)


def quantile_effects(fit: Fit, taus: Taus) -> Estimates:
    stored = fit.stored.find_estimates(_QUANTILE_EFFECTS, taus, "")
    return stored or next(between_arms(fit, taus))


def arm_diagnostics(fit: Fit) -> ArmDiagnostics | None:
    return (fit.stored.arms or shift_diagnostics.of_arms(fit)) if fit.design.treatment else None


def performance(fit: Fit) -> pd.DataFrame:
    stored = fit.stored.performance
    return (held_out.performance(fit) if stored is None else stored).copy()


def diagnostics(fit: Fit) -> Diagnostics:
    return fit.stored.diagnostics or shift_diagnostics.diagnostics(fit, None)


def comparison(fit: Fit, baseline: comparing.Baseline | None) -> Comparison:
    stored = fit.stored.comparisons.get(baseline.name if baseline else "exact")
    return stored or comparing.cross_fitted(fit, baseline)


def to_store(fit: Fit) -> Stored:
    """All that the fit must answer without its rows. What was asked before makes no difference."""
    if fit.kept_samples is None:
        return fit.stored
    estimates = []
    for estimand, find in {"effects": effects, parameters_of(fit).estimand: parameters}.items():
        found = find(fit, fit.taus, DEFAULT_ERRORS).tabulated()
        estimates.append(StoredEstimates(estimand, DEFAULT_ERRORS, found))
    estimates += fit.stored.estimates
    # Limits can be rows' own responses, so bands are kept only where the summary shows them.
    band = bool(fit.raked or fit.design.treatment)
    blanks: dict[str, object] = {} if fit.design.treatment else {"arm": ""}
    blanks |= {} if band else dict.fromkeys(("band_low", "band_high"), np.nan)
    if fit.design.treatment:
        estimates.append(StoredEstimates(_QUANTILE_EFFECTS, "", quantile_effects(fit, fit.taus)))
    tables = [
        population_quantiles(fit, fit.taus, x, band).assign(confidence=x, **blanks)
        for x in _STORED_CONFIDENCES
    ]
    return replace(
        fit.stored,
        support=overlap.support(fit),
        arm_supports=overlap.arm_supports(fit),
        calibration=intervals.calibration(fit),
        stretch=stretch(fit),
        precision=precision.precision(fit),
        shares=drift.source_shares(fit),
        diagnostics=diagnostics(fit),
        performance=performance(fit),
        estimates=tuple(estimates),
        arms=arm_diagnostics(fit),
        population=pd.concat([fit.stored.population, *tables], ignore_index=True),
    )
