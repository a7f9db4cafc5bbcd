"""The body of a table as rows of Python strings: checked for shape, freed of totals, and turned into columns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import meaning, meanings
from galton.tables.options import Notes
from galton.tables.text.outline import Outline, Row

if TYPE_CHECKING:
    import polars as pl

FOOT_LINES = 8
_TOTAL = re.compile(
    r"((grand |overall )?totals?|sum|summe|gesamt(summe)?|totale?"
    r"|合\s*计|总\s*计|总\s*和|汇\s*总|共\s*计|合\s*計|總\s*計)"
    r"\s*([:：]|\(.*\)|（.*）)?",
    re.IGNORECASE,
)


def checked_rows(rows: Iterable[Row], outline: Outline, name: str) -> list[Row]:
    """The rows that aren't empty, each of the outline's width."""
    # In a single column, an empty line is the only way to write a missing value.
    kept = [row for row in rows if outline.width == 1 or not row.is_blank]
    for row in kept:
        if len(row.cells) != outline.width:
            if not row.is_blank and (
                len(row.cells) < outline.fields_needed or "".join(row.cells[outline.width :]).strip()
            ):
                raise _ragged(row, outline, name)
            row.cells[:] = (row.cells + [""] * outline.width)[: outline.width]
    for position in left_out(outline):
        for row in kept:
            if row.cells[position].strip():
                raise DataError(
                    f"Line {row.line} of {name} has {row.cells[position]!r} in field {position + 1}, "
                    "which has no name and is empty in the first rows. Remove the value, or name the column."
                )
    return kept


def left_out(outline: Outline) -> set[int]:
    """The positions of the fields that were taken to be empty throughout."""
    return set(range(outline.width)) - {*outline.positions.values(), outline.index}


def _ragged(row: Row, outline: Outline, name: str) -> DataError:
    count = len(row.cells)
    found = f"Line {row.line} of {name} has {count} field{'s' * (count != 1)} where {outline.width} are expected"
    if count < outline.width:
        lacking = next(column for column, position in outline.positions.items() if position >= count)
        return DataError(
            f"{found}: it ends at {row.cells[-1][:40]!r}, before column {lacking!r}. "
            "Complete or remove the line; if it is the last, the file may be truncated."
        )
    extra = next(cell for cell in row.cells[outline.width :] if cell.strip())
    return DataError(
        f"{found}: {extra[:40]!r} comes after the last column, {list(outline.positions)[-1]!r}. "
        "Quote cells that hold the separator, or name another with separator= (--separator)."
    )


def without_foot(rows: list[Row], is_level: Callable[[str, int], bool], name: str, notes: Notes) -> list[Row]:
    """The rows without the blank ones at their end, nor a totals row and the footnotes below it.

    `is_level(label, line)` tells whether a cell above that line has the label too, which makes it data.
    """
    end = len(rows)
    while end and _is_filler(rows[end - 1]):
        end -= 1
    for at in reversed(range(max(end - FOOT_LINES, 0), end)):
        row = rows[at]
        senses = meanings(row.cells)
        label = " ".join(cell.strip() for cell, sense in zip(row.cells, senses, strict=True) if sense == "word")
        if len(row.cells) > 1 and _TOTAL.fullmatch(label) and not is_level(label, row.line):
            below = ", and the notes below it" * (at < end - 1)
            notes.add(f"Left out the totals row, {label!r}, at line {row.line} of {name}{below}.")
            return rows[:at]
        if {"number", "date"} & set(senses):
            break
    return rows[:end]


def _is_filler(row: Row) -> bool:
    """Blank, or the fence that closes a table pasted from Markdown. A lone "" is a missing value, quoted."""
    return (row.is_blank and row.cells != [""]) or row.cells == ["```"]


def body_rows(rows: list[Row], outline: Outline, name: str, notes: Notes) -> list[Row]:
    """The checked data among all the rows below a header."""

    def is_level(label: str, line: int) -> bool:
        return line == rows[0].line or any(label in map(str.strip, row.cells) for row in rows if row.line < line)

    return checked_rows(without_foot(rows, is_level, name, notes), outline, name)


def column_votes(cells: Sequence[str]) -> Counter[str]:
    """What a column says of the decimal mark: nothing, unless it is mostly numbers."""
    counts = Counter(numerals.shapes(numerals.narrowed(cells)))
    senses: Counter[str] = Counter()
    for shape, count in counts.items():
        senses[meaning(shape)] += count
    return numerals.decimal_votes(counts.items()) if senses["number"] > senses["word"] else Counter()


def written_positions(outline: Outline) -> dict[str, int]:
    return outline.positions if outline.index is None else {"": outline.index} | outline.positions


def written_frame(rows: Sequence[Row], outline: Outline) -> pl.DataFrame:
    import polars as pl

    positions = written_positions(outline)
    columns = {name: [row.cells[at] or None for row in rows] for name, at in positions.items()}
    return pl.DataFrame(columns, schema=dict.fromkeys(positions, pl.String))
