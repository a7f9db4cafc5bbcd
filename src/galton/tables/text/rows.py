"""The body of a table as rows of Python strings: checked for shape, freed of summary rows, and turned into columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import TYPE_CHECKING

import numpy as np

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import meaning
from galton.tables.summaries.sketch import Cells, Sketcher
from galton.tables.summaries.verdict import Judge, Sketched
from galton.tables.text.outline import Outline, Row

if TYPE_CHECKING:
    import polars as pl


def checked_rows(rows: list[Row], outline: Outline, name: str) -> list[Row]:
    """The same rows, each of the outline's width."""
    for row in rows:
        if len(row.cells) != outline.width:
            if not row.is_blank and (
                len(row.cells) < outline.fields_needed or "".join(row.cells[outline.width :]).strip()
            ):
                raise _ragged(row, outline, name)
            row.cells[:] = (row.cells + [""] * outline.width)[: outline.width]
    for position in left_out(outline):
        for row in rows:
            if row.cells[position].strip():
                raise DataError(
                    f"Line {row.line} of {name} has {row.cells[position]!r} in field {position + 1}, "
                    "which has no name and is empty in the first rows. Remove the value, or name the column."
                )
    return rows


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


def filled_rows(rows: Iterable[Row], outline: Outline) -> list[Row]:
    """In a single column, an empty line is the only way to write a missing value."""
    return [row for row in rows if outline.width == 1 or not row.is_blank]


def cell_columns(rows: Sequence[Row], outline: Outline) -> dict[int, Sequence[str]]:
    """By position, of rows that may yet be short."""
    columns = list(zip_longest(*[row.cells for row in rows], fillvalue=""))
    return {at: columns[at] if at < len(columns) else [""] * len(rows) for at in written_positions(outline).values()}


def sketched(rows: Sequence[Row], columns: Mapping[int, Cells], sketcher: Sketcher) -> Sketched:
    lines = np.array([row.line for row in rows], int)
    return Sketched(sketcher.sketch(lines, columns), lambda some: [rows[at].cells for at in lines.searchsorted(some)])


def data_rows(
    rows: list[Row], columns: Mapping[int, Cells], outline: Outline, decimal: str | None, judge: Judge
) -> list[Row]:
    """The filled rows of a whole table, checked and without its summary rows."""
    if rows and outline.width > 1 and judge.choice != "keep":
        omitted = set(judge.summary_rows(sketched(rows, columns, Sketcher.of(columns, outline.index, decimal))))
        rows = [row for at, row in enumerate(rows) if at not in omitted] if omitted else rows
    return checked_rows(rows, outline, judge.name)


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
