"""The sparse columns' share of a Gram matrix, a row at a time."""

import numpy as np

from galton.linalg.compiled import compiled


@compiled
def scatter_gram(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    slots: np.ndarray,
    dense: np.ndarray,
    weights: np.ndarray,
    pairs: np.ndarray,
    crossed: np.ndarray,
    diagonal: np.ndarray,
) -> None:
    """Add each entry's product with itself, with the earlier entries of its row, and with [1, dense].

    Indices are unsigned, which spares Numba a test for negative ones in the inner loops.
    """
    longest = 0
    for row in range(len(weights)):
        longest = max(longest, starts[row + 1] - starts[row])
    slot_of, value_of = np.empty(longest + 1, np.uint32), np.empty(longest + 1)
    for row in range(len(weights)):
        count = np.uint64(0)
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            slot = slots[np.uint64(columns[entry])]
            slot_of[count], value_of[count] = slot, values[entry]
            count += np.uint64(slot >= 0)
        for later in range(count):
            place, weighted = slot_of[later], weights[row] * value_of[later]
            diagonal[place] += weighted * value_of[later]
            for earlier in range(later):
                pairs[place, slot_of[earlier]] += weighted * value_of[earlier]
            crossed[place, 0] += weighted
            for column in range(dense.shape[1]):
                crossed[place, column + 1] += weighted * dense[row, column]
