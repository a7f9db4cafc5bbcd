"""Tables made of other tables: several files as one, and one under other names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from galton.errors import DataError
from galton.tables.cells import relabel
from galton.tables.columns import Chunk, Column, Labels, Numbers, Role
from galton.tables.source import Piece, Source, Stitched


@dataclass(frozen=True)
class Combined:
    """Files with the same columns, one after another."""

    name: str
    parts: tuple[Source, ...]

    def __post_init__(self) -> None:
        for part in self.parts[1:]:
            if odd := set(part.names) ^ set(self.names):
                raise DataError(
                    f"{self.parts[0].name} and {part.name} must have the same columns, but only one has {min(odd)!r}."
                )

    @property
    def names(self) -> tuple[str, ...]:
        return self.parts[0].names

    @property
    def has_header(self) -> bool:
        return self.parts[0].has_header

    @property
    def has_types(self) -> bool:
        return self.parts[0].has_types

    def needs_polars(self) -> bool:
        return any(part.needs_polars() for part in self.parts)

    def estimated_rows(self) -> int:
        return sum(part.estimated_rows() for part in self.parts)

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        return sum(part.estimated_bytes(columns) for part in self.parts)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        for part in self.parts:
            for piece in part.pieces(roles, max_bytes, written):
                yield piece if piece.written is None else replace(piece, written=piece.written.select(self.names))


@dataclass(frozen=True)
class Renamed:
    source: Source
    names: tuple[str, ...]

    def __post_init__(self) -> None:
        if not len(self.names) == len(set(self.names)) == len(self.source.names):
            raise DataError(
                f"{self.name or 'The data'} has {len(self.source.names)} columns, "
                f"which can't be matched by position with {', '.join(self.names)}."
            )

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def has_header(self) -> bool:
        return self.source.has_header

    @property
    def has_types(self) -> bool:
        return self.source.has_types

    def needs_polars(self) -> bool:
        return self.source.needs_polars()

    def estimated_rows(self) -> int:
        return self.source.estimated_rows()

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        old = dict(zip(self.names, self.source.names, strict=True))
        return self.source.estimated_bytes([old[name] for name in columns])

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        old = dict(zip(self.names, self.source.names, strict=True))
        for piece in self.source.pieces({old[name]: role for name, role in roles.items()}, max_bytes, written):
            chunk = replace(piece.chunk, columns={name: piece.chunk.columns[old[name]] for name in roles})
            frame = None if piece.written is None else piece.written.rename(dict(zip(old.values(), old, strict=True)))
            yield Piece(chunk, frame, piece.marks)


def concatenate(chunks: list[Chunk], name: str) -> Chunk:
    """One chunk from several, which are emptied on the way so that memory is not needed twice."""
    starts = list(accumulate((chunk.n_rows for chunk in chunks), initial=0))
    runs = tuple((start, chunk.origin, chunk.start) for start, chunk in zip(starts, chunks, strict=False))
    columns = {key: _joined([chunk.columns.pop(key) for chunk in chunks]) for key in list(chunks[0].columns)}
    return Chunk(columns, starts[-1], 0, Stitched(name, runs=runs))


def _joined(columns: list[Column]) -> Column:
    if isinstance(columns[0], Numbers):
        return Numbers(np.concatenate([part.values for part in columns if isinstance(part, Numbers)]), columns[0].kind)
    parts = [part for part in columns if isinstance(part, Labels)]
    offsets = accumulate((len(part.levels) for part in parts), initial=0)
    codes = [np.where(part.missing, -1, part.codes + np.int32(by)) for part, by in zip(parts, offsets, strict=False)]
    joined = relabel(np.concatenate(codes), [level for part in parts for level in part.levels])
    return replace(joined, declared=any(part.declared for part in parts))
