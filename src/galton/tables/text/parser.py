"""Delimited text, through polars. It is told every type, so no late value is mistyped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from galton.tables.cells.cells import MISSING_NUMBER, meanings
from galton.tables.cells.conversion import comma_note
from galton.tables.columns import Role
from galton.tables.origins import Origin, origin_of
from galton.tables.text.decoding import TextBlock
from galton.tables.text.records import regular_rows
from galton.tables.text.rows import checked_rows, left_out, written_positions

if TYPE_CHECKING:
    from galton.tables.text.delimited import Delimited

Schema = dict[str, pl.DataType]  # by position


@dataclass(frozen=True)
class Parsed:
    frame: pl.DataFrame
    written: pl.DataFrame | None
    n_rows: int
    origin: Origin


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
        outline = self.file.outline
        return written_positions(outline) if self.written else {name: outline.positions[name] for name in self.roles}

    def schema(self, numeric: list[str]) -> Schema:
        outline = self.file.outline
        number = pl.Float64() if self.file.early_decimal == "." else pl.Int64()  # 1.234 may yet mean over a thousand
        schema: Schema = dict.fromkeys(map(str, range(outline.width)), pl.String())
        return schema | {str(outline.positions[name]): number for name in numeric}

    def parse(self, block: TextBlock) -> Parsed:
        file = self.file
        data = file.dialect.regular(block.data)
        found = regular_rows(data, file.dialect.delimiter, file.outline.width) if data else None
        frame = None
        if found and found[0]:
            if self.numeric and not self.written:
                frame = self.by_polars(found[0], self.schema(self.numeric), {})
            frame = self.by_polars(found[0], self.schema([]), {}) if frame is None else frame
        if found and frame is not None and frame.height == len(found[1]):
            origin = origin_of(file.name, found[1] + block.first_line)
        else:
            rows = checked_rows(file.dialect.rows(data, block.first_line, file.name), file.outline, file.name)
            cells = {str(at): [row.cells[at] or None for row in rows] for at in [0, *self.positions.values()]}
            frame = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
            origin = origin_of(file.name, [row.line for row in rows])
        return self.typed(frame, origin)

    def typed(self, frame: pl.DataFrame, origin: Origin) -> Parsed:
        columns = {name: frame.get_column(str(position)) for name, position in self.positions.items()}
        typed = {name: self._numbers(columns[name]) if name in self.numeric else columns[name] for name in self.roles}
        return Parsed(pl.DataFrame(typed), pl.DataFrame(columns) if self.written else None, frame.height, origin)

    def by_polars(
        self, source: bytes | str, schema: Schema, casts: Schema, skip_lines: int = 0, quoted: bool = True
    ) -> pl.DataFrame | None:
        """Columns named by position, or None if these types don't fit."""
        outline, empty = self.file.outline, left_out(self.file.outline)
        has_numbers = any(dtype != pl.String for dtype in schema.values())
        query = pl.scan_csv(
            source,
            has_header=False,
            separator=self.file.dialect.delimiter,
            quote_char='"' if quoted else None,
            skip_lines=skip_lines,
            schema=schema,
            null_values="NA" if has_numbers and b"NA" in self.file.head.data else None,
            glob=False,
        )
        wanted = map(str, sorted({*self.positions.values(), *empty, outline.width - 1}))
        try:
            frame = query.select(wanted).cast(casts).collect(engine="streaming")  # type: ignore[arg-type]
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
