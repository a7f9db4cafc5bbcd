"""The summary rows of a large delimited file, which is searched for them only at some sign of one."""

from __future__ import annotations

import io
from collections.abc import Iterator
from itertools import islice

import numpy as np

from galton.tables.columns import Role
from galton.tables.summaries.screening import odd_at_end
from galton.tables.summaries.search import find_summaries
from galton.tables.summaries.sketch import Sketch, Sketcher
from galton.tables.summaries.verdict import named_total
from galton.tables.text.decoding import TextBlock, count_bytes
from galton.tables.text.delimited import Delimited
from galton.tables.text.outline import Rows
from galton.tables.text.parser import Parser
from galton.tables.text.rows import cell_columns, filled_rows, sketched, without_filler

_END_ROWS = 200
_TAIL_BYTES = 1 << 16
BLOCK_BYTES = 1 << 22


class Omissions:
    """Subtotals begin or end a table too, so its ends are looked at first. The foot of a compressed file must wait."""

    def __init__(self, file: Delimited) -> None:
        self.file, self.lines = file, np.empty(0, int)  # to leave out, in order
        self.is_searched = file.options.summary_rows == "keep" or file.outline.width == 1
        self.has_seen_foot = False
        self.sketcher = Sketcher.of(file.first_cells, file.outline.index, file.early_decimal)
        if self.is_searched:
            return
        head = self._sketched(dict(islice(file.head_rows.items(), _END_ROWS)))
        is_odd = odd_at_end(head.values[::-1], head.marks[::-1]) or any(find_summaries(head.values, head.marks))
        if file.options.summary_rows or is_odd:
            self.search()
        elif file.text.plain_path:
            tail = self._foot(self._tail())
            for block in file.body(BLOCK_BYTES) if odd_at_end(tail.values, tail.marks) else ():
                self._look_at_foot(block)  # again, with the numbers of its lines
            self.has_seen_foot = True

    def body(self, size: int) -> Iterator[TextBlock]:
        """The file's data rows. Empty lines take the place of the others, so that these keep their numbers."""
        filler = b" \t\r\n" + self.file.dialect.delimiter.encode()
        for block in self.file.body(size):
            self._look_at_foot(block)
            if inside := _within(self.lines, block):
                lines = block.data.split(b"\n")
                for line in inside:
                    lines[line - block.first_line] = b""
                block = TextBlock(b"\n".join(lines), block.first_line, block.is_last)
            if block.is_last:  # without empty rows, or the fence that closes a table pasted from Markdown
                end = len(block.data.rstrip(filler).removesuffix(b"\n```").rstrip(filler))
                block = TextBlock(block.data[: block.data.find(b"\n", end) + 1] if end else b"", block.first_line, True)
            yield block

    def search(self) -> None:
        """Of the whole file, whose numbers are held in memory meanwhile."""
        self.is_searched, sketcher = True, self.sketcher
        names = {at: name for name, at in self.file.outline.written.items()}
        roles: dict[str, Role] = {names[at]: "number" for at in sketcher.numeric}
        parser, parts = Parser(self.file, roles | {names[at]: "text" for at in sketcher.labels}), []
        for block in self.file.body(BLOCK_BYTES):
            parsed = parser.parse(block, strict=False)
            columns = {
                parser.positions[c.name]: c.to_numpy() if c.dtype.is_numeric() else c.fill_null("").to_list()
                for c in parsed.frame
            }
            parts.append((lines := np.asarray(parsed.lines, int), *sketcher.sketch(lines, columns)))
        lines, values, marks = map(np.concatenate, zip(*parts, strict=True))
        del parts
        self._omit(Sketch(lines, values, marks, self._cells_at))

    def _look_at_foot(self, block: TextBlock) -> None:
        if self.is_searched or self.has_seen_foot or not block.is_last:
            return
        self.has_seen_foot, foot = True, self._foot(block)
        if (odd := odd_at_end(foot.values, foot.marks)) == {named_total(foot)}:
            self._omit(foot)  # whatever the rows above it add up to
        elif odd:
            self.search()

    def _omit(self, table: Sketch) -> None:
        if rows := self.file.judge.summary_rows(table):
            ends = np.append(table.lines[1:], table.lines[-1] + _END_ROWS)  # a row may have several lines
            self.lines = np.concatenate([np.arange(table.lines[row], ends[row]) for row in rows])

    def _sketched(self, rows: Rows) -> Sketch:
        rows = filled_rows(rows, self.file.outline)
        return sketched(rows, cell_columns(rows, self.file.outline), self.sketcher)

    def _tail(self) -> TextBlock:
        with self.file.text.file.open() as stream:
            stream.seek(-min(_TAIL_BYTES, self.file.text.file.size), io.SEEK_END)
            return TextBlock(stream.read().rstrip(b"\x1a").decode(errors="replace").encode(), 1, True)

    def _foot(self, block: TextBlock) -> Sketch:
        above, *lines = block.data.rsplit(b"\n", _END_ROWS)
        while len(lines) > 1 and b"".join(lines).count(b'"') % 2 and len(lines) > _END_ROWS - 20:
            above += b"\n" + lines.pop(0)  # it began inside a cell
        rows = self._rows(b"\n".join(lines), block.first_line + count_bytes(above, "\n") + 1)
        return self._sketched(without_filler(rows))

    def _rows(self, data: bytes, first_line: int) -> Rows:
        return self.file.dialect.rows(data.replace(b"\r", b""), first_line, "", strict=False)  # which would end a line

    def _cells_at(self, lines: list[int]) -> list[list[str]]:
        rows: Rows = {}
        wanted = np.unique(np.array(lines, int))
        for block in self.file.body(BLOCK_BYTES) if lines else ():
            texts = block.data.split(b"\n") if (inside := _within(wanted, block)) else []
            for line in inside:
                rows |= self._rows(texts[line - block.first_line], line)
            if block.lines.stop > wanted[-1]:
                break
        return [rows.get(line, []) for line in lines]


def _within(lines: np.ndarray, block: TextBlock) -> list[int]:
    return lines[slice(*lines.searchsorted([block.lines.start, block.lines.stop]))].tolist()
