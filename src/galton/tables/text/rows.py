"""The body of a table as rows of Python strings: checked for shape, freed of summary rows, and turned into columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, takewhile, zip_longest
from typing import TYPE_CHECKING

import numpy as np

from galton.errors import DataError
from galton.tables.cells import numerals
from galton.tables.cells.cells import meaning
from galton.tables.summaries.sketch import Sketch, Sketcher, Written
from galton.tables.summaries.verdict import Judge
from galton.tables.text.outline import Outline, Rows

if TYPE_CHECKING:
    import polars as pl

_TITLE_LINES = 100


def check_rows(rows: Rows, outline: Outline, name: str) -> None:
    for line, cells in rows.items() if set(map(len, rows.values())) != {outline.width} else ():
        if "".join(cells if len(cells) < outline.fields_needed else cells[outline.width :]).strip():
            hint = " If the table starts below it, pass skip= (--skip)." * (line < outline.first_line + _TITLE_LINES)
            raise DataError(f"Line {line} of {name} has {_ragged(cells, outline)}{hint}")
    for position in outline.left_out:
        for line, cells in rows.items():
            if position < len(cells) and cells[position].strip():
                raise DataError(
                    f"Line {line} of {name} has {cells[position]!r} in field {position + 1}, "
                    "which has no name and is empty in the first rows. Remove the value, or name the column."
                )


def _ragged(cells: list[str], outline: Outline) -> str:
    count = len(cells)
    found = f"{count} field{'s' * (count != 1)} where {outline.width} are expected"
    if count < outline.width:
        lacking = next(column for column, position in outline.positions.items() if position >= count)
        return (
            f"{found}: it ends at {cells[-1][:40]!r}, before column {lacking!r}. "
            "Complete or remove the line; if it is the last, the file may be truncated."
        )
    extra = next(cell for cell in cells[outline.width :] if cell.strip())
    return (
        f"{found}: {extra[:40]!r} comes after the last column, {list(outline.positions)[-1]!r}. "
        "Quote cells that hold the separator, or name another with separator= (--separator)."
    )


def without_filler(rows: Rows) -> Rows:
    filler = list(takewhile(_is_filler, reversed(rows.values())))
    return dict(islice(rows.items(), len(rows) - len(filler))) if filler else rows


def _is_filler(cells: list[str]) -> bool:
    """Blank, or the fence that closes a table pasted from Markdown. A lone "" is a missing value, quoted."""
    return (not "".join(cells).strip() and cells != [""]) or cells == ["```"]


def filled_rows(rows: Rows, outline: Outline) -> Rows:
    """In a single column, an empty line is the only way to write a missing value."""
    return rows if outline.width == 1 else {line: cells for line, cells in rows.items() if "".join(cells).strip()}


def cell_columns(rows: Rows, outline: Outline) -> dict[int, Sequence[str]]:
    """By position, of rows that may be short."""
    columns = list(zip_longest(*rows.values(), fillvalue=""))
    return {at: columns[at] if at < len(columns) else [""] * len(rows) for at in outline.written.values()}


def sketched(rows: Rows, columns: Mapping[int, Written], sketcher: Sketcher) -> Sketch:
    lines = np.fromiter(rows, int, len(rows))
    return Sketch(lines, *sketcher.sketch(lines, columns), lambda some: [rows[line] for line in some])


def data_rows(rows: Rows, columns: Mapping[int, Written], outline: Outline, decimal: str | None, judge: Judge) -> Rows:
    """The filled rows of a whole table, checked and without its summary rows."""
    if rows and outline.width > 1 and judge.choice != "keep":
        omitted = set(judge.summary_rows(sketched(rows, columns, Sketcher.of(columns, outline.index, decimal))))
        rows = dict(row for at, row in enumerate(rows.items()) if at not in omitted) if omitted else rows
    check_rows(rows, outline, judge.name)
    return rows


def decimal_votes(columns: Iterable[Sequence[str]]) -> Counter[str]:
    """What the columns say of the decimal mark: nothing, unless they are mostly numbers."""
    votes: Counter[str] = Counter()
    for cells in columns:
        shapes = numerals.shapes(numerals.narrowed(cells))
        senses = list(map(meaning, shapes))
        if senses.count("number") > senses.count("word"):
            votes += numerals.decimal_votes(Counter(shapes).items())
    return votes


def written_frame(rows: Rows, outline: Outline) -> pl.DataFrame:
    import polars as pl

    cells = cell_columns(rows, outline)
    columns = {name: [cell or None for cell in cells[at]] for name, at in outline.written.items()}
    return pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
