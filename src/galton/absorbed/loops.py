"""Passes over many rows' levels, which NumPy would make a factor at a time. `codes` is a tuple of unsigned arrays."""

from typing import Any

import numpy as np

from galton.linalg.compiled import compiled


@compiled
def tally(codes: np.ndarray, weights: np.ndarray | None, totals: np.ndarray) -> None:
    for row in range(len(codes)):
        totals[codes[row]] += 1.0 if weights is None else weights[row]


@compiled
def product(starts: np.ndarray, columns: np.ndarray, values: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """A sparse matrix times each row of `vectors`. Three share each reading of the matrix."""
    for a in range(0, len(vectors), 3):
        b, c = min(a + 1, len(vectors) - 1), min(a + 2, len(vectors) - 1)
        xs, ys, zs = vectors[a], vectors[b], vectors[c]
        for row in range(len(starts) - 1):
            x, y, z, at, end = 0.0, 0.0, 0.0, np.uint64(starts[row]), np.uint64(starts[row + 1])
            while at < end:
                column, value = np.uint32(columns[at]), values[at]
                x, y, z, at = x + value * xs[column], y + value * ys[column], z + value * zs[column], at + np.uint64(1)
            out[a, row], out[b, row], out[c, row] = x, y, z


@compiled
def sums(codes: Any, starts: Any, values: np.ndarray, weights: np.ndarray | None, totals: np.ndarray) -> None:
    for row in range(len(values)):
        value = values[row] if weights is None else values[row] * weights[row]
        for at in range(len(codes)):
            totals[starts[at] + codes[at][row]] += value


@compiled
def add(codes: Any, starts: Any, effects: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        total = rows[row]
        for at in range(len(codes)):
            total += effects[starts[at] + codes[at][row]]
        rows[row] = total


@compiled
def cells(down: np.ndarray, across: np.ndarray, n_down: int, n_across: int) -> tuple[np.ndarray, ...]:
    """Each row's place in a sparse table; and that table's columns and row starts. A counting sort groups the rows."""
    ends, order = np.zeros(n_down + 1, np.int64), np.empty(len(down), np.uint32)
    for level in down:
        ends[level + 1] += 1
    ends = ends.cumsum()
    for row, level in enumerate(down):
        order[ends[level]] = row
        ends[level] += 1
    places, columns = np.empty(len(down), np.int32), np.empty(len(down), np.int32)
    starts, latest, count = np.zeros(n_down + 1, np.int32), np.full(n_across, -1, np.int32), 0
    for level in range(n_down):
        for at in range(ends[level - 1] if level else 0, ends[level]):
            column = across[order[at]]
            if latest[column] < starts[level]:
                latest[column], columns[count] = count, column
                count += 1
            places[order[at]] = latest[column]
        starts[level + 1] = count
    return places, columns[:count].copy(), starts
