"""The summary of a fit: its content as plain values, and its three printed forms."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from pycqr.inference.estimates import NOT_REACHED
from pycqr.report import markup, numbers
from pycqr.report.markup import Page, Table


class Printable:
    """It prints as text, and as HTML in a notebook."""

    def as_text(self) -> str:
        """Plain text, for a fixed-width font."""
        return markup.as_text(self._page())

    def as_html(self) -> str:
        """An HTML fragment."""
        return markup.as_html(self._page())

    def as_latex(self) -> str:
        """A LaTeX fragment that needs no package."""
        return markup.as_latex(self._page())

    __repr__ = as_text
    _repr_html_ = as_html
    _repr_latex_ = as_latex

    def _page(self) -> Page:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Report(Printable):
    """What `Decomposition.summary` returns."""

    page: Page

    def _page(self) -> Page:
        return self.page


@dataclass(frozen=True, eq=False, repr=False)
class Summary(Printable):
    """What `Result.summary` returns. It prints as text, and as HTML in a notebook.

    Attributes
    ----------
    title, facts, notes
        The heading, the labelled lines under it and the footnotes, as plain text.
    samples
        A row for each frame that was given: `sample`, `given`, `used`, `filled_in`, `clusters`
        and `design_weights`.
    shift
        `ess`, `auc`, `truncated` and `unsupported` (a share of the target's rows), each NaN where
        it does not apply.
    confidence
        The level of the confidence limits.
    estimand
        What `effects` holds, such as `"Coefficients"`.
    effects
        As `Result.params_table`.
    equality
        As `Result.equality_test`, or `None` unless 2 to 19 levels were fitted.
    performance
        On held-out rows, by level: `tau`, `loss`, `std_error`, `pseudo_r2`, `coverage` and
        `coverage_std_error`.
    populations
        By title, the population's quantiles and mean, and any quantile effects, for a fit with a
        target, a treatment or `by`.
    """

    title: str
    facts: dict[str, str]
    samples: pd.DataFrame
    shift: dict[str, float]
    confidence: float
    estimand: str
    effects: pd.DataFrame
    equality: pd.DataFrame | None
    performance: pd.DataFrame
    notes: tuple[str, ...]
    populations: dict[str, pd.DataFrame]

    def _page(self) -> Page:
        tables = [curves_table(*x, self.confidence) for x in self.populations.items()]
        tables += [*self._effects_tables(), *self._equality_tables(), self._performance_table()]
        return Page(self.title, self.facts, tables, self.notes)

    def _effects_tables(self) -> Iterator[Table]:
        limit = numbers.percent(self.confidence)
        # An entry with no error of its own is rounded like its term's other levels.
        typical = self.effects.groupby("term")["std_error"].transform("median")
        effects = self.effects.assign(precision=self.effects["std_error"].fillna(typical))
        for tau, block in effects.groupby("tau"):
            header = ["term", "estimate", "std error", f"{limit} low", f"{limit} high", "p-value"]
            header += ["note"] if (block["note"] != "").any() else []
            rows = [
                [
                    x.term,
                    *numbers.measured(
                        (x.estimate, x.std_error, x.conf_low, x.conf_high), x.precision
                    ),
                    numbers.p_value(x.p_value),
                    x.note,
                ][: len(header)]
                for x in block.itertuples()
            ]
            yield Table(f"{self.estimand} at tau = {numbers.level(tau)}", header, rows, (0, 6))

    def _equality_tables(self) -> Iterator[Table]:
        if self.equality is None:
            return
        rows = [
            [x.term, numbers.fixed(x.statistic, 2), f"{x.df:.0f}", numbers.p_value(x.p_value)]
            for x in self.equality.itertuples()
            if x.df
        ]
        if rows:
            yield Table("Tests of equality across levels", ["term", "F", "df", "p-value"], rows)

    def _performance_table(self) -> Table:
        rows = [
            [
                numbers.level(x.tau),
                *numbers.measured((x.loss, x.std_error), x.std_error),
                *map(numbers.fixed, (x.pseudo_r2, x.coverage, x.coverage_std_error)),
            ]
            for x in self.performance.itertuples()
        ]
        header = ["tau", "check loss", "std error", "pseudo R-squared", "coverage", "std error"]
        return Table("Held-out fit and calibration", header, rows)


def curves_table(title: str, table: pd.DataFrame, confidence: float) -> Table:
    """The columns before `estimate` label the rows."""
    labels, limit = table.iloc[:, : table.columns.get_loc("estimate")], numbers.percent(confidence)
    if "tau" in labels:
        labels = labels.assign(tau=labels["tau"].map(numbers.level))
    names = {
        "estimate": "estimate",
        "std_error": "std error",
        "conf_low": f"{limit} low",
        "conf_high": f"{limit} high",
    }
    names |= {"band_low": "band low", "band_high": "band high"} if "band_low" in table else {}
    rows = [
        [*map(str, row), *numbers.measured(x, x[1])]
        for row, x in zip(labels.to_numpy(object), table[list(names)].to_numpy(), strict=True)
    ]
    texts = tuple(k for k, name in enumerate(labels) if name != "tau")
    for row, note in zip(rows, table.get("note", ()), strict=False):
        row[labels.shape[1]] = note if note == NOT_REACHED else row[labels.shape[1]]
    return Table(title, [*map(str, labels), *names.values()], rows, texts)
