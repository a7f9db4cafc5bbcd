"""The sparse columns' share of a Gram matrix, or of its product with a vector, a row at a time."""

import numpy as np

from galton.linalg.compiled import LANES, add_lanes, compiled, prefetch

CACHED_CELLS = 250_000
AHEAD = 12
TILE = 128  # rows


def scatter_gram(
    sparse: tuple[np.ndarray, np.ndarray, np.ndarray | None],
    slots: np.ndarray,
    dense: np.ndarray,
    weights: np.ndarray,
    shape: tuple[int, int],
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """By slot, the products of a CSR matrix's entries: with the earlier ones of a row, themselves, and [1, dense].

    Without values, every entry is 1. A column's slot is -1 if it has no coefficient.
    """
    n_slots, n_lanes = shape[0] + 1, -(-(1 + dense.shape[1]) // LANES) * LANES
    pairs, squares, memory = np.zeros((n_slots, shape[1] + 1)), np.zeros(n_slots), np.zeros((n_slots + 1) * n_lanes)
    crossed = memory[-memory.ctypes.data // 8 % LANES :][: n_slots * n_lanes].reshape(n_slots, -1)  # on a cache line
    # Slot 0 takes the columns to leave out, which is quicker than skipping them.
    slots, columns = (slots + 1).astype(np.uint32), np.ascontiguousarray(dense.T)
    _scatter(*sparse, slots, columns, np.ascontiguousarray(weights), pairs, squares, crossed)
    return pairs[1:, 1:], crossed[1:, 0] if sparse[2] is None else squares[1:], crossed[1:, : 1 + dense.shape[1]]


@compiled
def _scatter(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray | None,
    slots: np.ndarray,
    dense: np.ndarray,
    weights: np.ndarray,
    pairs: np.ndarray,
    squares: np.ndarray,
    crossed: np.ndarray,
) -> None:
    """Indices are unsigned, which spares Numba a test for negative ones."""
    longest, n_lanes = 0, crossed.shape[1]
    for row in range(len(weights)):
        longest = max(longest, starts[row + 1] - starts[row])
    slot_of, tile = np.empty(longest, np.uint32), np.ones((TILE, n_lanes))
    for top in range(0, len(weights), TILE):
        height = min(TILE, len(weights) - top)
        for column in range(len(dense)):
            for at in range(height):
                tile[at, column + 1] = dense[column, np.uint64(top + at)]
        for at in range(height):
            row = top + at
            if pairs.size > CACHED_CELLS and row + AHEAD < len(weights):  # the largest factor comes last in a row
                last = starts[row + AHEAD + 1] - 1
                for entry in range(starts[row + AHEAD], last):
                    prefetch(pairs, slots[columns[last]] * pairs.shape[1] + slots[columns[entry]])
                    prefetch(crossed, slots[columns[last]] * n_lanes)
            first, weight = np.uint64(starts[row]), weights[row]
            for later in range(np.uint64(starts[row + 1]) - first):
                slot = slot_of[later] = slots[np.uint32(columns[first + later])]
                weighted = weight if values is None else weight * values[first + later]
                for earlier in range(later):
                    pairs[slot, slot_of[earlier]] += weighted if values is None else weighted * values[first + earlier]
                if values is not None:
                    squares[slot] += weighted * values[first + later]
                add_lanes(crossed, slot * n_lanes, tile, at * n_lanes, weighted)
                for lane in range(LANES, n_lanes, LANES):
                    add_lanes(crossed, slot * n_lanes + lane, tile, at * n_lanes + lane, weighted)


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
        total = rows[row]
        for entry in range(first, last):
            total += values[entry] * vector[np.uint32(columns[entry])]
        rows[row] = total = total * weights[row]
        for entry in range(first, last):
            product[np.uint32(columns[entry])] += total * values[entry]
