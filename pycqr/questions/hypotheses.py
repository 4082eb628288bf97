"""Tests of linear hypotheses about a fit's parameters, and of one linear fit within another."""

import re
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import linalg

from pycqr.common.arrays import Floats, Taus
from pycqr.errors import DataWarning, InputError, warn
from pycqr.fit import jittered
from pycqr.fit.site_clusters import site_clustered
from pycqr.fit.state import Fit
from pycqr.inference.estimates import POINT_MASS, Analytic, Estimates, f_test, wald
from pycqr.linear import rank, sandwich
from pycqr.linear.simplex import weighted_rows
from pycqr.questions import coefficients
from pycqr.questions.parameters import DEFAULT_ERRORS, asked_errors, parameter_estimates

Test = tuple[float, int, float]  # F, its numerator's degrees of freedom, and p


def constraints(hypotheses: Any, terms: tuple[str, ...]) -> tuple[Floats, Floats]:
    """The matrix and the values of `matrix @ parameters = values`."""
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    if isinstance(hypotheses, list) and all(isinstance(x, str) for x in hypotheses):
        hypotheses = ", ".join(hypotheses)
    names = [f"b{k}" for k in range(len(terms))]
    try:
        spec = _with_names(hypotheses, terms, names) if isinstance(hypotheses, str) else hypotheses
        parsed = LinearConstraints.from_spec(spec, names)
        matrix = np.asarray(parsed.constraint_matrix, float)
        values = np.asarray(parsed.constraint_values, float)
    except (FormulaicError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        matrix = values = np.empty((0, 0))
    if not (len(matrix) and matrix.any(axis=1).all() and np.isfinite(matrix).all()):
        raise InputError(
            f"Cannot read the hypotheses {hypotheses!r}. Give linear equations such as 'a = b', or "
            f"a matrix with a column for each term. The terms are {', '.join(terms[:20])}."
        )
    return matrix, values


def require_consistent(matrix: Floats, values: Floats) -> None:
    """A joint test would otherwise test some average of the equations."""
    lengths = np.linalg.norm(matrix, axis=1)
    rows, sides = matrix / lengths[:, None], values / lengths
    nearest = rows @ np.linalg.lstsq(rows, sides)[0]
    if not np.allclose(nearest, sides, 0, 1e-8 * np.abs(sides).max()):
        raise InputError(
            "The hypotheses contradict each other, so they cannot all hold. Use t_test() for each."
        )


def _with_names(text: str, terms: tuple[str, ...], names: list[str]) -> str:
    """Terms such as `g[T.b]` or `I(x**2)` hold characters that the parser takes for operators."""
    longest_first = "|".join(map(re.escape, sorted(terms, key=len, reverse=True)))
    pattern = rf"(?<![\w.])(?:(`?)({longest_first})\1(?![\w.])|[^\W\d]\w*)"
    # Any other word gets a name that the parser refuses.
    text = re.sub(pattern, lambda x: names[terms.index(x[2])] if x[2] else "unknown", text)
    # The parser cannot read a sign straight after "=", or an exponent.
    text = re.sub(r"[\d.]+[eE][-+]?\d+", lambda x: np.format_float_positional(float(x[0])), text)
    return ", ".join(equation for part in text.split(",") for equation in _equations(part))


def _equations(text: str) -> list[str]:
    """A chain such as `a = b = 0` is one equation for each sign. The parser would add it up."""
    if whole := re.fullmatch(r"\s*\(([^()]*=[^()]*)\)\s*", text):  # as statsmodels prints them
        text = whole[1]
    sides = re.split("==?", text)
    if any(side.count("(") != side.count(")") for side in sides):
        raise ValueError("an equals sign is inside brackets")
    return [f"({left}) = ({right})" for left, right in pairwise(sides)] or [text]


def combined(estimates: Estimates, matrix: Floats, values: Floats) -> Estimates:
    """`matrix @ parameters - values`. A combination takes the note of any term that it uses."""
    used = matrix != 0
    notes = np.array([estimates.note_table[row].astype(object).max(axis=0) for row in used])

    def between(a: int, b: int) -> Floats:
        return matrix @ np.nan_to_num(estimates.covariance.between(a, b)) @ matrix.T

    gaps = matrix @ np.nan_to_num(estimates.values) - values[:, None]
    gaps[used @ np.isnan(estimates.values)] = np.nan
    labels = tuple(_label(x, y, estimates.terms) for x, y in zip(matrix, values, strict=True))
    return Estimates(labels, estimates.taus, gaps, Analytic(between), estimates.df, notes)


def _label(row: Floats, value: float, terms: tuple[str, ...]) -> str:
    parts = [
        (" - " if size < 0 else " + ") + ("" if abs(size) == 1 else f"{abs(size):g} * ") + term
        for size, term in zip(row, terms, strict=True)
        if size
    ]
    constant = f" {'-' if value > 0 else '+'} {abs(value):g}" if value else ""
    return "".join(parts).removeprefix(" + ").strip() + constant


def all_zero(estimates: Estimates) -> list[Test]:
    """At each tau, the Wald test that every estimate is zero."""
    return [
        f_test(*wald(estimates.values[:, a], estimates.within(a)), estimates.df)
        for a in range(len(estimates.taus))
    ]


def nested_wald(fit: Fit, smaller: Fit, taus: Taus, errors: Any) -> tuple[list[Test], float]:
    """F = (Rb)' (R V R')^-1 (Rb) / rank at each tau (Koenker and Bassett, 1982), and its df.

    R spans the directions that the smaller fit holds at zero.
    """
    model, dropped = coefficients.linear_model(fit), _dropped(fit, smaller)
    fit = site_clustered(fit)
    estimates = coefficients.along(fit, model, taus, errors, dropped)
    if (
        estimates.note_table == POINT_MASS
    ).any() and fit.source.without_offset.response.rounding:  # as for the coefficients
        twin = jittered.jittered(fit)
        smooth = coefficients.along(twin, coefficients.linear_model(twin), taus, errors, dropped)
        estimates = jittered.with_errors_of(smooth, estimates.values)
    transform = model.problem.transform
    shares = np.abs(np.linalg.solve(transform.T, dropped)).max(axis=1) * linalg.norm(
        transform, axis=1
    )
    tested = parameter_estimates(fit, taus, DEFAULT_ERRORS).note_table[shares > 1e-6]
    notes = tested.astype(object).max(axis=0)
    if any(notes):
        warn(
            f"The Wald test is withheld: a tested coefficient is marked {max(notes)!r}, and has no "
            "standard error. The rank test needs none.",
            DataWarning,
        )
    return all_zero(replace(estimates, notes=notes)), estimates.df


def nested_rank(
    fit: Fit, smaller: Fit, taus: Taus, score: str, is_iid: bool
) -> tuple[list[Test], float]:
    dropped, problem = _dropped(fit, smaller), coefficients.linear_model(fit).problem
    coefficients.require_classical(fit, "The rank test")
    if not is_iid and score != "tau":
        raise InputError("Only the score 'tau' lets the density differ from row to row.")
    null = replace(coefficients.linear_model(smaller).problem, weights=problem.weights)
    (kept, y), tested = weighted_rows(null), weighted_rows(problem)[0] @ dropped
    df, tests = fit.degrees_of_freedom(len(dropped)), []
    for tau, near in zip(taus, null.solve(np.array(taus)).T, strict=True):
        density = None if is_iid else sandwich.weighted_density(null, tau)
        statistic = rank.statistic(kept, tested, y, tau, near, score, density)
        tests.append(f_test(statistic, tested.shape[1], df))
    return tests, df


def _dropped(fit: Fit, smaller: Fit) -> Floats:
    """The directions of the solution that the smaller model holds at zero.

    Nesting is judged by what the columns span, so `x` lies within `poly(x, 3)`.
    """
    large, small = (coefficients.linear_model(x).problem for x in (fit, smaller))
    if not np.array_equal(large.y, small.y):
        raise InputError(
            "Nested models must have the same response and rows, and the same offset. If a "
            "variable has missing values, drop those rows before fitting either model."
        )
    x, kept = (weighted_rows(replace(p, weights=np.ones(len(p.y))))[0] for p in (large, small))
    within = np.linalg.lstsq(x, kept)[0]
    if kept.shape[1] >= x.shape[1] or np.square(kept - x @ within).mean(axis=0).max() > 1e-12:
        raise InputError(
            "The models are not nested: the larger must hold all of the smaller's terms, and more."
        )
    return linalg.null_space(within.T)


def tested(fit: Fit, taus: Taus, se: Any) -> Estimates:
    """The parameters, with errors of a kind that has a covariance."""
    if (errors := asked_errors(fit, se)) in coefficients.RANK_LIMITS:
        raise coefficients.only_limits()
    return parameter_estimates(fit, taus, errors)


def of_hypotheses(estimates: Estimates, hypotheses: Any, is_joint: bool = False) -> Estimates:
    """Each left side minus its right side."""
    matrix, values = constraints(hypotheses, estimates.terms)
    if is_joint:
        require_consistent(matrix, values)
    return combined(estimates, matrix, values)
