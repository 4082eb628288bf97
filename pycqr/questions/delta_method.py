"""The covariances from which another package's delta method finds a prediction's error.

Such a package forms J V J' for a Jacobian J of its own, so one NaN in V voids every error.
"""

import numpy as np
from scipy.linalg import block_diag

from pycqr.common.arrays import Flags, Floats, Taus
from pycqr.fit import thin
from pycqr.fit.state import Fit
from pycqr.inference.estimates import FEW_ROWS, Estimates
from pycqr.questions.parameters import COEFFICIENTS


def has_errors(fit: Fit, coefficients: Estimates) -> Flags:
    """For each tau, whether `coefficient_covariance` can cover all of its coefficients.

    Stored coefficients come without what a thin level's error needs.
    """
    is_clear = coefficients.note_table == ""
    is_bounded = (coefficients.note_table == FEW_ROWS) & (not COEFFICIENTS.stored(fit))
    return (is_clear | is_bounded).all(axis=0) & is_clear.any(axis=0)


def coefficient_covariance(fit: Fit, coefficients: Estimates) -> Floats:
    """Of one tau's coefficients after another's, with NaN for those that have no error.

    The sandwich is far too small for a level of a few rows, so such a level's coefficients get
    `thin.one_row_covariance` on top. The others keep the errors of the summary.
    """
    positions, is_noted = range(len(coefficients.taus)), coefficients.note_table.T != ""
    is_bounded = is_noted & has_errors(fit, coefficients)[:, None]
    between = coefficients.covariance.between
    whole = np.block([[between(a, b) for b in positions] for a in positions])
    if is_bounded.any():
        whole += block_diag(
            *(
                thin.one_row_covariance(fit, tau) * np.outer(is_thin, is_thin)
                for tau, is_thin in zip(coefficients.taus, is_bounded, strict=True)
            )
        )
    is_void = (is_noted & ~is_bounded).ravel()
    return np.where(is_void[:, None] | is_void, np.nan, whole)


def recalibration_correlation(taus: Taus) -> Floats:
    """That of a sample's quantiles, whose covariance is proportional to min(s, t) - s t."""
    covariance = np.minimum.outer(taus, taus) - np.outer(taus, taus)
    deviations = np.sqrt(np.diag(covariance))
    return covariance / np.outer(deviations, deviations)
