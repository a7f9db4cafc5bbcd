"""Delimited text, through polars. It is told every type, so no late value is mistyped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import polars as pl

from galton.tables.cells import numerals
from galton.tables.cells.cells import MISSING_NUMBER, meanings
from galton.tables.cells.conversion import comma_note
from galton.tables.columns import Role
from galton.tables.origins import Origin, origin_of
from galton.tables.text.decoding import TextBlock
from galton.tables.text.records import padded_fields, regular_rows
from galton.tables.text.rows import checked_rows, filled_rows, left_out, written_positions

if TYPE_CHECKING:
    from galton.tables.text.delimited import Delimited

Schema = dict[str, pl.DataType]  # by position

_TAKEN_FOR_ZLIB = (b"x^", b"x\x01", b"x\xda")  # by polars, at the start of its input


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
    as_frame: bool = False  # for the user, who gets integers as integers, and text as strings

    @cached_property
    def numeric(self) -> list[str]:
        """The columns that start with numbers, which are worth trying as such."""
        heads = {name: self.file.head_cells(name) for name, role in self.roles.items() if role in ("auto", "number")}
        return [
            name
            for name, cells in heads.items()
            if set(meanings(cells)) <= {"number", "missing"}
            and not (self.roles[name] == "auto" and numerals.is_padded(cells))
        ]

    @cached_property
    def _open_points(self) -> set[str]:
        """The numeric columns, by position, whose first cells leave open whether 4.245 is over a thousand."""
        heads = {name: self.file.head_cells(name) for name in self.numeric if not self.file.options.decimal}
        return {str(self.positions[name]) for name, cells in heads.items() if not numerals.settles_point(cells)}

    @cached_property
    def ignores_quotes(self) -> bool:
        """In a whole file, which is quicker. Its head has none, and a later one would show in the text."""
        return len(self.positions) == self.file.outline.width and b'"' not in self.file.head.data

    @cached_property
    def open_to_codes(self) -> set[int]:
        """The positions of the numeric columns that a leading zero would make factors."""
        positions = (self.positions[name] for name in self.numeric if self.roles[name] == "auto")
        rows = [row.cells for row in self.file.head_rows[:2000]]
        return {at for at in positions if not numerals.are_quantities({cells[at] for cells in rows if cells[at:]})}

    def has_codes(self, data: bytes) -> bool:
        """Whether polars would drop a leading zero that matters from these rows."""
        return bool(self.open_to_codes and self.open_to_codes & padded_fields(data, self.file.dialect.delimiter))

    @cached_property
    def positions(self) -> dict[str, int]:
        outline = self.file.outline
        return written_positions(outline) if self.written else {name: outline.positions[name] for name in self.roles}

    def schema(self, numeric: list[str]) -> Schema:
        outline = self.file.outline
        number = pl.Float64() if self.file.early_decimal == "." else pl.Int64()  # 1.234 may yet mean over a thousand
        schema: Schema = dict.fromkeys(map(str, range(outline.width)), pl.String())
        for name in numeric:
            whole = self.as_frame and all(cell.lstrip("-").isdigit() for cell in self.file.head_cells(name))
            schema[str(outline.positions[name])] = pl.Int64() if whole else number
        return schema

    def parse(self, block: TextBlock) -> Parsed:
        file = self.file
        data = file.dialect.regular(block.data)
        found = regular_rows(data, file.dialect.delimiter, file.outline.width) if data else None
        frame = None
        if found and found[0]:
            if self.numeric and not self.written and not self.has_codes(found[0]):
                frame = self.by_polars(found[0], self.schema(self.numeric), {})
            frame = self.by_polars(found[0], self.schema([]), {}) if frame is None else frame
        if found and frame is not None and frame.height == len(found[1]):
            origin = origin_of(file.name, found[1] + block.first_line)
        else:
            rows = filled_rows(file.dialect.rows(data, block.first_line, file.name), file.outline)
            rows = checked_rows(rows, file.outline, file.name)
            cells = {str(at): [row.cells[at] or None for row in rows] for at in [0, *self.positions.values()]}
            frame = pl.DataFrame(cells, schema=dict.fromkeys(cells, pl.String))
            origin = origin_of(file.name, [row.line for row in rows])
        return self.typed(frame, origin)

    def typed(self, frame: pl.DataFrame, origin: Origin) -> Parsed:
        columns = {name: frame.get_column(str(position)) for name, position in self.positions.items()}
        typed = {
            name: self._numbers(name, columns[name]) if name in self.numeric else columns[name] for name in self.roles
        }
        return Parsed(pl.DataFrame(typed), pl.DataFrame(columns) if self.written else None, frame.height, origin)

    def by_polars(self, source: bytes | str, schema: Schema, casts: Schema, skip_lines: int = 0) -> pl.DataFrame | None:
        """Columns named by position, or None if these types don't fit."""
        if (self.file.head.data if isinstance(source, str) else source).startswith(_TAKEN_FOR_ZLIB):
            return None
        outline, empty = self.file.outline, left_out(self.file.outline)
        numbers = [at for at, dtype in schema.items() if dtype != pl.String]
        query = pl.scan_csv(
            source,
            has_header=False,
            separator=self.file.dialect.delimiter,
            quote_char=None if isinstance(source, str) and self.ignores_quotes else '"',
            skip_lines=skip_lines,
            schema=schema,
            null_values=dict.fromkeys(numbers, "NA") if numbers and b"NA" in self.file.head.data else None,
            glob=False,
        )
        wanted = map(str, sorted({*self.positions.values(), *empty, outline.width - 1}))
        try:
            frame = query.select(wanted).cast(casts).collect(engine="streaming")  # type: ignore[arg-type]
        except pl.exceptions.PolarsError:
            return None
        if any(self._hides_thousands(frame.get_column(at)) for at in numbers):
            return None
        return None if any((frame.get_column(str(at)).str.strip_chars() != "").any() for at in empty) else frame

    def _hides_thousands(self, numbers: pl.Series) -> bool:
        """Whether these may have been written as 4.245 beside 987. Among true thousandths, whole numbers are rare."""
        if numbers.name not in self._open_points or numbers.dtype != pl.Float64:
            return False
        whole = numbers == numbers.floor()
        if whole.all() or (whole & (numbers != 0)).sum() <= 0.002 * numbers.count():
            return False
        return all(1 < abs(value) < 1000 and value == round(value, 3) for value in numbers.filter(~whole).head(100))

    def _numbers(self, name: str, cells: pl.Series) -> pl.Series:
        """Floats if every cell is a plain number or missing; else the cells, for a closer look."""
        if cells.dtype != pl.String:
            return cells if self.as_frame else cells.cast(pl.Float64)
        decimal, text = self.file.early_decimal, cells.str.strip_chars()
        if self.positions[name] in self.open_to_codes and text.str.contains(r"^0\d").any():
            return cells
        if decimal != "." and text.str.contains(".", literal=True).any():
            if decimal or self.file.decimal() != ".":
                return cells
        elif decimal == "," and text.str.contains(",", literal=True).any():
            text = text.str.replace(",", ".", literal=True)
            if not self.file.options.decimal:
                self.file.text.notes.add(comma_note(","))
        numbers = text.cast(pl.Float64, strict=False)
        unread = text.filter(numbers.is_null()).drop_nulls().unique()
        plain = unread.str.to_lowercase().is_in(list(MISSING_NUMBER)).all()
        return numbers if plain and not (decimal == "." and self._hides_thousands(numbers)) else cells
