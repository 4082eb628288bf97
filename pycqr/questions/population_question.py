"""A question about the response's distribution in a population.

Its file gives the estimates from that distribution. Arms, `by`, limits and saving come from here.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.fit.arms import arms
from pycqr.fit.distributions import assumed_groups, distributions
from pycqr.fit.groups import Groups
from pycqr.fit.keeping import KeptEstimates, Points
from pycqr.fit.state import Fit
from pycqr.inference.distribution import Distribution
from pycqr.inference.estimates import Estimates
from pycqr.questions.long_tables import banded
from pycqr.questions.site_warnings import read_population_groups

# From the distribution under each arm, or the only one: the estimates for one group after another.
Estimator = Callable[[Fit, list[Distribution], Floats], Iterator[Estimates]]


class PopulationQuestion:
    def __init__(
        self,
        name: str,
        estimator: Estimator,
        kept_at: Callable[[Fit], Points],
        *,
        point: str = "tau",
        is_contrast: bool = False,
    ) -> None:
        """A file keeps the answer at the points `kept_at`, which the table's column `point` holds.

        A contrast has a term for each arm after the first, against the first.
        """
        self._estimator, self._point, self._is_contrast = estimator, point, is_contrast
        self._kept = KeptEstimates(
            name, lambda fit, points, _: next(self._each(fit, points)), kept_at, of_population=True
        )

    def table(self, fit: Fit, points: Points, confidence: float, by: Any = None) -> pd.DataFrame:
        if by is None:
            return self._table(self._kept.at(fit, points), confidence)
        groups = read_population_groups(fit, by)
        tables = [self._table(x, confidence) for x in self._each(fit, points, groups)]
        lacks = assumed_groups(fit, groups)
        is_assumed = lacks[:, :1] | lacks[:, 1:] if self._is_contrast else lacks.any(axis=1)
        return groups.lead(pd.concat(tables, ignore_index=True), is_assumed)

    def _table(self, estimates: Estimates, confidence: float) -> pd.DataFrame:
        return banded(estimates, confidence).rename(columns={"tau": self._point})

    def _each(self, fit: Fit, points: Points, groups: Groups | None = None) -> Iterator[Estimates]:
        by_arm = (distributions(fit, arm, groups, len(points)) for arm in arms(fit) or (None,))
        for parts in zip(*by_arm, strict=True):
            under_arms, counts = zip(*parts, strict=True)
            yield from islice(self._estimator(fit, list(under_arms), np.array(points)), counts[0])
