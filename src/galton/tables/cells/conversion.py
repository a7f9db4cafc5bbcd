"""From the cells of one piece to typed columns, as the tally of the whole table decided."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from galton.errors import DataError
from galton.tables.cells import dates, numerals
from galton.tables.cells.cells import EXACT, Cells, meaning, relabel
from galton.tables.cells.reading import Reading, UnclearText, term
from galton.tables.columns import Column, Labels, Level, Numbers, plain_level
from galton.tables.input import Piece
from galton.tables.options import Notes, ReadOptions, flag

_BOOLEANS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class Converter:
    piece: Piece
    options: ReadOptions
    notes: Notes
    voted_decimal: str | None  # for a piece that has no marks of its own

    def convert(self, name: str, reading: Reading) -> Column:
        column = self.piece.chunk.columns[name]
        if isinstance(column, Numbers):
            if (column.kind == "date") != (reading.into == "dates"):
                self._refuse_kind(name, column, reading)
            return Numbers(column.values / 100 if reading.all_percent else column.values, reading.kind)
        if not isinstance(column, Cells) and reading.into in ("text", "number labels"):
            return column
        if reading.into == "text":
            return _text(column, reading)
        cells = column if isinstance(column, Cells) else Cells(column.codes, column.levels)
        values = self._values(name, cells, reading)
        if reading.into == "number labels":
            return relabel(cells.codes, list(map(_number_level, cells.narrow, values.tolist())))
        return Numbers(values[cells.codes], reading.kind)

    def _values(self, name: str, cells: Cells, reading: Reading) -> np.ndarray:
        """The value of each level, and a last NaN for the code -1."""
        values = np.full(len(cells.levels) + 1, np.nan)
        unread: list[int] = []
        for shape, positions in cells.by_shape.items():
            if meaning(shape) == "missing":
                continue
            if shape == EXACT and reading.into != "dates":
                values[positions] = [cells.levels[position] for position in positions]
            else:
                values[positions] = self._read(shape, [cells.narrow[position] for position in positions], reading)
            if reading.all_percent and "%" not in shape:
                values[positions] /= 100
            if not (self.options.dash and meaning(shape) == "dash"):
                unread += np.compress(np.isnan(values[positions]), positions).tolist()
        for row in np.flatnonzero(np.isin(cells.codes, unread))[:1] if unread else ():
            self._refuse(name, str(cells.levels[cells.codes[row]]), row, reading)
        return values

    def _read(self, shape: str, cells: list[str], reading: Reading) -> object:
        """The values of cells of one shape, with NaN or None for those that have none."""
        if reading.into == "dates":
            pattern, settings = (
                dates.date_pattern(shape) or dates.month_pattern(shape),
                (reading.date_order, reading.first_year),
            )
            return [dates.days(pattern, cell, *settings) for cell in cells] if pattern else np.nan
        if reading.into == "times":
            return list(map(dates.time_in_days, cells))
        if reading.into == "booleans":
            return _BOOLEANS.get(shape.lower(), np.nan)
        if meaning(shape) == "dash":
            return 0.0 if self.options.dash == "zero" else np.nan
        decimal = (
            self._decimal(shape, reading)
            if meaning(shape) == "number" and not (reading.unsigned and "%" in shape)
            else None
        )
        form = numerals.form(shape, decimal) if decimal else None
        return form.read(cells) if form else np.nan

    def _decimal(self, shape: str, reading: Reading) -> str | None:
        if self.options.decimal or ("," not in shape and "." not in shape):
            return self.options.decimal or "."
        marks = self.piece.marks
        decimal = marks.decimal if marks else self.voted_decimal
        if decimal != "," and reading.unpointed and "." in shape and not numerals.settles_point([shape]):
            return None
        if decimal is None:
            return None if "," in shape or (marks and marks.doubts_point) else "."
        if decimal == "," or "," in shape:
            self.notes.add(comma_note(decimal))
        return decimal

    def _refuse_kind(self, name: str, column: Numbers, reading: Reading) -> None:
        for row in np.flatnonzero(~column.missing)[:1]:
            self._refuse(name, str(plain_level(float(column.values[row]))), row, reading)

    def _refuse(self, name: str, cell: str, row: int, reading: Reading) -> NoReturn:
        found = f"Column {name!r} has {cell!r} at {self.piece.chunk.locate(row)}"
        [shape] = numerals.shapes(numerals.narrowed([cell]))
        if meaning(shape) == "dash":
            raise DataError(
                f"{found}, which may mean zero or missing. Pass {flag('dash', 'zero')} or {flag('dash', 'missing')}."
            )
        as_missing = f"pass {flag('missing', cell)} if it means missing"
        if reading.into in ("dates", "times"):
            order = {"dmy": " with the day first", "mdy": " with the month first"}.get(reading.date_order or "", "")
            kind, example = ("date", "2024-01-05") if reading.into == "dates" else ("time", "13:45:00")
            raise UnclearText(
                name, f"{found}, which is not a {kind}{order}", f"Write it in the form {example}, or {as_missing}."
            )
        if meaning(shape) == "number" and reading.into != "booleans":
            raise self._doubt(name, found, shape, reading)
        advice = f"Correct it, {as_missing}, or write C({term(name)}) if the column holds categories."
        if row == 0 and self.piece.marks and self.piece.marks.first_line == self.piece.chunk.origin.first_line:
            advice += " If that line is the header, pass header=True (--header), and skip= (--skip) for lines above it."
        raise UnclearText(name, f"{found}, which is not a number", advice)

    def _doubt(self, name: str, found: str, shape: str, reading: Reading) -> DataError:
        """About a cell that is a number, but not plainly which."""
        if "%" in shape and reading.unsigned:
            return UnclearText(
                name,
                f"{found}, and also {reading.unsigned!r} with no percent sign",
                f"Pass {flag('percent', 'all')} if that is a percentage too, or else {flag('percent', 'marked')}.",
            )
        choices = f"{flag('decimal', '.')} or {flag('decimal', ',')}"
        if decimal := self._decimal(shape, reading):
            return UnclearText(
                name, f"{found}, but the decimal mark is taken to be {decimal!r}", f"Correct it, or pass {choices}."
            )
        beside = f" beside {reading.unpointed!r}" if reading.unpointed and "." in shape else ""
        return DataError(f"{found}{beside}, and nothing settles whether that mark is for decimals. Pass {choices}.")


def comma_note(decimal: str) -> str:
    sense = "the decimal mark" if decimal == "," else "a thousands mark"
    return f"Read the comma in numbers as {sense} (to change: decimal=, --decimal)."


def _text(column: Labels, reading: Reading) -> Labels:
    missing = reading.missing.intersection(column.levels) if isinstance(column, Cells) and column.loose else ()
    if missing or reading.spellings or not all(type(level) is str for level in column.levels):
        words = [level if isinstance(level, str) else str(plain_level(level)) for level in column.levels]
        return relabel(column.codes, [None if word in missing else reading.spellings.get(word, word) for word in words])
    return Labels(column.codes, column.levels)


def _number_level(cell: str, value: float) -> Level | None:
    if value != value:
        return None
    return int(cell) if cell.removeprefix("-").isdecimal() else plain_level(value)  # exact beyond 2**53
