"""A large file with nothing to mend goes to polars in one call. Each function gives None if it needs a closer look."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl

from galton.tables.cells.cells import file_cells, meanings
from galton.tables.cells.tally import Reading, Tally, UnclearText
from galton.tables.frames.series import categories_of, new_categorical, whole_as_integers
from galton.tables.options import Notes
from galton.tables.origins import Origin
from galton.tables.text.decoding import TextBlock
from galton.tables.text.delimited import Delimited
from galton.tables.text.outline import Row
from galton.tables.text.parser import Parsed, Parser, Schema
from galton.tables.text.records import count_rows, count_rows_roughly
from galton.tables.text.rows import FOOT_LINES, without_foot

_CACHED_BYTES = 1 << 20


def parse_whole(parser: Parser) -> Parsed | None:
    """Text is coded as it is parsed, so its strings are never all in memory."""
    file, positions = parser.file, parser.positions
    casts = {str(at): pl.Float64() if name in parser.numeric else new_categorical() for name, at in positions.items()}
    frame = _rows(parser, parser.schema(parser.numeric), casts)
    coded = () if frame is None else (column for column in frame if isinstance(column.dtype, pl.Categorical))
    if frame is None or (_is_unquoted(parser) and any('"' in "".join(categories_of(column)) for column in coded)):
        return None
    return parser.typed(frame, Origin(file.name, file.first_line))


def plain_frame(file: Delimited) -> pl.DataFrame | None:
    """Plain numbers and words are already the frame that `read` returns, and need no converting."""
    parser = Parser(file, dict.fromkeys(file.names, "auto"), written=False)
    words = [name for name in file.names if name not in parser.numeric]
    if not all(_stay_as_written(file, list(set(file.head_cells(name)) - {""})) for name in words):
        return None
    integers = (name for name in parser.numeric if all(cell.lstrip("-").isdigit() for cell in file.head_cells(name)))
    schema = parser.schema(parser.numeric) | {str(parser.positions[name]): pl.Int64() for name in integers}
    if (frame := _rows(parser, schema, {})) is None:
        return None
    frame = frame[[str(at) for at in parser.positions.values()]]
    frame.columns = list(file.names)
    summaries = [
        pl.nth(at).unique().implode() if name in words else pl.nth(at).sum() for at, name in enumerate(file.names)
    ]
    found = frame.lazy().select(summaries).collect(engine="streaming").row(0, named=True)
    if not all(_stay_as_written(file, [cell for cell in found[name] if cell is not None]) for name in words):
        return None
    return pl.DataFrame([column if column.name in words else _numbers(column, found[column.name]) for column in frame])


def _is_unquoted(parser: Parser) -> bool:
    """As far as the head shows. Since every field is read, the caller will see any later quote."""
    return len(parser.positions) == parser.file.outline.width > 1 and b'"' not in parser.file.head.data


def _rows(parser: Parser, schema: Schema, casts: Schema) -> pl.DataFrame | None:
    """Polars fills a short row with nulls, and refuses a long one only if it reads every field. Counts do the rest."""
    file, path = parser.file, parser.file.text.plain_path
    if not path or file.dialect.is_spaces or file.early_decimal == "," or file.text.has_end_mark():
        return None
    with ThreadPoolExecutor(1) as pool:
        counting = None if _is_unquoted(parser) else pool.submit(_count, file, count_rows_roughly)
        frame = parser.by_polars(path, schema, casts, file.first_line - 1, quoted=counting is not None)
    if frame is None or frame.height < len(file.head_rows):
        return None
    n_rows = counting.result() if counting else _count(file, count_rows_roughly) if _has_foot(frame) else frame.height
    if n_rows is None or frame.height < n_rows or not file.text.plain_path:
        return None
    frame = _head(frame, n_rows)
    if _has_blanks(frame.to_series(-1)) and _count(file, count_rows) != n_rows:
        return None
    file.text.file.check_unchanged()
    return frame


def _head(frame: pl.DataFrame, n_rows: int) -> pl.DataFrame:
    """The words of the foot were coded too, and must not stay behind as levels."""
    stale = [column.name for column in frame[n_rows:] if isinstance(column.dtype, pl.Categorical) and column.count()]
    return frame.head(n_rows).with_columns(pl.col(name).cast(pl.String).cast(new_categorical()) for name in stale)


def _count(file: Delimited, count: Callable[[TextBlock, str, int], int | None]) -> int | None:
    total = 0
    for block in file.body(_CACHED_BYTES):
        if (rows := count(block, file.dialect.delimiter, file.outline.width)) is None:
            return None
        total += rows
    return total


def _has_blanks(cells: pl.Series) -> bool:
    """As the last column has, wherever a row is short or empty."""
    if isinstance(cells.dtype, pl.Categorical):
        return cells.has_nulls() or not all(map(str.strip, categories_of(cells)))
    return cells.has_nulls() or (cells.dtype == pl.String and not str(cells.min()).strip())


def _has_foot(frame: pl.DataFrame) -> bool:
    rows = [Row(0, ["" if cell is None else str(cell) for cell in row]) for row in frame.tail(FOOT_LINES).rows()]
    return without_foot(rows, lambda *_: False, "", Notes()) != rows


def _stay_as_written(file: Delimited, distinct: list[str]) -> bool:
    cells, tally, notes = file_cells(np.arange(len(distinct)), distinct), Tally("", "auto"), Notes()
    if list(cells.levels) != distinct or set(meanings(distinct)) != {"word"} or '"' in "".join(distinct):
        return False
    tally.add(cells)
    try:
        return tally.reading(file.options, notes) == Reading("text") and not notes
    except UnclearText:
        return False


def _numbers(column: pl.Series, total: float) -> pl.Series:
    if column.dtype == pl.Int64:
        return column
    return whole_as_integers(column.fill_nan(None) if math.isnan(total) else column)
