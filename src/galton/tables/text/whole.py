"""A large file with nothing to mend goes to polars in one call. Each function gives None if it needs a closer look."""

from __future__ import annotations

from collections.abc import Callable

import polars as pl

from galton.tables.frames.series import categories_of, new_categorical
from galton.tables.origins import Origin
from galton.tables.text.decoding import TextBlock
from galton.tables.text.outline import Row
from galton.tables.text.parser import Parsed, Parser, Schema
from galton.tables.text.records import bare_delimiters, count_rows, count_rows_roughly
from galton.tables.threads import Pool

_CACHED_BYTES = 1 << 18


def parse_whole(parser: Parser) -> Parsed | None:
    """For a model, text is coded as it is parsed, so its strings are never all in memory."""
    numeric = set(parser.numeric)
    casts = {str(at): pl.Float64() if name in numeric else new_categorical() for name, at in parser.positions.items()}
    frame = _rows(parser, parser.schema(parser.numeric), {} if parser.as_frame else casts)
    coded = () if frame is None else (column for column in frame if isinstance(column.dtype, pl.Categorical))
    if frame is None or (parser.ignores_quotes and any('"' in "".join(categories_of(column)) for column in coded)):
        return None
    return parser.typed(frame, Origin(parser.file.name, parser.file.first_line))


def _survey(parser: Parser) -> Callable[[pl.DataFrame], int | None]:
    """The number of rows, given the frame that polars meanwhile parses. Bare text is spared a count by blocks."""
    file, width = parser.file, parser.file.outline.width
    in_part, delimiter = len(parser.positions) < width, file.dialect.delimiter
    found = 0 if width > 1 and not len(file.omissions.lines) else None
    if found is not None and (parser.open_to_codes or not parser.ignores_quotes):
        with file.text.file.open() as stream:
            for _ in range(file.first_line - 1):
                stream.readline()
            found = bare_delimiters(stream, delimiter, in_part)
    if found is None:
        n_rows = _count(parser, count_rows_roughly)
        return lambda _: n_rows

    def checked(frame: pl.DataFrame) -> int | None:
        is_regular = found == in_part * frame.height * (width - 1) and not _has_filler(frame)
        return frame.height if is_regular else _count(parser, count_rows_roughly)

    return checked


def _rows(parser: Parser, schema: Schema, casts: Schema) -> pl.DataFrame | None:
    """Polars fills a short row with nulls, and refuses a long one only if it reads every field. Counts do the rest."""
    file, path = parser.file, parser.file.text.plain_path
    if not path or file.dialect.is_spaces or file.early_decimal == "," or file.text.has_end_mark():
        return None
    with Pool(1) as pool:
        survey = pool.submit(_survey, parser)
        frame = parser.by_polars(path, schema, casts, file.first_line - 1)
    if frame is None or frame.height < len(file.head_rows):
        return None
    n_rows = survey.result()(frame)
    if n_rows is None or frame.height < n_rows or not file.text.plain_path:
        return None
    frame = _head(frame, n_rows)
    if _has_blanks(frame.to_series(-1)) and _count(parser, count_rows) != n_rows:
        return None
    file.text.file.check_unchanged()
    return frame


def _head(frame: pl.DataFrame, n_rows: int) -> pl.DataFrame:
    """The words of the foot were coded too, and must not stay behind as levels."""
    stale = [column.name for column in frame[n_rows:] if isinstance(column.dtype, pl.Categorical) and column.count()]
    return frame.head(n_rows).with_columns(pl.col(name).cast(pl.String).cast(new_categorical()) for name in stale)


def _count(parser: Parser, count: Callable[[TextBlock, str, int], int | None]) -> int | None:
    file, total = parser.file, 0
    for block in file.body(_CACHED_BYTES):
        if (rows := count(block, file.dialect.delimiter, file.outline.width)) is None or parser.has_codes(block.data):
            return None
        total += rows
    return total


def _has_blanks(cells: pl.Series) -> bool:
    """As the last column has, wherever a row is short or empty."""
    if isinstance(cells.dtype, pl.Categorical):
        return cells.has_nulls() or not all(map(str.strip, categories_of(cells)))
    return cells.has_nulls() or (cells.dtype == pl.String and not str(cells.min()).strip())


def _has_filler(frame: pl.DataFrame) -> bool:
    last = Row(0, ["" if cell is None else str(cell) for cell in frame.row(-1)])
    return last.is_blank or last.cells[0] == "```"
