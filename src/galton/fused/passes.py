"""Between blocks and the compiled loop. One set of sums serves all the blocks of a part."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from galton.families.family import RowFormula
from galton.fused.rows import ROOM, compiled_formula
from galton.fused.sweep import Coefficients, Formula, Room, Rows, Sums, sweep
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature, Dense
from galton.linalg.lanes import WIDTH
from galton.linalg.layout import Layout
from galton.linalg.scatter import ABSENT, NO_SUMS, Entries, Scattered
from galton.linalg.tiles import Packed, in_lines, lined_zeros, n_lanes


class Swept:
    """Sums as the loop keeps them. Parts merge in this form, which takes the least Python, and so of the GIL."""

    def __init__(self, layout: Layout, curved: bool, measured: bool) -> None:
        self.layout, self.curved, self.measured = layout, curved, measured
        front = np.zeros(_front_shape(layout.n_dense, curved))
        largest = lined_zeros(2, front.shape[1] * WIDTH) if measured else NO_SUMS.pairs
        self.sums = Sums(front, np.zeros(layout.n_sparse), largest)
        self.scattered = Scattered.zeros(layout) if curved and layout.n_sparse else NO_SUMS
        self.largest_entries = np.full(layout.n_sparse, float(layout.indicators)) if measured else ABSENT

    def over(self, blocks: Iterable[Block], formula: tuple[RowFormula, float], coef: np.ndarray) -> Swept:
        layout, stored, room = (
            self.layout,
            self.layout.spread(coef),
            _room(get_ident(), self.layout.n_dense, self.curved),
        )
        end = layout.ones + layout.n_dense
        split = Coefficients(
            float(stored[0]) if layout.ones else 0.0, _vector(stored[layout.ones : end]), _vector(stored[end:])
        )
        given = Formula(compiled_formula(formula[0]).address, float(formula[1]))
        for block in blocks:
            entries = Entries.of(block.design.sparse, layout)
            rows = Rows(in_lines(block.design.dense), entries, *map(_vector, (block.y, block.weights, block.offset)))
            sweep(given, split, rows, self.sums, self.scattered, room)
            if self.measured and len(entries.values):
                np.maximum.at(self.largest_entries, entries.columns, np.abs(entries.values))
        return self

    def __iadd__(self, other: Swept) -> Swept:
        for ours, theirs in zip(self._added, other._added, strict=True):
            ours += theirs
        if self.measured:
            np.maximum(self.sums.largest, other.sums.largest, out=self.sums.largest)
            np.maximum(self.largest_entries, other.largest_entries, out=self.largest_entries)
        return self

    @property
    def _added(self) -> tuple[np.ndarray, ...]:
        return self.sums.front, self.sums.sparse, *(self.scattered[1:] if len(self.scattered.slots) else ())

    def summary(self) -> tuple[float, np.ndarray, Any]:
        layout, (first, lower) = self.layout, (self.sums.front[0], self.sums.front[1:])
        order = np.arange(-layout.ones, layout.n_dense) % (layout.n_dense + 1)  # the ones come first again
        score = np.concatenate([first[order], self.sums.sparse])[layout.stored]
        return float(first[layout.n_dense + 1]), score, self._curvature(lower, order) if self.curved else None

    def _curvature(self, lower: np.ndarray, order: np.ndarray) -> Curvature:
        order = order if self.layout.n_sparse else order[self.layout.stored]
        matrix = lower[np.maximum.outer(order, order), np.minimum.outer(order, order)]
        return self.scattered.curvature(self.layout, matrix) if self.layout.n_sparse else Dense(matrix)

    def magnitudes(self) -> np.ndarray:
        layout, (of_rows, of_columns) = self.layout, self.sums.largest
        dense = np.maximum(of_rows[: layout.n_dense], of_columns.reshape(-1, WIDTH).max(axis=1)[: layout.n_dense])
        return np.concatenate([np.ones(int(layout.ones)), dense, self.largest_entries])[layout.stored]


def _front_shape(n_dense: int, curved: bool) -> tuple[int, int]:
    return 1 + curved * (n_dense + 4), n_lanes(n_dense) + WIDTH


@lru_cache(maxsize=128)
def _room(thread: int, n_dense: int, curved: bool) -> Room:
    shape = _front_shape(n_dense, curved)
    return Room(lined_zeros(3 * ROOM), lined_zeros(shape[1]), lined_zeros(*shape), Packed.zeros(n_dense * curved))


def _vector(values: np.ndarray | None) -> np.ndarray:
    return ABSENT if values is None else np.ascontiguousarray(values, float)
