"""The kinds of field in a saved fit. Each writes plain values and checks what it reads."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.errors import InputError

Sizes = dict[str, int]  # the lengths of a record's named axes, as far as they have been read


class Written(dict[str, Any]):
    """A record as a file holds it. One that a reader of an old format made may have spare keys."""


@dataclass(frozen=True)
class Field:
    write: Callable[[Any], Any]
    read: Callable[[Any, Sizes], Any]
    is_added: bool = False  # earlier files lack it, and the object's default then stands

    def then(self, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> "Field":
        """For an object that is stored in this field's form."""
        return Field(lambda x: self.write(write(x)), lambda x, sizes: read(self.read(x, sizes)))


def require(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)


def refuse_unknown_parts(node: Any, known: Iterable[str]) -> None:
    """A later release wrote them, and the fit would answer wrongly without them."""
    if isinstance(node, Written) and (unknown := sorted(node.keys() - {"kind", *known})):
        raise unknown_part(unknown[0])


def unknown_part(name: str) -> InputError:
    return InputError(
        f"The file has a part {name!r} that this release does not know. Upgrade pycqr to open it."
    )


def scalar(*types: type) -> Field:
    def read(node: Any, sizes: Sizes) -> Any:
        require(
            isinstance(node, types), f"a {type(node).__name__} stands for a {types[0].__name__}"
        )
        return node

    return Field(lambda x: x.item() if isinstance(x, np.generic) else x, read)


TEXT, INTEGER, FLAG, NUMBER = scalar(str), scalar(int), scalar(bool), scalar(float, int)
LABEL = scalar(str, float, int, type(None))


def array(kinds: str, *axes: str) -> Field:
    """`kinds` are NumPy's. Axes of one name have one length throughout a record."""

    def read(node: Any, sizes: Sizes) -> Any:
        require(node.dtype.kind in kinds, f"an array holds {node.dtype}")
        for axis, size in zip(axes, node.shape, strict=True) if axes else ():
            require(sizes.setdefault(axis, size) == size, f"its arrays disagree on the {axis}")
        return node

    return Field(np.asarray, read)


def maybe(field: Field) -> Field:
    return Field(
        lambda x: None if x is None else field.write(x),
        lambda x, sizes: None if x is None else field.read(x, sizes),
    )


def added(field: Field) -> Field:
    """A record's field that came after the first files of format 3.

    It is written only if it holds something. So a file that does not use it still opens in earlier
    releases, and a file that lacks it gives the object's default.
    """
    return replace(field, is_added=True)


def items(field: Field) -> Field:
    return Field(
        lambda values: [field.write(x) for x in values],
        lambda nodes, sizes: tuple(field.read(x, sizes) for x in nodes),
    )


def pairs(field: Field) -> Field:
    """A mapping as a list of pairs, so that no user's name becomes a key of the file."""
    return Field(
        lambda values: [[LABEL.write(key), field.write(x)] for key, x in values.items()],
        lambda nodes, sizes: {key: field.read(x, sizes) for key, x in nodes},
    )


def record(build: Callable[..., Any], /, **fields: Field) -> Field:
    """The keywords are the names in the file, which never change."""

    def write(value: Any) -> dict[str, Any]:
        written = {k: x.write(getattr(value, k)) for k, x in fields.items()}
        return {k: x for k, x in written.items() if x is not None or not fields[k].is_added}

    def read(node: Any, outer: Sizes) -> Any:
        refuse_unknown_parts(node, fields)
        sizes: Sizes = {}
        present = {name: x for name, x in fields.items() if name in node or not x.is_added}
        return build(**{name: x.read(node[name], sizes) for name, x in present.items()})

    return Field(write, read)


def one_of(**kinds: tuple[type, Field]) -> Field:
    """A record of one of several types, told apart in the file by its `kind`."""

    def write(value: Any) -> dict[str, Any]:
        for kind, (holds, field) in kinds.items():
            if isinstance(value, holds):
                return {"kind": kind, **field.write(value)}
        raise InputError(f"A {type(value).__name__} has no saved form.")

    def read(node: Any, sizes: Sizes) -> Any:
        if node["kind"] not in kinds:
            raise unknown_part(node["kind"])
        return kinds[node["kind"]][1].read(node, sizes)

    return Field(write, read)


def table(names: str, texts: str = "", whole: str = "") -> Field:
    """A data frame with these columns. They hold floats, except the `texts` and `whole` numbers."""
    kinds = dict.fromkeys(texts.split(), items(TEXT).then(list, list))
    kinds |= dict.fromkeys(whole.split(), array("i", "entries"))
    columns = {name: kinds.get(name, array("f", "entries")) for name in names.split()}
    return Field(
        lambda frame: {name: x.write(frame[name]) for name, x in columns.items()},
        record(lambda **read: pd.DataFrame(read), **columns).read,
    )


def _write_tree(value: Any) -> Any:
    if isinstance(value, dict):
        return {"pairs": pairs(TREE).write(value)}
    return items(TREE).write(value) if isinstance(value, list | tuple) else LABEL.write(value)


def _read_tree(node: Any, sizes: Sizes) -> Any:
    if isinstance(node, dict):
        return pairs(TREE).read(node["pairs"], sizes)
    return list(items(TREE).read(node, sizes)) if isinstance(node, list) else node


TREE = Field(_write_tree, _read_tree)  # nested mappings and lists of scalars and arrays
