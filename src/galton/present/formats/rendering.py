"""A table of strings as text, Markdown, HTML or LaTeX. Each format escapes every cell, so users' text stays text."""

from __future__ import annotations

import html
import os
import re
import textwrap
from collections.abc import Callable, Sequence
from functools import partial

from galton.errors import OptionError
from galton.present.formats import latex
from galton.present.notebook import Text
from galton.present.sheet import Row, Sheet, digits_wide
from galton.present.text import aligned, printable
from galton.tables import write_whole

Path = str | os.PathLike[str]
SUFFIXES = {".txt": "text", ".md": "markdown", ".html": "html", ".htm": "html", ".tex": "latex"}
OFFICE = {".docx": "docx", ".xlsx": "xlsxwriter"}
_RULE = "1px solid"


def published(sheet: Sheet, format: str, path: Path | None) -> str:
    """In that format, and written to `path` too in the one that its suffix names."""
    text = renderer(format)(sheet)
    if path is not None:
        write_sheets([sheet], path, format)
    return Text.of(text, None if format.lower() == "latex" else partial(_html, sheet))


def table_suffix(path: Path) -> str:
    """Refuses a file that can't be written, so call it before long work."""
    suffix = os.path.splitext(path)[1].lower() if isinstance(path, str | os.PathLike) else None
    if suffix in OFFICE:
        from galton.present.formats.office import library

        library(OFFICE[suffix])
    elif suffix not in SUFFIXES:
        raise OptionError(f"Can't write {path}: a table's name ends in .docx, .xlsx, .html, .md, .tex or .txt.")
    return suffix


def write_sheets(sheets: Sequence[Sheet], path: Path, format: str = "text") -> None:
    """Whole or not at all. `format` is for a .txt file, whose suffix doesn't say."""
    suffix = table_suffix(path)
    with write_whole(path) as stream:
        if suffix in OFFICE:
            from galton.present.formats.office import write_excel, write_word

            (write_word if suffix == ".docx" else write_excel)(sheets, stream)
        else:
            head = '<!doctype html>\n<meta charset="utf-8">\n' * (SUFFIXES[suffix] == "html")
            render = renderer(format if suffix == ".txt" else SUFFIXES[suffix])
            stream.write((head + "\n\n".join(map(render, sheets)) + "\n").encode())


def renderer(format: str) -> Callable[[Sheet], str]:
    formats = {"text": _text, "markdown": _markdown, "html": _html, "latex": _latex}
    if str(format).lower() not in formats:
        advice = 'For Word or Excel, give a file: path="table.docx".'
        raise OptionError(f"format must be one of {', '.join(formats)}; got {format!r}. {advice}")
    return formats[format.lower()]


def _indented(row: Row, indent: str, escape: Callable[[str], str]) -> list[str]:
    first, *rest = map(escape, row.cells)
    return [indent * row.depth + first, *rest]


def text_lines(sheet: Sheet) -> list[str]:
    rows = [
        [cell + " " * int(room) if room else cell for cell, room in zip(row.cells, slack, strict=True)]
        for row, slack in zip(sheet.body, sheet.slack(len), strict=True)
    ]
    for cells, row in zip(rows, sheet.body, strict=True):
        cells[0] = "  " * row.depth + cells[0]
    return aligned([sheet.header, *rows], left=sheet.worded)


def _text(sheet: Sheet) -> str:
    lines = [line.rstrip() for line in text_lines(sheet)]
    if sheet.figures:
        lines.insert(2 + len(sheet.rows), lines[1])
    notes = textwrap.wrap(printable(" ".join(sheet.notes)), 100, break_long_words=False, break_on_hyphens=False)
    return "\n".join([printable(sheet.title), ""] * bool(sheet.title) + lines + [""] * bool(notes) + notes)


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]|~$#^@{}]", r"\\\g<0>", html.escape(printable(text), quote=False))


def _markdown(sheet: Sheet) -> str:
    rows = [
        list(map(_escape_markdown, sheet.header)),
        [":--" if at in sheet.worded else "--:" for at in range(len(sheet.header))],
    ]
    rows += [_indented(row, "&emsp;", _escape_markdown) for row in sheet.rows + sheet.figures]
    title = sheet.title and f"**{_escape_markdown(sheet.title)}**"
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
    return "\n\n".join(filter(None, (title, table, _escape_markdown(" ".join(sheet.notes)))))


def _escape_html(text: str) -> str:
    return html.escape(printable(text))


def _html(sheet: Sheet) -> str:
    """Its styles are inline, so that they survive pasting. The classes keep MathJax away from dollar signs."""

    def cell(at: int, text: str, row: Row, room: float, is_header: bool) -> str:
        tag, scope = ("th", ' scope="col"') if is_header else ("td", "") if at else ("th", ' scope="row"')
        look = f"padding: .2em {1.2 + room:.3g}ch .2em {1.2 + 2 * row.depth * (at == 0):g}ch; text-align: "
        look += "left" if at in sheet.worded else "right" + "; white-space: nowrap" * (not is_header)
        look += "; vertical-align: bottom" if is_header else "; font-weight: normal" * (at == 0)
        return f'<{tag}{scope} style="{look}">{_escape_html(text)}</{tag}>'

    def line(row: Row, slack: Sequence[float], is_header: bool = False) -> str:
        cells = (cell(at, text, row, slack[at], is_header) for at, text in enumerate(row.cells))
        return f'<tr style="background: none">{"".join(cells)}</tr>'

    classes, body = (
        'class="galton tex2jax_ignore mathjax_ignore"',
        list(map(line, sheet.body, sheet.slack(digits_wide))),
    )
    look = f"border-collapse: collapse; border-top: {_RULE}; font-variant-numeric: tabular-nums; margin-left: 0"
    lines = [f'<table {classes} style="{look}">']
    if sheet.title:
        look = "caption-side: top; text-align: left; font-weight: bold; padding: .3em 0"
        lines.append(f'<caption style="{look}">{_escape_html(sheet.title)}</caption>')
    header = line(Row(sheet.header), [0] * len(sheet.header), True)
    lines.append(f'<thead style="border-bottom: {_RULE}">{header}</thead>')
    for rows in filter(None, (body[: len(sheet.rows)], body[len(sheet.rows) :])):
        lines += [f'<tbody style="border-bottom: {_RULE}">', *rows, "</tbody>"]
    lines.append("</table>")
    if sheet.notes:
        look = "font-size: .85em; max-width: 48em; margin-top: .4em"
        lines.append(f'<p {classes} style="{look}">{_escape_html(" ".join(sheet.notes))}</p>')
    return "\n".join(lines)


def _latex(sheet: Sheet) -> str:
    def line(row: Row, slack: Sequence[float]) -> str:
        cells = zip(_indented(row, r"\quad ", latex.escape), slack, strict=True)
        return " & ".join(cell + rf"\kern{room / 2:.3g}em{{}}" * (room > 0) for cell, room in cells) + r" \\"

    body, columns = list(map(line, sheet.body, sheet.slack(digits_wide))), range(len(sheet.header))
    lines = [r"\centering"]
    if sheet.title:
        lines.append(rf"\caption{{{latex.escape(sheet.title)}}}")
    sides = "".join("l" if at in sheet.worded else "r" for at in columns)
    lines += [rf"\begin{{tabular}}{{{sides}}}", r"\toprule", line(Row(sheet.header), [0] * len(columns))]
    for rows in filter(None, (body[: len(sheet.rows)], body[len(sheet.rows) :])):
        lines += [r"\midrule", *rows]
    lines += [r"\bottomrule", r"\end{tabular}"]
    if sheet.notes:
        lines.append(rf"\par\smallskip{{\footnotesize {latex.escape(' '.join(sheet.notes))}}}")
    opening = [r"% Needs \usepackage{booktabs}", r"\begin{table}[htbp]", *latex.preamble(lines)]
    return "\n".join([*opening, *lines, r"\end{table}"])
