"""A formula bound to the source's schema. Every later frame becomes arrays through it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Covariates, Flags, Floats, Matrix, thinned
from pycqr.design.cells import Cells
from pycqr.design.column_checks import numbers_as_text
from pycqr.design.expressions import batch_error
from pycqr.design.formulas import Formula
from pycqr.design.frames import column, listing
from pycqr.design.offsets import Offset, require_numbers
from pycqr.design.schema import (
    Column,
    Table,
    Unseen,
    Values,
    is_missing,
    kind_of,
    require_finite,
    take,
)
from pycqr.design.sites import Sites
from pycqr.design.survival import check_events, event_code
from pycqr.design.terms import Block, Part, Term, column_names, model_matrix
from pycqr.errors import InputError
from pycqr.response.censoring import SIDES, Censoring
from pycqr.response.observed import Response


@dataclass(frozen=True)
class Encoded:
    """Rows cast to the schema: their raw variables and the formula's evaluated blocks."""

    rows: int
    table: Table
    blocks: Table
    unseen: Mapping[str, Unseen] = field(default_factory=dict)  # by variable or block
    places: Floats | None = None  # among the design's sites or periods, if it has any

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, rows: Any) -> "Encoded":
        if isinstance(rows, np.ndarray) and rows.dtype == bool and rows.all():
            return self
        count = len(Covariates(self.rows, ())[rows])
        table = take(self.table, rows)
        # A block that is a bare column stays one array, not two.
        blocks = {
            label: table[label] if values is self.table.get(label) else values[rows]
            for label, values in self.blocks.items()
        }
        unseen = {name: Unseen(x.rows[rows], x.levels) for name, x in self.unseen.items()}
        return Encoded(
            count, table, blocks, unseen, None if self.places is None else self.places[rows]
        )

    def with_unseen(self) -> Flags:
        """The rows with a level that the source lacks, and that nothing has replaced."""
        is_unseen = np.zeros(self.rows, dtype=bool)
        for name, unseen in self.unseen.items():
            is_unseen |= unseen.rows & is_missing(
                (self.table if name in self.table else self.blocks)[name]
            )
        return is_unseen

    def describe_unseen(self) -> str:
        return "; ".join(f"{name} has {listing(x.levels)}" for name, x in self.unseen.items())

    def missing(self, labels: Iterable[str]) -> Flags:
        absent = np.zeros(self.rows, dtype=bool)
        for label in labels:
            absent |= is_missing(self.blocks[label])
        return absent


@dataclass(frozen=True)
class Design:
    formula: Formula
    variables: dict[str, Column]
    blocks: dict[str, Block]
    terms: tuple[Term, ...] = ()
    treatment: str | None = None  # a variable that the density ratio ignores
    withheld: tuple[Cells, ...] = ()  # by a saved file, since their rows were too few to hide
    offset: Offset | None = None
    sites: Sites | None = None
    event_code: int | None = None  # what marked the source's events, under Surv()

    @classmethod
    def learn(cls, formula: Formula, frame: pd.DataFrame) -> tuple["Design", Encoded]:
        """Learn the schema and the transforms' state from the source rows."""
        names = dict.fromkeys(name for used in formula.uses.values() for name in used)
        raw = {name: column(frame, name, "data") for name in names}
        declared = formula.declared
        variables = {name: Column.learn(name, raw[name], name in declared) for name in names}
        table = {name: variables[name].cast(raw[name], "data") for name in names}
        values = formula.evaluate(table, list(formula.uses))
        blocks = {label: _learn_block(label, values[label], variables) for label in values}
        require_numbers(offsets := tuple(formula.offsets), values)
        # With no response, as for a ratio alone, an offset is one more thing to compare.
        offset = Offset(offsets) if offsets and formula.response else None
        design = cls(formula, variables, blocks, offset=offset)
        encoded = Encoded(len(frame), table, design._cast_blocks(values, table, "data"))
        refuse_batch_dependence(
            encoded, lambda table: design._evaluate(table, list(blocks), "data")
        )
        return design, encoded

    def with_terms(self, source: Encoded) -> "Design":
        """Add the linear model's terms, which a network needs only for comparisons."""
        terms = self.formula.terms(self.blocks, source[:20].table)
        as_covariates = [x for x in self.formula.offsets if x in self.covariate_blocks]
        return replace(self, terms=(*terms, *(Term((Part(x),), (x,)) for x in as_covariates)))

    @property
    def covariate_blocks(self) -> dict[str, Block]:
        """All but the offset's."""
        if self.offset is None:
            return self.blocks
        return {label: x for label, x in self.blocks.items() if label not in self.offset.labels}

    @property
    def covariate_variables(self) -> dict[str, Column]:
        """All but those that only the offset reads."""
        if self.offset is None:
            return self.variables
        uses = self.formula.uses
        used = {name for label in self.covariate_blocks for name in uses.get(label, ())}
        return {name: x for name, x in self.variables.items() if name in used}

    @property
    def is_offset_matched(self) -> bool:
        """Whether weights allow for any offset: by seeing it, or as the covariates determine it."""
        if self.offset is None or self.offset.matched_range:
            return True
        return len(self.covariate_variables) == len(self.variables)

    @property
    def matched_variables(self) -> list[str]:
        """Those in which weights make the source like the population."""
        names = self.variables if self.is_offset_matched else self.covariate_variables
        return [name for name in names if not (self.sites and name in self.sites.constants)]

    @property
    def unmatched(self) -> frozenset[str]:
        """The variables that weights never look at.

        A population has no treatment, and no rows of other sites can stand for a site's constants.
        """
        constants = self.sites.constants if self.sites else ()
        return frozenset(filter(None, (self.treatment, *constants)))

    def matching_offset(self, within: tuple[float, float] | None) -> "Design":
        if self.offset is None:
            return self
        return replace(self, offset=replace(self.offset, matched_range=within))

    def encode(self, frame: pd.DataFrame, role: str) -> Encoded:
        unseen: dict[str, Unseen] = {}
        table = {
            name: variable.cast(column(frame, name, role), role, unseen)
            for name, variable in self.variables.items()
        }
        blocks = self._evaluate(table, list(self.blocks), role, unseen)
        places = self.sites.read(frame, role) if self.sites else None
        encoded = Encoded(len(frame), table, blocks, unseen, places)
        if unseen and (count := encoded.with_unseen().sum()) > len(frame) / 2:
            raise InputError(
                f"{count:,} of the {len(frame):,} rows of `{role}` have levels that the source "
                f"lacks: {encoded.describe_unseen()}. Merge rare levels, or drop those factors."
            )
        return encoded

    def vary(self, encoded: Encoded, changes: Table) -> Encoded:
        """The same rows with some raw variables changed, through every block that reads them."""
        table = {**encoded.table, **changes}
        changed = [
            label
            for label, used in self.formula.uses.items()
            if label in self.blocks and not changes.keys().isdisjoint(used)
        ]
        blocks = {**encoded.blocks, **self._evaluate(table, changed, "target")}
        return replace(encoded, table=table, blocks=blocks)

    def answerable(self, encoded: Encoded) -> Flags:
        """Rows of known levels that miss nothing, or only what the source was also seen to miss."""
        absent = encoded.missing(x for x, block in self.blocks.items() if not block.has_missing)
        return ~(absent | encoded.with_unseen() | self.withholds(encoded))

    def withholds(self, encoded: Encoded) -> Flags:
        within = (cells.hold(encoded.blocks) for cells in self.withheld)
        return np.any([np.zeros(len(encoded), dtype=bool), *within], axis=0)

    def covariates(self, encoded: Encoded, hidden: frozenset[str] = frozenset()) -> Covariates:
        """A network's inputs, in an order that ignores how columns and levels were arranged.

        Those that read a `hidden` variable are constant, so a scaling learned on them drops them.
        """
        numeric: list[Floats] = []
        codes, levels = [], []
        uses = {label: self.formula.uses.get(label, ()) for label in self.covariate_blocks}
        for label in sorted(uses, key=lambda label: sorted(uses[label])):
            values, is_hidden = encoded.blocks[label], not hidden.isdisjoint(uses[label])
            if not isinstance(values, pd.Categorical):
                values = np.zeros_like(values) if is_hidden else values
                numeric.extend([values] if values.ndim == 1 else values.T)
                continue
            rank = self.blocks[label].column.ranks
            if len(rank) <= 2:  # the same input as a column of zeros and ones
                numeric.append(np.append(rank, np.nan)[values.codes * (not is_hidden)])
            elif is_hidden:
                codes.append(np.zeros(len(values), dtype=np.int32))
                levels.append(1)
            else:
                codes.append(np.append(rank, -1).astype(np.int32)[values.codes])
                levels.append(len(rank))
        return Covariates(encoded.rows, tuple(numeric), tuple(codes), tuple(levels))

    def with_matched_offset(self, x: Covariates, encoded: Encoded) -> Covariates:
        """It comes last, so a scaling that was learned without it passes over it."""
        if not (self.offset and self.offset.matched_range):
            return x
        offset = self.offset.total(encoded.blocks).clip(*self.offset.matched_range)
        return replace(x, numeric=(*x.numeric, offset))

    def matrix(self, encoded: Encoded) -> Matrix:
        return model_matrix(self.terms, self.blocks, encoded.blocks, encoded.rows)

    @property
    def column_names(self) -> list[str]:
        return column_names(self.terms, self.blocks)

    def _evaluate(
        self, table: Table, labels: list[str], role: str, unseen: dict[str, Unseen] | None = None
    ) -> dict[str, Values]:
        return self._cast_blocks(self.formula.evaluate(table, labels), table, role, unseen)

    def _cast_blocks(
        self, values: Table, table: Table, role: str, unseen: dict[str, Unseen] | None = None
    ) -> dict[str, Values]:
        cast: dict[str, Values] = {}
        for label, block in values.items():
            if block is table.get(label):
                cast[label] = block
            elif self.blocks[label].is_factor:
                cast[label] = self.blocks[label].column.cast(pd.Series(block), role, unseen)
            else:
                cast[label] = require_finite(np.asarray(block, dtype=float), label, role)
        return cast


def response_table(formula: Formula, frame: pd.DataFrame, role: str) -> Table:
    """The raw variables of the left-hand side."""
    table = {}
    for name in formula.response_variables:
        values = column(frame, name, role)
        kind = kind_of(name, values)
        if kind == "text" and name == formula.response and _holds_digits(values):
            raise InputError("The response " + numbers_as_text(name, values))
        is_number = kind in ("number", "boolean", "empty")
        variable = Column(name, "number") if is_number else Column.learn(name, values)
        table[name] = variable.cast(values, role)
    return table


def _holds_digits(values: pd.Series) -> bool:
    return bool(values.dropna().iloc[:100].astype(str).str.contains(r"\d").any())


def read_response(design: Design, frame: pd.DataFrame, role: str) -> tuple[Design, Response]:
    """With the design that remembers how these rows, if they are the first, mark an event."""
    outcome, kind = _outcome(design.formula, frame, role), design.formula.censoring
    if not kind:
        return design, Response(outcome)
    values, events = np.ascontiguousarray(outcome.T)
    code = event_code(events, design.event_code or 1)
    is_censored, design = events != code, replace(design, event_code=design.event_code or code)
    check_events(values, is_censored, SIDES[kind], role)
    unweighted = np.full(len(values), SIDES[kind] * np.inf), np.ones(len(values))
    censoring = Censoring(SIDES[kind], is_censored, values, *unweighted)
    return design, Response(values, censoring=censoring if is_censored.any() else None)


def _outcome(formula: Formula, frame: pd.DataFrame, role: str) -> Floats:
    table = response_table(formula, frame, role)

    def evaluate(rows: Table) -> dict[str, Values]:
        outcome = formula.outcome(rows)
        if isinstance(outcome, pd.Categorical) and outcome.categories.inferred_type == "boolean":
            outcome = pd.Series(outcome).astype("boolean").to_numpy(dtype=float, na_value=np.nan)
        if isinstance(outcome, pd.Categorical) or outcome.ndim != 1 + bool(formula.censoring):
            raise InputError(
                f"The response {formula.response!r} must be one number for each row, "
                "not categories or several columns."
            )
        return {formula.response: require_finite(outcome, formula.response, role)}

    response = evaluate(table)
    refuse_batch_dependence(Encoded(len(frame), table, response), evaluate)
    return np.asarray(response[formula.response])


def refuse_batch_dependence(whole: Encoded, evaluate: Callable[[Table], Table]) -> None:
    """Evaluate a few rows on their own: each must come out as it did among all the rows."""
    derived = [x for x, values in whole.blocks.items() if values is not whole.table.get(x)]
    if not derived:
        return
    rows = np.flatnonzero(~whole.missing(derived))
    rows = rows[thinned(len(rows), 200)]
    # Halves that are split by value move a mean, a median or a maximum as far as can be.
    parts = [rows[:1], rows[-1:]]
    for label in derived[:10]:
        ranked = rows[np.argsort(_comparable(whole.blocks[label][rows])[:, 0], kind="stable")]
        parts += [ranked[: len(rows) // 2], ranked[len(rows) // 2 :]]
    for part in filter(len, parts):
        try:
            alone = evaluate(take(whole.table, part))
        except InputError:  # such as the new levels that pd.cut(x, 3) makes on other rows
            raise batch_error(", ".join(derived)) from None
        for label in derived:
            expected, apart = _comparable(whole.blocks[label][part]), _comparable(alone[label])
            slack = 1e-7 * np.abs(_comparable(whole.blocks[label][rows])).max()
            if expected.shape != apart.shape or not np.allclose(apart, expected, 0, slack):
                raise batch_error(label)


def _comparable(values: Values) -> Floats:
    numbers = values.codes if isinstance(values, pd.Categorical) else values
    return np.asarray(numbers, dtype=float).reshape(len(numbers), -1)


def _learn_block(label: str, values: Values, variables: Mapping[str, Column]) -> Block:
    absent = is_missing(values)
    if absent.all():
        raise InputError(f"Every value of {label!r} is missing. Leave it out of the formula.")
    if isinstance(values, pd.Categorical):
        kind = variables.get(label) or Column.learn(label, pd.Series(values), declared=True)
        return Block(kind, np.empty(0), bool(absent.any()))
    present = values[~absent] if absent.any() else values
    fill = np.atleast_1d(np.median(present[thinned(len(present), 10_000)], axis=0))
    return Block(Column(label, "number"), fill, bool(absent.any()))
