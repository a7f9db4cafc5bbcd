"""A table of strings as text, Markdown, HTML or LaTeX. Each format escapes every cell, so users' text stays text."""

from __future__ import annotations

import html
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field

from galton.errors import OptionError
from galton.present import latex
from galton.present.text import aligned, printable


@dataclass(frozen=True)
class Row:
    cells: list[str]
    depth: int = 0  # a level is indented under its factor


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    rows: list[Row]
    figures: list[Row] = field(default_factory=list)  # below a rule
    notes: list[str] = field(default_factory=list)
    title: str = ""


def renderer(format: str) -> Callable[[Sheet], str]:
    formats = {"text": _text, "markdown": _markdown, "html": _html, "latex": _latex}
    if str(format).lower() not in formats:
        raise OptionError(f"format must be one of {', '.join(formats)}; got {format!r}.")
    return formats[format.lower()]


def _indented(row: Row, indent: str, escape: Callable[[str], str]) -> list[str]:
    first, *rest = map(escape, row.cells)
    return [indent * row.depth + first, *rest]


def _text(sheet: Sheet) -> str:
    lines = aligned([sheet.header, *(_indented(row, "  ", str) for row in sheet.rows + sheet.figures)])
    if sheet.figures:
        lines.insert(2 + len(sheet.rows), lines[1])
    notes = textwrap.wrap(printable(" ".join(sheet.notes)), 100, break_long_words=False, break_on_hyphens=False)
    return "\n".join([printable(sheet.title), ""] * bool(sheet.title) + lines + [""] * bool(notes) + notes)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|~$#^@{}]", r"\\\g<0>", html.escape(printable(text), quote=False))


def _markdown(sheet: Sheet) -> str:
    rows = [list(map(_escape_markdown, sheet.header)), [":--", *["--:"] * (len(sheet.header) - 1)]]
    rows += [_indented(row, "&emsp;", _escape_markdown) for row in sheet.rows + sheet.figures]
    title = sheet.title and f"**{_escape_markdown(sheet.title)}**"
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    return "\n\n".join(filter(None, (title, table, _escape_markdown(" ".join(sheet.notes)))))


def _escape_html(text: str) -> str:
    return html.escape(printable(text))


def _html(sheet: Sheet) -> str:
    def line(row: Row) -> str:
        first, *rest = _indented(row, "&emsp;", _escape_html)
        label = f'<th scope="row" style="text-align: left; font-weight: normal">{first}</th>'
        return f"<tr>{label}{''.join(f'<td>{cell}</td>' for cell in rest)}</tr>"

    lines = ['<table class="galton" style="text-align: right">']
    if sheet.title:
        lines.append(f"<caption>{_escape_html(sheet.title)}</caption>")
    header = "".join(f'<th scope="col">{_escape_html(cell)}</th>' for cell in sheet.header)
    lines.append(f"<thead><tr>{header}</tr></thead>")
    for rows in filter(None, (sheet.rows, sheet.figures)):
        lines += ["<tbody>", *map(line, rows), "</tbody>"]
    lines.append("</table>")
    if sheet.notes:
        lines.append(f"<p>{_escape_html(' '.join(sheet.notes))}</p>")
    return "\n".join(lines)


def _latex(sheet: Sheet) -> str:
    def line(row: Row) -> str:
        return " & ".join(_indented(row, r"\quad ", latex.escape)) + r" \\"

    lines = [r"\centering"]
    if sheet.title:
        lines.append(rf"\caption{{{latex.escape(sheet.title)}}}")
    lines += [rf"\begin{{tabular}}{{l{'r' * (len(sheet.header) - 1)}}}", r"\toprule", line(Row(sheet.header))]
    for rows in filter(None, (sheet.rows, sheet.figures)):
        lines += [r"\midrule", *map(line, rows)]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if sheet.notes:
        lines.append(rf"\par\smallskip{{\footnotesize {latex.escape(' '.join(sheet.notes))}}}")
    opening = [r"% Needs \usepackage{booktabs}", r"\begin{table}[htbp]", *latex.preamble(lines)]
    return "\n".join([*opening, *lines, r"\end{table}"])
