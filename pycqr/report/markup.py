"""One page of facts, tables and notes, as text, HTML or LaTeX. Users' text stays text."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

_WIDTH = 80
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        # After the end of a row, these two would be read as its options.
        **{character: "{" + character + "}" for character in "[*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


@dataclass(frozen=True)
class Table:
    """Cells that are already text. Columns hold numbers, except those at the positions `words`."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    words: tuple[int, ...] = (0,)


@dataclass(frozen=True)
class Page:
    title: str
    facts: dict[str, str]
    tables: Sequence[Table]
    notes: Sequence[str]


def one_line(text: str) -> str:
    return re.sub(r"\s*[\x00-\x1f\x7f]\s*", " ", text)


def as_text(page: Page) -> str:
    tables = [(table.title, _text_rows(table)) for table in page.tables]
    width = max([_WIDTH, *(_width(rows[0]) for _, rows in tables)])
    lines = [page.title.center(width), "=" * width, *fact_lines(page.facts, width)]
    for title, (header, *rows) in tables:
        lines += ["", *_wrapped(title, "", width), "-" * width, header, *rows]
    lines.append("=" * width)
    for number, note in enumerate(page.notes, 1):
        lines += _wrapped(note, f"[{number}] ", width)
    return "\n".join(line.rstrip() for line in lines)


def fact_lines(facts: dict[str, str], width: int = _WIDTH) -> list[str]:
    indent = max(map(len, facts)) + 3
    return [
        line
        for name, value in facts.items()
        for line in _wrapped(value, f"{name}:".ljust(indent), width)
    ]


def as_html(page: Page) -> str:
    def cell(tag: str, text: str, is_word: bool) -> str:
        side = "left" if is_word else "right"
        return f'<{tag} style="text-align: {side}">{html.escape(text)}</{tag}>'

    def row(tag: str, cells: Sequence[str], words: tuple[int, ...]) -> str:
        return f"<tr>{''.join(cell(tag, x, k in words) for k, x in enumerate(cells))}</tr>"

    def table(title: str, lines: Iterable[str]) -> str:
        style = "caption-side: top; text-align: left; font-weight: bold"
        caption = f'<caption style="{style}">{html.escape(title)}</caption>'
        return "\n".join(['<table style="min-width: 32em">', caption, *lines, "</table>"])

    facts = (
        f"<tr>{cell('th', name, True)}{cell('td', value, True)}</tr>"
        for name, value in page.facts.items()
    )
    parts = [table(page.title, facts)]
    for x in page.tables:
        head = f"<thead>{row('th', x.header, x.words)}</thead>"
        body = (row("td", cells, x.words) for cells in x.rows)
        parts.append(table(x.title, [head, "<tbody>", *body, "</tbody>"]))
    if page.notes:
        parts += ["<ol>", *(f"<li>{html.escape(note)}</li>" for note in page.notes), "</ol>"]
    # The classes stop a notebook from reading a pair of dollar signs as mathematics.
    return "\n".join(['<div class="pycqr tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def as_latex(page: Page) -> str:
    """A fragment that needs no package."""

    def tabular(title: str, columns: str, *groups: Iterable[Iterable[str]]) -> str:
        lines = [r"\begin{center}", rf"\textbf{{{_latex(title)}}}\\*[0.5ex]"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline"]
        for rows in groups:
            lines += [*(" & ".join(cells) + r" \\" for cells in rows), r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", r"\end{center}"])

    facts = (map(_latex, fact) for fact in page.facts.items())
    parts = [tabular(page.title, r"lp{0.68\linewidth}", facts)]
    for x in page.tables:
        columns = "".join("l" if k in x.words else "r" for k in range(len(x.header)))
        body = (
            [_latex(cell) if k in x.words else _latex_number(cell) for k, cell in enumerate(cells)]
            for cells in x.rows
        )
        parts.append(tabular(x.title, columns, [map(_latex, x.header)], body))
    if page.notes:
        items = (rf"\item {_latex(note)}" for note in page.notes)
        parts.append("\n".join([r"\begin{enumerate}\footnotesize", *items, r"\end{enumerate}"]))
    return "\n\n".join(parts) + "\n"


def _latex(text: str) -> str:
    return one_line(text).translate(_LATEX)


def _latex_number(text: str) -> str:
    digits, _, exponent = text.replace("inf", r"\infty").partition("e")
    power = rf" \times 10^{{{int(exponent)}}}" if exponent else ""
    return f"${digits}{power}$" if text else ""


def _wrapped(text: str, lead: str, width: int) -> list[str]:
    return textwrap.wrap(
        one_line(text),
        width,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two and an accent none."""
    return sum(
        0 if unicodedata.combining(x) else 1 + (unicodedata.east_asian_width(x) in "WF")
        for x in text
    )


def _text_rows(table: Table) -> list[str]:
    columns = []
    for k, name in enumerate(table.header):
        cells = [one_line(row[k]) for row in table.rows]
        cells = [name, *(cells if k in table.words else _on_the_point(cells))]
        width = max(map(_width, cells))
        gaps = (" " * (width - _width(cell)) for cell in cells)
        columns.append(
            [x + gap if k in table.words else gap + x for x, gap in zip(cells, gaps, strict=True)]
        )
    return ["  ".join(cells) for cells in zip(*columns, strict=True)]


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad on the right, so that the decimal points line up."""
    tails = [len(cell.lstrip("<-0123456789")) for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]
