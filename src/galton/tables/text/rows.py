"""The body of a table as rows of Python strings: checked for shape, freed of summary rows, and turned into columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import meaning
from galton.tables.options import Notes, ReadOptions
from galton.tables.summaries.sketch import Sketch, Sketcher
from galton.tables.summaries.verdict import Sketched, summary_rows
from galton.tables.text.outline import Outline, Row

if TYPE_CHECKING:
    import polars as pl

_TYPING_ROWS = 50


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


def without_filler(rows: list[Row]) -> list[Row]:
    end = len(rows)
    while end and _is_filler(rows[end - 1]):
        end -= 1
    return rows[:end]


def _is_filler(row: Row) -> bool:
    """Blank, or the fence that closes a table pasted from Markdown. A lone "" is a missing value, quoted."""
    return (row.is_blank and row.cells != [""]) or row.cells == ["```"]


def body_rows(
    rows: list[Row], outline: Outline, name: str, decimal: str | None, options: ReadOptions, notes: Notes
) -> list[Row]:
    """The checked data among all the rows below a header."""
    rows = without_filler(rows)
    if rows and outline.width > 1 and options.summary_rows != "keep":
        rows = [row for row in rows if not row.is_blank]
        table = sketched(rows, sketcher_of(rows, outline, decimal))
        for at in reversed(summary_rows(table, name, options.summary_rows, notes)):
            del rows[at]
    return checked_rows(rows, outline, name)


def sketcher_of(rows: Sequence[Row], outline: Outline, decimal: str | None) -> Sketcher:
    positions = written_positions(outline).values()
    return Sketcher.of(_columns(rows[:_TYPING_ROWS], positions), outline.index, decimal or ".")


def sketched(rows: Sequence[Row], sketcher: Sketcher) -> Sketched:
    cells = dict(rows)
    return Sketched(sketch_rows(rows, sketcher), lambda lines: [cells[line] for line in lines])


def sketch_rows(rows: Sequence[Row], sketcher: Sketcher) -> Sketch:
    return sketcher.sketch(np.array([row.line for row in rows], int), _columns(rows, sketcher.positions))


def _columns(rows: Sequence[Row], positions: Iterable[int]) -> dict[int, Sequence[str]]:
    """Of unchecked rows, which may be short."""
    columns = list(zip_longest(*(row.cells for row in rows), fillvalue=""))
    return {at: columns[at] if at < len(columns) else [""] * len(rows) for at in positions}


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
