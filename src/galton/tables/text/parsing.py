"""A large delimited file as pieces: parsed whole if it can be, and otherwise a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

import polars as pl

from galton.tables.cells.planning import are_plain_words
from galton.tables.columns import Chunk, Role
from galton.tables.frames.series import tidy_numbers, to_columns
from galton.tables.input import Input, Piece
from galton.tables.origins import Stitched
from galton.tables.text.parser import Parsed, Parser
from galton.tables.text.whole import parse_whole
from galton.tables.threads import map_ahead

if TYPE_CHECKING:
    from galton.tables.text.delimited import Delimited

_BLOCK_BYTES = 1 << 22
_SMALLEST_BLOCK = 1 << 14


def parse_pieces(file: Delimited, roles: Mapping[str, Role], max_bytes: int | None, written: bool) -> Iterator[Piece]:
    parser = Parser(file, roles, written)
    if max_bytes is None:
        whole = parse_whole(parser)
        parsed = iter([whole]) if whole else map_ahead(parser.parse, file.body(_BLOCK_BYTES))
        del whole  # its memory is freed as soon as it is converted
    else:
        size = min(max(max_bytes // 16, _SMALLEST_BLOCK), _BLOCK_BYTES)
        parsed = map_ahead(parser.parse, file.body(size), most_threads=2)
    for run in _runs(parsed, max_bytes):
        starts = list(accumulate((part.n_rows for part in run), initial=0))
        origins = tuple((start, part.origin, 0) for start, part in zip(starts, run, strict=False))
        origin = Stitched(file.name, run[0].origin.first_line, origins)
        columns = to_columns(pl.concat([part.frame for part in run]), roles, loose=True)
        as_written = pl.concat([part.written for part in run if part.written is not None]) if written else None
        run.clear()
        yield Piece(Chunk(columns, starts[-1], 0, origin), as_written, file)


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
    if (parsed := parse_whole(Parser(file, dict.fromkeys(file.names, "auto"), written=False, as_frame=True))) is None:
        return None
    words = parsed.frame.lazy().select(pl.col(pl.String).drop_nulls().unique().implode()).collect(engine="streaming")
    rest = [name for name in words.columns if not are_plain_words(words[name].item().to_list(), file.options)]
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
