"""Evaluate one factor of a formula, such as `np.log(x + 1)`.

A formula is code and may come from a file, so this interpreter stands in for `eval`: it reaches
the frame's columns, the listed functions and the user's own functions, and nothing else.
"""

import ast
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from pycqr.design import functions as known
from pycqr.design.frames import suggestion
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
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_STRING = r"""'[^']*'|"[^"]*\""""
_QUOTED = re.compile(rf"`([^`]*)`|\bQ\(\s*({_STRING})\s*\)|{_STRING}")


def hide_names(text: str) -> tuple[str, dict[str, str]]:
    """Swap each quoted column name for an identifier of its own, and return the way back."""
    aliases: dict[str, str] = {}

    def alias(match: re.Match[str]) -> str:
        if match[1] is None and match[2] is None:
            return match[0]
        name = match[2][1:-1] if match[1] is None else match[1]
        return aliases.setdefault(name, f"_quoted{len(aliases)}_")

    hidden = _QUOTED.sub(alias, text)
    return hidden, {alias: name for name, alias in aliases.items()}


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
        prepare = _as_number if isinstance(op, _ARITHMETIC) else _as_plain
        return lambda scope: apply(*(prepare(part(scope)) for part in parts))

    def _compile_call(self, node: ast.Call) -> Callable[[Any], Any]:
        name = self._dotted(node.func) or ""
        name = "np" + name[5:] if name.startswith("numpy.") else name
        method = node.func.attr if isinstance(node.func, ast.Attribute) else None
        if any(keyword.arg is None or keyword.arg[0] == "_" for keyword in node.keywords):
            raise self._unsupported()
        if name == "C":
            positional = [self._compile(arg, declared=True) for arg in node.args[:1]]
            positional += [self._compile_contrasts(arg) for arg in node.args[1:]]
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
            key = str(node.col_offset)
            return lambda scope: _on_present(known.STATEFUL[name], scope[1].setdefault(key, {}))
        if name in known.PLAIN:
            return lambda scope: known.PLAIN[name]
        if isinstance(node.func, ast.Attribute) and method in known.METHODS:
            owner = self._compile(node.func.value)
            return lambda scope: getattr(pd.Series(_as_plain(owner(scope))), str(method))
        if (method or name) in known.BATCH_DEPENDENT:
            raise batch_error(self.text)
        if name == "offset":
            raise InputError("offset() is not supported. Subtract it: I(y - offset) ~ x.")
        if not name:
            raise self._unsupported()
        self.own_functions.add(name)
        return lambda scope: scope[2][name]

    def _unsupported(self) -> InputError:
        return InputError(
            f"{self.text!r} uses Python syntax that a formula cannot hold. Use arithmetic, "
            "comparisons and function calls, or add the result to the frame as a column."
        )


parse_expression = lru_cache(maxsize=4096)(Expression)


def batch_error(text: str) -> InputError:
    return InputError(
        f"{text!r} depends on the other rows in the frame, so it would mean something else in "
        "the target and in new data. Use center(x) or scale(x), which remember the source's "
        "values, or write the constant into the formula."
    )


def unknown_function(name: str, remedy: str) -> InputError:
    near = suggestion(name, [*known.STATEFUL, *known.PLAIN])
    return InputError(f"The formula calls {name}(), which pycqr does not provide.{near} {remedy}")


def _as_plain(values: Any) -> Any:
    """Categoricals refuse arithmetic and ordering, so operators see their labels."""
    if isinstance(values, pd.Series) and isinstance(values.dtype, pd.CategoricalDtype):
        labels = values.cat.categories
        plain = values.astype(object)
        if labels.inferred_type == "boolean":
            return plain.astype("boolean")
        return plain if labels.inferred_type == "string" else plain.infer_objects()
    return values


def _as_number(values: Any) -> Any:
    """True + True is 2 in a formula, as in R, where pandas would make it True."""
    values = _as_plain(values)
    if isinstance(values, str | bytes | list):
        raise ValueError("arithmetic needs numbers")
    return values.astype(float) if hasattr(values, "astype") else values


def _on_present(transform: Callable[..., Any], state: dict[str, Any]) -> Callable[..., Any]:
    """Run a stateful transform on the finite values, since one NaN would spoil its state."""

    def apply(values: Any, *args: Any, **options: Any) -> Any:
        values = np.asarray(_as_number(values), dtype=float)
        present = np.isfinite(values)
        result = transform(
            values[present] if present.any() else np.zeros(1), *args, _state=state, **options
        )
        result = getattr(result, "__wrapped__", result)
        if isinstance(result, dict):
            result = np.column_stack(list(result.values()))
        whole = np.empty((len(values), *result.shape[1:]))
        whole.T[...] = values
        whole[present] = result[: present.sum()]
        return whole

    return apply
