"""The general stack: a closed form, two families of networks and lines, on the whole source."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from pycqr.common.arrays import Floats, Ints, thinned
from pycqr.common.progress import Progress
from pycqr.design.population import Population
from pycqr.inference import additive
from pycqr.inference.checking import drawn_scores
from pycqr.inference.regional import Correction
from pycqr.models.closed_form import MOST_FITTED, ClosedForm, Features
from pycqr.models.families import handicapped, train_families
from pycqr.models.follow_up import redrawn
from pycqr.models.foreign import foreign_fits
from pycqr.models.learner import Training, TrainingLog
from pycqr.models.lines import MOST_ROWS, Lines, could_gain
from pycqr.models.plan import STEPS, WAVES, Plan
from pycqr.models.stacking import Blend, Judge, Members, Part, Stacked
from pycqr.models.trainer import Trainer, unsettled
from pycqr.models.warp_choice import response_warp
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import QuantileHead
from pycqr.response.curves import Curves, with_grid
from pycqr.response.latent_scale import IDENTITY, ResponseMap

_CLOSED = "closed form"
_MOST_STACKED = 5  # the best fits, among which every way of sharing is tried
MOST_JUDGED = 8_000  # rows on which shares are chosen
# The log-likelihood for each row that a warp of the response must gain for both families to use
# it. With few rows, two scales in the stack are safer than one, as the `small` suite shows.
_CLEAR_WARP_GAIN, _CLEAR_WITH_FEW_ROWS = 0.15, 0.3
_FEW_ROWS = 500
_REDRAWS = 2  # of censored responses, from the closed form, whose spread is freer than Cox's
_ANCHOR_LOSS = 1.1  # over the better networks' loss; up to this, the line leads past the data
_STRAY = 100.0  # times the range of the central values
_TAIL_STARTS = 3.0  # in robust standard deviations
_FEWEST_IN_TAIL = 8
_EMPHASIS = 8.0  # the weight added one standard deviation into a tail
_MOST_EMPHASIS = 0.15  # the share of weight that tails may add
_MOST_EMPHASISED = 20_000  # rows; a larger sample's tails have enough of their own


def fit_general(training: Training, progress: Progress) -> tuple[Blend, TrainingLog]:
    source, settings = training.source, training.settings
    temper = 0.0 if settings.temper == "auto" else settings.temper
    weights, head = training.weights(temper), QuantileHead(with_grid(settings.taus))
    scaling = Scaling.learn(source.x, may_warp=True)
    plan = Plan.choose(len(source), scaling.dense + sum(scaling.factor_sizes), settings.control)
    warp, evidence = response_warp(source, scaling)
    mapping = source.response.scale(warp)
    scales = [(scaling, mapping)] * 2
    is_few = len(source) < _FEW_ROWS
    is_clear = evidence > (_CLEAR_WITH_FEW_ROWS if is_few else _CLEAR_WARP_GAIN)
    if (warp or is_few) and not (is_clear or plan.long_steps or len(mapping.masses)):
        scales[1] = Scaling.learn(source.x) if is_few else scaling, source.response.scale()

    rows, closed_form = source.weighted(weights), None
    features = (
        Features.learn(rows.thinned(MOST_FITTED), scaling)
        if len(rows) <= MOST_FITTED or settings.learners
        else None
    )
    if features and len(rows) <= MOST_FITTED:
        rng = settings.rng("closed form")
        closed_form = ClosedForm.fit(rows, training.folds, features, mapping, head.taus, rng)
        for _ in range(_REDRAWS if rows.response.censoring else 0):
            curves = Curves(ndtri(head.taus), closed_form.latent(rows, training.folds), mapping)
            rows = (source := redrawn(source, curves)).weighted(weights)
            closed_form = ClosedForm.fit(rows, training.folds, features, mapping, head.taus, rng)
    sampling = weights * _tail_emphasis(source, scaling)
    prepare = partial(
        Trainer,
        source,
        settings,
        head,
        training.folds,
        training.members,
        sampling,
        progress=progress,
    )
    networks, histories, longest = train_families(prepare, scales, closed_form, plan, sampling)
    fits: dict[str, Stacked] = {
        **networks,
        **foreign_fits(rows, training, features, mapping, head.taus),
    }
    blend = _stacked(Blend(mapping, head.taus, ()), fits, closed_form, rows, training, scaling)
    log = TrainingLog(
        temper, tuple(histories), unsettled(longest), {x.name: x.share for x in blend.general}
    )
    return _corrected(blend, training), log


def _stacked(
    blend: Blend,
    fits: dict[str, Stacked],
    closed_form: ClosedForm | None,
    source: Population,
    training: Training,
    scaling: Scaling,
) -> Blend:
    """With the shares of these fits, and of the lines and the closed form if they compete."""
    settings, usual = training.settings, _without_strays(source)
    judged = usual[thinned(len(usual), MOST_JUDGED)]
    rows, members = source[judged], held_out_members(training)[judged]
    judge, rng = Judge(rows, blend.mapping, blend.taus, settings.taus), settings.rng("stacking")
    held_out = {name: blend.latent_of(fit, rows, members) for name, fit in fits.items()}
    of_networks = (held_out[STEPS.name] + held_out[WAVES.name]) / 2
    medians = blend.mapping.response(of_networks[:, blend.taus.searchsorted(0.5)])
    for name, scales in _line_scales(source, scaling, blend.mapping).items():
        if could_gain(rows, medians, *scales, rng):
            sample = source[usual], training.folds[usual], source.weights[usual]
            fits[name] = Lines.fit(*sample, *scales, blend.taus, rng)
            held_out[name] = blend.latent_of(fits[name], rows, members)
    losses = {name: judge.loss(x) for name, x in held_out.items()}
    # The mean of networks gains more over its members than a ridge's does, which held-out rows do
    # not show. So the closed form joins only if it is the best.
    if closed_form:
        latent = blend.latent_of(closed_form, rows, members)
        if handicapped(loss := judge.loss(latent), len(source)) < min(losses.values()):
            fits[_CLOSED], held_out[_CLOSED], losses[_CLOSED] = closed_form, latent, loss
    contenders = sorted(losses, key=losses.__getitem__)[:_MOST_STACKED]
    names = [name for name in fits if name in contenders]
    shares = dict(zip(names, judge.shares([held_out[x] for x in names], rng).tolist(), strict=True))
    anchor = "line" if "line" in shares and _line_can_lead(blend, judge, held_out) else None
    parts = tuple(Part(name, fits[name], x) for name, x in shares.items() if x or name == anchor)
    return replace(blend, general=parts, anchor=anchor)


def _corrected(blend: Blend, training: Training) -> Blend:
    """Networks smooth over what changes quickly in a small region, such as an infant's weight."""
    chosen = thinned(len(training.source), additive.MOST_ROWS)
    rows, members = training.source[chosen], held_out_members(training)[chosen]
    curves = blend.curves(rows, members)
    scores = drawn_scores(*rows.response.score_range(curves), training.settings.rng("correction"))
    candidates = additive.Candidates(rows.x, curves.medians, rows.sampling, members.folds)
    return replace(blend, correction=Correction.learn(candidates, rows.x, curves, scores))


def _without_strays(source: Population) -> Ints:
    """Rows for the lines. One wild covariate, which a network draws in, would flatten them,
    as on `cauchy_to_normal`."""
    rows = np.arange(len(source))[thinned(len(source), MOST_ROWS)]
    is_stray = np.zeros(len(rows), dtype=bool)
    for column in source.x.numeric if source.design.terms else ():
        values = column[rows]
        if len(present := values[~np.isnan(values)]):
            low, high = np.quantile(present, [0.02, 0.98])
            reach = _STRAY * (high - low) or np.inf
            is_stray |= (values < low - reach) | (values > high + reach)
    return rows[~is_stray]


def _line_can_lead(blend: Blend, judge: Judge, held_out: dict[str, Floats]) -> bool:
    """Whether it fits about as well as the networks, overall and where it predicts extremes.

    Only a line carries a trend past the source's largest responses, as `midwest` needs.
    """
    line, networks = held_out["line"], (held_out[STEPS.name], held_out[WAVES.name])
    return not len(blend.mapping.masses) and all(
        judge.loss(line, rows) <= _ANCHOR_LOSS * min(judge.loss(x, rows) for x in networks)
        for rows in (True, blend.extremity(line) > 0.5)
    )


def _tail_emphasis(source: Population, scaling: Scaling) -> Floats | float:
    """Rows far out on a covariate are seen more often, or the bulk alone would end the training.

    Weights that depend only on the covariates leave the conditional quantiles as they are. The
    paper's unbounded designs need this, since their targets lie in the source's tails.
    """
    if not scaling.continuous or len(source) > _MOST_EMPHASISED:
        return 1.0
    farthest = np.abs(scaling.apply(source.x).dense[:, : scaling.continuous]).max(axis=1)
    # No row gets more than a handful of rows do, so that a stray value gets none.
    farthest = np.minimum(farthest, np.sort(farthest)[-_FEWEST_IN_TAIL:][0])
    extra = _EMPHASIS * np.square(np.maximum(farthest - _TAIL_STARTS, 0), dtype=float)
    return 1 + extra * _MOST_EMPHASIS / max(extra.mean(), _MOST_EMPHASIS)


def _line_scales(
    source: Population, scaling: Scaling, mapping: ResponseMap
) -> dict[str, tuple[Scaling | None, ResponseMap]]:
    """The formula's own line, and for power laws one on the networks' scales, if warped."""
    if not source.design.terms:
        return {}
    formula_scales = None, mapping if len(mapping.masses) else IDENTITY
    return {"line": formula_scales} | (
        {"log line": (scaling, mapping)} if mapping.warp or any(scaling.warps) else {}
    )


def held_out_members(training: Training, with_ratio: bool = False) -> Members:
    estimate = training.ratio.estimate if with_ratio else None
    logs = estimate.source if estimate else None
    return Members(training.folds, training.fine_folds, training.members, logs)
