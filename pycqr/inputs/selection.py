"""Choose the usable rows of each frame, keep everything aligned with them, and count the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Floats, Ints, effective_size, mean_one
from pycqr.common.messages import phrase
from pycqr.design.formulas import Formula
from pycqr.design.frames import as_frame, listing
from pycqr.design.population import Population
from pycqr.design.schema import factorize, is_missing
from pycqr.design.specification import Design, Encoded, read_response, response_table
from pycqr.errors import DataWarning, InputError, warn
from pycqr.inference.sampling import SamplingDesign
from pycqr.inference.survey_variance import SurveyRows
from pycqr.inputs import arguments
from pycqr.inputs.samples import RowCounts, Sample
from pycqr.inputs.surveys import Survey
from pycqr.models.follow_up import followed_up
from pycqr.response.observed import Response

MOST_ROWS = 2**31 - 1
_NO_OFFSET = "a missing offset"


@dataclass
class Selection:
    """A frame on its way to being a `Sample`. Per-row values are dropped together with its rows."""

    frame: pd.DataFrame
    role: str
    values: dict[str, pd.Series] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    positions: Any = None
    survey: SurveyRows | None = None  # of all the rows that were given

    def __post_init__(self) -> None:
        self.given = len(self.frame)
        if not 0 < self.given <= MOST_ROWS:
            raise InputError(f"`{self.role}` has {self.given:,} rows; it needs 1 to {MOST_ROWS:,}.")

    def keep_columns(self, formula: Formula, with_response: bool, also: Any = None) -> None:
        """Only the formula's and the column `also`, so that dropping rows copies no others."""
        names = {name for used in formula.uses.values() for name in used}
        if with_response:
            names.update(formula.response_variables)
        if names <= set(self.frame.columns):  # else the error lists the columns that there are
            self.frame = self.frame.loc[:, self.frame.columns.isin([*names, also])]

    def attach(self, **given: Any) -> None:
        for name, values in given.items():
            if values is not None:
                self.values[name] = arguments.per_row(values, name, self.frame, self.role)

    def follow(self, data: Any, weights: str) -> None:
        """If `data` is a survey, take its design, with its weights as the argument `weights`."""
        if not isinstance(data, Survey):
            return
        if self.role != "data":  # these came by name from the fit, and a design says more
            self.values.pop("cluster", None)
        takes_clusters = "cluster" in self.values and data.survey_rows.variance.is_simple
        of_design = {"target_counts", *[weights] * (data.weights is not None)}
        of_design |= set() if takes_clusters else {"cluster"}
        if twice := sorted(self.values.keys() & of_design):
            raise InputError(
                f"The survey design of `{self.role}` already gives `{twice[0]}`. Leave that out."
            )
        self.attach(**{weights: data.weights})
        if not takes_clusters:
            self.survey = data.survey_rows
            self.attach(cluster=self.survey.clusters)

    def drop(self, rows: Flags, reason: str) -> None:
        if not rows.any():
            return
        self.dropped[reason] = self.dropped.get(reason, 0) + int(rows.sum())
        if rows.all():
            raise InputError(f"No row of `{self.role}` can be used: {self.describe()}.")
        kept = np.flatnonzero(~rows)
        self.positions = kept if self.positions is None else self.positions[kept]
        self.frame = self.frame.iloc[kept]
        self.values = {name: values.iloc[kept] for name, values in self.values.items()}

    def describe(self) -> str:
        return ", ".join(f"{count:,} with {reason}" for reason, count in self.dropped.items())

    def weights(self, name: str) -> Floats | None:
        return arguments.weights(self.values[name], name) if name in self.values else None

    def drop_unweighted(self) -> None:
        for name in [name for name in self.values if name != "cluster"]:
            is_zero = arguments.numbers(self.values[name], name) == 0
            if is_zero.all():
                raise InputError(f"`{name}` is zero in every row. Some weights must be positive.")
            self.drop(is_zero, "zero weight")

    def clusters(self) -> Ints | None:
        if "cluster" not in self.values:
            return None
        codes, labels = factorize("cluster", self.values["cluster"])
        if (unknown := np.array([*(label is None for label in labels), True])[codes]).any():
            raise InputError(
                f"`cluster` is missing in {unknown.sum():,} rows of `{self.role}`. "
                "Drop them, or give each a cluster of its own."
            )
        return pd.factorize(codes)[0]  # numbered as met, whatever the type of the labels

    def finish(
        self, design: Design, encoded: Encoded, response: Response | None
    ) -> tuple[Sample, RowCounts]:
        weights = self.weights(
            "target_weights" if "target_weights" in self.values else "survey_weights"
        )
        weights = mean_one(weights) if weights is not None and np.ptp(weights) > 0 else None
        survey = (
            self.survey and self.survey[slice(None) if self.positions is None else self.positions]
        )
        sampling = replace(
            SamplingDesign.simple(len(encoded)), clusters=self.clusters(), survey=survey
        )
        sampling = sampling if weights is None else sampling.weighted(weights)
        rows = Population(design, encoded, sampling, response)
        filled = int(encoded.missing(encoded.blocks).sum())
        counts = RowCounts(
            self.given, self.dropped, filled, rows.sampling.cluster_count, weights is not None
        )
        counts = counts if weights is None else replace(counts, worth=effective_size(weights))
        if survey:
            counts = replace(counts, survey=survey.variance.description, survey_df=survey.df)
        if response and design.formula.censoring:
            counts = replace(
                counts, censored=int(response.censoring.rows.sum()) if response.censoring else 0
            )
        return Sample(rows, self.frame.index, self.positions), counts


def select_source(formula: Formula, source: Selection, missing: str) -> tuple[Sample, RowCounts]:
    source.keep_columns(formula, with_response=True)
    source.drop_unweighted()
    if formula.response:
        source.drop(_lacks_response(formula, source, missing), "a missing response")
    design, encoded = Design.learn(formula, source.frame)
    if (absent := _lacks_offset(design, encoded, source.role, missing)).any():
        source.drop(absent, _NO_OFFSET)
        formula.forget()
        design, encoded = Design.learn(formula, source.frame)
    if missing != "keep" and (absent := encoded.missing(design.blocks)).any():
        _refuse_missing(encoded, source.role, missing)
        source.drop(absent, "missing covariates")
        # Levels and transforms must be learned from the rows that stay.
        formula.forget()
        design, encoded = Design.learn(formula, source.frame)
    response = Response(np.zeros(len(encoded)))
    if formula.response:
        design, response = read_response(design, source.frame, "data")
    return source.finish(design, encoded, response)


def select_rows(
    design: Design,
    rows: Selection,
    missing: str,
    with_response: bool = False,
    fill: Callable[[Encoded], Encoded] | None = None,
) -> tuple[Sample, RowCounts]:
    """The rows of a later frame that the fit can answer for, once `fill` has mended the others."""
    rows.keep_columns(design.formula, with_response, design.sites and design.sites.name)
    rows.drop_unweighted()
    if with_response:
        rows.drop(_lacks_response(design.formula, rows, "drop"), "a missing response")
    encoded = design.encode(rows.frame, rows.role)
    if (absent := _lacks_offset(design, encoded, rows.role, missing)).any():
        rows.drop(absent, _NO_OFFSET)
        encoded = encoded[~absent]
        if rows.role == "target":  # whose other gaps are filled in, so that all of it counts
            warn(
                f"{absent.sum():,} of the {len(absent):,} rows of `target` have no offset. They "
                "are left out, and population answers are for the others.",
                DataWarning,
            )
    is_unseen = encoded.with_unseen()
    _refuse_missing(encoded[~is_unseen], rows.role, missing)
    usable, has_gaps = design.answerable(encoded), encoded.missing(encoded.blocks) & ~is_unseen
    lacking = [x for x, block in design.blocks.items() if not block.has_missing]
    if not usable.any() and (not fill or any(encoded.missing([x]).all() for x in lacking)):
        raise InputError(
            f"Every row of `{rows.role}` misses one of {listing(_with_missing(encoded))}, which "
            "the fit has no missing values to learn from. Fill them in or drop the variable."
        )
    if fill and not usable.all():
        usable = design.answerable(encoded := fill(encoded))
    no_level = (is_unseen | design.withholds(encoded)) & ~usable
    rows.drop(no_level, "a level that the source lacks")
    rows.drop(~usable[~no_level], "missing covariates")
    response = read_response(design, rows.frame, rows.role)[1] if with_response else None
    sample, counts = rows.finish(design, encoded[usable], response)
    return sample, replace(counts, filled_in=int(has_gaps[usable].sum()))


class Labelled(NamedTuple):
    rows: Population
    counts: RowCounts
    weight_column: str | None
    frame: pd.DataFrame  # the rows that were used, with all their columns


def labelled_rows(
    design: Design, columns: dict[str, str], frame: Any, role: str, fewest: int, weights: Any = None
) -> Labelled:
    """Target rows with responses, under the fit's cluster and weight columns if they have them."""
    data, selection = frame, Selection(frame := as_frame(frame, role), role)
    present = {name: x for name, x in columns.items() if x in selection.frame.columns}
    if weights is None and not isinstance(data, Survey):
        weights = present.get("target_weights")
    selection.attach(cluster=present.get("cluster"), target_weights=weights)
    selection.follow(data, "target_weights")
    sample, counts = select_rows(design, selection, "drop", with_response=True)
    rows = followed_up(sample.population)
    if len(rows) < fewest:
        raise InputError(f"`{role}` has {len(rows):,} usable rows; at least {fewest} are needed.")
    used = frame.iloc[slice(None) if sample.positions is None else sample.positions].copy()
    return Labelled(rows, counts, weights if isinstance(weights, str) else None, used)


def _lacks_response(formula: Formula, rows: Selection, missing: str) -> Flags:
    absent = np.any(
        [is_missing(x) for x in response_table(formula, rows.frame, rows.role).values()], axis=0
    )
    if missing == "raise" and absent.any():
        raise InputError(
            f"{formula.response!r} is missing in {absent.sum():,} rows of `{rows.role}`, and "
            + phrase("missing raises")
            + ". Fill them in, or pass "
            + phrase("argument", "missing", "drop")
            + "."
        )
    return absent


def _lacks_offset(design: Design, encoded: Encoded, role: str, missing: str) -> Flags:
    """An offset is known or it is nothing, so it is never filled in."""
    absent = encoded.missing(design.formula.offsets)
    if absent.any():
        _refuse_missing(encoded, role, missing)
    return absent


def _with_missing(encoded: Encoded) -> list[str]:
    return [label for label in encoded.blocks if encoded.missing([label]).any()]


def _refuse_missing(encoded: Encoded, role: str, missing: str) -> None:
    if missing == "raise" and (labels := _with_missing(encoded)):
        raise InputError(
            f"{listing(labels)} of `{role}` is missing in {encoded.missing(labels).sum():,} rows, "
            "and "
            + phrase("missing raises")
            + ". Fill them in, or pass "
            + phrase("argument", "missing", "keep")
            + " or 'drop'."
        )
