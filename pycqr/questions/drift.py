"""Test, on labelled target rows, for a change in the response given the covariates."""

from dataclasses import dataclass

import pandas as pd

from pycqr.common.fields import NUMBER, array, record
from pycqr.design.frames import listing
from pycqr.errors import InputError
from pycqr.fit import overlap
from pycqr.fit.held_out import held_out_rows
from pycqr.fit.keeping import kept
from pycqr.fit.site_fit import sited
from pycqr.fit.state import Fit
from pycqr.inference.checking import Shares, checked_taus, compare_shares, drawn_scores
from pycqr.inputs.selection import Labelled

FEWEST_TO_CHECK = 10  # labelled rows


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
    weights
        In words, how the labelled rows and the source's were weighted.
    """

    statistic: float
    df: int
    p_value: float
    table: pd.DataFrame
    nobs: int
    left_out: dict[str, int]
    weights: str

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
        heading = f"Check on {self.nobs:,} labelled rows: {test}"
        return "\n".join([heading, f"Weights: {self.weights}.", table, *others, verdict])


_SHARES = record(
    Shares,
    taus=array("f", "taus"),
    shares=array("f", "taus"),
    size=NUMBER,
    clustering=array("f", "taus", "taus"),
    df=NUMBER,
)


@kept("shares", _SHARES)
def source_shares(fit: Fit) -> Shares:
    rows = held_out_rows(fit)
    ranges = rows.response.score_range(sited(fit).held_out())
    drawn = drawn_scores(*ranges, fit.settings.rng("source scores"))
    return Shares.count(checked_taus(fit.taus), drawn, rows.sampling)


def check(fit: Fit, sample: Labelled) -> Check:
    """Compare the share of responses below each quantile with the held-out source's.

    Under covariate shift alone the two agree, whatever the model's errors. The test is Wald's, on
    the differences at a few taus.
    """
    labelled, dropped = sample.rows, sample.counts.dropped
    source, ranges = (
        source_shares(fit),
        labelled.response.score_range(sited(fit).member_curves(labelled)),
    )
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
    target = Shares.count(source.taus, drawn[kept], rows.sampling)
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
        _describe_weights(fit, sample),
    )


def _describe_weights(fit: Fit, sample: Labelled) -> str:
    column = f" ({sample.weight_column})" if sample.weight_column else ""
    labelled = f"design weights{column}" if sample.counts.has_design_weights else "equal weights"
    factors = ["design weights"] * fit.counts["source"].has_design_weights
    if fit.settings.weighting == "known":
        factors.append("the known ratio")
    elif fit.has_target:
        factors.append("the raked ratio" if fit.raked else "the estimated ratio")
    source = " times ".join(factors) or "equal weights"
    return f"{labelled} for the labelled rows; {source} for the source"
