"""Sheets of xlsx, xls and ods workbooks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import factorize, file_cells
from galton.tables.columns import Chunk, Column, Numbers, Role, plain_level
from galton.tables.files import File
from galton.tables.forks import call_safely
from galton.tables.input import Input, Piece
from galton.tables.options import Notes, ReadOptions
from galton.tables.origins import origin_of
from galton.tables.text.outline import Outline, Row, find_outline
from galton.tables.text.rows import body_rows, column_votes, written_frame


class Sheet(Input):
    """`rows` hold text. `numbers` has the same cells, NaN unless the sheet stores a number."""

    has_types = doubts_point = False

    def __init__(self, name: str, outline: Outline, rows: list[Row], numbers: np.ndarray) -> None:
        self.name, self.outline, self.rows, self.numbers = name, outline, rows, numbers
        self.names, self.has_header, self.first_line = tuple(outline.positions), outline.has_header, outline.first_line

    def estimated_rows(self) -> int:
        return len(self.rows)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        columns = {name: self._column(self.outline.positions[name], role) for name, role in roles.items()}
        chunk = Chunk(columns, len(self.rows), 0, origin_of(self.name, [row.line for row in self.rows]))
        yield Piece(chunk, written_frame(self.rows, self.outline) if written else None, self)

    def _column(self, position: int, role: Role) -> Column:
        numbers = self.numbers[:, position]
        if role in ("auto", "number") and not self._text_cells(position):
            return Numbers(numbers.copy())
        pairs = zip(self.rows, numbers.tolist(), strict=True)
        return file_cells(*factorize([value if value == value else row.cells[position] for row, value in pairs]))

    def _text_cells(self, position: int) -> list[str]:
        cells = (self.rows[at].cells[position] for at in np.flatnonzero(np.isnan(self.numbers[:, position])))
        return [cell for cell in cells if cell]

    def decimal(self) -> str | None:
        return self._decimal

    @cached_property
    def _decimal(self) -> str | None:
        """Only numbers that are stored as text have a mark."""
        votes = (column_votes(self._text_cells(position)) for position in self.outline.positions.values())
        return numerals.elect_decimal(sum(votes, Counter()))


def open_workbook(file: File, options: ReadOptions, known: Sequence[str], notes: Notes) -> Sheet:
    title, titles, cells, numbers = call_safely(_load, file, options.sheet)
    if options.sheet is None and len(titles) > 1:
        others = ", ".join(repr(other) for other in titles[:6] if other != title)
        notes.add(f"Read sheet {title!r}, not {others} (to change: sheet=, --sheet).")
    rows = [Row(line, list(row)) for line, row in enumerate(cells, 1)]
    outline = find_outline(rows, file.name, options, known, notes)
    rows = body_rows(rows[outline.first_line - 1 :], outline, file.name, notes)
    return Sheet(file.name, outline, rows, numbers[[row.line - 1 for row in rows]])


def _load(file: File, wanted: str | int | None) -> tuple[str, list[str], list[tuple[str, ...]], np.ndarray]:
    """A sheet's title, all titles, its rows as text, and its numbers."""
    import fastexcel

    try:
        book = fastexcel.read_excel(file.read())
        title = _table_title(book) if wanted is None else _title(book.sheet_names, wanted, file.name)
        return title, book.sheet_names, *_cells(book, title)
    except fastexcel.FastExcelError:
        raise DataError(
            f"{file.name} can't be read as a workbook: it is damaged, truncated, locked by a password, "
            "or another kind of archive."
        ) from None


def _title(titles: list[str], wanted: str | int, name: str) -> str:
    for title in sorted(titles, key=lambda title: title != wanted):
        if isinstance(wanted, str) and title.casefold() == wanted.casefold():
            return title
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(titles):
        return titles[int(wanted) - 1]
    raise DataError(f"{name} has no sheet {wanted!r}. Its sheets, from 1, are {', '.join(map(repr, titles))}.")


def _table_title(book: Any) -> str:
    """The first visible sheet that has the size of a table, as a cover or a page of notes has not."""
    sizes = {}
    for title in book.sheet_names if len(book.sheet_names) > 1 else ():
        sheet = book.load_sheet(title, header_row=None, dtypes="string")
        if sheet.visible == "visible":
            if sheet.width > 1 and sheet.height > 5:
                return str(title)
            sizes[title] = sheet.width * sheet.height
    return str(max(sizes, key=sizes.__getitem__, default=book.sheet_names[0]))


def _cells(book: Any, title: str) -> tuple[list[tuple[str, ...]], np.ndarray]:
    """As text, numbers lose digits; as numbers, so does text such as 007. As booleans, text is told from both."""
    text, floats, booleans = (
        book.load_sheet(title, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
        for dtype in ("string", "float", "boolean")
    )
    numbers = np.full(text.shape, np.nan)
    columns = []
    for position, (words, values, truths) in enumerate(zip(text, floats, booleans, strict=True)):
        stored = truths.is_not_null() & ~words.is_in(["true", "false"]).fill_null(True)
        numbers[:, position] = np.where(stored.to_numpy(), values.to_numpy(), np.nan)
        shown = words.fill_null("").str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1").to_list()
        pairs = zip(shown, numbers[:, position].tolist(), strict=True)
        columns.append([str(plain_level(value)) if value == value else cell for cell, value in pairs])
    return list(zip(*columns, strict=True)), numbers
