"""Evaluate one factor of a formula, such as `np.log(x + 1)`.

A formula is code and may come from a file, so this interpreter stands in for `eval`: it reaches
the frame's columns, the listed functions and the user's own functions, and nothing else.
"""

import ast
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.messages import phrase
from pycqr.design import functions as known
from pycqr.design.frames import suggestion
from pycqr.design.operands import as_number, as_plain, compared, on_present
from pycqr.design.survival import read_surv
from pycqr.errors import InputError

Functions = Mapping[str, Callable[..., Any]]

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: np.power(base, power, dtype=float),
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: compared(operator.eq),
    ast.NotEq: compared(operator.ne),
    ast.Lt: compared(operator.lt),
    ast.LtE: compared(operator.le),
    ast.Gt: compared(operator.gt),
    ast.GtE: compared(operator.ge),
}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow, ast.USub)
_WRITING = ("out", "inplace")  # keywords that would change a column
_STRING = r"""'[^']*'|"[^"]*\""""
_QUOTED = re.compile(rf"`([^`]*)`|\bQ\(\s*({_STRING})\s*\)|{_STRING}|(\w[\w.]*)")


def hide_names(text: str) -> tuple[str, dict[str, str]]:
    """Swap each quoted column name for an identifier of its own, and return the way back."""
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        backticked, called, word = match.groups()
        if backticked is not None:
            name = backticked
        elif called is not None:
            name = called[1:-1]
        elif word and not unicodedata.is_normalized("NFKC", word):
            name = word  # Python would read the micro sign of `µg` as a Greek letter
        else:
            return match[0]
        return aliases.setdefault(name, f"_quoted{len(aliases)}_")

    hidden = _QUOTED.sub(alias, text)
    return hidden, {alias: name for name, alias in aliases.items()}


def quoted(name: str) -> str:
    """A column's name as a formula can always hold it."""
    return f"Q({name!r})" if "`" in name else f"`{name}`"


class Expression:
    """A parsed and vetted factor. `variables` are the columns it reads."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.variables: list[str] = []
        self.calls: set[str] = set()
        self.own_functions: set[str] = set()
        self.declared: set[str] = set()
        self.numeric: set[str] = set()
        hidden, self._names = hide_names(text)
        try:
            tree = ast.parse(hidden.strip(), mode="eval").body
        except SyntaxError as error:
            raise InputError(f"Cannot read {text!r} in the formula: {error.msg}.") from None
        self.is_column = self._dotted(tree) is not None
        self.is_offset = isinstance(tree, ast.Call) and self._dotted(tree.func) == "offset"
        if isinstance(tree, ast.Call) and self.is_offset:
            if len(tree.args) != 1 or tree.keywords:
                raise InputError(f"In {text!r}, offset() takes one column or expression.")
            tree = tree.args[0]
        self.censoring = ""
        self._run: Callable[[Any], Any]
        if isinstance(tree, ast.Call) and self._dotted(tree.func) == "Surv" and not self.is_offset:
            self.censoring, of_time, of_event = read_surv(tree)
            time, event = self._compile(of_time), self._compile(of_event)
            self._run = lambda scope: _time_and_event(time(scope), event(scope))
        else:
            self._run = self._compile(tree)

    def evaluate(self, table: Mapping[str, Any], state: dict[str, Any], own: Functions) -> Any:
        """`state` is filled on the first call and replayed on later ones."""
        columns = {name: pd.Series(table[name], copy=False) for name in self.variables}
        try:
            with np.errstate(all="ignore"):
                return self._run((columns, state, own))
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"Cannot evaluate {self.text!r} in the formula: {error}") from None

    def _dotted(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name):
            return self._names.get(node.id, node.id)
        if isinstance(node, ast.Attribute) and (owner := self._dotted(node.value)):
            return f"{owner}.{node.attr}"
        return None

    def _compile(self, node: ast.expr, declared: bool = False) -> Callable[[Any], Any]:
        if (name := self._dotted(node)) is not None:
            return self._compile_name(name, declared)
        match node:
            case ast.Constant(value):
                return lambda scope: value
            case ast.List(items) | ast.Tuple(items):
                parts = [self._compile(item) for item in items]
                return lambda scope: [part(scope) for part in parts]
            case ast.Call():
                return self._compile_call(node)
            case ast.BinOp(op=ast.BitXor()):
                raise InputError(f"In {self.text!r}, write a power with ** in place of ^.")
            case ast.BinOp(left, op, right):
                return self._compile_operator(op, left, right)
            case ast.Compare(left, [comparison], [right]):
                return self._compile_operator(comparison, left, right)
            case ast.UnaryOp(unary, operand):
                return self._compile_operator(unary, operand)
        raise self._unsupported()

    def _compile_name(self, name: str, declared: bool) -> Callable[[Any], Any]:
        if name in known.CONSTANTS and not self.is_column and name not in self._names.values():
            return lambda scope: known.CONSTANTS[name]
        if name not in self.variables:
            self.variables.append(name)
        (self.declared if declared else self.numeric).add(name)
        return lambda scope: scope[0][name]

    def _compile_operator(self, op: ast.AST, *operands: ast.expr) -> Callable[[Any], Any]:
        if type(op) not in _OPERATORS:
            raise self._unsupported()
        apply, parts = _OPERATORS[type(op)], [self._compile(operand) for operand in operands]
        prepare = as_number if isinstance(op, _ARITHMETIC) else as_plain
        return lambda scope: apply(*(prepare(part(scope)) for part in parts))

    def _compile_call(self, node: ast.Call) -> Callable[[Any], Any]:
        name = self._dotted(node.func) or ""
        name = "np" + name[5:] if name.startswith("numpy.") else name
        method = node.func.attr if isinstance(node.func, ast.Attribute) else None
        if any((x.arg or "_")[0] == "_" or x.arg in _WRITING for x in node.keywords):
            raise self._unsupported()
        if name == "C":
            positional = [self._compile(arg, declared=True) for arg in node.args[:1]]
            positional += [self._compile_contrasts(arg) for arg in node.args[1:]]
        elif method == "astype":  # `int` names a type here, and a column anywhere else
            types = (ast.Constant(x.id) if isinstance(x, ast.Name) else x for x in node.args)
            positional = [self._compile(arg) for arg in types]
        else:
            positional = [self._compile(arg) for arg in node.args]
        compile_keyword = self._compile_contrasts if name == "C" else self._compile
        named = {str(keyword.arg): compile_keyword(keyword.value) for keyword in node.keywords}
        self.calls |= {name, method or name}
        find = self._find_function(node, name, method)

        def call(scope: Any) -> Any:
            options = {key: part(scope) for key, part in named.items()}
            return find(scope)(*(part(scope) for part in positional), **options)

        return call

    def _compile_contrasts(self, node: ast.expr) -> Callable[[Any], Any]:
        name = self._dotted(node) or ""
        return (lambda scope: known.PLAIN[name]()) if name in known.PLAIN else self._compile(node)

    def _find_function(self, node: ast.Call, name: str, method: str | None) -> Callable[[Any], Any]:
        if name in known.STATEFUL:
            key, is_basis = str(node.col_offset), name in known.BASES
            transform = known.STATEFUL[name]
            return lambda scope: on_present(transform, scope[1].setdefault(key, {}), is_basis)
        if name in known.PLAIN:
            return lambda scope: known.PLAIN[name]
        if isinstance(node.func, ast.Attribute) and method in known.METHODS:
            owner = self._compile(node.func.value)
            return lambda scope: getattr(pd.Series(as_plain(owner(scope))), str(method))
        if name in ("min", "max") and len(node.args) > 1:
            raise InputError(f"In {self.text!r}, write np.{name}imum() in place of {name}().")
        if (method or name) in known.BATCH_DEPENDENT:
            raise batch_error(self.text)
        if name == "Surv":
            raise InputError(
                f"In {self.text!r}, Surv() must be the whole left side. Transform the time "
                f"inside it."
            )
        if name == "offset":
            raise InputError(f"In {self.text!r}, offset() must be added as a term of its own.")
        if not name:
            raise self._unsupported()
        self.own_functions.add(name)
        return lambda scope: scope[2][name]

    def _unsupported(self) -> InputError:
        return InputError(
            f"{self.text!r} uses Python syntax that a formula cannot hold. Use arithmetic, "
            "comparisons and function calls, or add the result to the frame as a column."
        )


def _time_and_event(time: Any, event: Any) -> Any:
    if pd.api.types.infer_dtype(event := pd.Series(as_plain(event))) == "string":
        raise InputError(
            f"The event of Surv() is text, such as {event.dropna().iloc[0]!r}. Compare it with the "
            "value that marks an event, as in status == 'dead'."
        )
    return np.column_stack([as_number(time), event.to_numpy(dtype=float, na_value=np.nan)])


parse_expression = lru_cache(maxsize=4096)(Expression)


def batch_error(text: str) -> InputError:
    return InputError(
        f"{text!r} depends on the other rows in the frame, so it would mean something else in "
        "the target and in new data. Use "
        + phrase("centre")
        + " or scale(x), which remember the source's "
        "values, or write the constants, breaks or levels into the formula."
    )


def unknown_function(name: str, remedy: str) -> InputError:
    near = suggestion(known.FROM_R.get(name, name), [*known.STATEFUL, *known.PLAIN], cutoff=0.75)
    return InputError(f"The formula calls {name}(), which pycqr does not provide.{near} {remedy}")
