"""Products with a sparse border B, whose rows come in blocks: one for each level of an eliminated grouping.

Each level's columns must be sorted. The square matrix is taken a band of rows at a time, which then stays in cache.
"""

import numpy as np

from galton.linalg.compiled import compiled

BAND_CELLS = 65_536


@compiled
def less_products(
    corner: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray, blocks: np.ndarray
) -> np.ndarray:
    """corner - B' P B, where P is block diagonal."""
    reduced, n_effects, next_entries = corner.copy(), values.shape[1], starts[:-1].astype(np.uint64)
    size, band = len(reduced), BAND_CELLS // len(reduced) + 1
    for top in range(0, size, band):
        for level in range(len(next_entries)):
            first, entry, end = np.uint64(starts[level]), next_entries[level], np.uint64(starts[level + 1])
            while entry < end and columns[entry] < top + band:
                row = reduced[columns[entry]]
                for a in range(n_effects):
                    weighted = 0.0
                    for b in range(n_effects):
                        weighted += blocks[a, b, level] * values[entry, b]
                    for earlier in range(first, entry + np.uint64(1)):
                        row[np.uint32(columns[earlier])] -= weighted * values[earlier, a]
                entry += np.uint64(1)
            next_entries[level] = entry
        for column in range(min(top + band, size)):
            for at in range(max(top, column + 1), min(top + band, size)):
                reduced[column, at] = reduced[at, column]
    return reduced


@compiled
def sampled_products(
    inner: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """B C where B has entries, and the diagonal blocks of B C B'."""
    n_effects, next_entries, band = values.shape[1], starts[:-1].astype(np.uint64), BAND_CELLS // len(inner) + 1
    products, blocks = np.empty(values.shape), np.zeros((n_effects, n_effects, len(starts) - 1))
    for top in range(0, len(inner), band):
        for level in range(len(next_entries)):
            first, entry, end = np.uint64(starts[level]), next_entries[level], np.uint64(starts[level + 1])
            while entry < end and columns[entry] < top + band:
                row = inner[columns[entry]]
                for a in range(n_effects):
                    total = 0.0
                    for other in range(first, end):
                        total += row[np.uint32(columns[other])] * values[other, a]
                    products[entry, a] = total
                    for b in range(n_effects):
                        blocks[a, b, level] += total * values[entry, b]
                entry += np.uint64(1)
            next_entries[level] = entry
    return products, blocks
