"""A large delimited file as pieces: parsed whole if it can be, and otherwise a block at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import TYPE_CHECKING

import polars as pl

from galton.errors import DataError
from galton.tables.cells.planning import are_plain_words
from galton.tables.columns import Chunk, Role
from galton.tables.frames.series import tidy_numbers, to_columns
from galton.tables.input import Input, Piece
from galton.tables.options import flag
from galton.tables.origins import Stitched
from galton.tables.summaries.screening import Watch
from galton.tables.text.parser import Parsed, Parser
from galton.tables.text.whole import parse_whole
from galton.tables.threads import map_ahead

if TYPE_CHECKING:
    from galton.tables.text.delimited import Delimited

_BLOCK_BYTES = 1 << 22
_SMALLEST_BLOCK = 1 << 14
_WATCHED_COLUMNS = 4


def parse_pieces(file: Delimited, roles: Mapping[str, Role], max_bytes: int | None, written: bool) -> Iterator[Piece]:
    parser = Parser(file, roles, written)
    parsed = _parsed(parser) if max_bytes is None else _streamed(parser, max_bytes)
    for run in _runs(parsed, max_bytes):
        starts = list(accumulate((part.n_rows for part in run), initial=0))
        origins = tuple((start, part.origin, 0) for start, part in zip(starts, run, strict=False))
        origin = Stitched(file.name, run[0].origin.first_line, origins)
        columns = to_columns(pl.concat([part.frame for part in run]), roles, loose=True)
        as_written = pl.concat([part.written for part in run if part.written is not None]) if written else None
        run.clear()
        yield Piece(Chunk(columns, starts[-1], 0, origin), as_written, file)


def _parsed(parser: Parser) -> Iterator[Parsed]:
    def parse() -> list[Parsed]:
        whole = parse_whole(parser)
        return [whole] if whole else list(map_ahead(parser.parse, parser.file.body(_BLOCK_BYTES)))

    parts = _without_summaries(parser.file, parse)
    while parts:
        yield parts.pop(0)  # its memory is freed as soon as it is converted


def _without_summaries(file: Delimited, parse: Callable[[], list[Parsed]]) -> list[Parsed]:
    """Parsed again if summary rows come to light on the way."""
    file.omissions.look_at_ends()
    known, parts, watch = file.omissions.lines, parse(), Watch()
    for part in parts:
        _watch(file, part, watch)
    return parts if file.omissions.lines is known else parse()


def _streamed(parser: Parser, max_bytes: int) -> Iterator[Parsed]:
    """If summary rows come to light, it goes on from the same block without them."""
    file, size, watch = parser.file, min(max(max_bytes // 16, _SMALLEST_BLOCK), _BLOCK_BYTES), Watch()
    file.omissions.look_at_ends()
    n_done = last_line = 0
    while True:
        known = file.omissions.lines
        for part in map_ahead(parser.parse, islice(file.body(size), n_done, None), most_threads=2):
            _watch(file, part, watch)
            if file.omissions.lines is not known:
                break
            n_done, last_line = n_done + 1, part.origin.line(part.n_rows - 1) if part.n_rows else last_line
            yield part
        else:
            return
        if (first := file.omissions.lines[0]) <= last_line:
            raise DataError(
                f"Line {first} of {file.name} is a summary row, which showed only after it was read. "
                f"Pass {flag('summary_rows', 'drop')} to search for such rows first."
            )


def _watch(file: Delimited, part: Parsed, watch: Watch) -> None:
    if not file.omissions.is_searched:
        numbers = (column for column in part.frame if column.dtype.is_numeric())
        if watch.sees_summary(islice(numbers, _WATCHED_COLUMNS)):
            file.omissions.search()


def _runs(blocks: Iterable[Parsed], max_bytes: int | None) -> Iterator[list[Parsed]]:
    """Neighbouring blocks whose types agree, so that their text is coded and their numbers are copied once."""
    run: list[Parsed] = []
    size = 0
    for block in blocks:
        if run and (block.frame.dtypes != run[0].frame.dtypes or (max_bytes is not None and 3 * size > max_bytes)):
            yield run
            run, size = [], 0
        run.append(block)
        size += 16 * block.n_rows * (1 + block.frame.width + (0 if block.written is None else block.written.width))
    yield run


def parse_frame(file: Delimited) -> tuple[dict[str, pl.Series], Input] | None:
    """The columns that need no converting, as polars parsed them, and the rest. None if the file needs mending."""
    parser = Parser(file, dict.fromkeys(file.names, "auto"), written=False, as_frame=True)
    if not (parts := _without_summaries(file, lambda: list(filter(None, [parse_whole(parser)])))):
        return None
    [parsed] = parts
    words = parsed.frame.lazy().select(pl.col(pl.String).drop_nulls().unique().implode()).collect(engine="streaming")
    distinct = {name: words[name].item().to_list() for name in words.columns}
    if parser.ignores_quotes and any('"' in "".join(cells) for cells in distinct.values()):
        return None
    rest = [name for name, cells in distinct.items() if not are_plain_words(cells, file.options)]
    kept = {column.name: tidy_numbers(column) for column in parsed.frame if column.name not in rest}
    return kept, _Rest(file, parsed, tuple(rest))


@dataclass(eq=False)
class _Rest(Input):
    file: Delimited
    parsed: Parsed
    names: tuple[str, ...]
    name: str = ""

    def estimated_rows(self) -> int:
        return self.parsed.n_rows

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        columns = to_columns(self.parsed.frame, roles, loose=True)
        yield Piece(Chunk(columns, self.parsed.n_rows, 0, self.parsed.origin), None, self.file)
