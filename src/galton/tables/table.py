"""A table of any origin, read whole or in chunks with the same result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from galton.errors import DataError
from galton.tables import forks
from galton.tables.cells.markers import without_markers
from galton.tables.cells.planning import Plan, tally, undecided
from galton.tables.cells.reading import UnclearMarker, UnclearText
from galton.tables.columns import Chunk, Role
from galton.tables.combining import Combined, Renamed, concatenate
from galton.tables.files import File
from galton.tables.frames.partitioned import Partitioned
from galton.tables.input import Input, Piece
from galton.tables.options import Notes, ReadOptions
from galton.tables.text.decoding import Text, one_guess

if TYPE_CHECKING:
    import polars as pl

_HEAD_BYTES = 1 << 19


@dataclass(frozen=True, eq=False)
class Table:
    """Rows with named columns. `notes` gathers each guess that reading them takes."""

    source: Input
    options: ReadOptions
    notes: Notes
    files: tuple[File, ...] = ()
    texts: tuple[Text, ...] = ()  # of those files that are text
    _plans: dict[tuple[tuple[str, Role], ...], Plan] = field(default_factory=dict, repr=False)

    @property
    def names(self) -> tuple[str, ...]:
        return self.source.names

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def has_header(self) -> bool:
        return self.source.has_header

    def renamed(self, names: Iterable[str]) -> Table:
        """The same rows under other names, matched by position."""
        source = Renamed(self.source, tuple(names))
        if isinstance(self.source, Partitioned):
            return Table(replace(self.source, names=source.names), self.options, self.notes)
        return Table(source, self.options, self.notes, self.files, self.texts)

    def estimated_rows(self) -> int:
        return self.source.estimated_rows()

    def estimated_bytes(self, columns: Iterable[str]) -> int:
        """Roughly the most memory that `read` takes for these columns."""
        return self.source.estimated_bytes(list(columns))

    def read(self, roles: Mapping[str, Role]) -> Chunk:
        """All rows of these columns."""
        [chunk] = self._run(self._read, self._checked(roles))
        return chunk

    def chunks(self, roles: Mapping[str, Role], max_bytes: int) -> Iterator[Chunk]:
        """The rows of `read`, in at least one chunk, each of which takes about `max_bytes` to make."""
        return (chunk for _, chunk in self._run(self._stream, self._checked(roles), max_bytes, False))

    def batches(self, roles: Mapping[str, Role], max_bytes: int) -> Iterator[tuple[pl.DataFrame, Chunk]]:
        """Each chunk beside all of the input's columns, as they are written."""
        return self._run(self._stream, self._checked(roles), max_bytes, True, makes_frames=True)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None) -> Iterator[Piece]:
        """The rows parsed once and not yet converted, for a caller that keeps them and makes its own `Plan`."""
        return self._run(self._parsed, self.source, self._checked(roles), max_bytes)

    def guessed_encoding(self) -> str | None:
        """Text written back in this encoding has the bytes that it came with, whether the guess is right or not."""
        for text in self.texts:
            text.settle_encoding()
        return one_guess(self.texts)

    def check_unchanged(self) -> None:
        for file in self.files:
            file.check_unchanged()

    def frame(self) -> pl.DataFrame:
        """Every column as a fit would see it; as text, with a note, where a fit would refuse it."""
        [frame] = self._run(self._frame, makes_frames=True)
        return frame

    def _checked(self, roles: Mapping[str, Role]) -> dict[str, Role]:
        if absent := roles.keys() - self.names:
            raise DataError(f"{self.name or 'The data'} has no column {min(absent)!r}.")
        return dict(roles)

    def _run(self, method: Callable[..., Iterator[Any]], *args: object, makes_frames: bool = False) -> Iterator[Any]:
        if not (forks.polars_may_hang() and (makes_frames or self.source.needs_polars())):
            yield from method(*args)
            return
        for item, notes in forks.stream_apart(self._with_notes, method, *args):
            self.notes.add(*notes)
            yield item

    def _with_notes(self, method: Callable[..., Iterator[Any]], *args: object) -> Iterator[tuple[object, Notes]]:
        return ((item, self.notes) for item in method(*args))

    def _parsed(
        self, source: Input, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False
    ) -> Iterator[Piece]:
        return map(partial(without_markers, self.options), source.pieces(roles, max_bytes, written))

    def _read(self, roles: dict[str, Role]) -> Iterator[Chunk]:
        pieces = list(self._parsed(self.source, roles, None))
        plan = Plan.of(tally(undecided(roles, pieces), pieces), self.options, self.notes)
        if roles | plan.roles != roles:
            pieces = list(self._parsed(self.source, roles | plan.roles, None))
        chunks = [plan.convert(pieces.pop(0), self.notes) for _ in range(len(pieces))]
        yield chunks[0] if len(chunks) == 1 else concatenate(chunks, self.name)

    def _stream(self, roles: dict[str, Role], max_bytes: int, written: bool) -> Iterator[tuple[Any, Chunk]]:
        key = tuple(roles.items())
        if key not in self._plans:
            self._plans[key] = self._plan_ahead(roles, max_bytes)
        plan, start = self._plans[key], 0
        most_rows = max(max_bytes // (8 * len(roles) + 8), 1)
        for piece in self._parsed(self.source, plan.roles, max_bytes, written):
            chunk = plan.convert(piece, self.notes).starting_at(start)
            for part in chunk.split(most_rows):
                yield None if piece.written is None else piece.written.slice(part.start - start, part.n_rows), part
            start += chunk.n_rows

    def _plan_ahead(self, roles: dict[str, Role], max_bytes: int) -> Plan:
        """A column that must be numbers, and starts so, can only go on so. The others take a pass of their own."""
        parts = self.source.parts if isinstance(self.source, Combined) else (self.source,)
        tallies = tally(roles, (next(self._parsed(part, roles, min(max_bytes, _HEAD_BYTES))) for part in parts))
        unsettled = {
            name: role
            for name, role in roles.items()
            if role != "text" and (role == "auto" or tallies[name].has_cells or not tallies[name].counts.total())
        }
        if unsettled:
            tallies |= tally(unsettled, self._parsed(self.source, unsettled, max_bytes))
        return Plan.of(tallies, self.options, self.notes)

    def _frame(self) -> Iterator[pl.DataFrame]:
        from galton.tables.frames.series import to_frame

        ready, rest = self.source.ready_columns()
        table = replace(self, source=rest)
        roles: dict[str, Role] = dict.fromkeys(table.names, "auto")
        while True:
            try:
                [chunk] = table._read(roles)
                break
            except UnclearText as unclear:
                self.notes.add(f"{unclear.finding}, so it is kept as text.")
                roles[unclear.column] = "text"
                if isinstance(unclear, UnclearMarker):
                    as_written = (*table.options.missing, f"{unclear.column}=")
                    table = replace(table, options=replace(table.options, missing=as_written))
        yield to_frame(chunk, not self.source.has_types, ready)[list(self.names)]
