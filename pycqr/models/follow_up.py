"""A censored sample's two working models: of its times to censoring, and of those to an event."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pycqr.common.arrays import CHUNK, GOLDEN, Flags, Floats, Ints, chunks
from pycqr.common.memo import memoised
from pycqr.design.population import Population
from pycqr.inference import hazards
from pycqr.inference.hazards import MOST_LOG_RISK, Baseline
from pycqr.inference.redistribution import FollowUp
from pycqr.models.closed_form import Features
from pycqr.nets.scaling import Scaling
from pycqr.response.censoring import Censoring
from pycqr.response.curves import Curves
from pycqr.response.observed import Response

_MOST_FITTED = 8_000  # rows, for the coefficients
_FARTHEST_SCORE = 8.0


@dataclass(frozen=True)
class Risks:
    """Cox's model on the closed form's columns. An offset is a covariate like any other."""

    features: Features | None
    coefficients: Floats  # the first, of the constant, centres the risks

    @classmethod
    def learn(cls, rows: Population, of_censoring: bool) -> "Risks":
        rows, features = with_offset_as_covariate(rows).thinned(_MOST_FITTED), None
        if rows.design.blocks:
            features = Features.learn(rows, Scaling.learn(rows.x, may_warp=True))
        if features is None:
            return cls(None, np.zeros(1))
        x, censoring = features.of(rows)[0][:, 1:], _censoring(rows)
        ranks = hazards.ranks_of(censoring.side * rows.response.values, censoring.rows)
        centre, is_end = x.mean(axis=0), censoring.rows == of_censoring
        b = (
            hazards.coefficients(x - centre, features.basis.linear - 1, ranks, is_end, rows.weights)
            if x.size
            else centre
        )
        return cls(features, np.r_[-centre @ b, b])

    def at(self, rows: Population) -> Floats:
        if self.features is None:
            return np.ones(len(rows))
        rows = with_offset_as_covariate(rows)
        logs = [self.features.of(rows[x])[0] @ self.coefficients for x in chunks(len(rows), CHUNK)]
        return np.exp(np.concatenate([[], *logs]).clip(-MOST_LOG_RISK, MOST_LOG_RISK))


@memoised
def censoring_risks(rows: Population) -> Risks:
    return Risks.learn(rows, of_censoring=True)


def follow_up(rows: Population, strata: Ints | None = None, risks: Risks | None = None) -> FollowUp:
    """`risks` are the rows' own, unless those of a larger sample are given."""
    censoring, at_rows = _censoring(rows), (risks or censoring_risks(rows)).at(rows)
    times = censoring.side * rows.response.values
    strata = np.zeros(len(rows), dtype=int) if strata is None else strata
    return FollowUp(censoring.side, times, censoring.rows, rows.weights, at_rows, strata)


def followed_up(rows: Population) -> Population:
    """With all that their `Censoring` holds beside its flags."""
    if not (rows.known_response and (censoring := rows.response.censoring)):
        return rows
    remainder = rows.without_offset
    risks = Risks.learn(remainder, of_censoring=False).at(remainder)
    completed = _completed(remainder.response, censoring.side, censoring.rows, rows.weights, risks)
    completed += rows.offset
    if rows.response.is_whole:
        completed = censoring.side * np.ceil(censoring.side * completed)
    completed = np.where(censoring.rows, completed, rows.response.values).clip(
        *rows.response.bounds
    )
    censoring = Censoring(
        censoring.side, censoring.rows, completed, *follow_up(rows).horizons_and_weights()
    )
    return replace(rows, known_response=replace(rows.response, censoring=censoring))


def event_draws(rows: Population, strata: Ints, count: int) -> Floats:
    """In order, for rows that no model was fitted to. Without covariates a stratum shares them."""
    censoring, risks = _censoring(rows), Risks.learn(rows, of_censoring=False).at(rows)
    rises, draws = -np.log1p(-(np.arange(count) + 0.5) / count), np.empty((len(rows), count))
    for x in pd.Series(strata).groupby(strata).indices.values():
        parts = rows.response[x], censoring.side, censoring.rows[x], rows.weights[x], risks[x]
        draws[x] = _drawn(*parts, rises, is_fresh=True)
    return draws[:, :: censoring.side]


def score_range(rows: Population, curves: Curves) -> tuple[Floats, Floats]:
    """As `Response.score_range`, with a censored row at a draw from the later rows' scores.

    That is Efron's (1967) redistribution, which does not take the curves to be right.
    """
    low, high = rows.response.score_range(curves)
    if not (censoring := rows.response.censoring):
        return low, high
    scores = Response((low if censoring.side > 0 else high).clip(-_FARTHEST_SCORE, _FARTHEST_SCORE))
    drawn = _completed(scores, censoring.side, censoring.rows, rows.weights, np.ones(len(rows)))
    return np.where(censoring.rows, drawn, low), np.where(censoring.rows, drawn, high)


def completed_on(rows: Population, curves: Curves) -> Response:
    """The responses at those scores."""
    if not (censoring := rows.response.censoring):
        return rows.response
    drawn = curves.at(np.where(censoring.rows, score_range(rows, curves)[0], 0)[:, None])[:, 0]
    return Response(np.where(censoring.rows, drawn, rows.response.values), rows.response.bounds)


def redrawn(rows: Population, curves: Curves) -> Population:
    """With each censored row's draw from these curves."""
    censoring = replace(_censoring(rows), completed=completed_on(rows, curves).values)
    return replace(rows, known_response=replace(rows.response, censoring=censoring))


def _completed(
    response: Response, side: int, is_censored: Flags, weights: Floats, risks: Floats
) -> Floats:
    """Rows of like risk and time get evenly spread chances, which are steadier than random."""
    order = np.lexsort((response.values, risks.round(6), is_censored)).argsort()
    rises = -np.log(((0.5 + GOLDEN * order) % 1).clip(1e-6))[:, None]
    drawn = side * _drawn(response, side, is_censored, weights, risks, rises)[:, 0]
    return side * np.maximum(drawn, np.nextafter(side * response.values, np.inf))


def _drawn(
    response: Response,
    side: int,
    is_censored: Flags,
    weights: Floats,
    risks: Floats,
    rises: Floats,
    is_fresh: bool = False,
) -> Floats:
    """Rows by draws: where the cumulative hazard has risen so much, since each row's own time or
    else from the start. A positive response is carried past its last value on the log scale."""
    is_logged = bool(response.values.min() > 0)
    times = side * (np.log(response.values) if is_logged else response.values)
    baseline = Baseline.learn(times, is_censored, ~is_censored, weights, risks)
    after = np.full(len(times), -np.inf) if is_fresh else times
    drawn = side * baseline.drawn(after[:, None], rises / risks[:, None], float(times.max()))
    return np.exp(drawn) if is_logged else drawn


def _censoring(rows: Population) -> Censoring:
    assert rows.response.censoring is not None
    return rows.response.censoring


def with_offset_as_covariate(rows: Population) -> Population:
    return replace(rows, design=replace(rows.design, offset=None)) if rows.design.offset else rows
