"""Python formulas: formulaic expands the terms, and `expressions` evaluates their factors."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, Protocol

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.algos import tokenize

from pycqr.design import functions as known
from pycqr.design.expressions import Expression, hide_names, parse_expression, quoted
from pycqr.design.frames import suggestion
from pycqr.design.schema import Table, Values, is_missing
from pycqr.design.terms import Block, Term, expand_terms
from pycqr.errors import InputError

MOST_PRODUCTS = 1_000_000


class Formula(Protocol):
    """What a formula language gives the design. Python's is below; R supplies its own.

    A *block* is one evaluated factor of the formula, such as `x`, `bs(x, df=4)` or `C(g)`:
    floats of shape (n,) or (n, k) with NaN for missing, or a `pandas.Categorical`.
    """

    @property
    def text(self) -> str: ...

    @property
    def response(self) -> str:
        """The left-hand side as typed, or "" in a one-sided formula."""

    @property
    def response_variables(self) -> Sequence[str]: ...

    @property
    def censoring(self) -> str | None:
        """Under Surv(), "right" or "left". The outcome is then two columns: time and event."""

    @property
    def uses(self) -> Mapping[str, Sequence[str]]:
        """The raw variables that each block reads, in the formula's order."""

    @property
    def offsets(self) -> Sequence[str]:
        """The blocks that are written as offset(). `terms` leaves them out."""

    @property
    def declared(self) -> frozenset[str]:
        """Raw variables that the formula uses only as factors."""

    def forget(self) -> None:
        """Drop what transforms have learned, because the source rows have changed."""

    def outcome(self, table: Table) -> Values: ...

    def evaluate(self, table: Table, labels: Sequence[str]) -> dict[str, Values]:
        """These blocks. Transforms learn their state on the first table they see."""

    def terms(self, blocks: Mapping[str, Block], table: Table) -> tuple[Term, ...]:
        """How blocks make the columns of a linear model. `table` is a few source rows."""


@dataclass(frozen=True)
class PythonFormula:
    text: str
    left: str
    right: tuple[tuple[str, ...], ...]  # each term's factors; the intercept has none
    state: dict[str, Any] = field(default_factory=dict)
    functions: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(
        cls, text: Any, columns: Sequence[str], reserved: Collection[str] = ()
    ) -> "PythonFormula":
        """A dot stands for the `columns` but those `reserved`, or in the response or an offset."""
        if not isinstance(text, str) or "~" not in text:
            raise InputError(f"`formula` must be text such as 'y ~ x1 + x2', not {text!r}.")
        hidden, names = hide_names(text)
        left = _expand(f"{hidden.partition('~')[0]} - 1", [], names, text)
        if len(left) > 1 or any(len(term) != 1 for term in left):
            raise InputError(
                f"{text!r} must have one response. Write arithmetic inside I(), as in I(a - b) ~ x."
            )
        response = left[0][0] if left else ""
        taken = parse_expression(response).variables if response else []
        aliases = {name: alias for alias, name in names.items()}
        typed = dict(names)
        for name in columns:
            is_plain = name.isidentifier() and name.isascii()
            aliases.setdefault(name, name if is_plain else f"_quoted{len(aliases)}_")
        names |= {alias: name for name, alias in aliases.items() if alias != name}
        side = hidden.partition("~")[2]

        def expanded(left_out: Collection[str]) -> tuple[tuple[str, ...], ...]:
            dot = [aliases[name] for name in columns if name not in left_out]
            return _expand(side, dot, names, text) if side.strip() else ()

        right = expanded({*taken, *reserved})
        if offsets := [x for x in _factors(right).values() if x.is_offset]:
            right = expanded({*taken, *reserved, *(name for x in offsets for name in x.variables)})
        _refuse_misplaced_offsets(response, right, text)
        if any(x.censoring for x in _factors(right).values()):
            raise InputError(f"In {text!r}, Surv() belongs on the left of the ~.")
        if all(map(_is_offset, right)):
            raise InputError(f"{text!r} has no terms. For quantiles of the response, use `~ 1`.")
        _refuse_ignored(side, typed, columns, text)
        for label in _factors(right):
            if re.fullmatch(r"Unnamed: \d+", label) and label not in typed.values():
                raise InputError(
                    f"The dot in {text!r} takes in {label!r}, a column without a heading, such as "
                    "a file's row numbers. Drop it, name it, or read the file with `index_col`."
                )
        return cls(text, response, right)

    @property
    def response(self) -> str:
        return _label(self.left) if self.left else ""

    @property
    def response_variables(self) -> Sequence[str]:
        return parse_expression(self.left).variables if self.left else []

    @property
    def censoring(self) -> str | None:
        return parse_expression(self.left).censoring if self.left else None

    @property
    def uses(self) -> dict[str, Sequence[str]]:
        return {label: factor.variables for label, factor in self._factors.items()}

    @property
    def offsets(self) -> Sequence[str]:
        return [label for label, factor in self._factors.items() if factor.is_offset]

    @property
    def declared(self) -> frozenset[str]:
        factors = self._factors.values()
        numeric = {name for factor in factors for name in factor.numeric}
        return frozenset(name for factor in factors for name in factor.declared) - numeric

    @property
    def own_functions(self) -> set[str]:
        """The functions that the user must supply."""
        factors = [*self._factors.values(), *([parse_expression(self.left)] if self.left else [])]
        return {name for factor in factors for name in factor.own_functions}

    @property
    def _factors(self) -> dict[str, Expression]:
        return _factors(self.right)

    def forget(self) -> None:
        self.state.clear()

    def outcome(self, table: Table) -> Values:
        return self._values(parse_expression(self.left), table)

    def evaluate(self, table: Table, labels: Sequence[str]) -> dict[str, Values]:
        factors = self._factors
        return {label: self._values(factors[label], table) for label in labels}

    def terms(self, blocks: Mapping[str, Block], table: Table) -> tuple[Term, ...]:
        declared = {
            label: result
            for label, factor in self._factors.items()
            if "C" in factor.calls
            and isinstance(result := self._run(factor, table), known.Declared)
        }
        terms = [tuple(map(_label, term)) for term in self.right if not _is_offset(term)]
        return expand_terms(terms, blocks, declared)

    def _run(self, factor: Expression, table: Table) -> Any:
        return factor.evaluate(table, self.state.setdefault(factor.text, {}), self.functions)

    def _values(self, factor: Expression, table: Table) -> Values:
        if factor.is_column:
            return table[factor.variables[0]]
        if not factor.variables:
            raise InputError(f"{factor.text!r} in the formula uses no column.")
        absent = np.any([is_missing(table[name]) for name in factor.variables], axis=0)
        values = _as_values(self._run(factor, table), factor.text, len(absent))
        if (made := is_missing(values) & ~absent).any():
            examples = {name: np.asarray(table[name][made])[0] for name in factor.variables}
            where = ", ".join(f"{name} = {value}" for name, value in examples.items())
            raise InputError(
                f"{factor.text!r} is undefined in {made.sum():,} rows, such as where {where}. "
                "Drop those rows or use another transform."
            )
        if absent.any() and factor.calls.isdisjoint(known.READS_MISSING):
            values = values.copy()
            values[absent] = np.nan
        return values


def _label(text: str) -> str:
    """A bare column prints as its name; anything else prints as typed."""
    factor = parse_expression(text)
    return factor.variables[0] if factor.is_column else text


@lru_cache(maxsize=64)
def _factors(terms: tuple[tuple[str, ...], ...]) -> dict[str, Expression]:
    factors: dict[str, Expression] = {}
    for text in dict.fromkeys(text for term in terms for text in term):
        label, factor = _label(text), parse_expression(text)
        if factors.setdefault(label, factor).is_column != factor.is_column:
            raise InputError(f"{label!r} is both a column and a transform. Rename the column.")
    return factors


def _is_offset(term: tuple[str, ...]) -> bool:
    return any(parse_expression(text).is_offset for text in term)


def _refuse_misplaced_offsets(left: str, right: tuple[tuple[str, ...], ...], text: str) -> None:
    if left and parse_expression(left).is_offset:
        raise InputError(f"In {text!r}, offset() belongs on the right of the ~.")
    if crossed := [term for term in right if len(term) > 1 and _is_offset(term)]:
        raise InputError(
            f"{':'.join(map(_label, crossed[0]))} puts an offset in an interaction, but an offset "
            "has no coefficient to vary. Add offset() as a term of its own."
        )


def _refuse_ignored(side: str, names: dict[str, str], columns: Sequence[str], text: str) -> None:
    """The algebra of terms makes `x^2` into `x`, and subtracts a misspelt name, without a word."""
    for first, second in pairwise(tokenize(side)):
        if str(second) in ("^", "**") and str(first) not in (")", "."):
            raise InputError(
                f"In {text!r}, a power of one term is that term itself. "
                "Write a square as I(x**2), or use poly(x, 2)."
            )
        if str(first) == "-" and str(second).startswith("offset("):
            raise InputError(f"{text!r} subtracts an offset. Add its negative, as in offset(-z).")
        name = names.get(str(second), str(second))
        is_name = second.kind is second.Kind.NAME and name != "."
        if str(first) == "-" and is_name and name not in columns:
            raise InputError(
                f"{text!r} subtracts {name!r}, which is not a column.{suggestion(name, columns)}"
            )


def _require_expandable(tokens: list[str], dot: int) -> None:
    """A power of terms is expanded by trying every product, which could take hours."""
    sizes, last = [0], 0  # the terms in each open bracket, and in the operand just read
    for before, token in pairwise(["", *tokens]):
        if before in ("^", "**") and token.isdigit():
            if last ** min(int(token), 64) > MOST_PRODUCTS:
                raise InputError(
                    f"{last:,} terms to the power {token} make too many products; the limit is "
                    f"{MOST_PRODUCTS:,}. List the interactions that you need."
                )
        elif token == "(":
            sizes.append(0)
        elif token == ")" and len(sizes) > 1:
            last = sizes.pop()
            sizes[-1] += last
        elif token == "." or re.search(r"\w", token):
            last = dot if token == "." else 1
            sizes[-1] += last


def _expand(
    side: str, dot: list[str], names: dict[str, str], text: str
) -> tuple[tuple[str, ...], ...]:
    try:
        _require_expandable([str(token) for token in tokenize(side)], len(dot))
        terms = formulaic.Formula(f"~ {side}", _context={"__formulaic_variables_available__": dot})
    except InputError:
        raise
    except (FormulaicError, SyntaxError, ValueError, IndexError) as error:
        reason = str(error).partition("\n")[0].rstrip(".")
        raise InputError(
            f"Cannot read the formula {text!r}: {reason}. "
            "Put names with spaces or symbols in backticks."
        ) from None
    if not isinstance(terms, formulaic.SimpleFormula):
        raise InputError(f"The formula {text!r} must have one ~ and no |.")

    def restore(factor: Any) -> str:
        if factor.eval_method.value == "lookup":
            return quoted(names.get(factor.expr, factor.expr))
        if factor.eval_method.value == "literal":
            raise InputError(f"In {text!r}, write arithmetic with {factor.expr} inside I().")
        return re.sub(r"_quoted\d+_", lambda match: quoted(names[match[0]]), factor.expr)

    restored = (tuple(restore(x) for x in term.factors if x.expr != "1") for term in terms)
    return tuple({frozenset(term): term for term in restored}.values())


def _as_values(result: Any, text: str, rows: int) -> Values:
    declared = isinstance(result, known.Declared)
    values = result.values if declared else result
    if np.ndim(values) not in (1, 2) or len(values) != rows:
        raise InputError(f"{text!r} must give one value, or one row of values, for each row.")
    if np.ndim(values) == 1:
        series = pd.Series(values)
        if declared or series.dtype.kind not in "fiu":
            return pd.Categorical(series)
        return series.to_numpy(dtype=float, na_value=np.nan)
    return np.asarray(values, dtype=float)
