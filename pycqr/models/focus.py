"""Spend the density ratio on predictions: fit the target's region, and stack on the general fit."""

from dataclasses import replace

import numpy as np

from pycqr.common.arrays import effective_size, thinned
from pycqr.common.progress import Progress
from pycqr.common.settings import Settings
from pycqr.design.population import Population
from pycqr.models.ensemble import Ensemble
from pycqr.models.general import MOST_JUDGED, held_out_members
from pycqr.models.learner import Training, TrainingLog
from pycqr.models.plan import STEPS, WAVES, Plan
from pycqr.models.stacking import Blend, Judge, Members, Part, Region
from pycqr.models.trainer import Trainer
from pycqr.nets.initial import refined
from pycqr.nets.specs import History

# Under a broader shift the general fit already spends itself on the target's region.
_MOST_EFFECTIVE_SHARE = 0.3
_FEWEST_ROWS = 100  # in the region, to train and to judge on
_THRESHOLD = 1 / 3  # of the target's geometric mean ratio; rows under it are kept only by chance
_KNOTS, _SHARPNESS = 32, 20.0  # steps added to each input: enough for the days of a month
_STEPS = 400
_EVIDENCE = 1.5  # the standard errors by which the held-out target loss must fall


def focus(
    training: Training, blend: Blend, log: TrainingLog, progress: Progress
) -> tuple[Blend, TrainingLog]:
    source, settings, estimate = training.source, training.settings, training.ratio.estimate
    networks = [part for part in blend.general if isinstance(part.fit, Ensemble)]
    if estimate is None or not networks:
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
    tuned, history = _tuned(
        max(networks, key=lambda part: part.share), rows, members, settings, progress
    )

    judged = thinned(len(rows), MOST_JUDGED)
    rows, members, inside = rows[judged], members[judged], chance[kept][judged, None]
    judge = Judge(rows, blend.mapping, blend.taus, settings.taus)
    general = blend.curves(rows, members).latent
    pull = inside * (blend.latent_of(tuned, rows, members) - general)
    share = float(judge.shares([general, general + pull], rng)[1])
    gain, error = judge.gain(general, general + share * pull)
    log = replace(log, histories=(*log.histories, history), gain=(gain, error))
    if gain <= _EVIDENCE * error:
        return blend, log
    taken = share * float(region.weight(estimate.target).mean())
    shares = {name: x * (1 - taken) for name, x in log.shares.items()} | {history.name: taken}
    # The general fit's training matters little once the target's predictions come from this one.
    log = replace(
        log, temper=taken, shares=shares, unsettled=None if taken > 0.5 else log.unsettled
    )
    return replace(blend, focused=(Part(history.name, tuned, share),), region=region), log


def _tuned(
    leader: Part, rows: Population, members: Members, settings: Settings, progress: Progress
) -> tuple[Ensemble, History]:
    """The leading general networks, given fine steps in the region and trained on there."""
    fit = leader.fit
    assert isinstance(fit, Ensemble)
    design = fit.head, members.folds, fit.members, rows.weights, fit.scaling, fit.mapping
    trainer = Trainer(rows, settings, *design, progress, "tuned", fit.start)
    stack = refined(fit.stacks[0], trainer.inputs, _KNOTS, _SHARPNESS, trainer.rng)
    plan = replace(Plan.choose(len(rows), np.inf, settings.control), tolerance=0.0)
    family = STEPS if leader.name == STEPS.name else WAVES
    schedule = plan.schedule(family, settings.control.steps or _STEPS)
    run = trainer.run("tuned", stack, schedule, plan.batch, rows.weights)
    return trainer.calibrated(run), trainer.histories[0]
