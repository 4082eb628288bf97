"""The user's own scikit-learn regressors, cross-fitted as parts of the default stack."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats, Ints, require_memory, thinned
from pycqr.design.population import Population
from pycqr.design.schema import is_missing
from pycqr.errors import InputError
from pycqr.inference.ridge import RidgeProblem
from pycqr.models.closed_form import MOST_FITTED, Features, Scatter
from pycqr.models.learner import Training
from pycqr.response.latent_scale import UNBOUNDED, ResponseMap
from pycqr.response.observed import Response


@dataclass(frozen=True)
class Foreign:
    """One whose `predict` takes `quantiles` gives them. Any other gives a centre."""

    estimators: tuple[Any, ...]  # each trained without one fold
    mapping: ResponseMap
    taus: Floats
    features: Features | None = None
    scatter: Scatter | None = None

    @property
    def members(self) -> int:
        return len(self.estimators)

    def latent(self, rows: Population, members: Ints | None = None) -> Floats:
        if members is None:
            return self._each(rows).mean(axis=0)
        latent = np.empty((len(rows), len(self.taus)))
        for member in np.unique(members).tolist():
            latent[members == member] = self._of_member(rows[members == member], member)
        return latent

    def latent_with_members(self, rows: Population, columns: list[int]) -> Floats:
        """`latent`, followed by each member's values at these columns."""
        each = self._each(rows)
        return np.hstack([each.mean(axis=0), *each[:, :, columns]])

    def _each(self, rows: Population) -> Floats:
        return np.array([self._of_member(rows, member) for member in range(self.members)])

    def _of_member(self, rows: Population, member: int) -> Floats:
        if not len(rows):
            return np.empty((0, len(self.taus)))
        if self.scatter is None:
            return np.sort(self.predicted(rows, member, quantiles=self.taus.tolist()))
        centres = self.predicted(rows, member)
        scales = self.scatter.scales(self.scatter_columns(rows, centres))[:, [member]]
        return centres + scales * self.scatter.shape

    def predicted(self, rows: Population, member: int, **options: Any) -> Floats:
        """On the latent scale, in a column for each quantile or in one."""
        estimator, count = self.estimators[member], len(options.get("quantiles", [0]))
        with _blamed_on(estimator):
            values = np.asarray(estimator.predict(_matrix(rows), **options), dtype=float)
            if values.size != len(rows) * count or not np.isfinite(values).all():
                raise ValueError(f"it must predict {count} finite value(s) for each row")
        # Between the source's last response and a bound, the latent scale runs off to infinity.
        limits = np.where(np.isfinite(self.mapping.bounds), self.mapping.span, UNBOUNDED)
        return (
            Response(values.ravel().clip(*limits))
            .latent_middles(self.mapping)
            .reshape(len(rows), count)
        )

    def scatter_columns(self, rows: Population, centres: Floats) -> Floats:
        """A spread often grows with the centre."""
        others = [self.features.of(rows)[0][:, 1:]] if self.features else []
        return np.hstack([np.ones((len(rows), 1)), centres, *others])


def foreign_fits(
    rows: Population,
    training: Training,
    features: Features | None,
    mapping: ResponseMap,
    taus: Floats,
) -> dict[str, Foreign]:
    """By their classes' names. `rows` are the source's, under the weights of training."""
    fits: dict[str, Foreign] = {}
    for learner in training.settings.learners:
        name = type(learner).__name__
        name += f" {len(fits) + 1}" if name in fits else ""
        seed = int(training.settings.rng(name).integers(2**31))
        members = (
            _trained(learner, rows[training.folds != k], seed + k) for k in range(training.members)
        )
        fits[name] = Foreign(tuple(members), mapping, taus)
        if "quantiles" not in inspect.signature(learner.predict).parameters:
            fits[name] = _with_scatter(replace(fits[name], features=features), rows, training)
    return fits


def _trained(learner: Any, rows: Population, seed: int) -> Any:
    from sklearn.base import clone
    from sklearn.utils.validation import has_fit_parameter

    with _blamed_on(learner):
        estimator = clone(learner)
        unseeded = (
            k for k, x in estimator.get_params().items() if k.endswith("random_state") and x is None
        )
        estimator.set_params(**dict.fromkeys(unseeded, seed % 2**31))
        is_weighted = np.ptp(rows.weights) and has_fit_parameter(estimator, "sample_weight")
        estimator.fit(
            _matrix(rows),
            rows.response.completed,
            **({"sample_weight": rows.weights} if is_weighted else {}),
        )
    return estimator


def _with_scatter(fit: Foreign, rows: Population, training: Training) -> Foreign:
    chosen = thinned(len(rows), MOST_FITTED)
    rows, folds = rows[chosen], training.folds[chosen]
    centres = np.empty((len(rows), 1))
    for fold in np.unique(folds).tolist():
        centres[folds == fold] = fit.predicted(rows[folds == fold], fold)
    linear = 1 + (fit.features.basis.linear if fit.features else 1)
    problem = RidgeProblem(fit.scatter_columns(rows, centres), linear, rows.weights, folds)
    residuals = rows.response.latent(fit.mapping, training.settings.rng("scatter")) - centres[:, 0]
    return replace(fit, scatter=Scatter.learn(problem, residuals, fit.taus))


def _matrix(rows: Population) -> Floats:
    """The formula's variables in order and in their own units, with an indicator for each level.

    A missing number gets the source's median, and a flag after it.
    """
    columns: list[Any] = []
    for label, block in rows.design.blocks.items():
        values = rows.encoded.blocks[label]
        if isinstance(values, pd.Categorical):
            require_memory(len(rows), len(values.categories), 8)
            columns.append(values.codes[:, None] == np.arange(len(values.categories)))
        else:
            numbers = values.reshape(len(rows), len(block.fill))
            columns.append(np.where(np.isnan(numbers), block.fill, numbers))
        columns += [is_missing(values)[:, None]] * block.has_missing
    return np.hstack(columns, dtype=float)


@contextmanager
def _blamed_on(estimator: Any) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each library raises its own kinds
        raise InputError(f"{type(estimator).__name__} in `learners` failed: {error}") from error
