"""Estimates as long tables."""

import numpy as np
import pandas as pd

from pycqr.common.arrays import Taus
from pycqr.fit.state import Fit
from pycqr.inference.estimates import NOT_REACHED, Estimates


def as_table(estimates: Estimates, confidence: float) -> pd.DataFrame:
    low, high = estimates.limits(confidence)
    terms = np.repeat(np.array(estimates.terms, dtype=object), len(estimates.taus))
    columns = {
        "term": pd.Series(terms, dtype="str"),
        "tau": np.tile(estimates.taus, len(estimates.terms)),
        "estimate": estimates.values.ravel(),
        "std_error": estimates.errors.ravel(),
        "conf_low": low.ravel(),
        "conf_high": high.ravel(),
        "p_value": estimates.p_values.ravel(),
        "note": pd.Series(estimates.note_table.ravel().tolist(), dtype="str"),
    }
    return pd.DataFrame(columns)


def equality_table(estimates: Estimates) -> pd.DataFrame:
    table = pd.DataFrame(estimates.equality, columns=["statistic", "df", "p_value"])
    table.insert(0, "term", [*estimates.terms, "(all)"])
    return table[table["term"] != "Intercept"].reset_index(drop=True)


def banded(estimates: Estimates, confidence: float) -> pd.DataFrame:
    table = as_table(estimates, confidence)
    for name, values in zip(("band_low", "band_high"), estimates.band(confidence), strict=True):
        table.insert(table.shape[1] - 1, name, values.ravel())
    return table


def tests_table(
    taus: Taus, tests: list[tuple[float, int, float]], residual_df: float
) -> pd.DataFrame:
    table = pd.DataFrame(tests, columns=["statistic", "df", "p_value"])
    table.insert(0, "tau", taus)
    table.insert(3, "residual_df", residual_df)
    return table


def with_reach_notes(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """An estimate that is not reached has limits still, as an undefined one has not."""
    if not any(x.censored for x in fit.counts.values()):
        return table
    is_past = table["estimate"].isna() & table["conf_low"].notna()
    return table.assign(
        note=pd.Series(np.where(is_past, NOT_REACHED, ""), table.index, dtype="str")
    )
