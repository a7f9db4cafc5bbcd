"""Delimited text. A small file is split in plain Python, which is quicker than importing polars."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice

from galton.errors import DataError
from galton.tables.cells.cells import Cells, meaning, meanings, text_column
from galton.tables.cells.numerals import elect_decimal
from galton.tables.columns import Chunk, Column, Numbers, Role
from galton.tables.input import Input, Marks, Piece
from galton.tables.options import SEPARATORS, Notes, ReadOptions
from galton.tables.origins import origin_of
from galton.tables.summaries.verdict import Judge
from galton.tables.text.decoding import Text, TextBlock
from galton.tables.text.dialect import Dialect, sniff
from galton.tables.text.outline import Rows, find_outline
from galton.tables.text.rows import cell_columns, data_rows, decimal_votes, filled_rows, without_filler, written_frame

_HEAD_BYTES = 1 << 17
_HEAD_LINES = 50
_FIRST_ROWS, _VOTING_ROWS = 500, 100
_SEPARATOR_NAMES = {mark: name for name, mark in SEPARATORS.items()}


class Delimited(Input):
    """`head` is the whole file, unless a subclass reads the rest."""

    has_types = False

    def __init__(self, text: Text, head: TextBlock, options: ReadOptions, known: Sequence[str]) -> None:
        self.text, self.head, self.options, self.name = text, head, options, text.file.name
        self.dialect = dialect = Dialect(options.separator) if options.separator else self._sniffed(known)
        # The first rows of a large file will do, unless a column seems to be empty or only to label the rows.
        for limit in [None] if head.is_last else [(options.skip or 0) + _FIRST_ROWS, None]:
            rows, notes = dialect.rows(head.data, 1, self.name, strict=False, limit=limit), Notes()
            outline = find_outline(rows, self.name, options, known, notes, dialect.is_spaces, b'\n"' in head.data)
            if len(outline.positions) == outline.width:
                break
        text.notes.add(*notes)
        self.outline, self.names, self.has_header = outline, tuple(outline.positions), outline.has_header
        if b'"' in head.data and head.is_last:  # titles may quote as they like, but rows may not
            rows = dialect.rows(head.starting_at(outline.first_line).data, outline.first_line, self.name)
        self.head_rows = {line: cells for line, cells in rows.items() if line >= outline.first_line}  # unchecked
        self.judge = Judge(self.name, options.summary_rows, text.notes)

    def _sniffed(self, known: Sequence[str]) -> Dialect:
        data = self.head.data
        lines = data[: 1 << 14] if data.count(b"\n", 0, 1 << 14) > 3 * _HEAD_LINES else data
        dialect = sniff(lines[: lines.rfind(b"\n") + 1].decode().split("\n", self.options.skip or 0)[-1], known)
        if dialect.separator not in (",", ""):
            name = _SEPARATOR_NAMES.get(dialect.separator, repr(dialect.separator))
            self.text.notes.add(f"Took {name} as the separator (to change: separator=, --separator).")
        return dialect

    def estimated_rows(self) -> int:
        n_rows = len(self.head_rows) if self.head.is_last else self.head.n_lines
        return self.text.file.size * n_rows // len(self.head.data)

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        return self.estimated_rows() * (8 + 20 * len(columns)) + min(self.text.file.size, 1 << 25)

    def holds_words(self, columns: Sequence[str]) -> bool:
        return any("word" in meanings(self.head_cells(name)) for name in columns)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        self.text.file.check_unchanged()
        outline, positions = self.outline, self.outline.positions

        def typed(cells: Mapping[int, Sequence[str]]) -> dict[str, Column]:
            return {name: text_column(cells[positions[name]], role, self.early_decimal) for name, role in roles.items()}

        filled = filled_rows(without_filler(self.head_rows), outline)
        columns = typed(cells := cell_columns(filled, outline))
        numbers = {positions[name]: column.values for name, column in columns.items() if isinstance(column, Numbers)}
        rows = data_rows(filled, {**cells, **numbers}, outline, self.early_decimal, self.judge)
        if len(rows) < len(filled):
            columns = typed(cell_columns(rows, outline))
        chunk = Chunk(columns, len(rows), 0, origin_of(self.name, list(rows)))
        yield Piece(chunk, written_frame(rows, outline) if written else None, self.marks(chunk))

    def body(self, size: int) -> Iterator[TextBlock]:
        return (block.starting_at(self.outline.first_line) for block in self.text.blocks(size))

    def head_cells(self, name: str) -> Sequence[str]:
        return self.first_cells[self.outline.positions[name]]

    @cached_property
    def first_cells(self) -> dict[int, Sequence[str]]:
        return cell_columns(dict(islice(self.head_rows.items(), _VOTING_ROWS)), self.outline)

    def marks(self, chunk: Chunk) -> Marks:
        """The file is searched for its decimal mark only if a number among these cells has one."""
        shapes = (shape for cells in chunk.columns.values() if isinstance(cells, Cells) for shape in cells.by_shape)
        has_marks = (("." in shape or "," in shape) and meaning(shape) == "number" for shape in shapes)
        decimal = self.early_decimal or (self.late_decimal if any(has_marks) else None)
        return Marks(decimal, self.outline.first_line, doubts_point=self.dialect.separator == ";")

    @cached_property
    def early_decimal(self) -> str | None:
        """The decimal mark, if the first rows settle it."""
        if self.options.decimal:
            return self.options.decimal
        # Between commas, only a quoted number can have a decimal comma.
        if self.dialect.separator == "," and b'"' not in self.head.data and b"." in self.head.data:
            return "."
        return self._elect(dict(islice(self.head_rows.items(), _VOTING_ROWS)))

    @cached_property
    def late_decimal(self) -> str | None:
        """The first rows anywhere that settle the mark do so for the whole file."""
        for block in self.body(_HEAD_BYTES):
            quoted_commas = self.dialect.separator != "," or b'"' in block.data
            may_tell = b"." in block.data or (b"," in block.data and quoted_commas) or not block.data.isascii()
            if may_tell and (decimal := self._elect(self.dialect.rows(block.data, 1, self.name, strict=False))):
                return decimal
        return None

    def _elect(self, rows: Rows) -> str | None:
        full = [cells for cells in rows.values() if len(cells) >= self.outline.fields_needed]
        votes = decimal_votes([cells[at] for cells in full] for at in self.outline.positions.values())
        return "." if votes["."] and self.dialect.separator == "," else elect_decimal(votes)


def read_head(text: Text) -> TextBlock:
    size = _HEAD_BYTES
    while not (head := next(text.blocks(size))).is_last and head.n_lines < _HEAD_LINES:
        size *= 4
    if not head.data.strip():
        raise DataError(f"{text.file.name} is empty.")
    if head.is_last and b"\r" in head.data:
        return TextBlock(head.data.replace(b"\r\n", b"\n").replace(b"\r", b"\n"), 1, True)
    return head
