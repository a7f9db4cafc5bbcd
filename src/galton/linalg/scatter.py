"""The sparse columns' share of a Gram matrix, a row at a time."""

import numpy as np

from galton.linalg.compiled import compiled, prefetch

CACHED_CELLS = 250_000
AHEAD = 12


@compiled
def scatter_gram(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray | None,
    slots: np.ndarray,
    dense: np.ndarray,
    weights: np.ndarray,
    pairs: np.ndarray,
    crossed: np.ndarray,
) -> None:
    """Add each entry's products: to `pairs` with the earlier ones of its row, to `crossed` with [itself, 1, dense].

    `dense` and `crossed` hold a column in each row. Without `values` every entry is 1, and the products with itself are
    left out. Slot 0 takes the columns that have no coefficient, which is quicker than skipping them. Indices are
    unsigned, which spares Numba a test for negative ones.
    """
    longest = 0
    for row in range(len(weights)):
        longest = max(longest, starts[row + 1] - starts[row])
    slot_of = np.empty(longest, np.uint32)
    for row in range(len(weights)):
        if pairs.size > CACHED_CELLS and row + AHEAD < len(weights):  # the largest factor comes last in a row
            last = starts[row + AHEAD + 1] - 1
            for entry in range(starts[row + AHEAD], last):
                prefetch(pairs, slots[columns[last]] * pairs.shape[1] + slots[columns[entry]])
        first, weight = np.uint64(starts[row]), weights[row]
        count = np.uint64(starts[row + 1]) - first
        for later in range(count):
            slot = slot_of[later] = slots[np.uint32(columns[first + later])]
            weighted = weight if values is None else weight * values[first + later]
            for earlier in range(later):
                pairs[slot, slot_of[earlier]] += weighted if values is None else weighted * values[first + earlier]
            if values is not None:
                crossed[0, slot] += weighted * values[first + later]
            crossed[1, slot] += weighted
        for column in range(len(dense)):
            weighted = weight * dense[column, row]
            for entry in range(count):
                crossed[column + 2, slot_of[entry]] += weighted if values is None else weighted * values[first + entry]
