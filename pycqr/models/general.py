"""The general stack: two families of networks and linear fits, trained on the whole source."""

from dataclasses import replace
from functools import partial

import numpy as np

from pycqr.common.arrays import Floats, Ints, thinned
from pycqr.common.progress import Progress
from pycqr.design.population import Population
from pycqr.inference import additive
from pycqr.inference.checking import drawn_scores
from pycqr.inference.regional import Correction
from pycqr.models.ensemble import Ensemble
from pycqr.models.learner import Training, TrainingLog
from pycqr.models.lines import MOST_ROWS, Lines, could_gain
from pycqr.models.plan import STEPS, WAVES, Plan
from pycqr.models.stacking import Blend, Judge, Members, Part
from pycqr.models.trainer import Trainer, unsettled
from pycqr.models.warp_choice import response_warp
from pycqr.nets.initial import refined
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import QuantileHead, Run
from pycqr.response.curves import with_grid
from pycqr.response.latent_scale import IDENTITY, ResponseMap

MOST_JUDGED = 8_000  # rows on which shares are chosen
# The log-likelihood for each row that a warp of the response must gain for both families to use
# it. With few rows, two scales in the stack are safer than one, as the `small` suite shows.
_CLEAR_WARP_GAIN, _CLEAR_WITH_FEW_ROWS = 0.15, 0.3
_FEW_ROWS = 500
_ANCHOR_LOSS = 1.1  # over the better networks' loss; up to this, the line leads past the data
_STRAY = 100.0  # times the range of the central values
_TAIL_STARTS = 3.0  # in robust standard deviations
_FEWEST_IN_TAIL = 8
_EMPHASIS = 8.0  # the weight added one standard deviation into a tail
_MOST_EMPHASIS = 0.15  # the share of weight that tails may add
_MOST_EMPHASISED = 20_000  # rows; a larger sample's tails have enough of their own
_LONG_KNOTS, _LONG_SHARPNESS = 12, 10.0  # steps added to each input before a longer run


def fit_general(training: Training, progress: Progress) -> tuple[Blend, TrainingLog]:
    source, settings = training.source, training.settings
    temper = 0.0 if settings.temper == "auto" else settings.temper
    weights, head = training.weights(temper), QuantileHead(with_grid(settings.taus))
    scaling = Scaling.learn(source.x, may_warp=True)
    plan = Plan.choose(len(source), scaling.dense + sum(scaling.factor_sizes), settings.control)
    warp, evidence = response_warp(source, scaling)
    mapping = source.response.scale(warp)
    sampling = weights * _tail_emphasis(source, scaling)
    prepare = partial(Trainer, source, settings, head, training.folds, training.members, sampling)
    trainer = other = prepare(scaling, mapping, progress)
    is_few = len(source) < _FEW_ROWS
    is_clear = evidence > (_CLEAR_WITH_FEW_ROWS if is_few else _CLEAR_WARP_GAIN)
    if (warp or is_few) and not (is_clear or plan.long_steps or len(mapping.masses)):
        plain = Scaling.learn(source.x) if is_few else scaling
        other = prepare(plain, source.response.scale(), progress, "waves")
    networks, longest = _train_families({"steps": trainer, "waves": other}, plan, sampling)

    blend, usual = Blend(mapping, head.taus, ()), _without_strays(source)
    judged = usual[thinned(len(usual), MOST_JUDGED)]
    rows, members = source[judged].weighted(weights[judged]), held_out_members(training)[judged]
    judge, rng = Judge(rows, mapping, head.taus, settings.taus), settings.rng("stacking")
    fits: dict[str, Ensemble | Lines] = dict(networks)
    held_out = [blend.latent_of(fit, rows, members) for fit in fits.values()]
    medians = mapping.response(np.mean(held_out, axis=0)[:, head.middle])
    for name, scales in _line_scales(source, scaling, mapping).items():
        if could_gain(rows, medians, *scales, rng):
            sample = source[usual], training.folds[usual], weights[usual]
            fits[name] = Lines.fit(*sample, *scales, head.taus, rng)
            held_out.append(blend.latent_of(fits[name], rows, members))
    shares = dict(zip(fits, judge.shares(held_out, rng).tolist(), strict=True))
    anchor = "line" if "line" in fits and _line_can_lead(blend, judge, held_out) else None
    parts = tuple(Part(name, fits[name], x) for name, x in shares.items() if x or name == anchor)
    histories = trainer.histories + (other.histories if other is not trainer else [])
    log = TrainingLog(
        temper, tuple(histories), unsettled(longest), {x.name: x.share for x in parts}
    )
    return _corrected(replace(blend, general=parts, anchor=anchor), training), log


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


def _line_can_lead(blend: Blend, judge: Judge, held_out: list[Floats]) -> bool:
    """Whether it fits about as well as the networks, overall and where it predicts extremes.

    Only a line carries a trend past the source's largest responses, as `midwest` needs.
    """
    *networks, line = held_out[:3]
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


def _train_families(
    trainers: dict[str, Trainer], plan: Plan, weights: Floats
) -> tuple[dict[str, Ensemble], Run]:
    """Train both families, and the better one longer if it gains. The run is that family's."""
    runs: dict[str, Run] = {}
    relevance = None
    for family in (STEPS, WAVES):
        trainer, size = trainers[family.name], plan.basis_sizes[family.name]
        stack = trainer.start(
            plan.width, plan.depth, family.gain, relevance, basis_size=size, **family.options
        )
        schedule = plan.schedule(family, plan.steps)
        run = trainer.run(family.name, stack, schedule, plan.batch, weights)
        runs[family.name] = run
        relevance = _relevance(trainer, run) if relevance is None else relevance
    family = min(STEPS, WAVES, key=lambda family: runs[family.name].loss)
    trainer, run = trainers[family.name], runs[family.name]
    if plan.long_steps and _is_gaining(run, len(weights)):
        stack = refined(run.stack, trainer.inputs, _LONG_KNOTS, _LONG_SHARPNESS, trainer.rng)
        schedule = plan.schedule(family, plan.long_steps)
        schedule = replace(schedule, patience=8, tolerance=0.0, apart=plan.apart)
        runs[family.name] = trainer.run(
            f"{family.name}, longer", stack, schedule, plan.long_batch, weights
        )
    return {name: trainers[name].calibrated(run) for name, run in runs.items()}, runs[family.name]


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


def _is_gaining(run: Run, rows: int) -> bool:
    """The more rows, the smaller the gain that is worth having."""
    halfway = run.losses[len(run.losses) // 2]
    return run.best_step >= 0.8 * run.planned and halfway - run.loss > 60 / rows * run.loss


def _relevance(trainer: Trainer, run: Run) -> Floats:
    """Turn down the inputs that did not clearly help the first network on held-out rows.

    With many irrelevant inputs, this halves the error.
    """
    from pycqr.nets.evaluation import importance

    evidence = importance(run.stack, trainer.head, trainer.inputs, trainer.y, trainer.validation)
    evidence = np.maximum(np.nan_to_num(evidence), 1e-3)
    halfway = min(2.5, float(evidence.max()) / 2)
    return np.maximum(evidence**4 / (evidence**4 + halfway**4), 0.02)
