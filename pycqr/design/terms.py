"""The columns of a linear model: which products of blocks, under which contrasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pycqr.common.arrays import Floats, Matrix, require_memory
from pycqr.design.frames import listing
from pycqr.design.functions import PLAIN, Declared
from pycqr.design.schema import Column, Table, is_missing
from pycqr.errors import InputError

MOST_COLUMNS = 10_000
_SPARSE_FROM_LEVELS = 64


@dataclass(frozen=True)
class Block:
    """One evaluated factor of the formula, as it was in the source."""

    column: Column
    fill: Floats  # each numeric column's median; empty for a factor
    has_missing: bool

    @property
    def is_factor(self) -> bool:
        return self.column.kind == "factor"


@dataclass(frozen=True)
class Part:
    """A block within a term. A factor has a coding, with a row for each of its levels."""

    block: str
    coding: sparse.csr_array | None = None


@dataclass(frozen=True)
class Term:
    """The products of its parts' columns, the first part varying fastest."""

    parts: tuple[Part, ...]
    names: tuple[str, ...]


def expand_terms(
    terms: Sequence[tuple[str, ...]], blocks: Mapping[str, Block], declared: Mapping[str, Declared]
) -> tuple[Term, ...]:
    """Code each factor by contrasts where earlier terms span the rest, else by all its levels."""
    spanned: set[frozenset[str]] = set()
    expanded = []
    for term in terms:
        numeric = frozenset(label for label in term if not blocks[label].is_factor)
        factors = [label for label in term if blocks[label].is_factor]
        subsets = (c for size in range(len(factors) + 1) for c in combinations(factors, size))
        new = [subset for subset in subsets if numeric.union(subset) not in spanned]
        spanned.update(numeric.union(subset) for subset in new)
        for reduced in _merge([dict.fromkeys(subset, True) for subset in new]):
            coded = [
                _code(blocks[label], reduced.get(label), declared.get(label))
                for label in term
                if label in numeric or label in reduced
            ]
            require_columns(int(np.prod([len(names) for _, names in coded], dtype=float)))
            cells = product(*(names for _, names in reversed(coded)))
            names = tuple(":".join(reversed(cell)) or "Intercept" for cell in cells)
            expanded.append(Term(tuple(part for part, _ in coded), names))
    return tuple(expanded)


def require_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"The linear model would have {count:,} columns; the limit is {MOST_COLUMNS:,}. "
            "Merge rare levels or drop an interaction."
        )


def _merge(pieces: list[dict[str, bool]]) -> list[dict[str, bool]]:
    """A piece and the same piece times a factor's contrasts span that factor's full coding."""
    for short, long in combinations(pieces, 2):
        extra = long.keys() - short.keys()
        if len(extra) == 1 and short.items() <= long.items() and long[label := extra.pop()]:
            merged = {**long, label: False}
            return _merge([merged if x is long else x for x in pieces if x is not short])
    return pieces


def _code(block: Block, reduced: bool | None, declared: Declared | None) -> tuple[Part, list[str]]:
    label = block.column.name
    if reduced is None:
        count = len(block.fill)
        return Part(label), [label] if count == 1 else [f"{label}[{j + 1}]" for j in range(count)]
    levels = list(block.column.levels)
    ordered = levels
    if declared and declared.levels is not None:
        ordered = [x for x in np.atleast_1d(np.array(declared.levels, object)) if x in levels]
        if not len(ordered) == len(set(ordered)) == len(levels):
            raise InputError(f"`levels` in {label!r} must list each of {listing(levels)} once.")
    contrasts = declared.contrasts if declared and declared.contrasts else PLAIN["Treatment"]()
    try:
        coding = sparse.csr_array(contrasts.get_coding_matrix(ordered, reduced, sparse=True))
        fields = contrasts.get_coding_column_names(ordered, reduced)
    except (AttributeError, ValueError) as error:
        raise InputError(f"Cannot code {label!r}, with levels {listing(levels)}: {error}") from None
    pattern = contrasts.get_factor_format(ordered, reduced)
    position = {level: row for row, level in enumerate(ordered)}
    coding = coding[[position[level] for level in levels]]
    return Part(label, coding), [pattern.format(name=label, field=field) for field in fields]


def column_names(terms: Sequence[Term], blocks: Mapping[str, Block]) -> list[str]:
    flags = [f"{label}[missing]" for label, block in blocks.items() if block.has_missing]
    return [*(name for term in terms for name in term.names), *flags]


def model_matrix(
    terms: Sequence[Term], blocks: Mapping[str, Block], values: Table, rows: int
) -> Matrix:
    """Sparse when a factor has many levels. Missing values are filled in and flagged."""
    width = len(column_names(terms, blocks))
    require_columns(width)
    flags = [is_missing(values[x])[:, None] * 1.0 for x, b in blocks.items() if b.has_missing]
    if any(len(block.column.levels) >= _SPARSE_FROM_LEVELS for block in blocks.values()):
        pieces = [_sparse_term(term, blocks, values, rows) for term in terms]
        return sparse.hstack([*pieces, *map(sparse.csr_array, flags)], format="csr")
    require_memory(rows, width, 8)
    matrix = np.empty((rows, width), order="F")
    start = 0
    for term in terms:
        columns = [_columns(part, blocks, values) for part in term.parts] or [np.ones((rows, 1))]
        piece, *others = (x.toarray() if sparse.issparse(x) else x for x in columns)
        for other in others:
            piece = (other[:, :, None] * piece[:, None, :]).reshape(
                rows, other.shape[1] * piece.shape[1]
            )
        matrix[:, start : start + piece.shape[1]] = piece
        start += piece.shape[1]
    if flags:
        matrix[:, start:] = np.hstack(flags)
    return matrix


def _columns(part: Part, blocks: Mapping[str, Block], values: Table) -> Any:
    block = values[part.block]
    if isinstance(block, pd.Categorical):
        assert part.coding is not None
        no_level = sparse.csr_array((1, part.coding.shape[1]))  # the row that code -1 picks
        return sparse.vstack([part.coding, no_level], format="csr")[block.codes.astype(np.intp)]
    columns = block[:, None] if block.ndim == 1 else block
    absent = np.isnan(columns)
    return np.where(absent, blocks[part.block].fill, columns) if absent.any() else columns


def _sparse_term(term: Term, blocks: Mapping[str, Block], values: Table, rows: int) -> Any:
    piece = sparse.csr_array(np.ones((rows, 1)))
    for part in term.parts:
        other = sparse.csr_array(_columns(part, blocks, values))
        # Pair every stored entry of a row on one side with every entry of it on the other.
        left = piece.tocoo()
        right = other[left.row].tocoo()
        column = right.col.astype(np.intp) * piece.shape[1] + left.col[right.row]
        entries = (left.data[right.row] * right.data, (left.row[right.row], column))
        piece = sparse.csr_array(entries, shape=(rows, piece.shape[1] * other.shape[1]))
    return piece
