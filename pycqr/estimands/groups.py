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
    is_covariate: bool  # the labels are the values of the formula's variable of this name

    def of(self, population: Population) -> Population:
        return replace(population, groups=self.codes)

    def members(self, rows: Population, is_used: Flags) -> Flags:
        """Labelled rows by groups. Those of a covariate's group stand for it, and else all do."""
        found = np.ones((len(rows), len(self.labels)), dtype=bool)
        if self.is_covariate:
            values = rows.encoded.table[self.name]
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
            index = sample.labels  # of the usable source rows only, if some were dropped
            if len(index) != given:
                index = by.index if isinstance(by, pd.Series) and len(by) == given else range(given)
            frame = pd.DataFrame(index=index)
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
    labels, codes = [labels[code] for code in used], pd.Index(used).get_indexer(codes)
    is_covariate = name not in _RESERVED and _is_covariate(fit, name, labels, codes)
    return Groups(f"{name}_group" if name in _RESERVED else name, labels, codes, is_covariate)


def _is_covariate(fit: Fit, name: str, labels: list[Any], codes: Ints) -> bool:
    """A column such as `age > 50` has a covariate's name, and not its values."""
    encoded = fit.population.encoded
    if name not in encoded.table:
        return False
    own, known = factorize(name, pd.Series(encoded.table[name]))
    position = {label: code for code, label in enumerate(known)}
    agrees = np.array([position.get(label, -2) for label in labels])[codes] == own
    return bool((agrees | encoded.unseen[name].rows if name in encoded.unseen else agrees).all())


def _covariate(fit: Fit, name: str) -> pd.Series:
    table = fit.population.encoded.table
    if name not in table:
        raise InputError(
            f"A saved fit keeps only the formula's columns, {listing(table, 8)}, and {name!r} is "
            f"not one.{suggestion(name, table)} Give `by` the column itself."
        )
    return pd.Series(table[name])
