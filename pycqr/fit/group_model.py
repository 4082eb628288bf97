"""The same model with groups as one more covariate, for groups that the formula lacks."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Ints
from pycqr.design.population import Population
from pycqr.design.schema import Column
from pycqr.design.terms import Block
from pycqr.fit.groups import Groups
from pycqr.fit.smooth import never_from_rows
from pycqr.fit.state import Fit

_LABEL = "(group)"  # no formula can have a term of this name


def knowing_groups(fit: Fit, groups: Groups) -> Fit:
    """Trained anew. A pooled model can be too far from a group's for its residuals to mend."""
    column = Column(_LABEL, "factor", tuple(range(len(groups) + 1)))  # the last is for no group
    blocks = {**fit.design.blocks, _LABEL: Block(column, np.empty(0), has_missing=False)}
    design = replace(fit.design, blocks=blocks)

    def with_groups(rows: Population, codes: Ints) -> Population:
        values = column.categorical(codes % len(column.levels))
        encoded = replace(rows.encoded, blocks={**rows.encoded.blocks, _LABEL: values})
        return replace(rows, design=design, encoded=encoded)

    samples = fit.samples
    source = replace(samples.source, population=with_groups(fit.source, groups.source_codes))
    target = samples.target and replace(
        samples.target, population=with_groups(fit.population, groups.codes)
    )
    # The ratio knows nothing of the groups, so no fit is focused by it.
    temper = 0.0 if fit.settings.temper == "auto" else fit.settings.temper
    settings, samples = (
        replace(never_from_rows(fit.settings), temper=temper),
        replace(samples, source=source, target=target),
    )
    return fit.on(samples, design=design, settings=settings).train()
