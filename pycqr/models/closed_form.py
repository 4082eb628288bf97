"""The default's first stage: a location and a scale by ridge regression, and one shape for all.

    q(tau | x) = m(x) + exp(s(x)) e(tau)

m and s are linear in the inputs, soft steps of them, products of pairs and the levels of factors.
e holds the quantiles of the held-out residuals, each over its scale.
"""

from dataclasses import dataclass, replace

import numpy as np

from pycqr.common.arrays import Floats, Ints, robust_spread, weighted_quantile
from pycqr.design.population import Population
from pycqr.inference.representer import Basis
from pycqr.inference.ridge import Ridge, RidgeProblem
from pycqr.inference.tails import error_quantiles
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import ONE_HOT_UP_TO
from pycqr.response.latent_scale import ResponseMap

MOST_FITTED = 40_000  # more would sharpen the networks, and not this
_MOST_COLUMNS = 400  # that are linear; a wider design is left to the networks
_FEWEST_IN_PRODUCT = 20  # rows that differ from an input's median
_LEAST_RESIDUAL = 0.3  # of the usual size, added before the logarithm is taken
_NO_CODES = np.empty((0, 0), dtype=int)
_WIDEST_SCALE = 3.0  # in logs, to either side of the usual one


@dataclass(frozen=True)
class Features:
    """The columns, and apart from them the codes of the factors that have too many levels."""

    scaling: Scaling
    basis: Basis

    @classmethod
    def learn(cls, rows: Population, scaling: Scaling) -> "Features | None":
        levels = [np.arange(size if size <= ONE_HOT_UP_TO else 0) for size in scaling.factor_sizes]
        if scaling.dense + sum(map(len, levels)) > _MOST_COLUMNS:
            return None
        inputs = scaling.apply(rows.x)
        basis = Basis.learn(inputs, scaling.continuous, levels)
        # A product with an input that few rows vary would be fitted to those rows alone.
        linear = replace(basis, knots=basis.knots[:0], pairs=(basis.pairs[0][:0],) * 2)(inputs)[
            :, 1:
        ]
        is_common = (linear != np.median(linear, axis=0)).sum(axis=0) >= _FEWEST_IN_PRODUCT
        kept = is_common[basis.pairs[0]] & is_common[basis.pairs[1]]
        return cls(scaling, replace(basis, pairs=(basis.pairs[0][kept], basis.pairs[1][kept])))

    @property
    def large(self) -> list[int]:
        return [j for j, levels in enumerate(self.basis.levels) if not len(levels)]

    def of(self, rows: Population) -> tuple[Floats, Ints]:
        inputs = self.scaling.apply(rows.x)
        return self.basis(inputs).astype(float), inputs.codes[:, self.large]


@dataclass(frozen=True)
class Scatter:
    """All but the centre of a distribution, learned from a centre's held-out residuals."""

    log_scale: Ridge
    shape: Floats

    @classmethod
    def learn(cls, problem: RidgeProblem, residuals: Floats, taus: Floats) -> "Scatter":
        middle = weighted_quantile(residuals, 0.5, problem.weights)
        usual = robust_spread(residuals - middle)
        sizes = np.log(np.abs(residuals - middle) / usual + _LEAST_RESIDUAL)
        centre = np.average(sizes, weights=problem.weights)
        ridge = problem.fit(sizes - centre, _NO_CODES)
        # The constant that was added flattens the logarithm by about this much.
        ridge = Ridge(ridge.coefficients / np.mean(1 - _LEAST_RESIDUAL * np.exp(-sizes)).clip(0.5))
        scales = problem.held_out(cls(ridge, taus).scales(problem.x))
        return cls(ridge, error_quantiles(residuals / scales, taus, problem.weights))

    def scales(self, x: Floats) -> Floats:
        """Rows by members."""
        return np.exp(self.log_scale.at(x, _NO_CODES).clip(-_WIDEST_SCALE, _WIDEST_SCALE))

    def latent(self, centres: Floats, x: Floats, members: Ints | None) -> Floats:
        """`centres` is rows by members."""
        centre, scale = (of_member(values, members) for values in (centres, self.scales(x)))
        return centre[:, None] + scale[:, None] * self.shape

    def latent_with_members(self, centres: Floats, x: Floats, columns: list[int]) -> Floats:
        each = centres[..., None] + self.scales(x)[..., None] * self.shape[columns]
        return np.hstack(
            [self.latent(centres, x, None), each.reshape(len(x), each.shape[1] * len(columns))]
        )


@dataclass(frozen=True)
class ClosedForm:
    features: Features
    mapping: ResponseMap
    taus: Floats
    centre: Ridge
    spread: Scatter
    residual_scale: float  # the usual size of a held-out residual

    @classmethod
    def fit(
        cls,
        rows: Population,
        folds: Ints,
        features: Features,
        mapping: ResponseMap,
        taus: Floats,
        rng: np.random.Generator,
    ) -> "ClosedForm":
        """The second pass discounts the rows that the first finds noisy or far out."""
        (x, codes), y = features.of(rows), rows.response.latent(mapping, rng)
        sizes = [features.scaling.factor_sizes[j] for j in features.large]
        plain = RidgeProblem(x, features.basis.linear, rows.weights, folds)
        first = plain.fit(y.clip(*np.quantile(y, [0.001, 0.999], method="nearest")), codes, sizes)
        residuals = y - plain.held_out(first.at(x, codes))
        scales = plain.held_out(Scatter.learn(plain, residuals, taus).scales(x))
        scales *= robust_spread(residuals / scales)
        huber = 1 / np.maximum(np.abs(residuals) / scales / 1.345, 1)
        robust = RidgeProblem(x, plain.linear, rows.weights * huber / scales, folds)
        centre = robust.fit(y, codes, sizes)
        residuals = y - plain.held_out(centre.at(x, codes))
        return cls(
            features,
            mapping,
            taus,
            centre,
            Scatter.learn(plain, residuals, taus),
            robust_spread(residuals),
        )

    @property
    def members(self) -> int:
        return len(self.centre.coefficients)

    def centres(self, rows: Population) -> Floats:
        """Rows by members."""
        return self.centre.at(*self.features.of(rows))

    def latent(self, rows: Population, members: Ints | None = None) -> Floats:
        x, codes = self.features.of(rows)
        return self.spread.latent(self.centre.at(x, codes), x, members)

    def latent_with_members(self, rows: Population, columns: list[int]) -> Floats:
        """`latent`, followed by each member's values at these columns."""
        x, codes = self.features.of(rows)
        return self.spread.latent_with_members(self.centre.at(x, codes), x, columns)


def of_member(values: Floats, members: Ints | None) -> Floats:
    """From rows by members: the members' mean, or the member that is named for each row."""
    return values.mean(axis=1) if members is None else values[np.arange(len(values)), members]
