"""Take out of a fit's models all that they learned of the cells that a file withholds.

Made-up rows span everything else. Whatever makes no difference to them is removed, so the
coding of a factor, and whether the thin level is the reference, do not matter.
"""

from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, chunks
from pycqr.design.cells import usual_value
from pycqr.design.margins import moments
from pycqr.design.population import Population
from pycqr.design.schema import Values, is_missing
from pycqr.design.specification import Design, Encoded
from pycqr.inference.ridge import Ridge
from pycqr.linear.null_space import NullSpace
from pycqr.models.closed_form import ClosedForm
from pycqr.models.ensemble import Ensemble
from pycqr.models.follow_up import Risks, with_offset_as_covariate
from pycqr.models.learner import Training
from pycqr.models.linear_learner import LinearModel
from pycqr.models.lines import Lines, columns
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import Stack
from pycqr.shift.classifier import RatioModel
from pycqr.shift.raking import RakedRatio

# So many are made up that chance leaves out no level or cell, and ties no inputs together.
_ROWS_PER_LEVEL, _ROWS_PER_INPUT = 40, 4
_ROWS_AT_ONCE = 4_096


@dataclass(frozen=True)
class Forgetting:
    rows: Population  # made up, and outside the withheld cells

    @classmethod
    def of(cls, design: Design, source: Encoded, rng: np.random.Generator) -> "Forgetting":
        widths = [max(len(x.fill), len(x.column.levels)) for x in design.blocks.values()]
        count = _ROWS_PER_LEVEL * max(
            len(design.column_names), *widths, 10
        ) + _ROWS_PER_INPUT * sum(widths)
        blocks, table = (
            {k: _made_up(x, _withheld_by(k, design, source), count, rng) for k, x in part.items()}
            for part in (source.blocks, source.table)
        )
        encoded = Encoded(count, table, blocks)
        return cls(Population.of(design, encoded[~design.withholds(encoded)]))

    @cached_property
    def of_formula(self) -> NullSpace:
        """Slopes that all levels share stay, even if every level is withheld."""
        design, thin = self.rows.design, [x.usual.keys() for x in self.rows.design.withheld]
        terms = [{part.block for part in term.parts} for term in design.terms]
        affected = [term for term in terms if any(blocks <= term for blocks in thin)]
        within = np.ones(len(design.column_names), dtype=bool)  # the flags of missing values too
        sizes = [len(term.names) for term in design.terms]
        within[: sum(sizes)] = np.repeat([any(x <= y for y in affected) for x in terms], sizes)
        parts = chunks(max(len(self.rows), 1), _ROWS_AT_ONCE)
        return NullSpace.of((design.matrix(self.rows.encoded[x]) for x in parts), within)

    def applied(self, part: Any) -> Any:
        """To every model within `part`, however deep."""
        match part:
            case LinearModel():
                return replace(
                    part, lines={k: self.of_formula.removed(x) for k, x in part.lines.items()}
                )
            case Lines():
                null = (
                    NullSpace.of([columns(self.rows, part.scaling)])
                    if part.scaling
                    else self.of_formula
                )
                return replace(part, coefficients=null.removed(part.coefficients, 1))
            case Ensemble():
                stacks = tuple(self._pruned(x, part.scaling) for x in part.stacks)
                return replace(part, stacks=stacks, start=self.applied(part.start))
            case ClosedForm():
                return self._closed_form(part)
            case Risks() if part.features:
                null = NullSpace.of([part.features.of(with_offset_as_covariate(self.rows))[0]])
                return replace(part, coefficients=null.removed(part.coefficients))
            case RatioModel():
                part = replace(part, stack=self._pruned(part.stack, part.scaling))
                if part.tilt is None:
                    return part
                return _untilted(part, part.moments(part.scaling.apply(self.rows.ratio_x)))
            case RakedRatio():
                return _untilted(part, moments(part.margins, self.rows.encoded.table).dense())
            case tuple():
                return tuple(map(self.applied, part))
            case dict():
                return {key: self.applied(x) for key, x in part.items()}
        if not is_dataclass(part) or isinstance(part, type | Training):
            return part
        return replace(
            part, **{x.name: self.applied(getattr(part, x.name)) for x in fields(part) if x.init}
        )

    def _closed_form(self, closed: ClosedForm) -> ClosedForm:
        x, codes = closed.features.of(self.rows)
        null = NullSpace.of([x])

        def forgotten(ridge: Ridge) -> Ridge:
            pairs = zip(ridge.effects, codes.T, strict=False)
            effects = tuple(u * np.isin(np.arange(u.shape[1]), kept) for u, kept in pairs)
            return Ridge(null.removed(ridge.coefficients, 1), effects)

        spread = replace(closed.spread, log_scale=forgotten(closed.spread.log_scale))
        return replace(closed, centre=forgotten(closed.centre), spread=spread)

    def _pruned(self, stack: Stack, scaling: Scaling) -> Stack:
        from pycqr.nets.pruning import pruned

        return pruned(stack, scaling.apply(self.rows.ratio_x))


def _untilted(ratio: RatioModel | RakedRatio, x: Floats) -> RatioModel | RakedRatio:
    """A thin level's tilt is the share that it must have, over its rows' own weights."""
    assert ratio.tilt is not None
    null = NullSpace.of([np.column_stack([np.ones(len(x)), x])])
    line = null.removed(np.r_[ratio.offset, ratio.tilt])
    return replace(ratio, offset=float(line[0]), tilt=line[1:])


def _withheld_by(name: str, design: Design, source: Encoded) -> Flags:
    """The source's rows that are withheld on account of this block, or this variable, alone."""
    alone = [
        [label]
        for label, used in design.formula.uses.items()
        if label == name or set(used) == {name}
    ]
    return replace(
        design, withheld=tuple(x for x in design.withheld if list(x.usual) in alone)
    ).withholds(source)


def _made_up(values: Values, is_withheld: Flags, count: int, rng: np.random.Generator) -> Values:
    """One column, independent of the others: levels evenly, and numbers far and wide."""
    choices = values if is_withheld.all() else values[~is_withheld]
    if isinstance(choices, pd.Categorical):
        codes = rng.choice(pd.unique(choices.codes), count)
        return pd.Categorical.from_codes(codes, dtype=choices.dtype)
    absent = is_missing(choices)
    present = values[~is_missing(values)] if absent.all() else choices[~absent]
    if np.isnan(usual_value(values)):
        drawn = np.array(present[rng.integers(len(present), size=count)])
        # Noise as large as the values parts them from the intercept, whatever their origin.
        size = np.abs(present).max(axis=0)
        drawn[::2] += np.where(size, size, 1) * rng.standard_normal(drawn[::2].shape)
    else:
        drawn = rng.choice(pd.unique(present), count)
    drawn[(rng.random(count) < 0.2) & absent.any()] = np.nan
    return drawn
