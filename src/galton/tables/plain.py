"""A large file of plain numbers and words is already the frame that `read` returns, and needs no converting."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from galton.tables.cells import file_cells, meanings
from galton.tables.delimited import Delimited
from galton.tables.layout import Row
from galton.tables.options import Notes
from galton.tables.parsing import Parser
from galton.tables.records import count_rows
from galton.tables.rows import FOOT_LINES, without_foot
from galton.tables.series import whole_as_integers
from galton.tables.survey import Reading, Survey, UnclearText


def plain_frame(file: Delimited) -> pl.DataFrame | None:
    """None if any cell or row needs a closer look."""
    parser = Parser(file, dict.fromkeys(file.names, "auto"), written=False)
    words = [name for name in file.names if name not in parser.numeric]
    if not all(_stay_as_written(file, list(set(file.head_cells(name)) - {""})) for name in words):
        return None
    frame = _parsed(file, words)
    if frame is None or frame.height < len(file.head_rows) or _has_foot(frame):
        return None
    # Polars refuses a long row, but fills a short one with nulls.
    if frame.to_series(-1).has_nulls() and parser.count_rows(count_rows) != frame.height:
        return None
    summaries = [
        pl.nth(at).unique().implode() if name in words else pl.nth(at).sum() for at, name in enumerate(file.names)
    ]
    found = frame.lazy().select(summaries).collect(engine="streaming").row(0, named=True)
    if not all(_stay_as_written(file, [cell for cell in found[name] if cell is not None]) for name in words):
        return None
    file.text.file.check_unchanged()
    return pl.DataFrame([column if column.name in words else _numbers(column, found[column.name]) for column in frame])


def _parsed(file: Delimited, words: list[str]) -> pl.DataFrame | None:
    path, head = file.text.plain_path, file.head.data
    simple = file.layout.width == len(file.names) > 1 and not file.dialect.is_spaces and file.early_decimal == "."
    if not path or not simple or b'"' in head:
        return None
    integers = [name for name in file.names if all(cell.lstrip("-").isdigit() for cell in file.head_cells(name))]
    schema = {name: pl.String if name in words else pl.Int64 if name in integers else pl.Float64 for name in file.names}
    try:
        return pl.read_csv(
            path,
            has_header=False,
            separator=file.dialect.delimiter,
            skip_lines=file.first_line - 1,
            schema=schema,
            quote_char=None,
            null_values="NA" if b"NA" in head else None,
            glob=False,
        )
    except pl.exceptions.PolarsError:
        return None


def _has_foot(frame: pl.DataFrame) -> bool:
    rows = [Row(0, [cell or "" for cell in row]) for row in frame.tail(FOOT_LINES).cast(pl.String).rows()]
    return without_foot(rows, lambda *_: False, "", Notes()) != rows


def _stay_as_written(file: Delimited, distinct: list[str]) -> bool:
    cells, survey, notes = file_cells(np.arange(len(distinct)), distinct), Survey("", "auto"), Notes()
    if list(cells.levels) != distinct or set(meanings(distinct)) != {"word"} or '"' in "".join(distinct):
        return False
    survey.add(cells)
    try:
        return survey.reading(file.options, notes) == Reading("text") and not notes
    except UnclearText:
        return False


def _numbers(column: pl.Series, total: float) -> pl.Series:
    return (
        column
        if column.dtype == pl.Int64
        else whole_as_integers(column.fill_nan(None) if math.isnan(total) else column)
    )
