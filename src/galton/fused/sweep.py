"""The loop itself: for each tile of rows, the predictors, the family's formula, the score and the curvature."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from galton.fused.rows import ETA, ROOM, WEIGHT, Y
from galton.linalg.compiled import call, compiled_once, part
from galton.linalg.lanes import WIDTH, add, item, load, load_first, present, repeated, store, total
from galton.linalg.scatter import Entries, Scattered, scatter_rows
from galton.linalg.tiles import (
    PACKED_ROWS,
    Packed,
    add_dots,
    add_gram,
    add_multiples,
    is_by_rows,
    keep_largest,
    lines_of,
    pack,
)

TILE_CELLS = 400 * WIDTH  # with the next, which is fetched meanwhile. Processors with wider vectors have more cache
SUBTOTAL_ROWS = 2048  # short sums, then a sum of those, lose fewer digits than one long sum


class Formula(NamedTuple):
    address: int
    setting: float


class Coefficients(NamedTuple):
    intercept: float
    dense: np.ndarray
    sparse: np.ndarray


class Rows(NamedTuple):
    dense: np.ndarray
    entries: Entries
    y: np.ndarray
    weights: np.ndarray  # these two may be empty
    offset: np.ndarray


class Sums(NamedTuple):
    """What isn't wanted is empty."""

    front: np.ndarray  # the score of [dense, 1] and then the loss; after those, any rows of their Gram matrix
    sparse: np.ndarray  # the score
    largest: np.ndarray


class Room(NamedTuple):
    """A thread's own, for pass after pass."""

    tile: np.ndarray
    slopes: np.ndarray  # the dense coefficients, padded with zeros
    recent: np.ndarray  # a subtotal of the front sums
    packed: Packed


@compiled_once
def sweep(formula: Formula, coef: Coefficients, rows: Rows, sums: Sums, scattered: Scattered, room: Room) -> None:
    (n_rows, width), (tile, slopes, recent, packed) = rows.dense.shape, room
    for at in range(0, len(slopes), WIDTH):
        store(slopes, at, load_first(coef.dense, at, width - at))
    for at in range(0, len(tile), WIDTH):  # an earlier pass may have left NaN, which no zero would cancel
        store(tile, at, repeated(0.0))
    by_rows, curved = is_by_rows(rows.dense), len(sums.front) > 1
    # A tile stays in the nearest cache, unless its columns must be long for memory to stream them.
    most = min(max(TILE_CELLS // (width + 1), 16), 128) // WIDTH * WIDTH if by_rows else ROOM if width > 16 else 128
    for first in range(0, n_rows, SUBTOTAL_ROWS):
        end = min(first + SUBTOTAL_ROWS, n_rows)
        for top in range(first, end, most):
            height = min(most, end - top)
            lines = lines_of(rows.dense, top, height)
            _begin(rows, coef, top, height, tile)
            if by_rows:
                add_dots(lines, slopes, tile)
            else:
                add_multiples(lines, slopes, tile)
            add(recent, width + 1, call(formula.address, tile.ctypes.data, height, formula.setting, int(curved)))
            if by_rows:
                add_multiples(lines, tile, recent)
            else:
                add_dots(lines, tile, recent)
            _finish(rows, top, height, tile, recent, sums.sparse)
            if len(sums.largest):
                keep_largest(lines, by_rows, sums.largest[0 if by_rows else 1])
            for at in range(0, height if curved else 0, PACKED_ROWS):
                count = min(PACKED_ROWS, height - at)
                pack(rows.dense, top + at, count, tile[WEIGHT + at :], packed)
                add_gram(packed, count, recent[1:])
                if len(sums.sparse):
                    scatter_rows(rows.entries, top + at, count, packed, scattered)
        for at in range(0, sums.front.size, WIDTH):
            store(sums.front, at, load(sums.front, at) + load(recent, at))
            store(recent, at, repeated(0.0))


@part
def _begin(rows: Rows, coef: Coefficients, top: int, height: int, tile: np.ndarray) -> None:
    """Fill the tile, with all of each predictor but the dense columns' share. Its last lanes get harmless rows."""
    for at in range(0, height, WIDTH):
        count, ones = height - at, present(height - at)
        store(tile, Y + at, load_first(rows.y, top + at, count) + (1 - ones))
        offset = load_first(rows.offset, top + at, count if len(rows.offset) else 0)
        store(tile, ETA + at, offset + coef.intercept * ones)
        store(tile, WEIGHT + at, load_first(rows.weights, top + at, count) if len(rows.weights) else ones)
    starts, columns, values = rows.entries
    for row in range(height if len(starts) else 0):
        eta = 0.0
        for entry in range(item(starts, top + row), item(starts, top + row + 1)):
            eta += item(coef.sparse, item(columns, entry)) * (item(values, entry) if len(values) else 1.0)
        add(tile, ETA + row, eta)


@part
def _finish(rows: Rows, top: int, height: int, tile: np.ndarray, front: np.ndarray, sparse: np.ndarray) -> None:
    """The scores of the intercept and the sparse columns."""
    scores = repeated(0.0)
    for at in range(0, height, WIDTH):
        scores += load(tile, ETA + at)
    add(front, rows.dense.shape[1], total(scores))
    starts, columns, values = rows.entries
    for row in range(height if len(starts) else 0):
        score = item(tile, ETA + row)
        for entry in range(item(starts, top + row), item(starts, top + row + 1)):
            add(sparse, item(columns, entry), score * (item(values, entry) if len(values) else 1.0))
