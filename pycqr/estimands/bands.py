"""Confidence limits for a row's fitted quantile."""

import numpy as np

from pycqr.common.arrays import Floats, Taus
from pycqr.common.messages import phrase
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.estimands import answers
from pycqr.estimands.fit import Fit
from pycqr.estimands.parameters import parameters_of


def standard_errors(fit: Fit, rows: Population, taus: Taus, errors: str) -> tuple[Floats, float]:
    """Rows by taus, and their degrees of freedom."""
    if not parameters_of(fit).are_coefficients:
        raise InputError(
            "A confidence band needs " + phrase("argument", "method", "linear") + ". For bounds on "
            "the response, use " + phrase("argument", "interval", "prediction") + "."
        )
    found, x = answers.parameters(fit, taus, errors), fit.design.matrix(rows.encoded)
    variances = [np.asarray((x * (x @ found.within(a))).sum(axis=1)) for a in range(len(taus))]
    return np.sqrt(np.column_stack(variances)), found.df
