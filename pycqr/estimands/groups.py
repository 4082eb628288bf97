"""The subgroups of a fit's population that `by` names."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Ints
from pycqr.design.frames import listing, suggestion
from pycqr.design.population import Population
from pycqr.design.schema import factorize, level_order
from pycqr.errors import InputError
from pycqr.estimands.fit import Fit
from pycqr.inputs import arguments

_MOST_GROUPS = 1_000
_FEWEST_AT_VALUE = 10  # source rows, for one value of a number to be matched exactly
_RESERVED = ("term", "tau", "estimate", "std_error", "conf_low", "conf_high", "p_value", "note")


@dataclass(frozen=True, eq=False)
class Groups:
    name: str
    labels: list[Any]
    codes: Ints  # for each row of the population

    def of(self, population: Population) -> Population:
        return replace(population, groups=self.codes)

    def members(self, rows: Population, is_used: Flags) -> Flags:
        """Labelled rows by groups. Those of a covariate's group stand for it, and else all do."""
        found = np.ones((len(rows), len(self.labels)), dtype=bool)
        if (values := rows.encoded.table.get(self.name)) is not None:
            codes, labels = factorize(self.name, pd.Series(values))
            position = {label: code for code, label in enumerate(labels)}
            is_in = codes[:, None] == [position.get(label, -2) for label in self.labels]
            fewest = 1 if isinstance(values, pd.Categorical) else _FEWEST_AT_VALUE
            found = is_in | (is_in[is_used].sum(axis=0) < fewest)
        return found

    def lead(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table that has the same number of rows for each group, with their labels in front."""
        table.insert(0, self.name, pd.Index(self.labels).repeat(len(table) // len(self.labels)))
        return table


def read_groups(fit: Fit, by: Any) -> Groups:
    """`by` is a column's name, or a value for each row of the frame that gave the population."""
    role = "target" if fit.target else "source"
    sample, frame = getattr(fit.samples, role), fit.samples.frames.get(role)
    given, role = fit.counts[role].given, "target" if fit.target else "data"
    name = by if isinstance(by, str) else getattr(by, "name", None)
    name = name if isinstance(name, str) and name else "group"
    if name == fit.design.treatment:
        raise InputError(f"`by` cannot be the treatment {name!r}: every row is given each arm.")
    if isinstance(by, str) and frame is None:
        values = _covariate(fit, by)
    else:
        if frame is None:
            is_labelled = len(sample.labels) == given
            frame = pd.DataFrame(index=sample.labels if is_labelled else range(given))
        values = arguments.per_row(by, "by", frame, role)
        values = values if sample.positions is None else values.iloc[sample.positions]
    codes, labels = factorize("by", values)
    if absent := np.array([*(x is None for x in labels), True])[codes].sum():
        raise InputError(
            f"`by` is missing in {absent:,} rows of `{role}`. Give them a group of their own."
        )
    used = np.unique(codes).tolist()
    if not isinstance(values.dtype, pd.CategoricalDtype):
        used.sort(key=lambda code: level_order(labels[code]))
    if len(used) > min(_MOST_GROUPS, max(len(codes) / 2, 1)):
        raise InputError(
            f"`by` has {len(used):,} values in {len(codes):,} rows. Cut a number into classes "
            f"first: the limit is {_MOST_GROUPS:,} groups, of two rows on average."
        )
    name = f"{name}_group" if name in _RESERVED else name
    return Groups(name, [labels[code] for code in used], pd.Index(used).get_indexer(codes))


def _covariate(fit: Fit, name: str) -> pd.Series:
    table = fit.population.encoded.table
    if name not in table:
        raise InputError(
            f"A saved fit keeps only the formula's columns, {listing(table, 8)}, and {name!r} is "
            f"not one.{suggestion(name, table)} Give `by` the column itself."
        )
    return pd.Series(table[name])
