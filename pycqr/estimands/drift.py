"""What labelled target rows can show, and mend: a change in the response given the covariates."""

from dataclasses import dataclass, replace

import pandas as pd

from pycqr.common.memo import memoised
from pycqr.design.frames import listing
from pycqr.design.population import Population
from pycqr.errors import InputError
from pycqr.estimands import overlap
from pycqr.estimands.fit import Fit
from pycqr.estimands.held_out import held_out_rows
from pycqr.inference.checking import Shares, checked_taus, compare_shares, drawn_scores
from pycqr.inference.conformal import Recalibration
from pycqr.inputs.samples import Sample

FEWEST_TO_CHECK = 10
FEWEST_TO_RECALIBRATE = 20


@dataclass(frozen=True)
class Check:
    """A test that the response depends on the covariates in the target as in the source.

    Attributes
    ----------
    statistic, df, p_value
        An F test of all the levels together; the p-value also allows for the worst single one.
        A small p-value says that more than the covariates has shifted.
    table
        At 0.1, 0.5, 0.9 and the fitted levels, the share of responses below their quantile:
        `expected` from held-out source rows, `observed` in the labelled rows, and the
        `std_error` of the difference.
    nobs
        The labelled rows used.
    left_out
        The numbers of the others, by reason. Beyond the source a miss says nothing of a change.
    """

    statistic: float
    df: int
    p_value: float
    table: pd.DataFrame
    nobs: int
    left_out: dict[str, int]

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
        others = [f"Left out: {count:,} {why}." for why, count in self.left_out.items()]
        return "\n".join([f"Check on {self.nobs:,} labelled rows: {test}", table, *others, verdict])


@memoised
def source_shares(fit: Fit) -> Shares:
    if fit.stored.shares:
        return fit.stored.shares
    rows = held_out_rows(fit, fit.population)
    ranges = fit.model.held_out().score_range(rows.y)
    drawn = drawn_scores(*ranges, fit.settings.rng("source scores"))
    return Shares.count(checked_taus(fit.taus), drawn, rows.weights, rows.clusters)


def check(fit: Fit, labelled: Population, dropped: dict[str, int]) -> Check:
    source, ranges = source_shares(fit), fit.model.member_curves(labelled).score_range(labelled.y)
    drawn = drawn_scores(*ranges, fit.settings.rng("check"))
    # Beyond the source, a miss shows that the model extrapolates badly, not that anything changed.
    outside = overlap.beyond_source(fit, labelled)
    kept = ~outside.rows
    left_out = {f"with {reason}": count for reason, count in dropped.items()}
    left_out[f"outside the source in {listing(outside.causes)}"] = int(outside.rows.sum())
    if kept.sum() < FEWEST_TO_CHECK:
        raise InputError(
            f"Only {kept.sum()} labelled rows lie where the source has rows to compare them with; "
            f"at least {FEWEST_TO_CHECK} are needed."
        )
    rows = labelled[kept]
    target = Shares.count(source.taus, drawn[kept], rows.weights, rows.clusters)
    errors, test = compare_shares(source, target)
    columns = {
        "tau": source.taus,
        "expected": source.shares,
        "observed": target.shares,
        "std_error": errors,
    }
    return Check(
        *test,
        pd.DataFrame(columns),
        len(rows),
        {why: count for why, count in left_out.items() if count},
    )


def recalibrated(fit: Fit, labelled: Population) -> Fit:
    low, high = fit.model.interval_curves(labelled).score_range(labelled.y)
    drawn = drawn_scores(low, high, fit.settings.rng("recalibrate"))
    return replace(
        fit,
        recalibration=Recalibration.learn(low, high, drawn),
        kept_samples=fit.kept_samples and replace(fit.kept_samples, labelled=Sample(labelled)),
        stored=replace(fit.stored, population=None),
    )
