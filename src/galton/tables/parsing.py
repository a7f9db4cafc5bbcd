"""Large delimited files, through polars. It is told every type, so no late value is mistyped."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING

import polars as pl

from galton.tables.cells import MISSING_NUMBER, meanings
from galton.tables.columns import Chunk, Origin, Role
from galton.tables.conversion import comma_note
from galton.tables.decoding import Block
from galton.tables.records import count_rows, count_rows_roughly, regular_rows
from galton.tables.rows import checked_rows, left_out, written_positions
from galton.tables.series import to_columns
from galton.tables.source import Piece, Stitched, origin_of
from galton.tables.threads import map_ahead

if TYPE_CHECKING:
    from galton.tables.delimited import Delimited

_BLOCK_BYTES = 1 << 22
_CACHED_BYTES = 1 << 20
_SMALLEST_BLOCK = 1 << 14


@dataclass(frozen=True)
class _Parsed:
    frame: pl.DataFrame
    written: pl.DataFrame | None
    n_rows: int
    origin: Origin


def parse_pieces(file: Delimited, roles: Mapping[str, Role], max_bytes: int | None, written: bool) -> Iterator[Piece]:
    parser = Parser(file, roles, written)
    if max_bytes is None:
        whole = parser.parse_whole()
        parsed = iter([whole]) if whole else map_ahead(parser.parse, file.body(_BLOCK_BYTES))
        del whole  # its memory is freed as soon as it is converted
    else:
        size = min(max(max_bytes // 16, _SMALLEST_BLOCK), _BLOCK_BYTES)
        parsed = map_ahead(parser.parse, file.body(size), most_threads=2)
    for run in _runs(parsed, max_bytes):
        starts = list(accumulate((part.n_rows for part in run), initial=0))
        origins = tuple((start, part.origin, 0) for start, part in zip(starts, run, strict=False))
        origin = Stitched(file.name, run[0].origin.first_line, origins)
        columns = to_columns(pl.concat([part.frame for part in run]), roles, loose=True)
        as_written = pl.concat([part.written for part in run if part.written is not None]) if written else None
        run.clear()
        yield Piece(Chunk(columns, starts[-1], 0, origin), as_written, file)


def _runs(blocks: Iterable[_Parsed], max_bytes: int | None) -> Iterator[list[_Parsed]]:
    """Neighbouring blocks whose types agree, so that their text is coded and their numbers are copied once."""
    run: list[_Parsed] = []
    size = 0
    for block in blocks:
        if run and (block.frame.dtypes != run[0].frame.dtypes or (max_bytes is not None and 3 * size > max_bytes)):
            yield run
            run, size = [], 0
        run.append(block)
        size += 16 * block.n_rows * (1 + block.frame.width + (0 if block.written is None else block.written.width))
    yield run


def _has_blanks(cells: pl.Series) -> bool:
    """As the last column has, wherever a row is short or empty."""
    return cells.has_nulls() or (cells.dtype == pl.String and not str(cells.min()).strip())


@dataclass(frozen=True)
class Parser:
    file: Delimited
    roles: Mapping[str, Role]
    written: bool

    @cached_property
    def numeric(self) -> list[str]:
        """The columns that start with numbers, which are worth trying as such."""
        senses = {name: set(meanings(self.file.head_cells(name))) for name in self.roles}
        usable = (name for name, role in self.roles.items() if role in ("auto", "number"))
        return [name for name in usable if senses[name] <= {"number", "missing"}]

    @cached_property
    def positions(self) -> dict[str, int]:
        layout = self.file.layout
        return written_positions(layout) if self.written else {name: layout.positions[name] for name in self.roles}

    def parse_whole(self) -> _Parsed | None:
        """A file with nothing to mend goes to polars in one call, while another thread checks its rows."""
        file, path = self.file, self.file.text.plain_path
        if not path or file.dialect.is_spaces or file.early_decimal == ",":
            return None
        with ThreadPoolExecutor(1) as pool:
            counting = pool.submit(self.count_rows, count_rows_roughly)
            frame = self._by_polars(path, self.numeric, skip_lines=file.first_line - 1)
            n_rows = counting.result()
        if frame is None or n_rows is None or frame.height < n_rows or not file.text.plain_path:
            return None
        frame = frame.head(n_rows)  # without the foot
        if _has_blanks(frame.get_column(str(file.layout.width - 1))) and self.count_rows(count_rows) is None:
            return None
        file.text.file.check_unchanged()
        return self._typed(frame, Origin(file.name, file.first_line))

    def count_rows(self, count: Callable[[Block, str, int], int | None]) -> int | None:
        total = 0
        for block in self.file.body(_CACHED_BYTES):
            if (rows := count(block, self.file.dialect.delimiter, self.file.layout.width)) is None:
                return None
            total += rows
        return total

    def parse(self, block: Block) -> _Parsed:
        file = self.file
        data = file.dialect.regular(block.data)
        found = regular_rows(data, file.dialect.delimiter, file.layout.width) if data else None
        frame = None
        if found and found[0]:
            frame = self._by_polars(found[0], self.numeric) if self.numeric and not self.written else None
            frame = self._by_polars(found[0], []) if frame is None else frame
        if found and frame is not None and frame.height == len(found[1]):
            origin = origin_of(file.name, found[1] + block.first_line)
        else:
            rows = checked_rows(file.dialect.rows(data, block.first_line, file.name), file.layout, file.name)
            cells = {str(at): [row.cells[at] or None for row in rows] for at in [0, *self.positions.values()]}
            frame = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
            origin = origin_of(file.name, [row.line for row in rows])
        return self._typed(frame, origin)

    def _typed(self, frame: pl.DataFrame, origin: Origin) -> _Parsed:
        columns = {name: frame.get_column(str(position)) for name, position in self.positions.items()}
        typed = {name: self._numbers(columns[name]) if name in self.numeric else columns[name] for name in self.roles}
        return _Parsed(pl.DataFrame(typed), pl.DataFrame(columns) if self.written else None, frame.height, origin)

    def _by_polars(self, source: bytes | str, numeric: list[str], skip_lines: int = 0) -> pl.DataFrame | None:
        """Columns named by position, or None if these types don't fit."""
        layout = self.file.layout
        schema: dict[str, type[pl.DataType]] = {str(position): pl.String for position in range(layout.width)}
        number = pl.Float64 if self.file.early_decimal == "." else pl.Int64  # 1.234 may yet mean a thousand and more
        schema |= {str(layout.positions[name]): number for name in numeric}
        empty = left_out(layout)
        try:
            frame = pl.read_csv(
                source,
                has_header=False,
                separator=self.file.dialect.delimiter,
                skip_lines=skip_lines,
                schema=schema,
                columns=sorted({*self.positions.values(), *empty, layout.width - 1}),
                null_values="NA" if numeric and b"NA" in self.file.head.data else None,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            return None
        return None if any((frame.get_column(str(at)).str.strip_chars() != "").any() for at in empty) else frame

    def _numbers(self, cells: pl.Series) -> pl.Series:
        """Floats if every cell is a plain number or missing; else the cells, for a closer look."""
        if cells.dtype != pl.String:
            return cells.cast(pl.Float64)
        decimal, text = self.file.early_decimal, cells.str.strip_chars()
        if decimal != "." and text.str.contains(".", literal=True).any():
            if decimal or self.file.decimal() != ".":
                return cells
        elif decimal == "," and text.str.contains(",", literal=True).any():
            text = text.str.replace(",", ".", literal=True)
            if not self.file.options.decimal:
                self.file.text.notes.add(comma_note(","))
        numbers = text.cast(pl.Float64, strict=False)
        unread = text.filter(numbers.is_null()).drop_nulls().unique()
        return numbers if unread.str.to_lowercase().is_in(list(MISSING_NUMBER)).all() else cells
