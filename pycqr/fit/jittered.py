"""A fit to a counted or rounded response, seen as a fit to that response jittered."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import GOLDEN, Floats, Ints
from pycqr.common.memo import Memoising, memoised
from pycqr.design.population import Population
from pycqr.fit.state import Fit
from pycqr.inference.estimates import Estimates, Influence, Summed
from pycqr.inference.jackknife import Jackknife
from pycqr.models.learner import Model, Training, TrainingLog
from pycqr.response.curves import Curves
from pycqr.response.latent_scale import UNBOUNDED
from pycqr.response.rounding import Rounding
from pycqr.response.shifted import ShiftedCurves


@memoised
def jittered(fit: Fit) -> Fit:
    """The fit itself if its response, less any offset, is not rounded."""
    rows = fit.source.without_offset
    if not (rounding := rows.response.rounding):
        return fit
    response = rows.response.jittered(_uniforms(rows)).plus(fit.source.offset)
    source = replace(fit.source, known_response=response)
    samples = replace(fit.samples, source=replace(fit.samples.source, population=source))
    twin = fit.on(samples)
    mapping = fit.model.interval_curves(fit.source[:1]).mapping
    if len(mapping.masses):  # it was trained with each mass spread out
        return replace(twin, model=Smoothed(fit.model, rounding, fit.model.log, twin.training))
    return twin.train()


def with_errors_of(smooth: Estimates, values: Floats) -> Estimates:
    """rq's coefficients, with a jittered fit's errors.

    On a rounded response they move in whole steps, so their distance from the jittered fit's
    counts as error too.
    """
    steps = Influence({"steps": list((values - smooth.values).T[:, None])})
    return replace(smooth, values=values, covariance=Summed(smooth.covariance, steps))


def _uniforms(rows: Population) -> Floats:
    """One for each row, evenly spread among those of one response, whatever order the rows have.

    They follow a hash of each row's ranks, in which the columns' names and units play no part.
    """

    def hashed(values: Any) -> Ints:
        return pd.util.hash_array(np.unique(values, return_inverse=True)[1])

    keys = of_response = hashed(rows.response.values)
    for column in map(hashed, (*rows.x.numeric, *rows.x.codes, rows.weights)):
        keys = keys + pd.util.hash_array(column + (column * of_response).sum())
    if rows.sampling.clusters is not None:
        totals = np.zeros(rows.sampling.cluster_count, dtype=keys.dtype)
        np.add.at(totals, rows.sampling.clusters, pd.util.hash_array(keys))
        keys = keys + totals[rows.sampling.clusters]
    return (0.5 + GOLDEN * np.lexsort((keys, rows.response.values)).argsort()) % 1


@dataclass(frozen=True, eq=False)
class Smoothed(Memoising, Model):
    model: Model
    rounding: Rounding
    log: TrainingLog
    training: Training | None

    def curves(self, rows: Population) -> Curves:
        return self._smoothed(self.model.curves(rows))

    def jackknife(self, rows: Population) -> Jackknife:
        unsmoothed = self.model.jackknife(rows)
        return replace(unsmoothed, curves=self._smoothed(unsmoothed.curves))

    def held_out(self) -> Curves:
        return self._smoothed(self.model.held_out())

    def _smoothed(self, curves: Curves) -> Curves:
        if isinstance(curves, ShiftedCurves):  # a jittered response can pass a bound
            curves = replace(curves, bounds=UNBOUNDED)
        return replace(curves, mapping=self.rounding.smoothed(curves.mapping))
