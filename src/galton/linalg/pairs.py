"""A Gram matrix for every pair of many classes, as a few large matrix products."""

import numpy as np

from galton import plan
from galton.linalg.block import Block


def pair_grams(block: Block, shares: np.ndarray) -> np.ndarray:
    """X' diag(w p_a p_b) X at [a, :, b], and zeros where a is b. `shares` is classes x rows."""
    n_classes, width = len(shares), block.design.layout.width
    left, right = np.triu_indices(width)
    packed, weighted = np.zeros((n_classes, n_classes, len(left))), block.weighted(shares.T).T
    step = plan.TILE_CELLS // max(len(left), n_classes)
    for rows in (slice(first, first + step) for first in range(0, len(block), step)):
        columns = np.ascontiguousarray(block.design[rows].to_array().T)
        products = (columns[left] * columns[right]).T
        for a in range(n_classes - 1):
            packed[a, a + 1 :] += (shares[a + 1 :, rows] * weighted[a, rows]) @ products
    places = np.empty((width, width), np.intp)
    places[left, right] = places[right, left] = np.arange(len(left))
    return (packed + packed.swapaxes(0, 1))[:, :, places].swapaxes(1, 2)
