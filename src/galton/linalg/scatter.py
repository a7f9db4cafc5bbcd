"""The sparse columns' share of a Gram matrix, or of its product with a vector, a row at a time."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from galton.errors import DataError
from galton.linalg.bordered import Bordered
from galton.linalg.compiled import compiled, compiled_once, inlined, part, prefetch
from galton.linalg.curvature import Curvature, Dense
from galton.linalg.lanes import WIDTH, add, item, load, store
from galton.linalg.layout import Layout
from galton.linalg.tiles import PACKED_ROWS, Packed, in_lines, lined_zeros, n_lanes, pack

CACHED_CELLS = 250_000
ABSENT = np.empty(0)


class Entries(NamedTuple):
    """Of a CSR matrix."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray  # empty if all are 1

    @staticmethod
    def of(sparse: Any, layout: Layout) -> Entries:
        if sparse is None:
            return NO_ENTRIES
        if len(sparse.indices) >= 2**31:
            raise DataError(f"{sparse.shape[0]:,} rows of X hold over two billion values. Give X as a dense array.")
        starts, columns = (np.ascontiguousarray(array, np.int32) for array in (sparse.indptr, sparse.indices))
        return Entries(starts, columns, ABSENT if layout.indicators else np.ascontiguousarray(sparse.data, float))


NO_ENTRIES = Entries(np.empty(0, np.int32), np.empty(0, np.int32), ABSENT)


class Scattered(NamedTuple):
    """By slot, the products of entries: with the earlier ones of their row, with themselves, and with [dense, 1]."""

    slots: np.ndarray  # 0 takes the columns to leave out, which is quicker than skipping them
    pairs: np.ndarray
    squares: np.ndarray
    crossed: np.ndarray

    @staticmethod
    def zeros(layout: Layout) -> Scattered:
        slots, n_slots = layout.slots[layout.n_stored - layout.n_sparse :] + 1, layout.width + 1
        sums = np.zeros((n_slots, layout.n_free + 1)), np.zeros(n_slots), lined_zeros(n_slots, n_lanes(layout.n_dense))
        return Scattered(slots, *sums)

    def add(self, dense: np.ndarray, entries: Entries, weights: np.ndarray) -> None:
        _scatter(in_lines(dense), entries, np.ascontiguousarray(weights, float), Packed.zeros(dense.shape[1]), self)

    def curvature(self, layout: Layout, front: np.ndarray) -> Curvature:
        """`front` is the Gram matrix of the stored columns that aren't sparse."""
        pairs, crossed, n_free = self.pairs[1:, 1:], self.crossed[1:, : layout.n_dense + 1], layout.n_free
        diagonal = crossed[:, -1] if layout.indicators else self.squares[1:]
        used = np.flatnonzero(layout.slots[: len(front)] >= 0)
        places = layout.slots[used]
        pairs[:, places] = crossed[:, used - layout.ones]
        matrix = pairs[:n_free] + pairs[:n_free].T
        matrix[np.diag_indices(n_free)] += diagonal[:n_free]
        matrix[np.ix_(places, places)] = front[np.ix_(used, used)]
        if n_free == layout.width:
            return Dense(matrix)
        return Bordered(layout.absorbed, diagonal[n_free:].copy(), pairs[n_free:], Dense(matrix))


NO_SUMS = Scattered(NO_ENTRIES.columns, np.empty((0, 0)), ABSENT, np.empty((0, 0)))


@part
def scatter_rows(entries: Entries, top: int, height: int, packed: Packed, sums: Scattered) -> None:
    """For some rows, beside the tile that `pack` made of them."""
    (starts, columns, values), (slots, pairs, squares, crossed) = entries, sums
    weighted, stride, lanes = packed.weighted, pairs.shape[1], crossed.shape[1]
    if pairs.size > CACHED_CELLS:
        for row in range(top + height, min(top + 2 * height, len(starts) - 1)):
            last = item(starts, row + 1) - 1  # the largest factor comes last in a row
            for entry in range(item(starts, row), last):
                slot = item(slots, item(columns, last))
                prefetch(pairs, slot * stride + item(slots, item(columns, entry)))
                prefetch(crossed, slot * lanes)
    for row in range(height):
        first, weight = item(starts, top + row), item(weighted, row * lanes + packed.width)
        for later in range(first, item(starts, top + row + 1)):
            column, earlier, value = item(columns, later), first, 1.0
            slot = item(slots, column)
            # A loop that ends on a value isn't unrolled, which for so few turns would double its time.
            if len(values):
                value = item(values, later)
                add(squares, slot, weight * value * value)
                while item(columns, earlier) != column:
                    at = slot * stride + item(slots, item(columns, earlier))
                    add(pairs, at, weight * value * item(values, earlier))
                    earlier += 1
            else:
                while item(columns, earlier) != column:
                    add(pairs, slot * stride + item(slots, item(columns, earlier)), weight)
                    earlier += 1
            store(crossed, slot * lanes, load(crossed, slot * lanes) + load(weighted, row * lanes) * value)
            for lane in range(WIDTH, lanes, WIDTH):
                at = slot * lanes + lane
                store(crossed, at, load(crossed, at) + load(weighted, row * lanes + lane) * value)


@compiled_once
def _scatter(dense: np.ndarray, entries: Entries, weights: np.ndarray, packed: Packed, sums: Scattered) -> None:
    for top in range(0, len(weights), PACKED_ROWS):
        height = min(PACKED_ROWS, len(weights) - top)
        pack(dense, top, height, weights[top:], packed)
        scatter_rows(entries, top, height, packed, sums)


@inlined
def sparse_dot(places: np.ndarray, values: np.ndarray, first: np.uint64, last: np.uint64, vector: np.ndarray) -> float:
    """Of some entries. It takes them in pairs, which is quicker than the machine's gather."""
    one, total, other = np.uint64(1), 0.0, 0.0
    if (last - first) & one:
        total, first = values[first] * vector[np.uint32(places[first])], first + one
    while first < last:
        total += values[first] * vector[np.uint32(places[first])]
        other += values[first + one] * vector[np.uint32(places[first + one])]
        first += one + one
    return total + other


@compiled
def add_curvature_product(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    vector: np.ndarray,
    rows: np.ndarray,
    product: np.ndarray,
) -> None:
    """X' W X v, reading each row once. `rows` comes with the dense columns' share of X v, and leaves as W X v."""
    for row in range(len(weights)):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        rows[row] = total = (rows[row] + sparse_dot(columns, values, first, last, vector)) * weights[row]
        for entry in range(first, last):
            product[np.uint32(columns[entry])] += total * values[entry]
