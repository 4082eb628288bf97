"""The density ratio of a fit, and the weights for training and for inference."""

from dataclasses import dataclass

import numpy as np

from pycqr.analysis.state import State, sample, saved, saved_with_rows, scratch
from pycqr.arrays import Floats
from pycqr.design.specification import Encoded
from pycqr.estimation.quantile_net import History
from pycqr.estimation.ratio import RatioFit, RatioModel, fit_ratio, ratio_cap
from pycqr.estimation.weights import Normaliser, tempered
from pycqr.progress import Progress


@dataclass(frozen=True)
class Ratio:
    model: RatioModel
    normaliser: Normaliser
    history: History

    def raw(self, state: State, encoded: Encoded) -> Floats:
        return np.exp(self.model.log_ratio(state.design.covariates(encoded)))


def can_estimate(state: State) -> bool:
    return state.has_target and bool(state.design.blocks)


@saved_with_rows("stage one")
def stage_one(state: State) -> RatioFit:
    """Without `weights="pretrain"` this runs only when something about the target is asked."""
    with Progress(state.progress, "Density ratio") as progress:
        return fit_ratio(sample(state), state.settings, progress)


@saved("ratio")
def estimated_ratio(state: State) -> Ratio | None:
    if not can_estimate(state):
        return None
    fit, source = stage_one(state), sample(state).source
    rows = state.census.get("unlabeled") if state.settings.method == "paper" else None
    cap = ratio_cap(state.settings, rows.used if rows else len(source))
    normaliser = Normaliser.learn(np.exp(fit.source), source.weights, cap)
    return Ratio(fit.model, normaliser, History("density ratio", fit.steps, fit.losses))


@saved("normaliser")
def normaliser(state: State) -> Normaliser | None:
    """For the ratio that the fit goes by: the known weights if given, else the estimate."""
    if state.settings.weighting != "known":
        ratio = estimated_ratio(state)
        return ratio.normaliser if ratio else None
    cap = state.settings.truncate
    assert state.data.known_weights is not None
    weights = sample(state).source.weights
    return Normaliser.learn(state.data.known_weights, weights, None if cap == "auto" else cap)


def raw_source_ratio(state: State) -> Floats | None:
    if state.settings.weighting == "known":
        return state.data.known_weights
    return np.exp(stage_one(state).source) if can_estimate(state) else None


def source_ratio(state: State) -> Floats | None:
    """Untempered, but capped as `truncate` says."""
    raw, scaling = raw_source_ratio(state), normaliser(state)
    return None if raw is None or scaling is None else scaling.capped(raw)


def truncated_mean(state: State) -> float:
    """The source mean of the capped ratio, before it is scaled back to one."""
    scaling = normaliser(state)
    assert scaling is not None
    is_known = state.settings.weighting == "known"  # and so in any unit
    return scaling.after * (1.0 if is_known else min(scaling.before, 1.0))


def training_ratio(state: State) -> Floats | None:
    return None if state.settings.weighting == "none" else source_ratio(state)


@scratch
def inference_ratio(state: State) -> Floats | None:
    """Statements about the target need the whole ratio, however it was tamed for training."""
    raw, source = raw_source_ratio(state), sample(state).source
    if raw is None:
        return None
    cap = None if state.settings.weighting == "known" else np.sqrt(len(source))
    return Normaliser.learn(raw, source.weights, cap).capped(raw)


def inference_weights(state: State, power: float = 1.0) -> Floats:
    return tempered(inference_ratio(state), power, sample(state).source.weights)
