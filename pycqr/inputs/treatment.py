"""The treatment: a variable of the source that the target neither has nor needs."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.design.expressions import quoted
from pycqr.design.formulas import Formula, PythonFormula
from pycqr.design.frames import column, listing
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.errors import InputError
from pycqr.models.learner import FEWEST_ROWS

_MOST_ARMS = 20


def with_treatment(formula: Formula, frame: pd.DataFrame, name: Any) -> Formula:
    """The formula, with the treatment as a term if it is not yet in one."""
    if not isinstance(name, str):
        raise InputError(f"`treatment` must be a column's name, not a {type(name).__name__}.")
    column(frame, name, "data")
    if name in formula.response_variables:
        raise InputError(f"The treatment {name!r} cannot also be the response.")
    if any(name in used for x, used in formula.uses.items() if x not in formula.offsets):
        return formula
    assert isinstance(formula, PythonFormula)  # R adds the term itself
    term = quoted(name)
    return replace(
        formula,
        text=f"{formula.text} + {name if name.isidentifier() else term}",
        right=(*formula.right, (term,)),
    )


def treated(source: Population, name: str) -> Population:
    """The source, under a design that knows its treatment."""
    source = replace(source, design=replace(source.design, treatment=name))
    if absent := is_missing(source.encoded.table[name]).sum():
        raise InputError(f"The treatment {name!r} is missing in {absent:,} rows. Drop them.")
    labels, codes = arm_codes(source)
    if not 2 <= len(labels) <= _MOST_ARMS:
        raise InputError(
            f"The treatment {name!r} must have 2 to {_MOST_ARMS} arms, but its values are "
            f"{listing(labels)}. For a dose, leave `treatment` out and use effects()."
        )
    for code, label in enumerate(labels):
        rows = source[codes == code]
        if len(rows) < FEWEST_ROWS or 0 < rows.sampling.cluster_count < 3:
            has = f"{len(rows)} rows" + f" in {rows.sampling.cluster_count} clusters" * (
                rows.sampling.clusters is not None
            )
            raise InputError(
                f"The arm {label!r} of {name!r} has {has}; its quantiles need at least "
                f"{FEWEST_ROWS} rows, and 3 clusters if there are any. Drop it, or merge arms."
            )
    return source


def arm_codes(source: Population) -> tuple[list[Any], Ints]:
    """Their labels, with the reference first, and each row's position in them."""
    values = _treatment(source)
    if isinstance(values, pd.Categorical):
        return list(source.design.variables[source.design.treatment or ""].levels), values.codes
    labels, codes = np.unique(values, return_inverse=True)
    return [int(x) if x.is_integer() else x for x in labels.tolist()], codes


def assigned(rows: Population, source: Population, donors: Ints) -> Population:
    """The rows, each given the treatment of one source row."""
    changes = {source.design.treatment or "": _treatment(source)[donors]}
    return replace(rows, encoded=rows.design.vary(rows.encoded, changes))


def _treatment(source: Population) -> Values:
    assert source.design.treatment is not None
    return source.encoded.table[source.design.treatment]


def treatments(rows: Population) -> Floats:
    """As numbers: a level stands as its code."""
    values = rows.encoded.table[str(rows.design.treatment)]
    if isinstance(values, pd.Categorical):
        return np.where(values.codes < 0, np.nan, values.codes)
    return values
