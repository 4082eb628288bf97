"""A sum of broken lines in a few variables, kept only as far as held-out rows call for it.

    f(x) = sum_j h_j(x_j)' b_j,    b_j ~ N(0, a_j^2 R)

h_j are hat functions at a number's quantiles, or a factor's indicators, and R correlates
neighbouring knots. Variables join one at a time, each with the amplitude a_j of greatest marginal
likelihood, while their Bayes factor is large enough (MacKay, 1992). So f is zero where a model is
right, and costs it nothing there.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import ndtr

from pycqr.common.arrays import Covariates, Floats, Ints
from pycqr.inference.sampling import SamplingDesign

MOST_ROWS = 40_000  # to learn from; more would not move a knot by a visible amount
MEDIAN = -1  # the variable that is the model's own median
# Even in normal scores, so that they crowd at the ends, where models fail most.
_KNOT_RANKS = ndtr(np.linspace(-2.5, 2.5, 15))
_FEWEST_AT_KNOT = 10  # rows; each knot is their mean, and so is no one row's value
_FEWEST_IN_LEVEL, _MOST_LEVELS = 20, 30
_MOST_VARIABLES = 100  # beyond this, chance would outweigh them, and only the median is tried
_MOST_TERMS = 4  # broken lines in one sum
_CORRELATION = 0.75  # of neighbouring knots
_AMPLITUDES = np.array([0.05, 0.1, 0.2, 0.4, 0.8])
_MIDDLE_AMPLITUDE = 0.25  # of that at a number's ends
_SCORING_STEPS, _LONGEST_STEP = 6, 0.4

# From the values of f at the rows: how far each says that f is off, and what one row is worth.
Residuals = Callable[[Floats], tuple[Floats, float]]


@dataclass(frozen=True)
class BrokenLine:
    variable: int  # among the numbers and then the factors, or `MEDIAN`
    knots: Floats  # for a factor, the codes that have a value
    values: Floats  # folds by knots, each row learned without its fold


@dataclass(frozen=True)
class Additive:
    lines: tuple[BrokenLine, ...] = ()
    mean: float = 0.0  # of their sum over the rows, which is taken off

    def __bool__(self) -> bool:
        return bool(self.lines)

    def at(self, x: Covariates, medians: Floats, folds: Ints | None = None) -> Floats:
        """The mean over the folds, or for each row what was learned without its fold."""
        total = np.full(len(x), -self.mean)
        for line in self.lines:
            hats = _hats(x, medians, line.variable, line.knots)
            if folds is None:
                total += hats @ line.values.mean(axis=0)
            else:
                total += np.vecdot(hats, line.values[folds % len(line.values)])
        return total


class Candidates:
    """The variables along which some rows may show a model to be off."""

    def __init__(
        self, x: Covariates, medians: Floats, sampling: SamplingDesign, folds: Ints
    ) -> None:
        weights, self.clusters = sampling.weights, sampling.clusters
        count = len(x.numeric) + len(x.codes)
        variables = [*range(count if count <= _MOST_VARIABLES else 0), MEDIAN]
        knots = {j: _knots(x, medians, j) for j in variables}
        self.knots = {j: values for j, values in knots.items() if len(values) > 1}
        self.hats = {j: _hats(x, medians, j, values) for j, values in self.knots.items()}
        # Scaled to add up to the effective number of rows.
        self.weights, self.folds = weights * weights.sum() / np.square(weights).sum(), folds
        self.roots, self.spectra = {}, {}
        for j, hats in self.hats.items():
            root = np.eye(hats.shape[1]) if j >= len(x.numeric) else _smooth_root(hats.shape[1])
            centred = hats - np.average(hats, 0, self.weights)
            sizes, directions = np.linalg.eigh(root.T @ (centred.T * self.weights) @ centred @ root)
            self.roots[j], self.spectra[j] = root @ directions, np.maximum(sizes, 0)

    def fit(self, residuals: Residuals, evidence: float) -> Additive:
        """`evidence` is the log Bayes factor that a variable needs, beyond chance among so many."""
        chosen: dict[int, Floats] = {}
        fitted: Floats = np.zeros(len(self.weights))
        best, least_loss = Additive(), 0.0
        threshold = evidence + np.log(max(len(self.hats), 1)) / 2
        while len(chosen) < min(_MOST_TERMS, len(self.hats)):
            gaps, information = self._centred(residuals, fitted)
            factors = {j: self._log_factors(j, gaps, information) for j in self.hats}
            variable = max((j for j in factors if j not in chosen), key=lambda j: factors[j].max())
            if not factors[variable].max() > threshold:
                break
            chosen[variable] = self.roots[variable] * _AMPLITUDES[factors[variable].argmax()]
            columns = np.hstack([self.hats[j] @ root for j, root in chosen.items()])
            means = np.average(columns, 0, self.weights)
            columns -= means
            fitted, by_fold, working = self._scored(columns, residuals)
            # The evidence rests on a prior. A gain on other folds does not.
            held_out = np.vecdot(columns, by_fold[self.folds])
            if (loss := self.weights @ (held_out * (held_out - 2 * working))) >= least_loss:
                break
            ends = np.cumsum([root.shape[1] for root in chosen.values()])[:-1]
            parts = zip(chosen.items(), np.split(by_fold, ends, axis=1), strict=True)
            lines = (BrokenLine(j, self.knots[j], part @ root.T) for (j, root), part in parts)
            best, least_loss = Additive(tuple(lines), float(means @ by_fold.mean(axis=0))), loss
        return best

    def _centred(self, residuals: Residuals, fitted: Floats) -> tuple[Floats, float]:
        gaps, information = residuals(fitted)
        gaps = gaps - np.average(gaps, weights=self.weights)
        if self.clusters is not None:  # rows that err together say less than their number
            terms = self.weights * gaps
            together = np.square(np.bincount(self.clusters, terms)).sum()
            information /= max(together / (np.square(terms).sum() + 1e-300), 1)
        return gaps, information

    def _log_factors(self, variable: int, gaps: Floats, information: float) -> Floats:
        """For each amplitude."""
        pulls = information * (self.weights * gaps) @ self.hats[variable] @ self.roots[variable]
        variances = np.square(_AMPLITUDES)[:, None]
        growth = 1 + variances * information * self.spectra[variable]
        return (variances * pulls**2 / growth - np.log(growth)).sum(axis=1) / 2

    def _scored(self, columns: Floats, residuals: Residuals) -> tuple[Floats, Floats, Floats]:
        """Fisher scoring: f at the rows, each fold's coefficients, and the working response."""
        folds = [np.flatnonzero(self.folds == fold) for fold in range(int(self.folds.max()) + 1)]
        of_folds = [(x := columns[rows]).T @ (x * self.weights[rows, None]) for rows in folds]
        products, ridge = np.sum(of_folds, axis=0), np.eye(columns.shape[1])
        coefficients = np.zeros(columns.shape[1])
        for _ in range(_SCORING_STEPS):
            gaps, information = self._centred(residuals, columns @ coefficients)
            working = columns @ coefficients + gaps
            pulls = (self.weights * working) @ columns
            step = np.linalg.solve(products + ridge / information, pulls) - coefficients
            coefficients += step / max(np.abs(columns @ step).max() / _LONGEST_STEP, 1)
        by_fold = [
            np.linalg.solve(
                products - of_fold + ridge / information,
                pulls - (self.weights * working)[rows] @ columns[rows],
            )
            for rows, of_fold in zip(folds, of_folds, strict=True)
        ]
        return columns @ coefficients, np.array(by_fold), working


def _smooth_root(knots: int) -> Floats:
    """Of the prior covariance of a number's values."""
    correlation = linalg.toeplitz(_CORRELATION ** np.arange(knots))
    sizes = _MIDDLE_AMPLITUDE + (1 - _MIDDLE_AMPLITUDE) * np.linspace(-1, 1, knots) ** 2
    return sizes[:, None] * linalg.cholesky(correlation, lower=True)


def _values(x: Covariates, medians: Floats, variable: int) -> Floats:
    return (*x.numeric, *x.codes, medians)[variable]  # type: ignore[return-value]


def _knots(x: Covariates, medians: Floats, variable: int) -> Floats:
    values = _values(x, medians, variable)
    if variable >= len(x.numeric):
        codes, counts = np.unique(values[values >= 0], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
        return np.sort(codes[commonest[counts[commonest] >= _FEWEST_IN_LEVEL]]).astype(float)
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) < 2 * _FEWEST_AT_KNOT:
        return np.empty(0)
    windows = len(ordered) // _FEWEST_AT_KNOT
    starts = np.unique((_KNOT_RANKS * windows).astype(int)) * (len(ordered) - _FEWEST_AT_KNOT)
    starts //= windows - 1
    return np.unique(
        ordered[starts[:, None] + np.arange(_FEWEST_AT_KNOT)].mean(axis=1, dtype=float)
    )


def _hats(x: Covariates, medians: Floats, variable: int, knots: Floats) -> Floats:
    """Rows by knots. A line is flat past its last knot, and zero where its variable is missing."""
    values = _values(x, medians, variable)
    if variable >= len(x.numeric):
        return (values[:, None] == knots).astype(np.float32)
    positions = np.interp(values, knots, np.arange(len(knots))).astype(np.float32)
    return np.fmax(1 - np.abs(positions[:, None] - np.arange(len(knots), dtype=np.float32)), 0)
