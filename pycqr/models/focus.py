"""Spend the density ratio on predictions: fit the target's region, and stack on the general fit."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import Floats, effective_size, thinned
from pycqr.common.progress import Progress
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.models.ensemble import Ensemble
from pycqr.models.general import MOST_JUDGED, held_out_members
from pycqr.models.learner import Training, TrainingLog
from pycqr.models.plan import STEPS, WAVES, Plan, is_noisy
from pycqr.models.stacking import Blend, Judge, Members, Part, Region
from pycqr.models.trainer import Trainer
from pycqr.models.warp_choice import response_warp
from pycqr.nets.initial import refined
from pycqr.nets.scaling import Scaling
from pycqr.nets.specs import History, QuantileHead

# Under a broader shift the general fit already spends itself on the target's region.
_MOST_EFFECTIVE_SHARE = 0.3
_FEWEST_ROWS = 100  # in the region, to train and to judge on
_THRESHOLD = 1 / 3  # of the target's geometric mean ratio; rows under it are kept only by chance
_KNOTS, _SHARPNESS = 32, 20.0  # steps added to each input: enough for the days of a month
_LOCAL_KNOTS = 16
_FINE_KNOTS, _FINE_SHARPNESS = 64, 60.0  # added to those: steep enough to part neighbouring days
_STEPS = 400
_EVIDENCE = 1.5  # the standard errors by which the held-out target loss must fall


def focus(
    training: Training, blend: Blend, log: TrainingLog, progress: Progress
) -> tuple[Blend, TrainingLog]:
    source, settings, estimate = training.source, training.settings, training.ratio.estimate
    if estimate is None:
        return blend, log
    assert estimate.source is not None and estimate.target is not None
    weights = training.ratio.inference_weights(source)
    if effective_size(weights) > _MOST_EFFECTIVE_SHARE * effective_size(source.weights):
        return blend, log
    region = Region(estimate.model, float(estimate.target.mean() + np.log(_THRESHOLD)))
    rng, chance = settings.rng("focus"), region.weight(estimate.source)
    kept = np.flatnonzero(rng.random(len(source)) < chance)
    if len(kept) < _FEWEST_ROWS:
        return blend, log
    members = held_out_members(training, with_ratio=True)[kept]
    rows = source[kept].weighted(weights[kept] / chance[kept])
    # The kept rows are weighted by the square root of their remaining ratio, since the full ratio
    # would add more variance than it removes bias.
    sampling = np.sqrt(rows.weights * source.weights[kept])
    trained = _tuned(blend, rows, members, settings, progress)
    # Where noise swamps the signal, new networks find nothing that tuning has not.
    if (
        not is_noisy(log.histories[0].losses)
        or any(x.losses.argmin() for _, x in trained)
        or not trained
    ):
        count = int(training.fine_folds.max()) + 1
        trained.append(_local(blend, rows, members, count, sampling, settings, progress))

    judged = thinned(len(rows), MOST_JUDGED)
    rows, members, inside = rows[judged], members[judged], chance[kept][judged, None]
    judge, general = (
        Judge(rows, blend.mapping, blend.taus, settings.taus),
        blend.curves(rows, members).latent,
    )
    pulls = [inside * (blend.latent_of(fit, rows, members) - general) for fit, _ in trained]
    shares = judge.shares([general, *(general + pull for pull in pulls)], rng)[1:]
    gain, error = judge.gain(general, general + np.stack(pulls, axis=2) @ shares)
    histories = (*log.histories, *(history for _, history in trained))
    log = replace(log, histories=histories, gain=(gain, error))
    if gain <= _EVIDENCE * error:
        return blend, log
    parts = tuple(
        Part(history.name, fit, float(share))
        for (fit, history), share in zip(trained, shares, strict=True)
        if share
    )
    reached = region.weight(estimate.target).mean()
    focused = {part.name: float(part.share * reached) for part in parts}
    taken = sum(focused.values())
    named = {name: share * (1 - taken) for name, share in log.shares.items()} | focused
    # The general fit's training matters little once the target's predictions come from these.
    log = replace(log, temper=taken, shares=named, unsettled=None if taken > 0.5 else log.unsettled)
    return replace(blend, focused=parts, region=region), log


def _tuned(
    blend: Blend, rows: Population, members: Members, settings: Settings, progress: Progress
) -> list[tuple[Ensemble, History]]:
    """The leading general networks, given fine steps in the region and trained on there."""
    leader = max(blend.general, key=lambda part: part.share * isinstance(part.fit, Ensemble))
    if not isinstance(fit := leader.fit, Ensemble):
        return []
    design = fit.head, members.folds, fit.members, rows.weights, fit.scaling, fit.mapping
    trainer = Trainer(rows, settings, *design, progress, "tuned")
    stack = refined(fit.stacks[0], trainer.inputs, _KNOTS, _SHARPNESS, trainer.rng)
    plan, family = _plan(rows, settings), STEPS if leader.name == STEPS.name else WAVES
    run = trainer.run("tuned", stack, plan.schedule(family, plan.steps), plan.batch, rows.weights)
    return [(trainer.calibrated(run), trainer.histories[0])]


def _local(
    blend: Blend,
    rows: Population,
    members: Members,
    count: int,
    sampling: Floats,
    settings: Settings,
    progress: Progress,
) -> tuple[Ensemble, History]:
    """New networks, whose scales and knots are learned on the region alone."""
    scaling, mapping = Scaling.learn(rows.x, may_warp=True), blend.mapping
    # A level or a gap that the region lacks must still have an input of its own.
    sizes = tuple(size + 1 for size in rows.x.factor_sizes)
    scaling = replace(scaling, factor_sizes=sizes)
    if not len(mapping.masses):
        warp, _ = response_warp(rows, scaling)
        mapping = rows.response.scale(warp)
    design = QuantileHead(blend.taus), members.fine_folds, count, rows.weights, scaling, mapping
    trainer, plan = Trainer(rows, settings, *design, progress, "local"), _plan(rows, settings)
    stack = trainer.start(
        plan.width, plan.depth, STEPS.gain, basis_size=_LOCAL_KNOTS, **STEPS.options
    )
    stack = refined(stack, trainer.inputs, _FINE_KNOTS, _FINE_SHARPNESS, trainer.rng)
    run = trainer.run("local", stack, plan.schedule(STEPS, plan.steps), plan.batch, sampling)
    return trainer.calibrated(run), trainer.histories[0]


def _plan(rows: Population, settings: Settings) -> Plan:
    plan = Plan.choose(len(rows), inputs=np.inf, control=settings.control)
    return replace(plan, steps=settings.control.steps or _STEPS, tolerance=0.0)
