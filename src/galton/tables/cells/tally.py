"""What a column holds, counted over all of its pieces, and how it is therefore read."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from galton.errors import DataError
from galton.tables.cells import dates, numerals
from galton.tables.cells.cells import Cells, Meaning, meaning
from galton.tables.columns import Column, Kind, Numbers, Role
from galton.tables.options import Notes, ReadOptions, flag

_ANSWERS = {"yes", "no", "true", "false"}
_ZERO_PADDED = re.compile(r"0[01]+")
_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?[^\d\s.,+-]{1,8}")


class UnclearText(DataError):
    """A column that a fit refuses, but that can still be shown as text."""

    def __init__(self, column: str, finding: str, advice: str) -> None:
        super().__init__(column, finding, advice)
        self.column, self.finding, self.advice = column, finding, advice

    def __str__(self) -> str:
        return f"{self.finding}. {self.advice}"


@dataclass(frozen=True)
class Reading:
    """How every piece of one column is converted."""

    into: Literal["numbers", "dates", "booleans", "number labels", "text"]
    kind: Kind = "float"
    date_order: str | None = None
    spellings: dict[str, str] = field(default_factory=dict)


@dataclass
class Tally:
    name: str
    role: Role
    counts: Counter[Meaning] = field(default_factory=Counter)
    kinds: set[Kind] = field(default_factory=set)  # of the pieces that came as numbers
    words: Counter[str] = field(default_factory=Counter)
    votes: Counter[str] = field(default_factory=Counter)
    date_orders: Counter[str | None] = field(default_factory=Counter)
    open_date: str = ""
    zero_padded: bool = False
    has_numbers: bool = False
    has_cells: bool = False
    loose: bool = False

    def add(self, column: Column) -> None:
        if isinstance(column, Numbers):
            self.has_numbers = True
            present = len(column) - int(np.count_nonzero(column.missing))
            self.counts["date" if column.kind == "date" else "number"] += present
            self.kinds |= {column.kind} if present else set()
        elif isinstance(column, Cells) and (self.role not in ("text", "label") or column.loose):
            self.has_cells = True
            self.loose |= column.loose
            if self.role != "text":
                self._add_cells(column)
        else:
            self.counts["word"] += len(column)

    def merge(self, later: Tally) -> None:
        for name in ("counts", "words", "votes", "date_orders"):
            getattr(self, name).update(getattr(later, name))
        for name in ("kinds", "zero_padded", "has_numbers", "has_cells", "loose"):
            setattr(self, name, getattr(self, name) | getattr(later, name))
        self.open_date = self.open_date or later.open_date

    def _add_cells(self, cells: Cells) -> None:
        if all(meaning(shape) == "word" for shape in cells.by_shape) and not _ANSWERS & _folded(cells.narrow):
            # Plain categories: only their total matters, which spares a slow count by level.
            self.counts["word"] += int(np.count_nonzero(cells.codes >= 0))
            self.words.update(cells.levels if self.role != "label" else ())  # type: ignore[arg-type]
            return
        rows = np.bincount(np.add(cells.codes, 1, dtype=np.intp), minlength=len(cells.levels) + 1)[1:].tolist()
        for shape, positions in cells.by_shape.items():
            count, sense = sum([rows[position] for position in positions]), meaning(shape)
            self.counts[sense] += count
            if sense == "number":
                self.votes += numerals.decimal_votes([(shape, count)])
                self.zero_padded |= _ZERO_PADDED.fullmatch(shape) is not None
            elif sense == "date":
                self._add_dates(shape, [cells.narrow[position] for position in positions])
            elif self.role != "label":
                for position in positions:
                    self.words[str(cells.levels[position])] += rows[position]

    def _add_dates(self, shape: str, cells: list[str]) -> None:
        pattern = dates.date_pattern(shape)
        if pattern and dates.has_open_order(pattern):
            self.date_orders.update(dates.order_of(pattern, cell) for cell in cells)
            self.open_date = self.open_date or cells[0]

    def reading(self, options: ReadOptions, notes: Notes) -> Reading:
        counts = self.counts
        values = counts["number"] + counts["date"] + counts["word"]
        if self.role == "text":
            return Reading("text")
        if self.role == "label":
            only_numbers = 0 < counts["number"] == values and (options.dash or not counts["dash"])
            return Reading("number labels" if only_numbers and not self.zero_padded else "text")
        if "date" in self.kinds and len(self.kinds) > 1:
            raise DataError(
                f"{self.name} holds dates in one part of the data and numbers in another. Give it one type."
            )
        may_be_dates = self.loose or self.role == "number" or "date" in self.kinds
        if self.role == "date" or (may_be_dates and 2 * counts["date"] > values):
            return Reading("dates", "date", self._date_order(options, notes))
        if self.role == "number" and counts["word"] == values and {"true", "false"} & _folded(self.words):
            return Reading("booleans", "boolean")
        if self.role == "number" or 2 * counts["number"] > values or not values:
            return Reading("numbers", next(iter(self.kinds)) if len(self.kinds) == 1 else "float")
        self._remark_on_text(notes)
        return Reading("text", spellings=self._spellings())

    def _date_order(self, options: ReadOptions, notes: Notes) -> str | None:
        if options.date_order or not self.open_date:
            return options.date_order
        day_first, month_first = self.date_orders["dmy"], self.date_orders["mdy"]
        if day_first == month_first:
            raise DataError(
                f"Column {self.name!r} has dates such as {self.open_date!r}, and doesn't settle whether the day or "
                f"the month comes first. Pass {flag('date_order', 'dmy')} or {flag('date_order', 'mdy')}."
            )
        first = "day" if day_first > month_first else "month"
        notes.add(f"Read the dates in {self.name!r} with the {first} first (to change: date_order=, --date-order).")
        return "dmy" if first == "day" else "mdy"

    def _spellings(self) -> dict[str, str]:
        """Yes, YES and yes as their commonest spelling. Other levels may differ by case on purpose."""
        if len(_folded(self.words)) == len(self.words):
            return {}
        groups = defaultdict(list)
        for word in sorted(self.words, key=lambda word: (-self.words[word], word)):
            groups[word.casefold()].append(word)
        clashes = [group for key, group in groups.items() if len(group) > 1 and key not in _ANSWERS]
        if clashes:
            shown = "; ".join(" and ".join(map(repr, group)) for group in clashes[:3])
            term = self.name if self.name.isidentifier() else f"`{self.name}`"
            raise UnclearText(
                self.name,
                f"Column {self.name!r} has levels that differ only by case ({shown})",
                f"Write lower({term}) to merge them, or C({term}) to keep them apart.",
            )
        return {word: group[0] for group in groups.values() for word in group}

    def _remark_on_text(self, notes: Notes) -> None:
        """Text that is probably not meant as the levels it gives."""
        if not self.loose:
            return
        words = self.words
        measures = [word for word in words if _WITH_UNIT.fullmatch(word)]
        if 2 * len(measures) > len(words) and 2 * len(words) > self.counts["word"]:
            notes.add(f"Read {self.name!r} as text, because cells such as {measures[0]!r} are not plain numbers.")
        elif dotted := [word for word in words if word.endswith((".", "。")) and word[:-1] in words]:
            notes.add(f"Column {self.name!r} has both {dotted[0]!r} and {dotted[0][:-1]!r} as levels.")


def _folded(words: Iterable[str]) -> set[str]:
    return {word.casefold() for word in words}
