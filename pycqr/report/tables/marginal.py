"""What summaries and plots show of population quantiles and quantile effects."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Taus
from pycqr.design.frames import listing
from pycqr.design.margins import Margin
from pycqr.errors import InputError, RowsNotKeptError
from pycqr.fit.groups import ASSUMED
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.inputs.statistic_choice import Asked
from pycqr.questions.distribution_curves import distribution_curves
from pycqr.questions.population_quantiles import POPULATION_QUANTILES, farthest_tau, quantiles_table
from pycqr.questions.population_statistics import statistics_table
from pycqr.questions.quantile_effects import quantile_effects_table
from pycqr.questions.shift_diagnostics import arm_diagnostics
from pycqr.report import numbers
from pycqr.report.tables.records import CurvesData, DistributionData

BAND = ["band_low", "band_high"]
_MOST_PANELS = 60


def summary_tables(fit: Fit, confidence: float, by: Any) -> dict[str, pd.DataFrame]:
    """By title. They are shown where the call asked about a population, if the fit has them."""
    tables: dict[str, pd.DataFrame] = {}
    if by is not None:
        tables["Population quantiles"] = quantiles_table(fit, fit.taus, confidence, by, True)
    elif fit.has_target or fit.design.treatment:
        band = bool(fit.raked or fit.design.treatment)
        with suppress(RowsNotKeptError):
            tables["Population quantiles"] = quantiles_table(fit, fit.taus, confidence, None, band)
    if tables:
        with suppress(RowsNotKeptError):
            means = statistics_table(fit, Asked.read(), confidence, by).query("statistic == 'mean'")
            tables["Population mean"] = means.drop(columns=["statistic", "at"]).reset_index(
                drop=True
            )
    if fit.design.treatment:
        tables["Quantile effects"] = quantile_effects_table(fit, fit.taus, confidence, by)
    return tables


def facts(fit: Fit) -> Iterator[tuple[str, str]]:
    if raked := fit.raked:
        size = "taken as exact" if np.isinf(raked.size) else f"from a sample of {raked.size:,.0f}"
        yield "Target", f"margins, {size}: " + ", ".join(map(_described, raked.margins))
    if (censored := fit.counts["source"].censored) is not None:
        yield "Censoring", _censoring(fit, censored)
    if (arms := arm_diagnostics(fit)) is not None:
        yield "Treatment", f"{fit.design.treatment}, against {arms.overlap['arm'].iloc[0]}"
        for k, x in enumerate(arms.overlap.itertuples(), 1):
            text = f"{x.arm}: {x.nobs:,} rows, worth {x.ess:,.0f}; largest standardised difference "
            text += f"{x.smd_before:.2f}, weighted {x.smd_after:.2f}"
            yield f"Arm {k}", text + f"; {numbers.share(x.unsupported)} unsupported"


def notes(fit: Fit, tables: dict[str, pd.DataFrame]) -> Iterator[str]:
    if raked := fit.raked:
        known = {fit.design.treatment, *(x.variable for x in raked.margins)}
        others = [name for name in fit.design.variables if name not in known]
        rest = f"{', '.join(others)} and " if others else ""
        yield (
            f"Only these margins were matched. In all else, such as {rest}how the variables go "
            "together, the target is taken to be like the source, and the limits do not allow for "
            "a difference."
        )
    if fit.counts["source"].censored:
        yield (
            "Censoring is taken to be unrelated to the response, given the covariates. What lies "
            "past the follow-up is not reached. Losses weight each row by its chance of follow-up, "
            "and stop where that is small. For a restricted mean, give the statistics a `horizon`."
        )
    if fit.design.treatment:
        yield (
            "A quantile effect is the population's quantile under an arm minus that under the "
            "first. It is causal if the covariates precede the treatment and hold all that "
            "affects both it and the response."
        )
    for table in tables.values():
        if "note" in table and len(names := table.iloc[:, 0][table["note"] == ASSUMED].unique()):
            yield (
                f"Groups {ASSUMED}: {listing(names, 8)}. It has no rows known to be theirs, or too "
                "few, so their responses are taken to follow from their covariates as everyone's "
                "do. The limits do not allow for a difference."
            )
            break
    if any("band_low" in table for table in tables.values()):
        yield "A band holds all the levels of its curve at once."


def quantiles_data(fit: Fit, *, by: Any = None, tau: Any = None, level: float = 0.95) -> CurvesData:
    confidence = arguments.probability(level, "level")
    table = quantiles_table(fit, _plotted(fit, tau), confidence, by, True)
    return curves_data(table, confidence, f"Quantile of {fit.design.formula.response}", "", False)


def effects_data(fit: Fit, *, by: Any = None, tau: Any = None, level: float = 0.95) -> CurvesData:
    confidence = arguments.probability(level, "level")
    table = quantile_effects_table(fit, _plotted(fit, tau), confidence, by)
    caption = "The population's quantiles under each arm, minus those under the first."
    return curves_data(table, confidence, f"Effect on {fit.design.formula.response}", caption, True)


def distribution_data(fit: Fit, *, level: float = 0.95) -> DistributionData:
    confidence = arguments.probability(level, "level")
    caption = f"The {confidence:.0%} band holds the whole curve at once."
    curves = distribution_curves(fit, confidence)
    return DistributionData(curves, fit.design.formula.response, "Share at or below", caption)


def survival_data(fit: Fit, *, level: float = 0.95) -> DistributionData:
    data = distribution_data(fit, level=level)
    above = 1 - data.curves[["estimate", "band_high", "band_low"]].set_axis(
        ["estimate", *BAND], axis=1
    )
    curves, caption = data.curves.assign(**above), data.caption
    if fit.counts["source"].censored:
        is_plain = (curves["sample"] == "source") & curves["band_low"].isna()
        curves["sample"] = curves["sample"].mask(is_plain, "source, Kaplan-Meier")
        caption += " Curves stop where follow-up does."
    return replace(data, curves=curves, y_label="Survival", caption=caption)


def curves_data(
    table: pd.DataFrame, confidence: float, y_label: str, caption: str, is_difference: bool
) -> CurvesData:
    """A panel for each combination of the columns before `tau`."""
    labels = table.iloc[:, : table.columns.get_loc("tau")]
    names = ["" if x in ("term", "part", "group", "variable") else f"{x} = " for x in labels]
    panels = [", ".join(map("{}{}".format, names, row)) for row in labels.to_numpy(object)]
    if len(set(panels)) > _MOST_PANELS:
        raise InputError(f"That makes {len(set(panels)):,} panels; the limit is {_MOST_PANELS}.")
    curves = table.reindex(columns=["tau", "estimate", "conf_low", "conf_high", *BAND])
    known = curves.to_numpy()[:, 1:][np.isfinite(curves.to_numpy()[:, 1:])]
    known = np.r_[known, 0] if is_difference else known
    if not len(known):
        raise InputError("None of these levels is reached. Give lower ones as `tau`.")
    limits = float(known.min()), float(known.max())
    if np.isinf(curves.to_numpy()).any():
        caption = f"{caption} Limits that run off the panel are open.".strip()
    return CurvesData(
        curves.assign(panel=panels), limits, is_difference, confidence, y_label, caption
    )


def _plotted(fit: Fit, tau: Any) -> Taus:
    """The fitted levels if they make a curve, or if a saved fit has no others."""
    if tau is not None:
        return arguments.taus(tau)
    return (
        fit.taus
        if len(fit.taus) > 4 or POPULATION_QUANTILES.stored(fit) is not None
        else arguments.taus(np.r_[1:10] / 10)
    )


def _censoring(fit: Fit, censored: int) -> str:
    rows, kind = fit.counts["source"].used, fit.design.formula.censoring
    text = f"{rows - censored:,} events; {censored / rows:.0%} {kind}-censored"
    if not censored or (tau := farthest_tau(fit)) is None:
        return text
    ends = "up to" if kind == "right" else "down to"
    return f"{text}; the population's quantiles are supported {ends} tau = {tau:.2f}"


def _described(margin: Margin) -> str:
    kind = "shares" if margin.shares else "mean and sd" if margin.sd else "mean"
    return f"{margin.variable} ({kind})"
