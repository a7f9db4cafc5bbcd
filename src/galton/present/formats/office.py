"""Tables as Word and Excel files, ruled as journals rule them. Users' text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from importlib import import_module
from typing import Any, BinaryIO

from galton.errors import OptionError
from galton.present.sheet import Row, Sheet, digits_wide
from galton.present.text import display_width, printable

FONT, POINTS = "Times New Roman", 10
DIGIT, MARGINS, INDENT = POINTS / 2, 14, 10  # in points
PORTRAIT, LANDSCAPE, WIDEST_WORDS = 468, 648, 190
_NUMBER = re.compile(r"-?[\d,]+(?:\.(\d+))?")


def library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise OptionError('Word and Excel files need an extra: pip install "galton[office]".') from None


def legal(text: str) -> str:
    """In XML."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


def write_word(sheets: Sequence[Sheet], stream: BinaryIO) -> None:
    document = library("docx").Document()
    from docx.shared import Pt

    document.core_properties.author = document.core_properties.comments = ""
    style, [page] = document.styles["Normal"], document.sections
    style.font.name, style.font.size = FONT, Pt(POINTS)
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style.paragraph_format.line_spacing = 1
    page.left_margin = page.right_margin = Pt(72)
    widths, room = list(map(_column_widths, sheets)), PORTRAIT
    if max(map(sum, widths)) > PORTRAIT:
        page.orientation, page.page_width, page.page_height, room = 1, page.page_height, page.page_width, LANDSCAPE
    for sheet, own in zip(sheets, widths, strict=True):
        if sheet.title:
            caption = document.add_paragraph()
            caption.add_run(legal(sheet.title)).bold = True
            caption.paragraph_format.keep_with_next, caption.paragraph_format.space_after = True, Pt(5)
        _add_table(document, sheet, [Pt(width * min(room / sum(own), 1.25)) for width in own])
        notes = document.add_paragraph()
        notes.add_run(legal(" ".join(sheet.notes))).font.size = Pt(POINTS - 1)
        notes.paragraph_format.space_before, notes.paragraph_format.space_after = Pt(4), Pt(18)
    document.save(stream)


def _column_widths(sheet: Sheet) -> list[float]:
    """In points. Headings and long names may wrap, and numbers may not."""
    widths, slack = [], sheet.slack(digits_wide)
    for at, heading in enumerate(sheet.header):
        cells = [
            DIGIT * (digits_wide(cell) + 1.2 * (display_width(cell) - len(cell)) + 0.2 * cell.count("-") + room[at])
            for cell, room in zip((row.cells[at] for row in sheet.body), slack, strict=True)
        ]
        widest = max([*cells, *(1.2 * DIGIT * display_width(word) for word in heading.split())], default=0)
        widths.append(MARGINS + (min(widest + INDENT, WIDEST_WORDS) if at in sheet.worded else widest))
    return widths


def _add_table(document: Any, sheet: Sheet, widths: Sequence[int]) -> None:
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Pt

    table = document.add_table(0, len(widths))
    table.autofit, rows = False, [Row(sheet.header), *sheet.body]
    for column, width in zip(table.columns, widths, strict=True):
        column.width = width
    for count, (row, slack) in enumerate(zip(rows, [[0.0] * len(widths), *sheet.slack(digits_wide)], strict=True)):
        added = table.add_row()
        for name in ("cantSplit", *["tblHeader"] * (count == 0)):  # the headings repeat on each page
            added._tr.get_or_add_trPr().append(parse_xml(f"<w:{name} {nsdecls('w')}/>"))
        sides = ["top"] * (count == 0) + ["bottom"] * (count in (0, len(sheet.rows), len(rows) - 1))
        rules = "".join(f'<w:{side} w:val="single" w:sz="6" w:space="0" w:color="000000"/>' for side in sides)
        for at, (cell, text) in enumerate(zip(added.cells, row.cells, strict=True)):
            [paragraph], is_number = cell.paragraphs, at not in sheet.worded
            shown = legal(text)
            if is_number:
                shown = re.sub(r"(?<!e)-", "−", shown) if count else shown.replace(" (", " \n(")
            paragraph.add_run(shown).bold = count == 0 or None
            look = paragraph.paragraph_format
            look.alignment, look.keep_with_next = 2 * is_number, len(rows) <= 30 or not any(row.cells[1:])
            look.left_indent, look.right_indent = Pt(INDENT * row.depth * (at == 0)), Pt(DIGIT * slack[at])
            if rules:
                cell._tc.get_or_add_tcPr().append(parse_xml(f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>"))
            cell.vertical_alignment = 3 if count == 0 else None


def write_excel(sheets: Sequence[Sheet], stream: BinaryIO) -> None:
    with library("xlsxwriter").Workbook(stream, {"in_memory": True}) as book:
        for count, sheet in enumerate(sheets, 1):
            _add_worksheet(book, book.add_worksheet(f"Table {count}"), sheet)


def _add_worksheet(book: Any, page: Any, sheet: Sheet) -> None:
    """A cell that is one number is stored as a number, rounded as it is shown."""
    rows, top = [Row(sheet.header), *sheet.body], 2 * bool(sheet.title)
    page.hide_gridlines(2)
    page.fit_to_pages(1, 0)
    if sheet.title:
        page.write_string(0, 0, legal(sheet.title), book.add_format({"bold": True}))
    widths = [max(display_width(row.cells[at]) + 2 * row.depth for row in rows) + 2 for at in range(len(sheet.header))]
    for at, width in enumerate(widths):
        page.set_column(at, at, min(width, 60))
        numbers = [None if at in sheet.worded else _NUMBER.fullmatch(row.cells[at]) for row in rows]
        most = max((len(found[1] or "") for found in numbers if found), default=0)
        for count, (row, found) in enumerate(zip(rows, numbers, strict=True)):
            look = {
                "bold": count == 0,
                "top": int(count == 0),
                "bottom": int(count in (0, len(sheet.rows), len(rows) - 1)),
            }
            place = {"align": "left" if at in sheet.worded else "right", "indent": row.depth * (at == 0)}
            if found and count:
                decimals = found[1] or ""
                shape = "#,##0" if "," in found[0] else "0"
                shape += ("." + "0" * len(decimals) if decimals else "_." * bool(most)) + "_0" * (most - len(decimals))
                value = float(found[0].replace(",", ""))
                page.write_number(top + count, at, value, book.add_format(look | place | {"num_format": shape}))
            else:
                write_text(page, top + count, at, row.cells[at], book.add_format(look | place | {"num_format": "@"}))
    for count, remark in enumerate(sheet.notes, top + len(rows) + 1):
        write_text(page, count, 0, remark, book.add_format({"font_size": 9}))


def write_text(page: Any, row: int, column: int, text: str, look: Any) -> None:
    text = legal(text)
    if text.startswith("<r>"):  # XlsxWriter would take it for its own markup
        page.write_rich_string(row, column, text[0], text[1], text[2:], look)
    elif text:
        page.write_string(row, column, text, look)
    else:
        page.write_blank(row, column, None, look)
