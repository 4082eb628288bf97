"""An offset under a response with a point mass, such as zero spending.

A quantile on the mass stays there whatever the offset is, so the offset is no part of it.
"""

from dataclasses import replace

import numpy as np

from pycqr.design.population import Population
from pycqr.errors import DataWarning, warn

_LARGE_SHARE = 0.1  # of the rows. A smaller mass, such as a top code, holds only far quantiles.


def allowing_for_masses(source: Population, is_linear: bool) -> Population:
    """Under a large mass a network takes the offset as a covariate. Lines remain rq's."""
    offset = source.design.offset
    if offset is None:
        return source
    in_mass = source.response.in_large_mass
    if not (in_mass.any() and np.ptp(source.offset[in_mass])):
        return source
    values, counts = np.unique(source.response.values[in_mass], return_counts=True)
    share = counts.max() / len(source)
    cause = (
        f"{source.design.formula.response!r} is {values[counts.argmax()]:g} in {share:.0%} of the "
        f"rows, whatever {offset.text} is, so a quantile on that value does not move with it. "
    )
    if is_linear or share < _LARGE_SHARE:
        warn(
            cause + "Conditional quantiles near it will be wrong. For those, give a network the "
            "offset as a covariate, without offset().",
            DataWarning,
        )
        return source
    warn(
        cause + "The network takes the offset as a covariate instead, and learns its effect. "
        "Write it without offset() to say so.",
        DataWarning,
    )
    design = replace(source.design, offset=None)
    return replace(source, design=design)
