"""Products with a sparse border, whose rows come in blocks: one for each level of an eliminated grouping."""

import numpy as np

from galton.linalg.compiled import compiled


@compiled
def less_products(
    corner: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, blocks: np.ndarray
) -> np.ndarray:
    """corner - B' P B, where P is block diagonal. Each level's columns must be sorted."""
    reduced, n_effects = corner.copy(), values.shape[1]
    for level in range(len(starts) - 1):
        first = np.uint64(starts[level])
        for entry in range(first, np.uint64(starts[level + 1])):
            row = reduced[columns[entry]]
            for a in range(n_effects):
                weighted = 0.0
                for b in range(n_effects):
                    weighted += blocks[a, b, level] * values[entry, b]
                for earlier in range(first, entry + np.uint64(1)):
                    row[np.uint32(columns[earlier])] -= weighted * values[earlier, a]
    for top in range(0, len(reduced), 32):  # in tiles, which stay in cache
        for column in range(top, len(reduced)):
            for at in range(top, min(top + 32, column)):
                reduced[at, column] = reduced[column, at]
    return reduced


@compiled
def sampled_products(
    inner: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """B C where B has entries, and the diagonal blocks of B C B'."""
    n_effects = values.shape[1]
    products, blocks = np.empty(values.shape), np.zeros((n_effects, n_effects, len(starts) - 1))
    for level in range(len(starts) - 1):
        first, end = np.uint64(starts[level]), np.uint64(starts[level + 1])
        for entry in range(first, end):
            row = inner[columns[entry]]
            for a in range(n_effects):
                total = 0.0
                for other in range(first, end):
                    total += row[np.uint32(columns[other])] * values[other, a]
                products[entry, a] = total
                for b in range(n_effects):
                    blocks[a, b, level] += total * values[entry, b]
    return products, blocks
