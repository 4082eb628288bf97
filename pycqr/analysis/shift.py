"""Whether the source can speak for the target."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycqr.analysis import weighting
from pycqr.analysis.state import State, sample, saved, scratch
from pycqr.arrays import Flags, Floats, effective_size, thinned
from pycqr.design.frames import listing
from pycqr.design.schema import Values, is_missing
from pycqr.design.specification import Encoded
from pycqr.errors import InputError, OverlapWarning, warn
from pycqr.estimation.weights import tempered
from pycqr.inference.overlap import area_under_curve, moments, supported_range

_MOST_ROWS = 200_000
_BALANCE_COLUMNS = ["source", "weighted", "target", "smd_before", "smd_after"]


@dataclass(frozen=True)
class Diagnostics:
    ess: float
    auc: float
    truncated: float
    balance: pd.DataFrame


@dataclass(frozen=True)
class Unsupported:
    rows: Flags  # over the target rows that were used
    causes: dict[str, int]  # each variable at fault, and in how many rows

    @property
    def is_material(self) -> bool:
        """More than the stray rows that any new sample has."""
        return bool(self.rows.mean() > 0.01 and self.rows.sum() > 2)


@saved("ranges")
def ranges(state: State) -> dict[str, tuple[float, float]]:
    table = state.data.source.encoded.table
    return {name: supported_range(x) for name, x in table.items() if isinstance(x, np.ndarray)}


def out_of_range(state: State, encoded: Encoded) -> Unsupported:
    rows, causes = np.zeros(len(encoded), dtype=bool), {}
    for name, (low, high) in ranges(state).items():
        values = np.asarray(encoded.table[name])
        if (outside := (values < low) | (values > high)).any():
            rows |= outside
            causes[name] = int(outside.sum())
    return Unsupported(rows, causes)


@saved("unsupported")
def unsupported(state: State) -> Unsupported:
    """Target rows beyond a variable's range, or in a gap or a corner that the source lacks."""
    target = state.data.target
    assert target is not None
    found = target_out_of_range(state)
    if not weighting.can_estimate(state):
        return found
    logs = weighting.stage_one(state)
    # Likelier in the target than any but a stray source row, and by a wide margin.
    rarest = np.quantile(logs.source, 1 - 2 / len(logs.source), method="higher")
    isolated = (logs.target > max(rarest + 1, np.log(20))) & ~found.rows
    causes = dict(found.causes)
    if isolated.any():
        for name in _blame(state, target.encoded[isolated]):
            causes[name] = causes.get(name, 0) + int(isolated.sum())
    return Unsupported(found.rows | isolated, causes)


@scratch
def target_out_of_range(state: State) -> Unsupported:
    assert state.data.target is not None
    return out_of_range(state, state.data.target.encoded)


def check_overlap(state: State, found: Unsupported, may_warn: bool = True) -> None:
    count, share = int(found.rows.sum()), float(found.rows.mean())
    culprits = listing(sorted(found.causes, key=lambda name: -found.causes[name]))
    if share >= 0.95:
        raise InputError(
            f"The target lies outside the source in {culprits} ({share:.0%} of its rows), so no "
            "reweighting can help. Check that the units agree, or leave out a variable that only "
            "says which sample a row is from."
        )
    if may_warn and found.is_material:
        warn(
            f"{count:,} target rows ({share:.1%}) lie outside the source in {culprits}. Their "
            "quantiles are extrapolations; `shift.unsupported` marks them.",
            OverlapWarning,
        )


@saved("shift")
def diagnostics(state: State) -> Diagnostics:
    data, source = sample(state), sample(state).source
    weights = tempered(weighting.source_ratio(state), 1.0, source.weights)
    raw, scaling = weighting.raw_source_ratio(state), weighting.normaliser(state)
    truncated = (
        float(np.mean(raw / scaling.before > scaling.cap)) if scaling and raw is not None else 0.0
    )
    auc = 0.5 if data.target else np.nan
    if data.target and weighting.can_estimate(state):
        logs = weighting.stage_one(state)
        own, other = thinned(len(source), _MOST_ROWS), thinned(len(data.target), _MOST_ROWS)
        auc = area_under_curve(
            logs.source[own], source.weights[own], logs.target[other], data.target.weights[other]
        )
    return Diagnostics(effective_size(weights), auc, truncated, _balance(state, weights))


def _blame(state: State, isolated: Encoded) -> list[str]:
    """The variables that, when swapped for source values, make these rows look most ordinary."""
    rows, source = isolated[thinned(len(isolated), 200)], state.data.source.encoded
    donors = state.settings.rng("blame").integers(len(source), size=len(rows))
    model, design = weighting.stage_one(state).model, state.design
    before = model.log_ratio(design.covariates(rows))
    drops = {}
    for name, values in source.table.items():
        try:
            swapped = design.vary(rows, name, values[donors])
        except InputError:  # a transform of several variables is undefined for the mixture
            continue
        drops[name] = float(np.mean(before - model.log_ratio(design.covariates(swapped))))
    most = max(drops.values(), default=0)
    return [name for name, drop in drops.items() if drop >= min(most, most / 2)]


def _balance(state: State, weights: Floats) -> pd.DataFrame:
    """Means, and their differences from the target's in pooled standard deviations."""
    data, rows = state.data, {}
    populations = sample(state)
    if data.target and populations.target:
        for name, values in data.source.encoded.table.items():
            sides = (
                (values, populations.source.weights),
                (values, weights),
                (data.target.encoded.table[name], populations.target.weights),
            )
            flagged = any(is_missing(x).any() for x, _ in sides[1:])
            found = [_means(name, x, side_weights, flagged) for x, side_weights in sides]
            for label in found[0]:
                (before, variance), (after, _), (aim, aim_variance) = (x[label] for x in found)
                spread = np.sqrt((variance + aim_variance) / 2) or np.inf
                rows[label] = before, after, aim, (aim - before) / spread, (aim - after) / spread
    table = pd.DataFrame(list(rows.values()), list(rows), _BALANCE_COLUMNS, dtype=float)
    return table.rename_axis("variable")


def _means(
    name: str, values: Values, weights: Floats, flagged: bool
) -> dict[str, tuple[float, float]]:
    if isinstance(values, pd.Categorical):
        codes = values.codes.astype(np.intp) + 1
        shares = np.bincount(codes, weights, len(values.categories) + 1)[1:] / weights.sum()
        found = {
            f"{name}[{x}]": (p, p * max(1 - p, 0))
            for x, p in zip(values.categories, shares, strict=True)
        }
    else:
        found = {name: moments(values, weights)}
    if flagged:
        found[f"{name}[missing]"] = moments(is_missing(values) * 1.0, weights)
    return found
