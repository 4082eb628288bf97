"""Format 3: the answers that stand in for the rows. None has an entry for any row."""

from typing import Any

import numpy as np

from pycqr.common.fields import (
    FLAG,
    INTEGER,
    NUMBER,
    TEXT,
    Field,
    Sizes,
    added,
    array,
    items,
    maybe,
    pairs,
    record,
    require,
    table,
)
from pycqr.fit.keeping import (
    ArmDiagnostics,
    Comparison,
    Diagnostics,
    Precision,
    RatioLimit,
    Stored,
    StoredEstimates,
    Support,
)
from pycqr.inference.checking import Shares
from pycqr.inference.conformal import BINS, Calibration, Recalibration, ScoreDistribution
from pycqr.inference.estimates import Estimates, Ladder, Tabulated
from pycqr.inference.jackknife import Typical
from pycqr.shift.ranges import Cloud
from pycqr.storage.model_form import RATIO_MODEL
from pycqr.storage.regional_form import STRETCH


def _read_scores(node: Any, sizes: Sizes) -> ScoreDistribution:
    # Format 1's reader gives the scores themselves, so that its intervals stay as they were.
    values, mass = node.get("values", BINS), array("f").read(node["mass"], {}).astype(float)
    require(values.shape == mass.shape, "its arrays disagree on the scores")
    return ScoreDistribution(values, mass)


def _estimates(**parts: Any) -> Estimates:
    shape, notes = parts["values"].shape, np.array(parts["notes"], dtype=str)
    require(shape == (len(parts["terms"]), len(parts["taus"])), "its estimates lack labels")
    require(shape == parts["covariance"].variances.T.shape, "its estimates lack variances")
    return Estimates(**{**parts, "notes": notes.reshape(shape)})


_COLUMN, _TEXTS = array("f", "entries"), items(TEXT).then(list, list)
_SCORES = Field(lambda x: {"mass": x.binned().mass.astype(np.float32)}, _read_scores)
RECALIBRATION = record(
    Recalibration,
    lows=_SCORES,
    highs=_SCORES,
    nominal=array("f", "knots"),
    attained=array("f", "knots"),
)
_COVARIANCE = record(
    Tabulated,
    variances=array("f", "taus", "terms"),
    across=maybe(array("f", "taus", "taus", "terms")),
    within=maybe(array("f", "taus", "terms", "terms")),
    whole=maybe(array("f", "taus", "taus", "terms", "terms")),
)
_LADDER = record(
    Ladder,
    low=array("f", "terms", "taus", "confidences"),
    high=array("f", "terms", "taus", "confidences"),
    p_values=array("f", "terms", "taus"),
)
_ESTIMATES = record(
    _estimates,
    terms=items(TEXT),
    taus=items(NUMBER),
    values=array("f", "terms", "taus"),
    covariance=_COVARIANCE,
    df=NUMBER,
    notes=items(items(TEXT)),
    first_slope=INTEGER,
    joint=maybe(items(NUMBER)),
    ladder=added(maybe(_LADDER)),
)
_BALANCE = table(
    variable=_TEXTS,
    **dict.fromkeys(("source", "weighted", "target", "smd_before", "smd_after"), _COLUMN),
).then(lambda x: x.reset_index(), lambda x: x.set_index("variable"))
SHARES = record(
    Shares,
    ["heaviest"],  # one row's weight
    taus=array("f", "taus"),
    shares=array("f", "taus"),
    size=NUMBER,
    clustering=array("f", "taus", "taus"),
    df=NUMBER,
)


def _numbers(names: str) -> dict[str, Field]:
    return dict.fromkeys(names.split(), _COLUMN)


_EDGES = array("f").then(np.asarray, lambda edges: edges.reshape(-1, 2).ravel())
_CLOUD = record(
    lambda centres, **parts: Cloud(centres=centres.reshape(-1, len(parts["names"])), **parts),
    names=items(TEXT),
    middle=array("f", "variables"),
    scale=array("f", "variables"),
    whitening=array("f", "variables", "variables"),
    centres=array("f").then(np.ravel, np.asarray),
    radius=NUMBER,
)
_SUPPORT = record(
    Support,
    ranges=pairs(_EDGES),
    cloud=maybe(_CLOUD),
    ratio_limit=added(
        maybe(record(RatioLimit, model=RATIO_MODEL, log_limit=NUMBER, causes=items(TEXT)))
    ),
    absent_levels=added(pairs(items(INTEGER))),
)
_SCORED = _numbers("tau loss std_error coverage difference difference_std_error")
STORED = record(
    Stored,
    support=maybe(_SUPPORT),
    arm_supports=added(pairs(_SUPPORT)),
    calibration=maybe(
        record(Calibration, both=_SCORES, lower=_SCORES, upper=_SCORES, typical=NUMBER)
    ),
    stretch=added(maybe(STRETCH)),
    precision=maybe(
        record(
            Precision,
            typical=maybe(
                record(
                    Typical,
                    variance=NUMBER,
                    spread=NUMBER,
                    allows_for_bias=added(FLAG),
                    shared_bias=added(NUMBER),
                    shrinkage=added(NUMBER),
                )
            ),
            thin_levels=pairs(items(INTEGER)),
            is_whole=added(FLAG),
        )
    ),
    shares=maybe(SHARES),
    diagnostics=maybe(
        record(
            Diagnostics,
            ess=NUMBER,
            auc=NUMBER,
            truncated=NUMBER,
            balance=_BALANCE,
            unsupported=INTEGER,
            causes=pairs(INTEGER),
        )
    ),
    performance=maybe(
        table(**_numbers("tau loss std_error pseudo_r2 coverage coverage_std_error"))
    ),
    estimates=items(record(StoredEstimates, estimand=TEXT, errors=TEXT, estimates=_ESTIMATES)),
    population=maybe(
        table(
            arm=_TEXTS,
            **_numbers("tau estimate std_error conf_low conf_high band_low band_high confidence"),
        )
    ),
    arms=maybe(
        record(
            ArmDiagnostics,
            overlap=table(
                arm=_TEXTS, nobs=array("i"), **_numbers("ess auc smd_before smd_after unsupported")
            ),
            balance=table(
                arm=_TEXTS,
                variable=_TEXTS,
                **_numbers("source weighted target smd_before smd_after"),
            ),
        )
    ),
    comparisons=pairs(record(Comparison, table=table(model=_TEXTS, **_SCORED), verdict=TEXT)),
)
