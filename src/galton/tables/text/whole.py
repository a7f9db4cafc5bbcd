"""A large file of bare cells, all of which are wanted, goes to polars in one call rather than a block at a time."""

from __future__ import annotations

import polars as pl

from galton.tables.frames.series import categories_of, new_categorical
from galton.tables.text.omitting import Omissions
from galton.tables.text.parser import Parsed, Parser
from galton.tables.text.records import regular_rows
from galton.tables.threads import Pool

_CACHED_BYTES = 1 << 18


def parse_whole(parser: Parser, omissions: Omissions) -> Parsed | None:
    """None if it needs a closer look. For a model, text is coded as it is parsed, so it is never all in memory."""
    casts = {name: pl.Float64() if name in parser.numeric else new_categorical() for name in parser.roles}
    frame = _rows(parser, omissions, {} if parser.as_frame else casts)
    coded = () if frame is None else (column for column in frame if isinstance(column.dtype, pl.Categorical))
    if frame is None or any('"' in "".join(categories_of(column)) for column in coded):
        return None
    first = parser.file.outline.first_line
    return parser.typed(frame, range(first, first + frame.height))


def _rows(parser: Parser, omissions: Omissions, casts: dict[str, pl.DataType]) -> pl.DataFrame | None:
    """Polars refuses a long row, since it reads every field, but fills a short one with nulls."""
    file, path = parser.file, parser.file.text.plain_path
    is_bare = b'"' not in file.head.data and not file.dialect.is_spaces and file.early_decimal != ","
    if not (path and is_bare and 1 < len(parser.roles) == file.outline.width) or file.text.has_end_mark():
        return None
    with Pool(1) as pool:
        blocks = file.body(_CACHED_BYTES) if parser.open_to_codes else ()
        has_codes = pool.submit(any, (parser.has_codes(block.data) for block in blocks))
        frame = parser.by_polars(path, parser.numeric, casts)
    if frame is None or frame.height < len(file.head_rows) or has_codes.result():
        return None
    if len(omissions.lines) or _has_blanks(frame.to_series(-1)):
        frame = _regular_part(frame, omissions)
    file.text.file.check_unchanged()
    return frame if file.text.plain_path else None


def _regular_part(frame: pl.DataFrame, omissions: Omissions) -> pl.DataFrame | None:
    """All but the foot, whose words were coded too, and must not stay behind as levels."""
    file, n_rows = omissions.file, 0
    for block in omissions.body(_CACHED_BYTES):
        n_rows += block.n_lines
        if len(regular_rows(block.data, file.dialect.delimiter, file.outline.width)[1]) < block.n_lines:
            return None
    stale = [column.name for column in frame[n_rows:] if isinstance(column.dtype, pl.Categorical) and column.count()]
    return frame.head(n_rows).with_columns(pl.col(name).cast(pl.String).cast(new_categorical()) for name in stale)


def _has_blanks(cells: pl.Series) -> bool:
    """As the last column has, wherever a row is short or empty."""
    if isinstance(cells.dtype, pl.Categorical):
        return cells.has_nulls() or not all(map(str.strip, categories_of(cells)))
    return cells.has_nulls() or (cells.dtype == pl.String and not str(cells.min()).strip())
