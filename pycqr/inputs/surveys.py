"""A frame with the design of the survey that it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pycqr.common.arrays import Floats
from pycqr.design.frames import as_frame, snapshot
from pycqr.errors import InputError
from pycqr.inference.survey_variance import SurveyRows, SurveyVariance
from pycqr.inputs import arguments
from pycqr.inputs.survey_parts import (
    Draw,
    calibrated,
    calibration_columns,
    projection,
    read_replicates,
    read_stages,
)


@dataclass(frozen=True, eq=False, repr=False)
class Survey:
    """What `survey` returns. Pass it as `data` or `target`, or as labelled rows.

    Attributes
    ----------
    frame, weights
        The rows and their weights.
    """

    frame: pd.DataFrame
    weights: Floats | None  # `None` if a front gives them as a column
    survey_rows: SurveyRows
    design_columns: tuple[str, ...] = ()  # which a dot in a formula leaves out

    def subset(self, rows: Any) -> "Survey":
        """A domain. Its errors allow for its size being random, as a filtered frame's would not.

        `rows` is true or false for each row, or a condition for `DataFrame.eval`.
        """
        chosen = self.frame.eval(rows, level=1) if isinstance(rows, str) else rows
        chosen = arguments.per_row(chosen, "rows", self.frame, "frame")
        if pd.api.types.infer_dtype(chosen) != "boolean":
            raise InputError("`rows` must be true or false for each row of the survey.")
        kept = chosen.to_numpy(dtype=bool, na_value=False)
        weights = None if self.weights is None else self.weights[kept]
        return replace(
            self, frame=self.frame[kept], weights=weights, survey_rows=self.survey_rows[kept]
        )

    def calibrate(self, totals: Mapping[str, Any]) -> "Survey":
        """With weights that give known population totals, and errors that take credit for that.

        `totals` has a number's total, or a factor's count at each level. One factor
        post-stratifies. The weights are linear ones, as by default in R's `survey::calibrate`.
        """
        variance, before = self.survey_rows.variance, self.weights
        if before is None or len(before) != variance.rows:
            raise InputError("Calibrate the whole survey, and take its subset after that.")
        columns, aims = calibration_columns(self.frame, totals)
        after = calibrated(before, columns, aims)
        if (after < 0).any():
            raise InputError(
                f"These `totals` need negative weights in {(after < 0).sum():,} rows. Merge "
                "small levels, or leave a total out."
            )
        if replicates := variance.replicates:
            moved = np.column_stack(
                [calibrated(before * x, columns, aims) for x in replicates.factors.T]
            )
            factors = np.divide(
                moved, after[:, None], out=np.ones(moved.shape), where=after[:, None] > 0
            )
            variance = replace(variance, replicates=replace(replicates, factors=factors))
        else:
            projections = *variance.projections, projection(before, after, columns)
            variance = replace(variance, projections=projections)
        return replace(
            self, weights=after, survey_rows=replace(self.survey_rows, variance=variance)
        )

    def __repr__(self) -> str:
        rows = self.survey_rows
        return f"Survey({len(self.frame):,} rows: {rows.variance.description}; {rows.df:,} df)"


def survey(
    frame: Any,
    weights: Any = None,
    strata: Any = None,
    cluster: Any = None,
    fpc: Any = None,
    replicates: Any = None,
    *,
    scale: Any = None,
    lonely: Literal["fail", "adjust", "certainty", "average"] = "fail",
) -> Survey:
    """A survey design, whose variance and degrees of freedom every answer then uses.

    Each of the first four is a column's name or has a value for each row. For several stages,
    `strata`, `cluster` and `fpc` are lists of names, the outermost first.

    Parameters
    ----------
    weights
        The design weights. By default they follow from `fpc`, or are equal.
    strata, cluster
        A cluster's label may be used again in another stratum.
    fpc
        The units in each row's stratum in the population, or the fraction of them that was drawn.
    replicates
        Replicate weights, in place of strata and clusters: a list of columns, a regular expression
        for their names, or a matrix.
    scale
        The factor on each replicate's squared deviation, such as 4 / 80. By default it is read from
        how far the weights vary, which gives the usual factor for the usual methods.
    lonely
        For a stratum of one cluster: `"adjust"` measures it from the overall mean,
        `"certainty"` gives it no variance, and `"average"` gives it that of the other strata.

    Examples
    --------
    >>> men = pycqr.datasets.load("wages").source
    >>> design = pycqr.survey(men, strata="region").subset("education >= 16")
    >>> means = pycqr.cqr("wage ~ 1", design).population_statistics()
    """
    frame = snapshot(as_frame(frame, "frame"))
    lonely = arguments.choice(lonely, "lonely", ("fail", "adjust", "certainty", "average"))
    given = {"weights": weights, "strata": strata, "cluster": cluster, "fpc": fpc}
    columns = {name: _columns(frame, name, x) for name, x in given.items()}
    if not len(frame):
        raise InputError("`frame` has no rows.")
    if len(columns["weights"]) > 1:
        raise InputError("`weights` must be one column. Give replicate weights as `replicates`.")
    named = [x for each in given.values() for x in _names(each)]
    chosen = arguments.weights(columns["weights"][0], "weights") if columns["weights"] else None
    stages, chances = read_stages(
        _draws(columns, len(frame)), lonely if replicates is None else "adjust"
    )
    if chosen is None:
        chosen = 1 / chances if chances.all() else np.ones(len(frame))
    variance = SurveyVariance(len(frame), stages)
    if replicates is not None:
        if isinstance(replicates, str):
            matching = frame.filter(regex=replicates).columns
            replicates = [x for x in matching if x not in named]
        named += _names(replicates)
        parts = read_replicates(chosen, _matrix(frame, replicates), scale)
        if (
            fpc is not None and scale is None
        ):  # as much as the rows that it leaves out are of theirs
            first, moves = stages[0], np.square(parts.factors - 1)
            kept = (first.scales * np.maximum(first.sizes - 1, 1) / first.sizes)[
                first.strata[first.units]
            ]
            parts = replace(
                parts, scales=parts.scales * (kept @ moves) / (moves.sum(axis=0) + 1e-300)
            )
        variance = SurveyVariance(len(frame), replicates=parts)
    return Survey(frame, chosen, SurveyRows(variance, np.arange(len(frame))), tuple(named))


def _names(given: Any) -> list[str]:
    """The columns that an argument names."""
    if isinstance(given, str):
        return [given]
    return (
        list(given)
        if isinstance(given, list | tuple | pd.Index) and all(isinstance(x, str) for x in given)
        else []
    )


def _columns(frame: pd.DataFrame, name: str, given: Any) -> list[pd.Series]:
    names = _names(given)
    each = names if names and len(names) < len(frame) else [] if given is None else [given]
    return [arguments.per_row(x, name, frame, "frame") for x in each]


def _draws(columns: dict[str, list[pd.Series]], rows: int) -> list[Draw]:
    """A stage that has no clusters draws rows."""
    count = max(1, *(len(columns[name]) for name in ("strata", "cluster", "fpc")))
    units, strata, sizes = (
        [*columns[name], *[None] * (count - len(columns[name]))]
        for name in ("cluster", "strata", "fpc")
    )
    return [
        Draw(
            pd.Series(range(rows)) if unit is None else unit,
            stratum,
            None if size is None else arguments.numbers(size, "fpc"),
        )
        for unit, stratum, size in zip(units, strata, sizes, strict=True)
    ]


def _matrix(frame: pd.DataFrame, replicates: Any) -> Floats:
    if _names(replicates) or not len(replicates):
        each = [arguments.per_row(x, "replicates", frame, "frame") for x in replicates]
    else:
        each = [
            arguments.per_row(
                x if isinstance(replicates, pd.DataFrame) else x.to_numpy(),
                "replicates",
                frame,
                "frame",
            )
            for _, x in pd.DataFrame(replicates).items()
        ]
    return np.reshape([arguments.numbers(x, "replicates") for x in each], (-1, len(frame))).T
