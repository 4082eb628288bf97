"""The share of a population whose response is at most some values.

`test_new_question.py` adds this file to a copy of the package.
"""

from collections.abc import Iterator

import numpy as np

from pycqr.common.arrays import Floats
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import Estimates, Influence
from pycqr.questions.population_question import PopulationQuestion


def _shares(fit: Fit, under_arms: list[Distribution], values: Floats) -> Iterator[Estimates]:
    """F(v), under the first arm if there are any."""
    distribution = under_arms[0]
    positions = np.searchsorted(distribution.values, values, "right") - 1
    terms, _, df = distribution.influence(np.tile(positions, (len(distribution.cdf), 1)))
    for group, cdf in enumerate(distribution.cdf):
        samples = {name: list(x[:, group].T[..., None]) for name, x in terms.items()}
        shares = cdf[None, positions]
        yield Estimates(("share",), tuple(values), shares, Influence(samples), df[group])


SHARE_BELOW = PopulationQuestion("share below", _shares, lambda fit: (0.0, 2.0), point="at")
