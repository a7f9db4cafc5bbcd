"""Loops between rows and their groups' effects. `columns` and `values` are Z's entries, as entries x rows."""

import numpy as np

from galton.linalg.compiled import compiled


@compiled
def add_effects(columns: np.ndarray, values: np.ndarray, effects: np.ndarray, totals: np.ndarray) -> None:
    for entry in range(len(columns)):
        for row in range(len(totals)):
            totals[row] += values[entry, row] * effects[np.uint32(columns[entry, row])]


@compiled
def add_by_place(places: np.ndarray, left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(places)):
        sums[np.uint32(places[row])] += left[row] * right[row]


@compiled
def level_blocks(columns: np.ndarray, values: np.ndarray, weights: np.ndarray, levels: int, effects: int) -> np.ndarray:
    """Z' W Z within each level of the first grouping, as effects x effects x levels."""
    blocks, sums = np.empty((effects, effects, levels)), np.empty(levels * effects)
    for a in range(effects):
        for b in range(a + 1):
            sums[:] = 0.0
            for row in range(len(weights)):
                sums[np.uint32(columns[0, row])] += weights[row] * values[a, row] * values[b, row]
            blocks[a, b] = blocks[b, a] = sums[::effects]
    return blocks


@compiled
def within_levels(columns: np.ndarray, values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """z' P z for each row, over the first grouping's entries, where P is block diagonal."""
    effects, levels = blocks.shape[1:]
    totals, spaced = np.zeros(columns.shape[1]), np.empty(levels * effects)
    for a in range(effects):
        for b in range(a + 1):
            spaced[::effects] = blocks[a, b] * (1 + (a != b))
            for row in range(len(totals)):
                totals[row] += spaced[np.uint32(columns[0, row])] * values[a, row] * values[b, row]
    return totals


@compiled
def blocks_times(blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    effects, product = len(blocks), np.zeros(vectors.shape)
    for level in range(blocks.shape[2]):
        for a in range(effects):
            for b in range(effects):
                target, source = np.uint64(level * effects + a), np.uint64(level * effects + b)
                for at in range(np.uint64(vectors.shape[1])):
                    product[target, at] += blocks[a, b, level] * vectors[source, at]
    return product


@compiled
def entries_at(starts: np.ndarray, sorted_columns: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where a sparse matrix stores these cells, all of which it has."""
    places = np.empty(len(rows), np.intp)
    for at in range(len(rows)):
        place, count = starts[rows[at]], starts[rows[at] + 1] - starts[rows[at]]
        while count > 1:  # bisection without a branch
            half = count // 2
            place, count = place + half * (sorted_columns[place + half] <= columns[at]), count - half
        places[at] = place
    return places
