"""The subgroups of a fit's population that `by` names."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycqr.common.arrays import Flags, Ints, lie_within, thinned
from pycqr.design.frames import column, listing, suggestion
from pycqr.design.margins import spelt
from pycqr.design.population import Population
from pycqr.design.schema import factorize, level_order
from pycqr.errors import InputError
from pycqr.fit.state import Fit
from pycqr.inference.partition import carried_over
from pycqr.inputs import arguments
from pycqr.inputs.samples import Sample

_MOST_GROUPS = 1_000
# Source rows that a group cut from numbers needs. With fewer, its neighbours say more than they do.
_FEWEST_CUT_OUT = 10
_MOST_PARTITIONED = 5_000  # rows, to find out whether groups are a function of the covariates
_RESERVED = (
    *("term", "tau", "arm", "estimate", "std_error", "conf_low", "conf_high"),
    *("band_low", "band_high", "p_value", "statistic", "at", "note"),
)
ASSUMED, NOT_IN_SOURCE = "assumed like the source", "not in the source"


@dataclass(frozen=True, eq=False)
class SharedColumn:
    """`by` from a front that keeps the frames itself: one column, as each of them has it."""

    population: pd.Series
    source: pd.Series


@dataclass(frozen=True, eq=False)
class Groups:
    """Codes are positions in `labels`, and -1 for a row that is not known to be in any."""

    name: str
    labels: list[Any]
    codes: Ints  # of the population's rows
    source_codes: Ints
    labelled_codes: Ints | None  # of the rows that recalibrated the fit
    fewest: int  # rows of its own, for a group to be corrected by them alone
    is_outside: bool  # they are no function of the covariates
    are_clusters: bool  # each lies in one cluster of the source
    of_source: Ints  # as `source_codes`, but with codes for the source's other groups too
    new_sites: Flags | None  # if the groups are the sites or periods, those that the source lacks

    @property
    def are_sites(self) -> bool:
        return self.new_sites is not None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, part: slice) -> "Groups":
        """Some of the groups. The population's other rows make one more."""
        labels = self.labels[part]
        if len(labels) == len(self):
            return self

        def renumbered(codes: Ints, other: int) -> Ints:
            return np.where((codes >= part.start) & (codes < part.stop), codes - part.start, other)

        labelled = self.labelled_codes
        return replace(
            self,
            labels=[*labels, None],
            codes=renumbered(self.codes, len(labels)),
            source_codes=renumbered(self.source_codes, -1),
            labelled_codes=None if labelled is None else renumbered(labelled, -1),
        )

    def of(self, population: Population) -> Population:
        return population.sampled(groups=self.codes)

    def correcting_codes(self, fit: Fit, in_arm: Flags | None = None) -> Ints:
        """Of the rows whose residuals correct a population's distribution, under an arm or not."""
        if self.are_sites:  # their own rows have spoken through their effects
            return np.full(len(self.source_codes), -1)[fit.training.held_rows]
        if in_arm is None and self.labelled_codes is not None and not fit.design.sites:
            return self.labelled_codes
        codes = self.source_codes if in_arm is None else np.where(in_arm, self.source_codes, -1)
        return codes[fit.training.held_rows]

    def lacking(self, codes: Ints) -> Flags:
        """The groups that have too few of these rows, so that all of them must stand in."""
        return np.bincount(codes + 1, minlength=len(self) + 1)[1:] < self.fewest

    def lead(self, table: pd.DataFrame, is_assumed: Flags) -> pd.DataFrame:
        """A table that has the same number of rows for each group, with their labels in front.

        `is_assumed` has an entry for each of its rows, or for each equal block of them.
        """
        table.insert(0, self.name, pd.Index(self.labels).repeat(len(table) // len(self)))
        notes = table.get("note", pd.Series("", table.index, dtype="str"))
        is_assumed = np.repeat(is_assumed, len(table) // max(np.size(is_assumed), 1))
        return table.assign(
            note=notes.mask(
                is_assumed & (notes == ""), NOT_IN_SOURCE if self.are_sites else ASSUMED
            )
        )


def read_groups(fit: Fit, by: Any) -> Groups:
    """`by` is a column's name, or a value for each row of the frame that gave the population."""
    by, in_source = (by.population, by.source) if isinstance(by, SharedColumn) else (by, None)
    role = "target" if fit.target else "source"
    sample, frame = getattr(fit.samples, role), fit.samples.frames.get(role)
    given, role = fit.counts[role].given, "target" if fit.target else "data"
    name = by if isinstance(by, str) else getattr(by, "name", None)
    name = name if isinstance(name, str) and name else "group"
    if name == fit.design.treatment:
        raise InputError(f"`by` cannot be the treatment {name!r}: every row is given each arm.")
    if isinstance(by, str) and frame is None:
        values = _covariate(fit, by)
    else:
        if frame is None:
            index = sample.labels  # of the usable source rows only, if some were dropped
            if len(index) != given:
                index = by.index if isinstance(by, pd.Series) and len(by) == given else range(given)
            frame = pd.DataFrame(index=index)
        values = _of_usable_rows(arguments.per_row(by, "by", frame, role), sample)
    codes, labels = factorize("by", values)
    if absent := np.array([*(x is None for x in labels), True])[codes].sum():
        raise InputError(
            f"`by` is missing in {absent:,} rows of `{role}`. Give them a group of their own."
        )
    used = np.unique(codes).tolist()
    if not isinstance(values.dtype, pd.CategoricalDtype):
        used.sort(key=lambda code: level_order(labels[code]))
    if len(used) > min(_MOST_GROUPS, max(len(codes) / 2, 1)):
        raise InputError(
            f"`by` has {len(used):,} values in {len(codes):,} rows. Cut a number into classes "
            f"first: the limit is {_MOST_GROUPS:,} groups, of two rows on average."
        )
    labels, codes = [labels[code] for code in used], pd.Index(used).get_indexer(codes)
    if not fit.target:
        columns = {"source": values}
    elif in_source is not None:
        columns = {"source": _of_usable_rows(in_source, fit.samples.source)}
    elif isinstance(by, str) or _is_column(frame, name, sample, labels, codes):
        columns = _columns_named(fit, name)
    else:
        columns = {}
    rule = _Rule(fit, name, labels, codes)
    by_rule, labelled = rule.codes_in(fit.source), fit.samples.population("labelled")
    source_codes = _first_known(columns.get("source"), labels, by_rule, len(fit.source))
    labelled_codes = None
    if labelled:
        known = columns.get("labelled"), labels, rule.codes_in(labelled)
        labelled_codes = _first_known(*known, len(labelled))
    is_cut_out = by_rule is not None and not (
        rule.is_covariate and fit.design.variables[name].levels
    )
    is_known, clusters = source_codes >= 0, fit.source.sampling.clusters
    new_sites = _new_sites(fit, name, codes)
    return Groups(
        f"{name}_group" if name in _RESERVED else name,
        labels,
        codes,
        source_codes,
        labelled_codes,
        _FEWEST_CUT_OUT if is_cut_out else 1,
        by_rule is None,
        lie_within(source_codes[is_known], None if clusters is None else clusters[is_known]),
        factorize("by", columns["source"])[0] if "source" in columns else source_codes,
        new_sites,
    )


@dataclass(frozen=True)
class _Rule:
    """How the groups of the population's rows follow from their covariates, if they do."""

    fit: Fit
    name: str
    labels: list[Any]
    codes: Ints

    @cached_property
    def is_covariate(self) -> bool:
        """A column such as `age > 50` has a covariate's name, and not its values."""
        encoded, name = self.fit.population.encoded, self.name
        if name not in encoded.table:
            return False
        agrees = _matched(pd.Series(encoded.table[name]), self.labels) == self.codes
        return bool(
            (agrees | encoded.unseen[name].rows if name in encoded.unseen else agrees).all()
        )

    def codes_in(self, rows: Population) -> Ints | None:
        table = rows.encoded.table
        if self.is_covariate:
            return _matched(pd.Series(table[self.name]), self.labels)
        kept = thinned(len(self.codes), _MOST_PARTITIONED)
        names = [name for name in table if name != self.fit.design.treatment]
        known, others = (
            [getattr(side[name], "codes", side[name]) for name in names]
            for side in (self.fit.population.encoded[kept].table, table)
        )
        is_factor = [isinstance(table[name], pd.Categorical) for name in names]
        return carried_over(self.codes[kept], known, others, is_factor)


def _columns_named(fit: Fit, name: str) -> dict[str, pd.Series]:
    """In the frames of labelled rows that have one, by role."""
    frames = {role: fit.samples.frames.get(role) for role in ("source", "labelled")}
    return {
        role: _of_usable_rows(column(frame, name, role), getattr(fit.samples, role))
        for role, frame in frames.items()
        if frame is not None and name in frame.columns and getattr(fit.samples, role)
    }


def _first_known(
    values: pd.Series | None, labels: list[Any], by_rule: Ints | None, rows: int
) -> Ints:
    """A column says more than a rule does, unless it has none of the population's values."""
    read = np.full(rows, -1) if values is None else _matched(values, labels)
    return by_rule if by_rule is not None and (read < 0).all() else read


def _matched(values: pd.Series, labels: list[Any]) -> Ints:
    """Each value's position among the labels, or -1."""
    codes, seen = factorize("by", values)
    position = {spelt(label): code for code, label in enumerate(labels)}
    return np.array([*(position.get(spelt(label), -1) for label in seen), -1])[codes]


def _of_usable_rows(values: pd.Series, sample: Sample) -> pd.Series:
    return values if sample.positions is None else values.iloc[sample.positions]


def _is_column(frame: Any, name: str, sample: Sample, labels: list[Any], codes: Ints) -> bool:
    """Whether values that were passed as themselves are those of the frame's column."""
    if name not in frame.columns:
        return False
    return bool(
        (_matched(_of_usable_rows(column(frame, name, "target"), sample), labels) == codes).all()
    )


def _new_sites(fit: Fit, name: str, codes: Ints) -> Flags | None:
    if not (sites := fit.design.sites):
        return None
    places = pd.factorize(fit.population.places, use_na_sentinel=False)[0]
    is_named = name == sites.name or (places.any() and name not in fit.design.variables)
    if not (is_named and lie_within(codes, places) and lie_within(places, codes)):
        return None
    return np.bincount(codes, fit.population.site_codes < 0) > 0


def _covariate(fit: Fit, name: str) -> pd.Series:
    table, sites = fit.population.encoded.table, fit.design.sites
    if sites and name == sites.name and (codes := fit.population.site_codes).min() >= 0:
        return sites.shown(sites.labels).iloc[codes]
    if name not in table:
        raise InputError(
            f"A saved fit keeps only the formula's columns, {listing(table, 8)}, and {name!r} is "
            f"not one.{suggestion(name, table)} Give `by` the column itself."
        )
    return pd.Series(table[name])
