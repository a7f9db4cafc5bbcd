"""X' W X v for sparse rows, reading each row once."""

import numpy as np

from galton.linalg.compiled import compiled


@compiled
def bend_rows(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    vector: np.ndarray,
    rows: np.ndarray,
    product: np.ndarray,
) -> None:
    """`rows` comes with the dense columns' share of X v, and leaves as W X v."""
    for row in range(len(weights)):
        first, last = np.uint64(starts[row]), np.uint64(starts[row + 1])
        total = rows[row]
        for entry in range(first, last):
            total += values[entry] * vector[np.uint32(columns[entry])]
        rows[row] = total = total * weights[row]
        for entry in range(first, last):
            product[np.uint32(columns[entry])] += total * values[entry]
