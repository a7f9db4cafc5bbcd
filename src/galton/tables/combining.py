"""Tables made of other tables: several files as one, and one under other names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np

from galton.errors import DataError
from galton.tables.cells.cells import relabel
from galton.tables.columns import Chunk, Column, Labels, Numbers, Role
from galton.tables.input import Input, Piece
from galton.tables.origins import Stitched


class Combined(Input):
    """Files with the same columns, one after another."""

    def __init__(self, name: str, parts: Sequence[Input]) -> None:
        first = parts[0]
        self.name, self.parts, self.variable_labels = name, parts, first.variable_labels
        self.names, self.has_header, self.has_types = first.names, first.has_header, first.has_types
        for part in parts[1:]:
            if odd := set(part.names) ^ set(first.names):
                raise DataError(
                    f"{first.name} and {part.name} must have the same columns, but only one has {min(odd)!r}."
                )

    def needs_polars(self) -> bool:
        return any(part.needs_polars() for part in self.parts)

    def holds_words(self, columns: Sequence[str]) -> bool:
        return self.parts[0].holds_words(columns)

    def estimated_rows(self) -> int:
        return sum(part.estimated_rows() for part in self.parts)

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        return sum(part.estimated_bytes(columns) for part in self.parts)

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        for part in self.parts:
            for piece in part.pieces(roles, max_bytes, written):
                yield piece if piece.written is None else replace(piece, written=piece.written.select(self.names))


class Renamed(Input):
    def __init__(self, source: Input, names: tuple[str, ...]) -> None:
        if not len(names) == len(set(names)) == len(source.names):
            raise DataError(
                f"{source.name or 'The data'} has {len(source.names)} columns, "
                f"which can't be matched by position with {', '.join(names)}."
            )
        self.source, self.names, self.old = source, names, dict(zip(names, source.names, strict=True))
        self.name, self.has_header, self.has_types = source.name, source.has_header, source.has_types

    def needs_polars(self) -> bool:
        return self.source.needs_polars()

    def estimated_rows(self) -> int:
        return self.source.estimated_rows()

    def estimated_bytes(self, columns: Sequence[str]) -> int:
        return self.source.estimated_bytes([self.old[name] for name in columns])

    def pieces(self, roles: Mapping[str, Role], max_bytes: int | None, written: bool = False) -> Iterator[Piece]:
        old = self.old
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
    return replace(joined, declared=any(part.declared for part in parts), ordered=parts[0].ordered)
