"""What stage 1 found, as users hold it."""

from dataclasses import dataclass

import pandas as pd

from pycqr.errors import RowsNotKeptError
from pycqr.fit.state import RatioFit
from pycqr.questions.row_weights import unsupported_rows
from pycqr.questions.shift_diagnostics import arm_diagnostics, diagnostics
from pycqr.report.tables.overview import too_few_to_tell


@dataclass(frozen=True, eq=False)
class Shift:
    """How the target differs from the source, and how far weighting repairs it.

    Attributes
    ----------
    ess
        The effective sample size under the untempered ratio, in rows.
    auc
        How well held-out rows can be told apart: 0.5 for no shift, 1 for no overlap.
    truncated
        The share of source rows whose ratio was capped.
    balance
        Each variable's mean in the `source`, the `weighted` source and the `target`, and the
        target's standardised mean difference from the first two, `smd_before` and `smd_after`.
        The weights are those of population answers: the ratio, calibrated to the target's moments.
    unsupported
        For each target row, whether the source has no rows like it. A fit that was saved without
        its rows has only `unsupported_count`.
    unsupported_count, target_nobs
        The number of those rows, and of the target rows used.
    causes
        The variables at fault, each with its number of unsupported rows.
    nobs
        The source rows used.
    arms
        With a `treatment`, each `arm` against the population: `nobs`, `ess`, `auc`, the largest
        `smd_before` and `smd_after`, and the share of the population that is `unsupported`.
    arm_balance
        With a `treatment`, the table `balance` for each `arm`.
    """

    ess: float
    auc: float
    truncated: float
    balance: pd.DataFrame
    causes: dict[str, int]
    nobs: int
    unsupported_count: int
    target_nobs: int
    _unsupported: pd.Series | None
    arms: pd.DataFrame | None = None
    arm_balance: pd.DataFrame | None = None

    @property
    def unsupported(self) -> pd.Series:
        if self._unsupported is None:
            raise RowsNotKeptError
        return self._unsupported

    def __repr__(self) -> str:
        lines = [
            f"Effective sample size {self.ess:,.0f} of {self.nobs:,} ({self.ess / self.nobs:.0%}), "
            f"AUC {self.auc:.2f}, {self.truncated:.1%} of weights truncated"
        ]
        lines[0] += too_few_to_tell(self.nobs, self.target_nobs) if self.target_nobs else ""
        if self.target_nobs:
            causes = f", outside in {', '.join(self.causes)}" if self.causes else ""
            count, share = self.unsupported_count, self.unsupported_count / self.target_nobs
            lines.append(f"Unsupported target rows: {count:,} ({share:.1%}){causes}")
        if len(self.balance):
            lines.append(self.balance.to_string(max_rows=30, float_format="{:.3f}".format))
        if self.arms is not None:
            lines.append(self.arms.to_string(index=False, float_format="{:.3f}".format))
        return "\n".join(lines)


def shift_of(fit: RatioFit) -> Shift:
    overall, arms = diagnostics(fit), arm_diagnostics(fit)
    return Shift(
        overall.ess,
        overall.auc,
        overall.truncated,
        overall.balance.copy(),
        dict(sorted(overall.causes.items(), key=lambda cause: -cause[1])),
        fit.counts["source"].used,
        overall.unsupported,
        fit.counts["target"].size if "target" in fit.counts else 0,
        unsupported_rows(fit),
        *((arms.overlap.copy(), arms.balance.copy()) if arms else ()),
    )
