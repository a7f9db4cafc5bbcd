"""Delimited text, through polars. It is told every type, so no late value is mistyped."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from galton.tables.cells import numerals
from galton.tables.cells.cells import MISSING_NUMBER, meanings
from galton.tables.cells.conversion import comma_note
from galton.tables.columns import Role
from galton.tables.text.decoding import TextBlock
from galton.tables.text.delimited import Delimited
from galton.tables.text.records import padded_fields, regular_rows
from galton.tables.text.rows import check_rows, filled_rows, written_frame

_TAKEN_FOR_ZLIB = (b"x^", b"x\x01", b"x\xda")  # by polars, at the start of its input


@dataclass(frozen=True)
class Parsed:
    frame: pl.DataFrame
    written: pl.DataFrame | None
    lines: range | np.ndarray


@dataclass(frozen=True)
class Parser:
    file: Delimited
    roles: Mapping[str, Role]
    written: bool = False
    as_frame: bool = False  # for the user, who gets integers as integers, and text as strings

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: at for name, at in self.file.outline.written.items() if self.written or name in self.roles}

    @cached_property
    def numeric(self) -> dict[str, pl.DataType]:
        """The columns that start with numbers, which are worth trying as such."""
        number = pl.Float64() if self.file.early_decimal == "." else pl.Int64()  # 1.234 may yet mean over a thousand
        heads = {name: self.file.head_cells(name) for name, role in self.roles.items() if role in ("auto", "number")}
        return {
            name: pl.Int64() if self.as_frame and all(cell.lstrip("-").isdigit() for cell in cells) else number
            for name, cells in heads.items()
            if set(meanings(cells)) <= {"number", "missing"}
            and not (self.roles[name] == "auto" and numerals.is_padded(cells))
        }

    @cached_property
    def open_to_codes(self) -> set[int]:
        """The positions of the numeric columns that a leading zero would make factors."""
        heads = {name: set(self.file.head_cells(name)) for name in self.numeric if self.roles[name] == "auto"}
        positions = [self.positions[name] for name, cells in heads.items() if not numerals.are_quantities(cells)]
        rows = self.file.head_rows.values()
        return {at for at in positions if not numerals.are_quantities({cells[at] for cells in rows if cells[at:]})}

    @cached_property
    def is_bare(self) -> bool:
        """Whether every field is read and the head has no quote. A later one would show in the text."""
        return len(self.positions) == self.file.outline.width > 1 and b'"' not in self.file.head.data

    def has_codes(self, data: bytes) -> bool:
        """Whether polars would drop a leading zero that matters from these rows."""
        return bool(self.open_to_codes and self.open_to_codes & padded_fields(data, self.file.dialect.delimiter))

    def parse(self, block: TextBlock, strict: bool = True) -> Parsed:
        """By polars if every row is regular, and else by Python, which can say what is wrong."""
        file, outline = self.file, self.file.outline
        data, lines = regular_rows(file.dialect.regular(block.data), file.dialect.delimiter, outline.width)
        frame = None
        if data and self.numeric and not self.written and not self.has_codes(data):
            frame = self.by_polars(data, self.numeric)
        if data and frame is None:
            frame = self.by_polars(data, {})
        if frame is not None and frame.height == len(lines):
            is_dense = len(lines) == block.n_lines
            return self.typed(frame, block.lines if is_dense else lines + block.first_line)
        rows = filled_rows(file.dialect.rows(block.data, block.first_line, file.name, strict), outline)
        if strict:
            check_rows(rows, outline, file.name)
        frame = written_frame(rows, outline).rename({name: str(at) for name, at in outline.written.items()})
        return self.typed(frame, np.fromiter(rows, int))

    def typed(self, frame: pl.DataFrame, lines: range | np.ndarray) -> Parsed:
        columns = {name: frame.get_column(str(position)) for name, position in self.positions.items()}
        typed = {
            name: self._numbers(name, columns[name]) if name in self.numeric else columns[name] for name in self.roles
        }
        return Parsed(pl.DataFrame(typed), pl.DataFrame(columns) if self.written else None, lines)

    def by_polars(
        self, source: bytes | str, types: Mapping[str, pl.DataType], casts: Mapping[str, pl.DataType] = {}
    ) -> pl.DataFrame | None:
        """Columns named by position, or None if these types don't fit."""
        is_path, outline = isinstance(source, str), self.file.outline
        if (self.file.head.data if isinstance(source, str) else source).startswith(_TAKEN_FOR_ZLIB):
            return None
        keys = {name: str(at) for name, at in self.positions.items()}
        numbers, empty = {keys[name]: dtype for name, dtype in types.items()}, list(map(str, outline.left_out))
        coded = {keys[name]: dtype for name, dtype in casts.items() if name not in types}
        query = pl.scan_csv(
            source,
            has_header=False,
            separator=self.file.dialect.delimiter,
            quote_char=None if is_path and self.is_bare else '"',
            skip_lines=(outline.first_line - 1) * is_path,
            schema=dict.fromkeys(map(str, range(outline.width)), pl.String()) | numbers | coded,
            null_values=dict.fromkeys(numbers, "NA") if numbers and b"NA" in self.file.head.data else None,
            glob=False,
        ).select(sorted({*keys.values(), *empty, str(outline.width - 1)}, key=int))
        try:
            frame = query.cast({keys[name]: dtype for name, dtype in casts.items()}).collect(engine="streaming")
        except pl.exceptions.PolarsError:
            return None
        if any(self._hides_thousands(name, frame.get_column(keys[name])) for name in types):
            return None
        return None if any((frame.get_column(at).str.strip_chars() != "").any() for at in empty) else frame

    def _hides_thousands(self, name: str, numbers: pl.Series) -> bool:
        """Whether these may have been written as 4.245 beside 987. Among true thousandths, whole numbers are rare."""
        is_open = numbers.dtype == pl.Float64 and self.file.early_decimal == "." and not self.file.options.decimal
        if not is_open or numerals.settles_point(self.file.head_cells(name)):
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
            if decimal or self.file.late_decimal != ".":
                return cells
        elif decimal == "," and text.str.contains(",", literal=True).any():
            text = text.str.replace(",", ".", literal=True)
            if not self.file.options.decimal:
                self.file.text.notes.add(comma_note(","))
        numbers = text.cast(pl.Float64, strict=False)
        unread = text.filter(numbers.is_null()).drop_nulls().unique()
        plain = unread.str.to_lowercase().is_in(list(MISSING_NUMBER)).all()
        return numbers if plain and not self._hides_thousands(name, numbers) else cells
