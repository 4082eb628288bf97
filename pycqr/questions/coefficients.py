"""A linear model's coefficients, their covariance and its likelihood."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import stdtrit

from pycqr.common.arrays import Floats, Taus
from pycqr.common.memo import memoised
from pycqr.common.messages import phrase
from pycqr.errors import InputError
from pycqr.fit.site_clusters import site_clustered
from pycqr.fit.state import Fit
from pycqr.inference.estimates import NOT_REACHED, POINT_MASS, Covariance, Estimates
from pycqr.inference.sampling import SamplingDesign
from pycqr.linear import rank, resampling, sandwich
from pycqr.linear.portnoy import CensoredProblem
from pycqr.linear.resampling import Bootstrap, Resampler
from pycqr.linear.simplex import weighted_rows
from pycqr.models.linear_learner import LinearModel
from pycqr.models.offset import inner_model
from pycqr.questions.average_effects import SHARE_ON_MASS
from pycqr.response.latent_scale import ResponseMap

_STAND_INS = 10  # pairs for each moment; a bootstrap of fewer would vary too little
RANK_LIMITS = ("rank", "rank-nid")


class _Descriptions(dict[Any, str]):
    def __missing__(self, options: Bootstrap) -> str:
        return self["boot"]


ERRORS = _Descriptions(
    {
        "ker": "kernel sandwich",
        "nid": "local sandwich",
        "iid": "one density for all rows",
        "boot": "bootstrap",
        "rank": "none; limits by rank inversion",
        "rank-nid": "none; limits by rank inversion, with local densities",
    }
)


@dataclass(frozen=True, eq=False, kw_only=True)
class RankEstimates(Estimates):
    """Coefficients with limits from the rank test, and no standard errors."""

    model: LinearModel
    is_iid: bool

    def limits(self, confidence: float) -> tuple[Floats, Floats]:
        problem, cutoff = self.model.problem, stdtrit(self.df, (1 + confidence) / 2)
        (x, y), ends = weighted_rows(problem), []
        for tau, solution in zip(self.taus, self.model.solution(self.taus).T, strict=True):
            density = None if self.is_iid else sandwich.weighted_density(problem, tau)
            ends.append(rank.limits(x, y, tau, solution, problem.transform.T, cutoff, density))
        low, high = np.where(self.note_table == "", np.transpose(ends), np.nan)
        return low, high


@dataclass(frozen=True)
class _NoCovariance(Covariance):
    terms: int

    def between(self, a: int, b: int) -> Floats:
        raise only_limits()

    def paired(self, a: int, b: int) -> Floats:
        return np.full(self.terms, np.nan)


def linear_model(fit: Fit) -> LinearModel:
    if not isinstance(model := inner_model(fit.model), LinearModel):
        noun = fit.learner.noun.replace("the ", "a ", 1)
        raise InputError("This needs " + phrase("argument", "method", "linear") + f", not {noun}.")
    return model


def is_classical(fit: Fit) -> bool:
    """Whether the rows are independent and any weights are fixed, as quantreg assumes."""
    counts = fit.counts["source"]
    return not (
        counts.clusters
        or counts.survey
        or counts.censored
        or fit.design.sites
        or fit.has_target
        or counts.has_design_weights
    )


def require_classical(fit: Fit, what: str) -> None:
    if not is_classical(fit):
        raise InputError(
            f"{what} does not allow for a target, clusters, sites, design weights or censoring. "
            "The errors 'ker' allow for them all."
        )


def refuse_censoring(fit: Fit, what: str) -> None:
    if fit.counts["source"].censored:
        raise InputError(f"{what} does not allow for censoring. The default errors, 'ker', do.")


def bootstrap_of(errors: Any) -> Bootstrap | None:
    return errors if isinstance(errors, Bootstrap) else Bootstrap() if errors == "boot" else None


def coefficients(fit: Fit, model: LinearModel, taus: Taus, errors: str) -> Estimates:
    """b(tau), which minimises sum_i w_i rho_tau(y_i - x_i'b) (Koenker and Bassett, 1978).

    `errors` names a sandwich, a bootstrap or rank inversion.
    """
    problem, terms = model.problem, tuple(fit.design.column_names)
    values, first_slope = model.coefficients(taus), int(problem.has_intercept)
    if errors not in RANK_LIMITS:
        estimates = along(fit, model, taus, errors, problem.transform.T)
        values = np.where(estimates.note_table == NOT_REACHED, np.nan, values)
        return replace(estimates, terms=terms, values=values, first_slope=first_slope)
    require_classical(fit, "Rank inversion")
    parts = (terms, taus, values, _NoCovariance(len(terms)), fit.degrees_of_freedom(len(terms)))
    return RankEstimates(
        *parts, mass_notes(model, taus), joint=(np.nan, 0), model=model, is_iid=errors == "rank"
    )


def along(fit: Fit, model: LinearModel, taus: Taus, errors: str, directions: Floats) -> Estimates:
    """Unnamed linear functions of the solution, one for each column of `directions`."""
    covariance = _covariance(fit, model, taus, errors, directions)
    df, options = fit.degrees_of_freedom(len(directions)), bootstrap_of(errors)
    if options and options.cluster:
        df = float(max(options.cluster))
    values, notes = directions.T @ model.solution(taus), mass_notes(model, taus)
    if isinstance(problem := model.problem, CensoredProblem):
        notes = np.where(
            problem.is_identified(np.array(taus), model.solution(taus), directions),
            notes,
            NOT_REACHED,
        )
    return Estimates(("",) * len(values), taus, values, covariance, df, notes)


def objective(fit: Fit) -> Floats:
    """The check loss summed over the source, at each fitted tau.

    As in `rq`, known weights are left out. Design weights and estimated ones have mean one.
    """
    source = fit.source.without_offset
    quantiles = inner_model(fit.model).quantiles(source, fit.taus)
    weights = fit.source.weights if fit.settings.weighting == "known" else fit.training_weights
    return weights @ source.response.losses(quantiles, np.array(fit.taus))


def log_likelihood(fit: Fit, losses: Floats) -> Floats:
    """Of the asymmetric Laplace law whose scale fits these summed losses, as in rq's AIC."""
    tau, rows = np.array(fit.taus), fit.counts["source"].used
    with np.errstate(divide="ignore"):
        return rows * (np.log(tau * (1 - tau) * rows / losses) - 1)


@memoised
def draws(fit: Fit, model: LinearModel, taus: Taus, options: Bootstrap) -> Floats:
    """Draws by columns by taus, in the solver's coordinates."""
    refuse_censoring(fit, "A bootstrap")
    if options.cluster is None and any(x.survey for x in fit.counts.values()):
        raise InputError(
            "A bootstrap does not follow a survey design. The errors 'ker' and 'nid' do."
        )
    if options.is_by_tau:
        each = [draws(fit, model, (tau,), options.at_tau(a)) for a, tau in enumerate(taus)]
        return np.concatenate(each, axis=2)
    clusters = (
        site_clustered(fit).source.sampling.clusters
        if options.cluster is None
        else np.array(options.cluster)
    )
    if clusters is not None and (len(clusters) != len(fit.source) or clusters.max() < 1):
        raise InputError(
            f"`cluster` must put the fit's {len(fit.source):,} rows into two or more groups."
        )
    seed = options.seed
    rng = fit.settings.rng("bootstrap") if seed is None else np.random.default_rng(seed)
    problem, solution = model.problem, model.solution(taus)
    return Resampler(problem, np.array(taus), solution, clusters, _matching(fit), options).run(rng)


def _covariance(
    fit: Fit, model: LinearModel, taus: Taus, errors: str, directions: Floats
) -> Covariance:
    if errors != "ker":
        refuse_censoring(fit, "This kind of error")
    if options := bootstrap_of(errors):
        solutions = draws(fit, model, taus, options)
        if options.is_by_tau:
            shared = partial(draws, fit, model, taus, options.at_tau(0))
            return resampling.covariance_by_tau(solutions, shared, directions)
        return resampling.covariance(solutions, directions)
    if errors in RANK_LIMITS:
        raise only_limits()
    if errors == "iid":
        require_classical(fit, "The error 'iid'")
    return sandwich.sandwich(
        model.problem,
        np.array(taus),
        model.solution(taus),
        directions,
        errors,
        fit.source.sampling,
        _matching(fit),
        not is_classical(fit),
        fit.source.without_offset.response.in_large_mass,
    )


def only_limits() -> InputError:
    return InputError("Rank inversion gives only limits for coefficients. Choose another `se`.")


def _matching(fit: Fit) -> sandwich.Matching | None:
    if fit.raked and fit.settings.weighting == "pretrain":
        # Stand-in rows, on either side of each moment, give the covariance of the table's means.
        moments, transform = fit.population.sampling.raked
        source_moments = moments @ transform
        count = source_moments.shape[1]
        target_moments = np.tile(np.kron([[1], [-1]], np.eye(count)), (_STAND_INS, 1))
        target_moments *= count * np.sqrt(2 * _STAND_INS / fit.raked.size)
        source_moments, target_moments = (
            np.column_stack([np.ones(len(x)), x]) for x in (source_moments, target_moments)
        )
        return sandwich.Matching(
            source_moments,
            target_moments,
            SamplingDesign.simple(len(target_moments)),
            fit.temper,
            True,
        )
    estimate = fit.ratio.estimate if fit.settings.weighting == "pretrain" else None
    if not (estimate and (target := fit.target)):
        return None
    model = estimate.model
    source_moments, target_moments = (
        model.moments(model.scaling.apply(side.ratio_x)) for side in (fit.source, target)
    )
    source_moments, target_moments = (
        np.column_stack([np.ones(len(x)), x]) for x in (source_moments, target_moments)
    )
    is_active = model.slope > 0
    return sandwich.Matching(source_moments, target_moments, target.sampling, fit.temper, is_active)


def mass_notes(model: LinearModel, taus: Taus) -> Any:
    """Flag the taus at which many fitted quantiles lie on a point mass of the response."""
    problem = model.problem
    y, fitted = problem.y, problem.x @ model.solution(taus)
    if isinstance(problem, CensoredProblem) and not problem.is_censored.all():
        y = y[~problem.is_censored]
    mapping = ResponseMap.learn(y)
    on_mass = np.zeros(fitted.shape, dtype=bool)
    for mass in mapping.masses:
        on_mass |= np.abs(fitted - mass) < 1e-7 * mapping.scale
    return np.where(np.average(on_mass, 0, problem.weights) > SHARE_ON_MASS, POINT_MASS, "")
