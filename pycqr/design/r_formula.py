"""A formula that R evaluates. It meets the protocol of `pycqr.design.formulas`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.design.r_vectors import read_vector
from pycqr.design.schema import Table, Values
from pycqr.design.terms import Block, Part, Term, require_columns
from pycqr.errors import InputError

INTERCEPT = "(Intercept)"


@dataclass
class RFormula:
    """R has already learned the transforms' state, and keeps it in the callback."""

    text: str
    response: str
    response_variables: list[str]
    uses: dict[str, list[str]]
    factors: list[str]  # the raw variables that are used only as factors
    bare: list[str]  # the blocks that are a raw variable as it stands
    numbered: list[str]  # the factor blocks whose labels are numbers
    callback: Callable[..., Any] | None = None
    offset_labels: Sequence[str] | None = None
    censoring: str | None = None

    @property
    def offsets(self) -> Sequence[str]:
        return self.offset_labels or ()

    @property
    def declared(self) -> frozenset[str]:
        return frozenset(self.factors)

    def forget(self) -> None:
        """Nothing was learned here: R chose the rows that the transforms saw."""

    def outcome(self, table: Table) -> Values:
        return self._compute(table, {self.response: self.response_variables})[self.response]

    def evaluate(self, table: Table, labels: Sequence[str]) -> dict[str, Values]:
        return self._compute(table, {label: self.uses[label] for label in labels})

    def terms(self, blocks: Mapping[str, Block], table: Table) -> tuple[Term, ...]:
        levels = {label: x.column.levels for label, x in blocks.items() if x.is_factor}
        for found in levels.values():
            require_columns(len(found) - 1)
        return tuple(map(_term, self._ask("terms", levels)))

    def _compute(self, table: Table, uses: Mapping[str, Sequence[str]]) -> dict[str, Values]:
        found = {label: table[label] for label in uses if label in self.bare}
        if labels := [label for label in uses if label not in found]:
            names = dict.fromkeys(name for label in labels for name in uses[label])
            request = {"labels": labels, "table": {name: _raw(table[name]) for name in names}}
            for label, block in zip(labels, self._ask("blocks", request), strict=True):
                found[label] = self._block(label, block)
        return {label: found[label] for label in uses}

    def _block(self, label: str, block: Mapping[str, Any]) -> Values:
        values = read_vector(block, label)
        if block["type"] == "double":
            return values
        factor = pd.Categorical(values)
        # Networks order levels by label, and 10 must follow 2 as it does in a Python formula.
        return factor.rename_categories(float) if label in self.numbered else factor

    def _ask(self, question: str, request: Any) -> Any:
        assert self.callback is not None
        answer = self.callback(question, request)
        if answer.get("error"):
            raise InputError(answer["error"])
        return answer["value"]


def _raw(values: Values) -> Any:
    """Numbers and logicals that the schema holds as a factor go back to what they were."""
    if not isinstance(values, pd.Categorical) or values.categories.inferred_type == "string":
        return values
    kind = "boolean" if values.categories.inferred_type == "boolean" else "float64"
    labels = pd.array(values.categories.tolist(), dtype=kind)
    return pd.Series(labels.take(values.codes, allow_fill=True))


def _term(parts: Sequence[Mapping[str, Any]]) -> Term:
    require_columns(prod(len(part["names"]) for part in parts))
    cells = product(*(part["names"] for part in reversed(parts)))
    names = tuple(":".join(reversed(cell)) or INTERCEPT for cell in cells)
    return Term(tuple(Part(part["block"], _coding(part)) for part in parts), names)


def _coding(part: Mapping[str, Any]) -> sparse.csr_array | None:
    if "entries" not in part:
        return None
    rows, columns, entries = np.asarray(part["entries"]).T
    shape = (part["levels"], len(part["names"]))
    return sparse.csr_array((entries, (rows.astype(int) - 1, columns.astype(int) - 1)), shape)
