"""The summary rows of a large delimited file, which is searched for them only at some sign of one."""

from __future__ import annotations

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from galton.tables.summaries.screening import odd_at_end
from galton.tables.summaries.search import find_summaries
from galton.tables.summaries.sketch import Cells, Sketch, Sketcher
from galton.tables.summaries.verdict import Sketched, named_total
from galton.tables.text.decoding import TextBlock, count_bytes
from galton.tables.text.outline import Row
from galton.tables.text.records import regular_rows
from galton.tables.text.rows import cell_columns, filled_rows, sketched, without_filler

if TYPE_CHECKING:
    from galton.tables.text.delimited import Delimited

_END_ROWS = 200
_TAIL_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 22


@dataclass
class Omissions:
    file: Delimited
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # to leave out, in order
    is_searched: bool = False
    has_seen_head: bool = False
    has_seen_foot: bool = False

    def __post_init__(self) -> None:
        self.is_searched = self.file.options.summary_rows == "keep" or self.file.outline.width == 1

    def look_at_ends(self) -> None:
        """Subtotals begin or end a table too. The foot of a compressed file must wait until it is reached."""
        if self.is_searched or self.has_seen_head:
            return
        self.has_seen_head = True
        head = self._sketched(self.file.head_rows[:_END_ROWS]).sketch
        is_odd = odd_at_end(head.values[::-1], head.marks[::-1]) or any(find_summaries(head.values, head.marks))
        if self.file.options.summary_rows or is_odd:
            self.search()
        elif self.file.text.plain_path and _odd_rows(self._sketched(self._tail())):
            for block in self.file.raw_body(_BLOCK_BYTES):  # for the numbers of the lines
                self.look_at_foot(block)
        else:
            self.has_seen_foot = bool(self.file.text.plain_path)

    def look_at_foot(self, block: TextBlock) -> None:
        if self.is_searched or self.has_seen_foot or not block.is_last:
            return
        self.has_seen_foot = True
        foot = self._sketched(self._last_rows(block))
        if odd := _odd_rows(foot):
            if odd == {named_total(foot)}:  # which is left out whatever the rows above it add up to
                self._omit(foot)
            else:
                self.search()

    def search(self) -> None:
        """Of the whole file, whose numbers are held in memory meanwhile."""
        if not self.is_searched:
            self.is_searched = True
            parts = [
                (part.lines, part.values, part.marks)
                for part in map(self._block_sketch, self.file.raw_body(_BLOCK_BYTES))
            ]
            sketch = Sketch(*map(np.concatenate, zip(*parts, strict=True)))
            del parts
            self._omit(Sketched(sketch, self._cells_at))

    def blanked(self, block: TextBlock) -> TextBlock:
        """Empty lines take their place, so that the others keep their numbers."""
        self.look_at_foot(block)
        if not len(self.lines) or not len(inside := _within(self.lines, block)):
            return block
        lines = block.data.split(b"\n")
        for line in inside.tolist():
            lines[line - block.first_line] = b""
        return TextBlock(b"\n".join(lines), block.first_line, block.is_last)

    def _omit(self, table: Sketched) -> None:
        starts = table.sketch.lines
        if rows := self.file.judge.summary_rows(table):
            ends = np.append(starts[1:], starts[-1] + _END_ROWS)  # a row may have several lines
            self.lines = np.concatenate([np.arange(starts[row], ends[row]) for row in rows])

    @cached_property
    def _sketcher(self) -> Sketcher:
        file = self.file
        return Sketcher.of(cell_columns(file.head_rows[:100], file.outline), file.outline.index, file.early_decimal)

    def _sketched(self, rows: Sequence[Row]) -> Sketched:
        rows = filled_rows(rows, self.file.outline)
        return sketched(rows, cell_columns(rows, self.file.outline), self._sketcher)

    def _tail(self) -> list[Row]:
        with self.file.text.file.open() as stream:
            stream.seek(-min(_TAIL_BYTES, self.file.text.file.size), io.SEEK_END)
            data = stream.read().rstrip(b"\x1a").decode(errors="replace").encode()
        return self._last_rows(TextBlock(data, 1, True))

    def _last_rows(self, block: TextBlock) -> list[Row]:
        above, *lines = block.data.rsplit(b"\n", _END_ROWS)
        while len(lines) > 1 and b"".join(lines).count(b'"') % 2 and len(lines) > _END_ROWS - 20:
            above += b"\n" + lines.pop(0)  # it began inside a cell
        return self._rows(TextBlock(b"\n".join(lines), block.first_line + count_bytes(above, "\n") + 1, True))

    def _rows(self, block: TextBlock) -> list[Row]:
        dialect = self.file.dialect
        data = dialect.regular(block.data.replace(b"\r", b""))  # a stray one would count as a line
        return without_filler(list(dialect.rows(data, block.first_line, "", strict=False)))

    def _block_sketch(self, block: TextBlock) -> Sketch:
        import polars as pl

        from galton.tables.text.parser import Parser

        file, parser, sketcher = self.file, Parser(self.file, {}, written=True), self._sketcher
        found = regular_rows(file.dialect.regular(block.data), file.dialect.delimiter, file.outline.width)
        frame = parser.by_polars(found[0], parser.schema([]), {}) if found and found[0] else None
        if not found or frame is None or frame.height != len(found[1]):
            return self._sketched(self._rows(block)).sketch
        columns: dict[int, Cells] = {}
        for position in sketcher.positions:
            cells = frame.get_column(str(position))
            numbers = cells.cast(pl.Float64, strict=False)
            is_plain = position in sketcher.numeric and numbers.null_count() == cells.null_count()
            is_plain &= sketcher.decimal == "." or not cells.str.contains(".", literal=True).any()
            columns[position] = numbers.to_numpy() if is_plain else cells.fill_null("").to_list()
        return sketcher.sketch(found[1] + block.first_line, columns)

    def _cells_at(self, lines: list[int]) -> list[list[str]]:
        cells, wanted = {}, np.unique(np.array(lines, int))
        for block in self.file.raw_body(_BLOCK_BYTES) if lines else ():
            if len(inside := _within(wanted, block)):
                texts = block.data.split(b"\n")
                for line in inside.tolist():
                    rows = self._rows(TextBlock(texts[line - block.first_line], line, False))
                    cells[line] = rows[0].cells if rows else []
            if len(cells) == len(wanted):
                break
        return [cells[line] for line in lines]


def _odd_rows(foot: Sketched) -> set[int]:
    return odd_at_end(foot.sketch.values, foot.sketch.marks)


def _within(lines: np.ndarray, block: TextBlock) -> np.ndarray:
    return lines[slice(*lines.searchsorted([block.first_line, block.first_line + block.n_lines]))]
