"""Delimited text. A small file is split in plain Python, which is quicker than importing polars."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import meanings, text_column
from galton.tables.columns import Chunk, Column, Numbers, Role
from galton.tables.files import File
from galton.tables.input import Input, Piece
from galton.tables.options import SEPARATORS, Notes, ReadOptions
from galton.tables.origins import origin_of
from galton.tables.summaries.verdict import Judge
from galton.tables.text.decoding import Text, TextBlock
from galton.tables.text.dialect import Dialect, sniff
from galton.tables.text.omitting import Omissions
from galton.tables.text.outline import Outline, Row, find_outline
from galton.tables.text.rows import cell_columns, column_votes, data_rows, filled_rows, without_filler, written_frame

_HEAD_BYTES = 1 << 17
_HEAD_LINES = 50
_VOTING_ROWS = 100
_SEPARATOR_NAMES = {mark: name for name, mark in SEPARATORS.items()}


class Delimited(Input):
    has_types = False

    def __init__(
        self, text: Text, dialect: Dialect, outline: Outline, head: TextBlock, rows: list[Row], options: ReadOptions
    ) -> None:
        self.text, self.dialect, self.outline, self.head, self.options = text, dialect, outline, head, options
        self.head_rows = [row for row in rows if row.line >= outline.first_line]  # unchecked
        self.name, self.names = text.file.name, tuple(outline.positions)
        self.has_header, self.first_line = outline.has_header, outline.first_line
        self.doubts_point = dialect.separator == ";"  # which is used where the comma is the decimal mark
        self.judge = Judge(self.name, options.summary_rows, text.notes)
        self.omissions = Omissions(self)

    def needs_polars(self) -> bool:
        return not self.head.is_last

    def estimated_rows(self) -> int:
        return self.text.file.size * len(self.head_rows) // len(self.head.data)

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        return self.estimated_rows() * (8 + 20 * len(columns)) + min(self.text.file.size, 1 << 25)

    def holds_words(self, columns: Sequence[str]) -> bool:
        return any("word" in meanings(self.head_cells(name)) for name in columns)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        if not self.head.is_last:
            from galton.tables.text.parsing import parse_pieces

            yield from parse_pieces(self, roles, max_bytes, written)
            return
        self.text.file.check_unchanged()
        rows = filled_rows(without_filler(self.head_rows), self.outline)
        cells, positions = cell_columns(rows, self.outline), self.outline.positions
        columns = self._columns(cells, roles)
        numbers = {positions[name]: column.values for name, column in columns.items() if isinstance(column, Numbers)}
        n_rows, rows = len(rows), data_rows(rows, {**cells, **numbers}, self.outline, self.early_decimal, self.judge)
        if len(rows) < n_rows:
            columns = self._columns(cell_columns(rows, self.outline), roles)
        chunk = Chunk(columns, len(rows), 0, origin_of(self.name, [row.line for row in rows]))
        yield Piece(chunk, written_frame(rows, self.outline) if written else None, self)

    def _columns(self, cells: Mapping[int, Sequence[str]], roles: Mapping[str, Role]) -> dict[str, Column]:
        positions = self.outline.positions
        return {name: text_column(cells[positions[name]], role, self.early_decimal) for name, role in roles.items()}

    def body(self, size: int) -> Iterator[TextBlock]:
        """The blocks of the data rows, without what stands above, among and below them."""
        for block in map(self.omissions.blanked, self.raw_body(size)):
            yield self._without_filler(block) if block.is_last else block

    def raw_body(self, size: int) -> Iterator[TextBlock]:
        for block in self.text.blocks(size):
            if (above := self.first_line - block.first_line) > 0:
                block = TextBlock(b"".join(block.data.split(b"\n", above)[above:]), self.first_line, block.is_last)
            yield block

    def _without_filler(self, block: TextBlock) -> TextBlock:
        """Without empty rows at the end, or the fence that closes a table pasted from Markdown."""
        filler = b" \t\r\n" + self.dialect.delimiter.encode()
        end = len(block.data.rstrip(filler).removesuffix(b"\n```").rstrip(filler))
        return TextBlock(block.data[: block.data.find(b"\n", end) + 1] if end else b"", block.first_line, True)

    def head_cells(self, name: str) -> list[str]:
        position = self.outline.positions[name]
        return [row.cells[position] for row in self.head_rows[:_VOTING_ROWS] if position < len(row.cells)]

    @cached_property
    def early_decimal(self) -> str | None:
        """The decimal mark, if the first rows settle it."""
        if self.options.decimal:
            return self.options.decimal
        # Between commas, only a quoted number can have a decimal comma.
        if self.dialect.separator == "," and b'"' not in self.head.data and b"." in self.head.data:
            return "."
        return self._elect(self.head_rows[:_VOTING_ROWS])

    def decimal(self) -> str | None:
        return self.early_decimal or self._late_decimal

    @cached_property
    def _late_decimal(self) -> str | None:
        """The first rows anywhere that settle the mark do so for the whole file."""
        for block in self.raw_body(_HEAD_BYTES):
            quoted_commas = self.dialect.separator != "," or b'"' in block.data
            if b"." in block.data or (b"," in block.data and quoted_commas) or not block.data.isascii():
                rows = self.dialect.rows(self.dialect.regular(block.data), block.first_line, self.name, strict=False)
                if decimal := self._elect(list(rows)):
                    return decimal
        return None

    def _elect(self, rows: list[Row]) -> str | None:
        full = [row.cells for row in rows if len(row.cells) >= self.outline.fields_needed]
        votes: Counter[str] = Counter()
        for position in self.outline.positions.values():
            votes += column_votes([cells[position] for cells in full])
        return "." if votes["."] and self.dialect.separator == "," else numerals.elect_decimal(votes)


def open_delimited(file: File, options: ReadOptions, known: Sequence[str], notes: Notes) -> Delimited:
    text = Text(file, options.encoding, notes)
    head = _head(text)
    lines = head.data[: 1 << 14] if head.data.count(b"\n", 0, 1 << 14) > 3 * _HEAD_LINES else head.data
    sample = lines[: lines.rfind(b"\n") + 1].decode().split("\n", options.skip or 0)[-1]
    dialect = Dialect(options.separator) if options.separator else sniff(sample, known)
    if not options.separator and dialect.separator not in (",", ""):
        name = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
        notes.add(f"Took {name} as the separator (to change: separator=, --separator).")
    rows = list(dialect.rows(dialect.regular(head.data), 1, file.name, strict=False))
    outline = find_outline(rows, file.name, options, known, notes, dialect.is_spaces, quoted=b'\n"' in head.data)
    if b'"' in head.data and head.is_last:  # titles may quote as they like, but rows may not
        body = head.data.split(b"\n", outline.first_line - 1)[-1]
        rows = list(dialect.rows(dialect.regular(body), outline.first_line, file.name))
    return Delimited(text, dialect, outline, head, rows, options)


def _head(text: Text) -> TextBlock:
    size = _HEAD_BYTES
    while not (head := next(text.blocks(size))).is_last and head.data.count(b"\n") < _HEAD_LINES:
        size *= 4
    if not head.data.strip():
        raise DataError(f"{text.file.name} is empty.")
    if head.is_last and b"\r" in head.data:
        return TextBlock(head.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), 1, True)
    return head
