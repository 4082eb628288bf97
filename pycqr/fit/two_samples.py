"""A decomposition's two samples, whose errors may share clusters or a survey design."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints
from pycqr.common.fields import array, record
from pycqr.design.population import Population
from pycqr.fit.state import Fit
from pycqr.models.learner import MOST_HELD_OUT


@dataclass(frozen=True)
class Units:
    """Where each group's independent terms lie among those of both."""

    source: Ints
    target: Ints

    @classmethod
    def of(cls, fit: Fit, clusters: tuple[Ints, Ints] | None) -> "Units":
        """`clusters` numbers both groups' rows' clusters together."""
        sides = [x.sampling for x in compared_rows(fit)]
        first, second = (np.arange(len(x.totals(np.zeros((len(x.weights), 1))))) for x in sides)
        if all(x.survey for x in sides):  # both are subsets of one design
            return cls(first, second)
        if clusters is None or any(x.survey for x in sides):
            return cls(first, len(first) + second)
        kept = fit.training.held_rows, fit.population.kept_by_thinning(MOST_HELD_OUT)
        return cls(*(pd.unique(codes[rows]) for codes, rows in zip(clusters, kept, strict=True)))

    def joined(self, terms: dict[str, Floats]) -> Floats:
        count = max(self.source.max(), self.target.max()) + 1
        summed = np.zeros((count, *next(iter(terms.values())).shape[1:]))
        for name in ("source", "target"):
            if name in terms:
                summed[getattr(self, name)] += terms[name]
        return summed


UNITS_FORM = record(Units, source=array("i"), target=array("i"))


def compared_rows(fit: Fit) -> tuple[Population, Population]:
    """The reference group's and the other group's."""
    return fit.source[fit.training.held_rows], fit.population.thinned(MOST_HELD_OUT)
