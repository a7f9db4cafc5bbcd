"""Where the table is among the first rows of a file or sheet: titles, header, index and empty columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise, takewhile

from galton.errors import DataError
from galton.tables.cells.cells import Meaning, meanings, tidy
from galton.tables.input import distinct_names
from galton.tables.options import NoHeader, Notes, ReadOptions
from galton.tables.text.headings import count_described, joined

_JUDGED_ROWS = 60
_FEW_ROWS = 10
_POSITIONAL_NAME = re.compile(r"x\d+|y")
_VALUES = ("number", "date")

Rows = dict[int, list[str]]  # the cells of each, by the line on which it starts


@dataclass(frozen=True)
class Outline:
    first_line: int  # of the data
    width: int  # fields in a row
    positions: dict[str, int]  # of each column among those fields
    has_header: bool
    index: int | None = None  # the position of the row names
    fields_needed: int = 0  # later fields are padding, which a row may lack

    @property
    def written(self) -> dict[str, int]:
        """The positions of the columns, after that of any row names."""
        return self.positions if self.index is None else {"": self.index} | self.positions

    @property
    def left_out(self) -> set[int]:
        """The positions of the fields that were taken to be empty throughout."""
        return set(range(self.width)) - set(self.written.values())


@dataclass(frozen=True)
class _Line:
    """A row of the head, with what each of its cells looks like."""

    number: int
    written: list[str]

    @cached_property
    def cells(self) -> list[str]:
        return [cell.strip() for cell in self.written]

    @cached_property
    def senses(self) -> list[Meaning]:
        return meanings(self.cells)

    @cached_property
    def filled(self) -> list[int]:
        return [position for position, cell in enumerate(self.cells) if cell]

    @property
    def end(self) -> int:
        return self.number + sum(cell.count("\n") for cell in self.written)

    @property
    def is_remark(self) -> bool:
        first = self.cells[self.filled[0]]
        return first.endswith((":", "：")) or (first.startswith(("#", "```", "sep=")) and len(self.filled) == 1)


@dataclass(frozen=True)
class _Head:
    lines: list[_Line]
    spaced: bool  # split at spaces, so that a title falls into several cells
    quoted: bool  # rows start with a quote, as R's row names do

    @cached_property
    def width(self) -> int:
        counts = Counter(len(line.written) for line in self.lines[len(self.lines) // 3 :])
        return max(counts, key=lambda width: (counts[width], width))

    @cached_property
    def body(self) -> list[_Line]:
        """Rows that are below any titles."""
        lines = [line for line in self.lines if len(line.written) == self.width]
        return lines[len(lines) // 2 :][:20]

    @cached_property
    def used(self) -> int:
        return sum(bool("".join(cells).strip()) for cells in zip(*(line.written for line in self.body), strict=True))

    @cached_property
    def typed(self) -> list[int]:
        """The positions of the columns that hold numbers or dates, in which a name stands out."""
        senses = meanings([cell for line in self.body for cell in line.written])
        columns = (senses[at :: self.width] for at in range(self.width))
        return [at for at, c in enumerate(columns) if 0 < c.count("number") + c.count("date") >= c.count("word")]

    def tally(self, line: _Line) -> tuple[int, int]:
        """The line's values and words in the typed columns."""
        senses = [line.senses[at] for at in self.typed if at < len(line.cells)]
        if len(line.cells) != self.width:
            senses = line.senses
        return sum(sense in _VALUES for sense in senses), senses.count("word")

    def is_full(self, line: _Line) -> bool:
        return 2 * len(line.filled) > self.used or (self.used == 2 and line.filled == [1] and self.has_labels())

    def is_data(self, line: _Line) -> bool:
        """Beyond doubt."""
        values, words = self.tally(line)
        if line.senses[line.filled[0]] in _VALUES and values > max(words, 1):
            return True
        enough = self.is_full(line) and len(line.filled) >= min(self.used, 3)
        return len(line.cells) == self.width and values > 0 and not words and enough and not line.is_remark

    def could_be_header(self, line: _Line) -> bool:
        values, words = self.tally(line)
        if self.spaced and self.typed and self.is_set_apart(line):
            return False  # a title may happen to have as many words
        if self.spaced and (line.cells[0] == "#" or len(line.cells) != self.width):
            return not values and self.lacks_index_name(line)
        if self.lacks_index_name(line):
            return words > values
        return (words > values or not self.typed) and self.is_full(line) and not line.is_remark

    def is_set_apart(self, line: _Line) -> bool:
        """By an empty line, in a file that isn't double-spaced."""
        followed = {upper.number for upper, lower in pairwise(self.lines) if lower.number == upper.number + 1}
        return bool(followed) and line.number not in followed

    def has_gap(self, upper: _Line, lower: _Line) -> bool:
        """An empty line, or a sparse one. Below a name for each of many columns, that holds their units."""
        between = sum(upper.end < line.number < lower.number for line in self.lines)
        return lower.number > upper.end + 1 + between * (len(set(upper.cells) - {""}) >= self.used > 3)

    def lacks_index_name(self, line: _Line) -> bool:
        """R writes one name fewer than there are fields."""
        if len(line.cells) != self.width - 1 or line.cells[0] == "#":
            return False
        below = [other for other in self.lines if other.number > line.number and len(other.cells) == self.width]
        adjacent = bool(below) and below[0].number == line.number + 1
        labels = [other.cells[0] for other in below]
        if not (adjacent and any(other.cells[-1] for other in below) and _are_row_names(labels)):
            return False
        # Bare numbers must count the rows, or any title above distinct whole numbers would pass.
        return self.quoted or all(int(label) <= 1.25 * len(labels) + 1 for label in labels if label.isdecimal())

    def has_labels(self) -> bool:
        """In its first column, which may then go without a name."""
        return 0 not in self.typed or _are_row_names([line.cells[0] for line in self.body])


def _are_row_names(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(
        cell.isdecimal() or sense != "number" for cell, sense in zip(cells, meanings(cells), strict=True)
    )


def find_outline(
    rows: Rows,
    name: str,
    options: ReadOptions,
    known: Sequence[str],
    notes: Notes,
    spaced: bool = False,
    quoted: bool = False,
) -> Outline:
    filled = (_Line(*row) for row in rows.items() if row[0] > (options.skip or 0) and "".join(row[1]).strip())
    head = _Head(list(islice(filled, _JUDGED_ROWS)), spaced, quoted)
    if not head.lines:
        raise DataError(f"{name} has no rows" + (f" after line {options.skip}." if options.skip else "."))
    if spaced:
        head = replace(head, lines=[_uncommented(line, head.width) for line in head.lines])
    header = None if options.header is False else _header(head, options, known)
    if header is None:
        first = head.lines[0] if options.skip is not None else _first_data(head)
        if first is not head.lines[0]:
            notes.add(_title_note(head.lines[0], first.number))
        outline = _unnamed(first.number, _full(rows, first.number, head.width), head.width, len(known))
        if options.header is None:
            names = list(outline.positions)
            listed = ", ".join(names if len(names) < 5 else [names[0], "...", *names[-2:]])
            notes.add(NoHeader(f"Found no header, so the columns are {listed} (to change: header=True, --header)."))
        if outline.fields_needed < outline.width:
            notes.add(f"Left out the empty end of each row, so the last column is field {outline.fields_needed}.")
        return outline
    below = [line for line in head.lines if line.number > header.number]
    full = [line.written for line in takewhile(lambda line: len(line.written) == head.width, below)]
    described = below[: count_described(full, head.typed, {marker.rpartition("=")[2] for marker in options.missing})]
    names, other = _levels(header, described, head)
    if other:
        upper, lower = sorted([header.number, other.number])
        notes.add(f"Joined the names in lines {upper} and {lower}, as in {max(names, key=len)[:40]!r}.")
    if (above := head.lines[0]) is not header and above is not other:
        notes.add(_title_note(above, min(header.number, (other or header).number)))
    for line in described:
        if line is not other:
            shown = " ".join(" ".join(line.cells).split())[:40]
            notes.add(f"Left out line {line.number}, which describes the columns, as units do: {shown!r}.")
    last = [header, *described][-1]
    outline = _named(names, header, head, _full(rows, last.number + 1, head.width), notes)
    return replace(outline, first_line=below[len(described)].number) if described else outline


def _title_note(title: _Line, first_line: int) -> str:
    shown = " ".join(filter(None, title.cells))[:40]
    return f"Left out the text above line {first_line}, from {shown!r} (to change: skip=, --skip)."


def _levels(header: _Line, described: list[_Line], head: _Head) -> tuple[list[str], _Line | None]:
    """The names, and the line next to the header that completes them if some are missing or repeat."""
    names = _tidied(header)
    above = [line for line in head.lines if line.number == header.number - 1 and line.filled != [0]]
    for other in [*described[:1], *above]:
        if len(other.cells) == len(names):
            needed = [name for name, cell in zip(names, other.cells, strict=True) if name or cell]
            if len(set(needed) - {""}) < len(needed) and not other.is_remark:
                is_upper = other.number > header.number
                upper, lower = (names, _tidied(other)) if is_upper else (_tidied(other), names)
                return joined(upper, lower, is_upper), other
    return names, None


def _tidied(line: _Line) -> list[str]:
    return [" ".join(tidy(cell).split()) for cell in line.cells]


def _uncommented(line: _Line, width: int) -> _Line:
    """NumPy writes its header as a comment: `# x y`."""
    is_header = line.cells[0] == "#" and len(line.cells) == width + 1 and set(line.senses) == {"word"}
    return _Line(line.number, line.cells[1:]) if is_header else line


def _header(head: _Head, options: ReadOptions, known: Sequence[str]) -> _Line | None:
    lines = head.lines if options.skip is None else head.lines[:1]
    data = next((at for at, line in enumerate(lines) if head.is_data(line)), len(lines))
    expected = {name.casefold() for name in known}
    for line in lines[: data + 1]:
        if expected and len(expected & {tidy(cell).casefold() for cell in line.cells}) == len(expected):
            return line
    candidates = [line for line in lines[:data] if head.could_be_header(line)]
    if not candidates:
        first = lines[0] if options.skip is not None else _first_data(head)
        return first if options.header or _are_numbered_names(first, head) else None
    if not head.typed:
        first = candidates[0]
        return first if options.header or _heads_text(first, head, expected) else None
    # A gap sets notes apart from the table. Of a header in two rows, the names are the fuller, or the upper.
    gaps = [at + 1 for at, pair in enumerate(pairwise(candidates)) if head.has_gap(*pair)]
    return max(
        candidates[gaps[-1] if gaps else 0 :],
        key=lambda line: (not head.tally(line)[0], min(len(set(line.cells) - {""}), head.used)),
    )


def _heads_text(line: _Line, head: _Head, expected: set[str]) -> bool:
    """Whether a line of text is the header of a table that is all text."""
    if expected & {cell.casefold() for cell in line.cells}:
        return True
    below = [other for other in head.lines if other.number > line.number]
    if expected and (not below or all(map(_POSITIONAL_NAME.fullmatch, expected))):
        return False
    return not any(
        cell and cell == again for other in below for cell, again in zip(line.cells, other.cells, strict=False)
    )


def _are_numbered_names(line: _Line, head: _Head) -> bool:
    """A run of years, or pandas' 0, 1, 2, above numbers of another kind."""
    cells = [line.cells[at] for at in head.typed if at < len(line.cells) and line.senses[at] == "number"]
    if len(cells) < 2 or not all(cell.isdecimal() for cell in cells):
        return False
    if any(int(right) != int(left) + 1 for left, right in pairwise(cells)):
        return False
    below = [other.cells[at] for other in head.body if other is not line for at in head.typed if line.cells[at:]]
    if cells[0] == "0":
        fractions = sum(not cell.lstrip("-").isdecimal() for cell in below)
        return len(cells) == len(line.filled) and (not line.cells[0] or (len(cells) > 2 and 2 * fractions > len(below)))
    is_year = re.compile(r"(19|20)\d\d").fullmatch
    return bool(is_year(cells[0]) and 2 * sum(not is_year(cell) for cell in below) > len(below))


def _first_data(head: _Head) -> _Line:
    """Without a header, only a line that can't be a damaged row is taken for a title."""
    solid = next((at for at, line in enumerate(head.lines) if head.is_data(line)), 0)
    for at, line in enumerate(head.lines[:solid]):
        opening = line.filled[0]
        fits = len(line.cells) == head.width
        set_apart = head.lines[solid].number - line.number > solid - at
        out_of_place = opening in head.typed and (not fits or len(line.filled) == 1 < head.used)
        no_values = not fits and not head.tally(line)[0]
        is_title = line.senses[opening] == "word" and (out_of_place or no_values or (set_apart and not fits))
        is_sentence = head.spaced and set_apart and 2 * line.senses.count("word") >= len(line.cells)
        if not (is_title or is_sentence or line.is_remark or line.cells[0] == "#"):
            return line
    return head.lines[solid]


def _full(rows: Rows, first_line: int, width: int) -> list[list[str]]:
    return [cells for line, cells in rows.items() if len(cells) == width and line >= first_line]


def _holds_values(rows: list[list[str]], position: int) -> bool:
    return any(position < len(cells) and cells[position].strip() for cells in rows)


def _unnamed(first_line: int, full: list[list[str]], width: int, expected: int) -> Outline:
    used = [position for position in range(width) if _holds_values(full, position)]
    if len(used) < expected or (len(full) < _FEW_ROWS and used[-1] == expected == width - 1):
        used = list(range(width))  # a few rows to predict may well lack a value throughout
    names = [f"x{count}" for count in range(1, len(used))] + ["y"]
    return Outline(first_line, width, dict(zip(names, used, strict=True)), False, None, used[-1] + 1)


def _named(given: list[str], header: _Line, head: _Head, full: list[list[str]], notes: Notes) -> Outline:
    if head.lacks_index_name(header):
        given.insert(0, "")
    if not any(_holds_values(full, position) for position in range(len(given), head.width)):
        given += [""] * (head.width - len(given))  # only the data rows end in a separator
    used = [position for position, name in enumerate(given) if name or _holds_values(full, position)]
    index = None
    if given[used[0]] in ("", "Unnamed: 0") and len(used) > 1:
        labels = [cells[used[0]].strip() for cells in full if used[0] < len(cells) and "".join(cells).strip()]
        if len(set(labels)) == len(labels) or all(label.isdecimal() for label in labels):
            index = used.pop(0)
            notes.add("Left out the first column, which has no name and only labels the rows.")
    names = distinct_names([given[position] or f"column_{position + 1}" for position in used], notes)
    width = max(used[-1] + 1, min(len(given), head.width))
    return Outline(header.end + 1, width, dict(zip(names, used, strict=True)), True, index, used[-1] + 1)
