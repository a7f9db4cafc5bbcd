"""A large delimited file as pieces: parsed whole if it can be, and otherwise a block at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice

import polars as pl

from galton.errors import DataError
from galton.tables.cells.planning import are_plain_words
from galton.tables.columns import Chunk, Role
from galton.tables.frames.series import tidy_numbers, to_columns
from galton.tables.input import Input, Piece
from galton.tables.options import flag
from galton.tables.origins import Stitched, origin_of
from galton.tables.summaries.screening import Watch
from galton.tables.text.delimited import Delimited
from galton.tables.text.omitting import BLOCK_BYTES, Omissions
from galton.tables.text.parser import Parsed, Parser
from galton.tables.text.whole import parse_whole
from galton.tables.threads import map_ahead

_SMALLEST_BLOCK = 1 << 14


class LargeDelimited(Delimited):
    def needs_polars(self) -> bool:
        return True

    @cached_property
    def omissions(self) -> Omissions:
        return Omissions(self)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        parser = Parser(self, roles, written)
        parts = self._held(parser) if max_bytes is None else self._streamed(parser, max_bytes)
        return (self._piece(run, roles) for run in _runs(parts, max_bytes))

    def ready_columns(self) -> tuple[dict[str, pl.Series], Input]:
        if self.options.missing:
            return {}, self
        parser = Parser(self, dict.fromkeys(self.names, "auto"), as_frame=True)
        run, *others = _runs(self._held(parser), None)
        frame = pl.concat([part.frame for part in run])
        words = frame.lazy().select(pl.col(pl.String).drop_nulls().unique().implode()).collect(engine="streaming")
        distinct = {name: words[name].item().to_list() for name in words.columns}
        if others or (parser.is_bare and any('"' in "".join(cells) for cells in distinct.values())):
            return {}, self
        rest: dict[str, Role] = {n: "auto" for n, cells in distinct.items() if not are_plain_words(cells, self.options)}
        ready = {column.name: tidy_numbers(column) for column in frame if column.name not in rest}
        return ready, _Text(tuple(rest), self._piece(run, rest))

    def _piece(self, run: list[Parsed], roles: Mapping[str, Role]) -> Piece:
        starts = list(accumulate((len(part.lines) for part in run), initial=0))
        origins = tuple((start, origin_of(self.name, part.lines), 0) for start, part in zip(starts, run, strict=False))
        columns = to_columns(pl.concat([part.frame for part in run]), roles, loose=True)
        written = [part.written for part in run if part.written is not None]
        run.clear()  # its memory is freed as soon as it is converted
        chunk = Chunk(columns, starts[-1], 0, Stitched(self.name, origins[0][1].first_line, origins))
        return Piece(chunk, pl.concat(written) if written else None, self.marks(chunk))

    def _held(self, parser: Parser) -> Iterator[Parsed]:
        """Parsed again if summary rows come to light on the way."""
        omissions, known, watch = self.omissions, None, Watch()
        while omissions.lines is not known:
            known, whole = omissions.lines, parse_whole(parser, omissions)
            parts = [whole] if whole else list(map_ahead(parser.parse, omissions.body(BLOCK_BYTES)))
            for part in parts:
                self._watch(part, watch)
        del whole
        while parts:
            yield parts.pop(0)

    def _streamed(self, parser: Parser, max_bytes: int) -> Iterator[Parsed]:
        """If summary rows come to light, it goes on from the same block without them."""
        omissions, size, watch = self.omissions, min(max(max_bytes // 16, _SMALLEST_BLOCK), BLOCK_BYTES), Watch()
        n_done = last_line = 0
        while True:
            known = omissions.lines
            for part in map_ahead(parser.parse, islice(omissions.body(size), n_done, None), most_threads=2):
                self._watch(part, watch)
                if omissions.lines is not known:
                    break
                n_done, last_line = n_done + 1, part.lines[-1] if len(part.lines) else last_line
                yield part
            else:
                return
            if (first := omissions.lines[0]) <= last_line:
                raise DataError(
                    f"Line {first} of {self.name} is a summary row, which showed only after it was read. "
                    f"Pass {flag('summary_rows', 'drop')} to search for such rows first."
                )

    def _watch(self, part: Parsed, watch: Watch) -> None:
        numeric, positions = self.omissions.sketcher.numeric, self.outline.positions
        columns = (self._amounts(column) for column in part.frame if positions[column.name] in numeric)
        if not self.omissions.is_searched and watch.sees_summary(list(columns)):
            self.omissions.search()

    def _amounts(self, column: pl.Series) -> pl.Series:
        """Roughly. Cells such as $1,234 are worth reading for this only if one is as much longer as a total is."""
        if column.dtype.is_numeric():
            return column
        column, usual = column.cast(pl.String), max(map(len, self.head_cells(column.name)))
        if not (column.str.len_chars() > usual + 1).any():
            return pl.Series(column.name, dtype=pl.Float64)
        digits = column.str.replace_all(f"[^-0-9{self.early_decimal or '.'}]", "")
        return digits.str.replace(",", ".").cast(pl.Float64, strict=False)


def _runs(blocks: Iterable[Parsed], max_bytes: int | None) -> Iterator[list[Parsed]]:
    """Neighbouring blocks whose types agree, so that their text is coded and their numbers are copied once."""
    run: list[Parsed] = []
    size = 0
    for block in blocks:
        if run and (block.frame.dtypes != run[0].frame.dtypes or (max_bytes is not None and 3 * size > max_bytes)):
            yield run
            run, size = [], 0
        run.append(block)
        size += 16 * len(block.lines) * (1 + block.frame.width + (0 if block.written is None else block.written.width))
    yield run


@dataclass(eq=False)
class _Text(Input):
    """Columns that are already parsed, all as text, which suits any role."""

    names: tuple[str, ...]
    piece: Piece
    name: str = ""

    def estimated_rows(self) -> int:
        return self.piece.chunk.n_rows

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        yield self.piece
