"""Where a fit keeps what it has for every row: in memory, or in files that the system pages in and out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from galton.linalg.block import Block, stack
from galton.linalg.design import csr
from galton.sources import disk
from galton.sources.source import Source

Coded = tuple[Block, list[np.ndarray]]  # rows, and each grouping's codes
PIECE = 65_536  # rows


class Room:
    def empty(self, *shape: int) -> np.ndarray:
        return np.empty(shape)

    def held(self, values: np.ndarray) -> np.ndarray:
        return values

    def joined(self, blocks: Source[Block], codes: Source[list[np.ndarray]]) -> Coded:
        whole = [np.concatenate(parts, dtype=np.int32) for parts in zip(*codes.gather(list), strict=True)]
        return stack(blocks.gather(lambda block: block)), whole

    def keep(self, block: Block, codes: list[np.ndarray], marks: np.ndarray) -> Coded:
        return block.keep(marks), [own[marks] for own in codes]


class OnDisk(Room):
    def empty(self, *shape: int) -> np.ndarray:
        return disk.mapped_empty(shape)

    def held(self, values: np.ndarray) -> np.ndarray:
        return disk.mapped([[values]])[0]

    def joined(self, blocks: Source[Block], codes: Source[list[np.ndarray]]) -> Coded:
        return self._written(zip(blocks, codes, strict=True))

    def _written(self, pieces: Iterable[Coded]) -> Coded:
        first = next(pieces := iter(pieces))
        found: Iterator[Any] = iter(disk.mapped(_arrays(*piece) for piece in chain([first], pieces)))
        like = first[0]
        design, y = replace(like.design, dense=next(found)), next(found)
        per_row, codes = (
            [None if part is None else next(found) for part in like.per_row],
            [next(found) for _ in first[1]],
        )
        if design.sparse is not None:
            values, columns, counts = found
            kind = np.int32 if len(values) < 2**31 else np.int64
            starts = self.held(np.concatenate([[0], counts], dtype=kind).cumsum(dtype=kind))
            design.sparse = csr(values, columns.astype(kind, copy=False), starts, design.sparse.shape[1])
        return Block(design, y, *per_row), codes

    def keep(self, block: Block, codes: list[np.ndarray], marks: np.ndarray) -> Coded:
        pieces = (at + np.flatnonzero(marks[at : at + PIECE]) for at in range(0, len(marks), PIECE))
        kept, codes = self._written((block[rows], [own[rows] for own in codes]) for rows in pieces)
        return replace(kept, kept=block.aligned(marks, False)), codes


def _arrays(block: Block, codes: list[np.ndarray]) -> list[np.ndarray]:
    sparse, per_row = block.design.sparse, (part for part in block.per_row if part is not None)
    entries = [] if sparse is None else [sparse.data, sparse.indices, np.diff(sparse.indptr)]
    return [block.design.dense, block.y, *per_row, *(own.astype(np.int32, copy=False) for own in codes), *entries]
