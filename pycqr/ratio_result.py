"""What stage 1 gives the user: the ratio, and a report on the shift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.design.frames import as_frame
from pycqr.design.population import Population
from pycqr.errors import RowsNotKeptError
from pycqr.fit import overlap
from pycqr.fit.state import Fit
from pycqr.inputs import arguments
from pycqr.inputs.call import call_weights
from pycqr.questions import answers
from pycqr.report.tables.overview import too_few_to_tell
from pycqr.shift.ratios import KnownRatio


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


class Weighted:
    """The part of a result that is about stage 1."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._fit.design.formula.text

    @property
    def nobs(self) -> int:
        """The number of source rows used."""
        return self._fit.counts["source"].used

    @property
    def weights(self) -> pd.Series:
        """The weight that carries each source row to the target, with mean 1.

        It is the design weight times the ratio, capped as `truncate` says, however far training
        used it.
        """
        fit = self._fit
        if fit.stored.weights is not None:
            return fit.stored.weights.copy()
        return self._per_source_row(fit.ratio.training_weights(fit.source, 1.0))

    @property
    def shift(self) -> Shift:
        """Diagnostics of the shift. Without a target they describe only the weights."""
        fit, found = self._fit, answers.diagnostics(self._fit)
        arms = answers.arm_diagnostics(fit)
        return Shift(
            found.ess,
            found.auc,
            found.truncated,
            found.balance.copy(),
            dict(sorted(found.causes.items(), key=lambda cause: -cause[1])),
            self.nobs,
            found.unsupported,
            fit.counts["target"].size if "target" in fit.counts else 0,
            self._unsupported(),
            *((arms.overlap.copy(), arms.balance.copy()) if arms else ()),
        )

    def density_ratio(self, newdata: Any) -> pd.Series:
        """The untempered ratio of target to source density, capped as `truncate` says.

        It is the `weights` function or column where that applies to `newdata`, and otherwise
        the estimate. Its mean over the source is 1.
        """
        ratio, frame = self._fit.ratio, as_frame(newdata, "newdata")
        column = self._fit.columns.get("weights")
        if isinstance(ratio, KnownRatio) and (ratio.function or column in frame.columns):
            known = call_weights(ratio.function, frame) if ratio.function else column
            given = arguments.per_row(known, "weights", frame, "newdata")
            raw = arguments.numbers(given, "weights")
            arguments.weights(given.dropna(), "weights")  # only a missing weight may give NaN
            values = ratio.normaliser.capped(raw / ratio.unit)
        else:
            values = ratio.at(self._encode(frame)[1])
        return pd.Series(values, frame.index, name="density_ratio")

    @property
    def _source_index(self) -> pd.Index:
        labels = self._fit.samples.source.labels
        assert labels is not None
        return labels.copy()

    def _per_source_row(self, weights: Floats) -> pd.Series:
        return pd.Series(weights, self._source_index, name="weight", copy=True)

    def _encode(self, newdata: Any) -> tuple[pd.Index, Population]:
        if newdata is None:
            return self._source_index, self._fit.source
        frame, design = as_frame(newdata, "newdata"), self._fit.design
        rows = Population.of(design, design.encode(frame, "newdata"))
        overlap.warn_of_unseen(rows)
        return frame.index, rows

    def _unsupported(self) -> pd.Series | None:
        fit = self._fit
        if "target" not in fit.counts:
            return pd.Series([], dtype=bool, name="unsupported")
        if fit.stored.unsupported is not None:
            return fit.stored.unsupported.copy()
        if not (target := fit.kept_samples and fit.kept_samples.target):
            return None
        flags = np.zeros(fit.counts["target"].given, dtype=bool)
        used = slice(None) if target.positions is None else target.positions
        flags[used] = overlap.unsupported(fit, target.population).rows
        return pd.Series(flags, target.labels, name="unsupported")


class DensityRatio(Weighted):
    """The result of `pycqr.density_ratio`. Call it on a frame for the ratio at its rows.

    Its `weights` are cross-fitted: no row's weight comes from a network that trained on it.
    """

    def predict(self, newdata: Any) -> pd.Series:
        """The ratio at each row of `newdata`."""
        return self.density_ratio(newdata)

    __call__ = predict

    def __repr__(self) -> str:
        return f"Density ratio for {self.formula}\n{self.shift!r}"
