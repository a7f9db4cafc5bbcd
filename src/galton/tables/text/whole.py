"""A large file with nothing to mend goes to polars in one call. Each function gives None if it needs a closer look."""

from __future__ import annotations

import polars as pl

from galton.tables.frames.series import categories_of, new_categorical
from galton.tables.text.decoding import count_bytes
from galton.tables.text.omitting import Omissions
from galton.tables.text.parser import Parsed, Parser
from galton.tables.text.records import regular_rows
from galton.tables.threads import Pool

_CACHED_BYTES = 1 << 19


def parse_whole(parser: Parser, omissions: Omissions) -> Parsed | None:
    """Polars fills a short row with nulls, and refuses a long one only if it reads every field. Counts do the rest."""
    file, path = parser.file, parser.file.text.plain_path
    if not path or file.dialect.is_spaces or file.early_decimal == "," or file.text.has_end_mark():
        return None
    # For a model, text is coded as it is parsed, so its strings are never all in memory.
    casts = {name: pl.Float64() if name in parser.numeric else new_categorical() for name in parser.roles}
    with Pool(1) as pool:
        needs_count = not parser.is_bare or parser.open_to_codes or len(omissions.lines)
        counting = pool.submit(_count, parser, omissions, exactly=False) if needs_count else None
        frame = parser.by_polars(path, parser.numeric, {} if parser.as_frame else casts)
    if frame is None or (parser.is_bare and any('"' in "".join(categories_of(column)) for column in _coded(frame))):
        return None
    n_rows = counting.result() if counting else frame.height
    if n_rows and _has_blanks(frame.to_series(-1)[:n_rows]):
        n_rows = _count(parser, omissions, exactly=True)
    if n_rows is None or frame.height < max(n_rows, len(file.head_rows)) or not file.text.plain_path:
        return None
    file.text.file.check_unchanged()
    stale = [column.name for column in _coded(frame[n_rows:]) if column.count()]  # with levels from the foot
    frame = frame[:n_rows].with_columns(pl.col(name).cast(pl.String).cast(new_categorical()) for name in stale)
    return parser.typed(frame, range(file.outline.first_line, file.outline.first_line + n_rows))


def _count(parser: Parser, omissions: Omissions, exactly: bool) -> int | None:
    """The lines, if each is a row. Unless they are counted `exactly`, a short row can hide a long one."""
    delimiter, width, total = parser.file.dialect.delimiter, parser.file.outline.width, 0
    for block in omissions.body(_CACHED_BYTES):
        if exactly or b'"' in block.data:
            is_regular = len(regular_rows(block.data, delimiter, width)[1]) == block.n_lines
        else:
            is_regular = count_bytes(block.data, delimiter) == block.n_lines * (width - 1)
        if not is_regular or parser.has_codes(block.data):
            return None
        total += block.n_lines
    return total


def _coded(frame: pl.DataFrame) -> list[pl.Series]:
    return [column for column in frame if isinstance(column.dtype, pl.Categorical)]


def _has_blanks(cells: pl.Series) -> bool:
    """As the last column has, wherever a row is short or empty."""
    if isinstance(cells.dtype, pl.Categorical):
        return cells.has_nulls() or not all(map(str.strip, categories_of(cells)))
    return cells.has_nulls() or (cells.dtype == pl.String and not str(cells.min()).strip())
