"""What a column holds, counted over all of its pieces. `reading.py` draws the conclusions."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import cast

import numpy as np

from galton.tables.cells import dates, numerals
from galton.tables.cells.cells import EXACT, Cells, Meaning, meaning
from galton.tables.columns import Column, Kind, Numbers, Role, plain_level

ANSWERS = {"yes", "no", "true", "false"}
MOST_VALUES = 50_000  # distinct ones that are kept, so that a streamed column takes bounded memory
_FEW = 64
_SAMPLE = 7  # of the numbers in a piece, whose tally may travel between machines


@dataclass
class Tally:
    name: str
    role: Role
    counts: Counter[Meaning] = field(default_factory=Counter)  # of rows
    kinds: set[Kind] = field(default_factory=set)  # of the pieces that came as numbers
    values: set[str] = field(default_factory=set)  # numbers and dates, as they are written
    shapes: dict[str, str] = field(default_factory=dict)  # of the numbers, each with an example: not zero, if possible
    words: Counter[str] = field(default_factory=Counter)
    markers: set[str] = field(default_factory=set)  # dashes, and whatever is missing among numbers
    votes: Counter[str] = field(default_factory=Counter)  # for the decimal mark
    date_orders: Counter[str | None] = field(default_factory=Counter)
    open_dates: set[str] = field(default_factory=set)  # examples, in which day and month could change places
    short_years: set[int] = field(default_factory=set)
    has_numbers: bool = False
    has_cells: bool = False
    loose: bool = False

    def add(self, column: Column) -> None:
        if isinstance(column, Numbers):
            self._add_numbers(column)
        elif isinstance(column, Cells) and (self.role not in ("text", "label") or column.loose):
            self.has_cells = True
            self.loose |= column.loose
            if self.role != "text":
                self._add_cells(column)
        else:
            self.counts["word"] += len(column)

    def merge(self, later: Tally) -> None:
        for shape, example in later.shapes.items():
            self._add_shape(shape, [example])
        self._add_values(later.values)
        for name in {part.name for part in fields(self)} - {"name", "role", "shapes", "values"}:
            if isinstance(mine := getattr(self, name), bool):
                setattr(self, name, mine or getattr(later, name))
            else:
                mine.update(getattr(later, name))

    def _add_numbers(self, column: Numbers) -> None:
        self.has_numbers = True
        if present := len(column) - int(np.count_nonzero(column.missing)):
            self.counts["date" if column.kind == "date" else "number"] += present
            self.kinds.add(column.kind)
            first = int(((column.values > 0) | (column.values < 0)).argmax())
            start = dict.fromkeys(value for value in column.values[first:][:_FEW].tolist() if value == value)
            some = [str(plain_level(value)) for value in list(start)[:_SAMPLE]]
            self._add_values(some)
            self._add_shape(EXACT, some or ["0"])

    def _add_cells(self, cells: Cells) -> None:
        levels = cast("tuple[str, ...]", cells.levels)
        if all(meaning(shape) == "word" for shape in cells.by_shape) and not ANSWERS & set(
            map(str.casefold, cells.narrow)
        ):
            # Plain categories: only their total matters, which spares a slow count by level.
            self.counts["word"] += int(np.count_nonzero(cells.codes >= 0))
            self.words.update(levels[:_FEW] if self.role == "label" else levels)
            return
        rows = np.bincount(np.add(cells.codes, 1, dtype=np.intp), minlength=len(levels) + 1)[1:].tolist()
        for shape, positions in cells.by_shape.items():
            count, sense = sum([rows[position] for position in positions]), meaning(shape)
            self.counts[sense] += count
            if sense not in ("number", "date"):
                self.words.update({levels[position]: rows[position] for position in positions})
                self.markers.update(levels[position] for position in positions if sense != "word")
                continue
            written = [cells.narrow[at] or str(plain_level(levels[at])) for at in positions]
            self._add_values(written)
            if sense == "number":
                self.votes += numerals.decimal_votes([(shape, count)])
                self._add_shape(shape, written)
            else:
                self._add_dates(shape, written)

    def _add_values(self, written: list[str] | set[str]) -> None:
        if len(self.values) < MOST_VALUES or self.role == "label":
            self.values.update(written)

    def _add_shape(self, shape: str, written: list[str]) -> None:
        if numerals.is_zero(self.shapes.get(shape, "0")):
            self.shapes[shape] = next((cell for cell in written if not numerals.is_zero(cell)), written[0])

    def _add_dates(self, shape: str, written: list[str]) -> None:
        pattern = dates.date_pattern(shape)
        assert pattern
        self.short_years |= dates.short_years(pattern, written)
        if dates.has_open_order(pattern):
            self.date_orders.update(dates.order_of(pattern, cell) for cell in written)
            self.open_dates.add(written[0])
