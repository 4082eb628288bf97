"""What stage 1 gives the user: the ratio, and a report on the shift."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycqr import arguments
from pycqr.analysis import models, shift, weighting
from pycqr.analysis.state import Census, State
from pycqr.assembly import call_weights
from pycqr.design.frames import as_frame
from pycqr.errors import InputError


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
    unsupported
        For each target row, whether the source has no rows like it.
    causes
        The variables at fault, each with its number of unsupported rows.
    nobs
        The source rows used.
    """

    ess: float
    auc: float
    truncated: float
    balance: pd.DataFrame
    unsupported: pd.Series
    causes: dict[str, int]
    nobs: int

    def __repr__(self) -> str:
        lines = [
            f"Effective sample size {self.ess:,.0f} of {self.nobs:,} ({self.ess / self.nobs:.0%}), "
            f"AUC {self.auc:.2f}, {self.truncated:.1%} of weights truncated"
        ]
        if len(self.unsupported):
            causes = f", outside in {', '.join(self.causes)}" if self.causes else ""
            count, share = self.unsupported.sum(), self.unsupported.mean()
            lines.append(f"Unsupported target rows: {count:,} ({share:.1%}){causes}")
        if len(self.balance):
            lines.append(self.balance.to_string(max_rows=30, float_format="{:.3f}".format))
        return "\n".join(lines)


class Weighted:
    """The part of a result that is about stage 1."""

    def __init__(self, state: State) -> None:
        self._state = state

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self._state.design.formula.text

    @property
    def nobs(self) -> int:
        """The number of source rows used."""
        return self._state.census["source"].used

    @property
    def weights(self) -> pd.Series:
        """The training weight of each source row used, with mean 1."""
        return pd.Series(models.training_weights(self._state), self._source_index, name="weight")

    @property
    def shift(self) -> Shift:
        """Diagnostics of the shift. Without a target they describe only the weights."""
        state = self._state
        found = shift.diagnostics(state)
        rows, causes = pd.Series([], dtype=bool, name="unsupported"), {}
        if state.has_target:
            census, beyond = state.census["target"], shift.unsupported(state)
            index = state.rows.target_index if state.rows else pd.RangeIndex(census.given)
            flags = np.zeros(census.given, dtype=bool)
            flags[_positions(census)] = beyond.rows
            rows = pd.Series(flags, index, name="unsupported")
            causes = dict(sorted(beyond.causes.items(), key=lambda cause: -cause[1]))
        return Shift(
            found.ess, found.auc, found.truncated, found.balance.copy(), rows, causes, self.nobs
        )

    def density_ratio(self, newdata: Any) -> pd.Series:
        """The untempered ratio of target to source density, capped as `truncate` says.

        It is the `weights` function or column where that applies to `newdata`, and otherwise
        the estimate. Its mean over the source is 1.
        """
        state, frame = self._state, as_frame(newdata, "newdata")
        known: Any = state.columns.get("weights")
        if state.weight_function:
            known = call_weights(state.weight_function, frame)
        elif known not in frame.columns:
            known = None
        if known is not None and (scaling := weighting.normaliser(state)):
            values = arguments.per_row(known, "weights", frame, "newdata")
            raw = arguments.numbers(values, "weights")
            arguments.weights(values.dropna(), "weights")  # only a missing weight may give NaN
            ratio = scaling.capped(raw / state.results["weight unit"])
        elif estimate := weighting.estimated_ratio(state):
            encoded = state.design.encode(frame, "newdata")
            ratio = estimate.normaliser.capped(estimate.raw(state, encoded))
            ratio[~state.design.answerable(encoded)] = np.nan
        elif state.settings.weighting != "known":
            ratio = np.ones(len(frame))
        else:
            raise InputError(
                "The weights are known only for the source rows. For the ratio at other rows, "
                "fit with `target`, or give `weights` as a function."
            )
        return pd.Series(ratio, frame.index, name="density_ratio")

    @property
    def _source_index(self) -> pd.Index:
        """Labels may identify people, so a fit saved without its data has positions instead."""
        state = self._state
        if state.rows:
            return state.rows.source_index.copy()
        return pd.RangeIndex(state.census["source"].given)[_positions(state.census["source"])]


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


def _positions(census: Census) -> Any:
    return slice(None) if census.positions is None else census.positions
