"""Sheets of xlsx, xls and ods workbooks."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any
from xml.etree import ElementTree

import numpy as np
import python_calamine as calamine

from galton.errors import DataError
from galton.tables.cells.cells import factorize, file_cells
from galton.tables.cells.numerals import elect_decimal
from galton.tables.columns import Chunk, Column, Numbers, Role, plain_level
from galton.tables.files import File
from galton.tables.input import Input, Marks, Piece
from galton.tables.options import Notes, ReadOptions
from galton.tables.origins import origin_of
from galton.tables.summaries.verdict import Judge
from galton.tables.text.outline import Outline, Rows, find_outline
from galton.tables.text.rows import cell_columns, data_rows, decimal_votes, filled_rows, without_filler, written_frame

_Range = tuple[tuple[int, int], tuple[int, int]]  # the first and last cell, each as a row and a column

_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_DURATION = re.compile(r"PT(\d{1,9})H(\d\d)M(\d\d(?:\.\d+)?)S")
_EPOCHS = {1900: datetime(1899, 12, 31), 1904: datetime(1904, 1, 1)}


class Sheet(Input):
    """`rows` are as they are shown. `columns` have the same cells, with a float wherever the sheet stores a number."""

    has_types = False

    def __init__(self, name: str, outline: Outline, rows: Rows, columns: Mapping[str, list[float | str]]) -> None:
        self.name, self.outline, self.rows, self.columns = name, outline, rows, columns
        self.names, self.has_header = tuple(columns), outline.has_header
        self.texts = {key: [cell for cell in cells if isinstance(cell, str) and cell] for key, cells in columns.items()}

    def estimated_rows(self) -> int:
        return len(self.rows)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        columns = {name: self._column(name, role) for name, role in roles.items()}
        chunk = Chunk(columns, len(self.rows), 0, origin_of(self.name, list(self.rows)))
        marks = Marks(elect_decimal(decimal_votes(self.texts.values())), self.outline.first_line, doubts_point=False)
        yield Piece(chunk, written_frame(self.rows, self.outline) if written else None, marks)

    def _column(self, name: str, role: Role) -> Column:
        if role in ("auto", "number") and not self.texts[name]:
            return Numbers(np.array([np.nan if cell == "" else cell for cell in self.columns[name]], float))
        return file_cells(*factorize(self.columns[name]))


def open_workbook(file: File, options: ReadOptions, known: Sequence[str], notes: Notes) -> Sheet:
    title, titles, values = _load(file, options.sheet)
    if options.sheet is None and len(titles) > 1:
        others = ", ".join(repr(other) for other in titles[:6] if other != title)
        notes.add(f"Read sheet {title!r}, not {others} (to change: sheet=, --sheet).")
    columns = [_times_as_days(column) for column in zip(*values, strict=True)]
    rows = dict(enumerate(map(list, zip(*(map(_shown, column) for column in columns), strict=True)), 1))
    outline = find_outline(rows, file.name, options, known, notes)
    rows = filled_rows(without_filler({line: rows[line] for line in rows if line >= outline.first_line}), outline)
    rows = data_rows(rows, cell_columns(rows, outline), outline, ".", Judge(file.name, options.summary_rows, notes))
    stored = {
        name: [float(cell) if type(cell := columns[at][line - 1]) in (float, int) else rows[line][at] for line in rows]
        for name, at in outline.positions.items()
    }
    return Sheet(file.name, outline, rows, stored)


def _load(file: File, wanted: str | int | None) -> tuple[str, list[str], list[list[Any]]]:
    """A sheet's title, all titles, and its rows."""
    try:
        book = calamine.CalamineWorkbook.from_filelike(data := io.BytesIO(file.read()))
        title = _table_title(book) if wanted is None else _title(book.sheet_names, wanted, file.name)
        try:
            sheet = book.get_sheet_by_name(title, load_merged_cells=True)
            merged = sheet.merged_cell_ranges
        except calamine.MergedCellsNotSupported:
            sheet, merged = book.get_sheet_by_name(title, load_merged_cells=False), list(_ods_merged(data, title))
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    except (calamine.CalamineError, ElementTree.ParseError):
        raise DataError(
            f"{file.name} can't be read as a workbook: it is damaged, truncated, locked by a password, "
            "or another kind of archive."
        ) from None
    _fill_merged(rows, merged)
    return title, book.sheet_names, rows


def _ods_merged(data: io.BytesIO, title: str) -> Iterator[_Range]:
    """Calamine gives those of the other formats."""
    content = zipfile.ZipFile(data).read("content.xml")
    tables = ElementTree.fromstring(content).iter(_ODS + "table") if b"-spanned" in content else ()
    for table in (table for table in tables if table.get(_ODS + "name") == title):
        top = 0
        for row in table.iter(_ODS + "table-row"):
            left = 0
            for cell in row:
                height, width = (int(cell.get(f"{_ODS}number-{side}-spanned", 1)) for side in ("rows", "columns"))
                if height * width > 1:
                    yield (top, left), (top + height - 1, left + width - 1)
                left += int(cell.get(_ODS + "number-columns-repeated", 1))
            top += int(row.get(_ODS + "number-rows-repeated", 1))


def _fill_merged(rows: list[list[Any]], merged: list[_Range]) -> None:
    """A merged cell belongs to each row beside it. A number belongs to each of its columns too, as a title doesn't."""
    has_cells = [any(cell != "" for cell in row) for row in rows] if merged else []
    for (top, left), (bottom, right) in merged:
        if top < len(rows) and left < len(rows[top]):
            value = rows[top][left]
            width = min(right + 1, len(rows[top])) - left if type(value) in (float, int) else 1
            for at in range(top, min(bottom + 1, len(rows))):
                if has_cells[at]:
                    rows[at][left : left + width] = [value] * width


def _title(titles: list[str], wanted: str | int, name: str) -> str:
    for title in sorted(titles, key=lambda title: title != wanted):
        if isinstance(wanted, str) and title.casefold() == wanted.casefold():
            return title
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        return titles[int(wanted) - 1]
    raise DataError(f"{name} has no sheet {wanted!r}. Its sheets, from 1, are {', '.join(map(repr, titles))}.")


def _table_title(book: calamine.CalamineWorkbook) -> str:
    """The first visible sheet that has the size of a table, as a cover or a page of notes has not."""
    sizes = {}
    for about in book.sheets_metadata if len(book.sheet_names) > 1 else ():
        if about.visible == calamine.SheetVisibleEnum.Visible and about.typ == calamine.SheetTypeEnum.WorkSheet:
            sheet = book.get_sheet_by_name(about.name, load_merged_cells=False)
            if sheet.width > 1 and sheet.height > 5:
                return about.name
            sizes[about.name] = sheet.width * sheet.height
    return max(sizes, key=sizes.__getitem__, default=book.sheet_names[0])


def _times_as_days(column: Sequence[Any]) -> Sequence[Any]:
    """Durations and times of day. A time past 24:00 arrives as a date in the first days of the workbook's calendar."""
    if not any(isinstance(cell, time | timedelta) or (type(cell) is str and cell[:2] == "PT") for cell in column):
        return column

    def days(cell: Any) -> Any:
        if isinstance(cell, time):
            cell = datetime.combine(date.min, cell) - datetime.min
        elif isinstance(cell, str) and (parts := _ODS_DURATION.fullmatch(cell)):
            cell = timedelta(hours=int(parts[1]), minutes=int(parts[2]), seconds=float(parts[3]))
        elif isinstance(cell, date) and cell.year in _EPOCHS and cell.month == 1:
            cell = datetime(*cell.timetuple()[:6]) - _EPOCHS[cell.year]
        return cell / timedelta(days=1) if isinstance(cell, timedelta) else cell

    return list(map(days, column))


def _shown(cell: Any) -> str:
    return str(cell).lower() if isinstance(cell, bool) else str(plain_level(cell))
