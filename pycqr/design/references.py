"""Make the reference level that a formula chooses the reference of every contrast."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pycqr.design.population import Population
from pycqr.design.terms import Part
from pycqr.errors import InputError


def with_chosen_references(source: Population) -> Population:
    """Each factor with that level first, which is where effects and arms look for it."""
    design, encoded = source.design, source.encoded
    references: dict[str, int] = {}
    for part in _coded_parts(source):
        if (found := _reference(source, part)) is not None:
            references.setdefault(*found)
    variables, blocks, changes = dict(design.variables), dict(design.blocks), {}
    for name, first in references.items():
        if first:
            levels = variables[name].levels
            order = [first, *range(first), *range(first + 1, len(levels))]
            variables[name] = column = replace(
                variables[name], levels=tuple(levels[k] for k in order)
            )
            recoded = np.append(np.argsort(order), -1)[pd.Categorical(encoded.table[name]).codes]
            changes[name] = column.categorical(recoded)
            if name in blocks:
                blocks[name] = replace(blocks[name], column=column)
    if not changes:
        return source
    design = replace(design, variables=variables, blocks=blocks)
    encoded = design.vary(encoded, changes)
    design = design.with_terms(encoded) if design.terms else design
    return replace(source, design=design, encoded=encoded)


def _coded_parts(source: Population) -> list[Part]:
    design = source.design
    is_recoded = any(
        x.is_factor and label not in design.variables for label, x in design.blocks.items()
    )
    if is_recoded and not design.terms:
        with suppress(InputError):  # too many columns, which is no matter to a network
            design = design.with_terms(source.encoded)
    return [part for term in design.terms for part in term.parts if part.coding is not None]


def _reference(source: Population, part: Part) -> tuple[str, int] | None:
    """The variable, and its code that has no column, if the part codes just that one factor."""
    assert part.coding is not None
    design, encoded = source.design, source.encoded
    name, *others = design.formula.uses[part.block]
    uncoded = np.flatnonzero(abs(part.coding).sum(axis=1) == 0)
    if others or len(uncoded) != 1 or len(design.variables[name].levels) != part.coding.shape[0]:
        return None
    row = np.argmax(pd.Categorical(encoded.blocks[part.block]).codes == uncoded[0])
    code = int(pd.Categorical(encoded.table[name]).codes[row])
    return (name, code) if code >= 0 else None
