"""Prediction intervals, population quantiles, and the use of labelled target rows."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtr

from pycqr.analysis import evidence, models, shift, weighting
from pycqr.analysis.state import Levels, Rows, State, degrees_of_freedom, saved
from pycqr.arrays import Floats, Ints, chunks, effective_size, thinned
from pycqr.design.frames import listing
from pycqr.design.specification import Encoded
from pycqr.errors import InputError
from pycqr.estimation.quantile_net import CHUNK
from pycqr.inference import checking, population
from pycqr.inference.conformal import Calibration, Recalibration

FEWEST_TO_CHECK = 10
FEWEST_TO_RECALIBRATE = 20


@dataclass(frozen=True)
class Check:
    """A test that the response depends on the covariates in the target as in the source.

    Attributes
    ----------
    statistic, df, p_value
        An F test. A small p-value says that more than the covariates has shifted.
    table
        By level, the share of responses below their quantile: `expected` from held-out source
        rows, `observed` in the labelled rows, and the `std_error` of the difference.
    nobs
        The labelled rows used. Those that lie beyond the source are left out.
    """

    statistic: float
    df: int
    p_value: float
    table: pd.DataFrame
    nobs: int

    @property
    def rejected(self) -> bool:
        """At the 5% level."""
        return self.p_value < 0.05

    def __repr__(self) -> str:
        verdict = (
            "The response behaves differently in the target: use recalibrate()."
            if self.rejected
            else "No sign that the response behaves differently in the target."
        )
        table = self.table.to_string(index=False, float_format="{:.3f}".format)
        test = f"F = {self.statistic:.2f} on {self.df} df, p = {self.p_value:.3g}"
        return f"Check on {self.nobs:,} labelled rows: {test}\n{table}\n{verdict}"


@dataclass(frozen=True)
class Scores:
    """Where each held-out response fell on its curve, sorted so as to name no row."""

    drawn: Floats
    weights: Floats
    clusters: Ints | None


@saved("calibration")
def calibration(state: State) -> Calibration:
    rows = evidence.held_out(state)
    ranges = models.held_out_curves(state).score_range(rows.y)
    return Calibration.learn(*ranges, rows.weights, _disagreement(state))


def _disagreement(state: State) -> float:
    """Measured on the target, the only rows that no member has trained on."""
    target = state.data.target
    if target is None or state.settings.method == "linear":
        return 0.0
    rows = target.encoded[thinned(len(target), 2_000)]
    ensemble, member = (models.curves(state, rows, one_member) for one_member in (False, True))
    middle = member.latent[:, models.process(state).model.head.middle]
    return float(np.minimum(np.square(ensemble.latent_score(middle)), 0.5).mean())


@saved("scores")
def source_scores(state: State) -> Scores:
    rows = evidence.held_out(state)
    ranges = models.held_out_curves(state).score_range(rows.y)
    drawn = checking.drawn_scores(*ranges, state.settings.rng("source scores"))
    order = np.argsort(drawn, kind="stable")
    return Scores(drawn[order], rows.weights[order], evidence.clusters_among(rows.clusters, order))


def intervals(state: State, encoded: Encoded, level: float) -> tuple[Floats, list[str]]:
    """The two ends for each row, and the reasons for any that are infinite."""
    reasons = []
    if state.recalibration is not None:
        scores = np.tile(state.recalibration.ends(level), (len(encoded), 1))
        if np.isinf(scores).any():
            needed = int(np.ceil(2 / (1 - level) - 1 - 1e-9))
            reasons.append(
                f"the labelled rows cannot calibrate this level, which takes at least {needed:,} "
                "that the model does not rule out"
            )
    else:
        reach, reasons = _reach(state, encoded, level)
        scores = np.column_stack([-reach, reach])
    ends = np.empty_like(scores)
    for rows in chunks(len(encoded), 4 * CHUNK):
        is_finite = np.isfinite(scores[rows])
        found = models.interval_curves(state, encoded[rows]).at(
            np.where(is_finite, scores[rows], 0)
        )
        ends[rows] = np.where(is_finite, found, scores[rows])
    ends[~state.design.answerable(encoded)] = np.nan
    return ends, reasons


def _row_weights(state: State, encoded: Encoded) -> Floats:
    """What new rows would weigh among the calibration rows."""
    ratio = weighting.estimated_ratio(state)
    if ratio is None:
        return np.full(len(encoded), calibration(state).typical)
    return ratio.normaliser.uncapped(ratio.raw(state, encoded))


def _reach(state: State, encoded: Encoded, level: float) -> tuple[Floats, list[str]]:
    held = calibration(state)
    reach, reasons = held.reach(level, _row_weights(state, encoded)), []
    if count := int(np.isinf(reach).sum()):
        size = held.mass[-1] / held.typical
        reasons.append(
            f"for {count:,}, too few source rows are like them to calibrate this level (the "
            f"effective sample size is {size:,.0f})"
        )
    outside = shift.out_of_range(state, encoded)
    if outside.causes:
        reach[outside.rows] = np.inf
        reasons.append(
            f"{outside.rows.sum():,} lie outside the source in {listing(outside.causes)}"
        )
    return reach, reasons


def cdf(state: State, encoded: Encoded, y: Floats) -> Floats:
    chances = np.empty(len(encoded))
    for rows in chunks(len(encoded), 4 * CHUNK):
        if state.recalibration is None:
            chances[rows] = models.curves(state, encoded[rows]).cdf(y[rows])
        else:
            scores = models.interval_curves(state, encoded[rows]).score_range(y[rows])[1]
            chances[rows] = ndtr(state.recalibration.undo(scores))
    chances[np.isnan(y) | ~state.design.answerable(encoded)] = np.nan
    return chances


@saved("population")
def population_quantiles(state: State, levels: Levels, confidence: float) -> pd.DataFrame:
    data, df = state.data, degrees_of_freedom(state)
    if data.labelled is None:
        rows = evidence.held_out(state)
        y, group = (
            rows.y,
            population.Group(models.held_out_curves(state), rows.weights, rows.clusters),
        )
    else:
        y, group = _response(data.labelled), _group(state, data.labelled)
        df = len(y) - 1 if group.clusters is None else max(int(group.clusters.max()), 1)
    target = _group(state, data.target) if data.target and state.design.blocks else None
    df = max(min(df, effective_size(group.weights) - 1), 1)
    rng, beyond = state.settings.rng("population"), None
    if target and data.labelled is None and (outside := shift.unsupported(state)).is_material:
        beyond = outside.rows[thinned(len(outside.rows), models.MOST_HELD_OUT)]
    found = population.population_quantiles(
        np.array(levels), confidence, y, group, target, beyond, df, rng
    )
    table = pd.DataFrame(found, columns=["estimate", "std_error", "conf_low", "conf_high"])
    table.insert(0, "tau", levels)
    return table


def check(state: State, labelled: Rows) -> Check:
    source, group = source_scores(state), _group(state, labelled)
    drawn = checking.drawn_scores(
        *group.curves.score_range(_response(labelled)), state.settings.rng("check")
    )
    # Beyond the source, a miss shows that the model extrapolates badly, not that anything changed.
    kept = ~shift.out_of_range(state, labelled.encoded).rows
    kept &= _row_weights(state, labelled.encoded) <= 1.5 * source.weights.max()
    if kept.sum() < FEWEST_TO_CHECK:
        raise InputError(
            f"Only {kept.sum()} labelled rows lie where the source has rows to compare them with; "
            f"at least {FEWEST_TO_CHECK} are needed."
        )
    clusters = evidence.clusters_among(group.clusters, kept)
    expected, observed, errors, test = checking.compare_scores(
        source.drawn, source.weights, source.clusters, drawn[kept], group.weights[kept], clusters
    )
    columns = {
        "tau": checking.LEVELS,
        "expected": expected,
        "observed": observed,
        "std_error": errors,
    }
    return Check(*test, pd.DataFrame(columns), int(kept.sum()))


def recalibrated(state: State, labelled: Rows) -> State:
    low, high = models.interval_curves(state, labelled.encoded).score_range(_response(labelled))
    drawn = checking.drawn_scores(low, high, state.settings.rng("recalibrate"))
    results = {key: x for key, x in state.results.items() if not key.startswith("population")}
    return replace(
        state,
        recalibration=Recalibration.learn(low, high, drawn),
        rows=state.rows and replace(state.rows, labelled=labelled),
        results=results,
        row_results=dict(state.row_results),
        scratch=dict(state.scratch),
    )


def _response(rows: Rows) -> Floats:
    assert rows.y is not None
    return rows.y


def _group(state: State, rows: Rows) -> population.Group:
    chosen = thinned(len(rows), models.MOST_HELD_OUT if rows.y is None else len(rows))
    curves = models.interval_curves(state, rows.encoded[chosen], one_member=True)
    weights = np.ones(len(rows)) if rows.design_weights is None else rows.design_weights
    return population.Group(curves, weights[chosen], evidence.clusters_among(rows.clusters, chosen))
