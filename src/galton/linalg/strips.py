"""A sparse matrix times many columns, a strip of them at a time: one vector for each entry, from a table in cache."""

from typing import Any

import numpy as np

from galton.linalg.compiled import compiled_once
from galton.linalg.lanes import WIDTH, item, load, put, repeated, store
from galton.linalg.layout import Layout
from galton.linalg.scatter import Entries
from galton.linalg.tiles import lined_zeros


def by_strips(sparse: Any, layout: Layout, matrix: np.ndarray, transposed: bool) -> np.ndarray:
    """`sparse @ matrix`, or that of its transpose."""
    entries, length = Entries.of(sparse, layout), sparse.shape[transposed]
    product = np.empty((matrix.shape[1], length))
    strips = lined_zeros(len(matrix), WIDTH), lined_zeros(length, WIDTH)
    _multiply(entries, np.asarray(matrix, float), int(transposed), *strips, product)
    return product.T


@compiled_once
def _multiply(
    entries: Entries, matrix: np.ndarray, transposed: int, given: np.ndarray, found: np.ndarray, product: np.ndarray
) -> None:
    starts, columns, values = entries
    for first in range(0, len(product), WIDTH):
        count = min(WIDTH, len(product) - first)
        for at in range(len(given)):
            for lane in range(count):
                put(given, at * WIDTH + lane, matrix[at, first + lane])
        for row in range(len(starts) - 1):
            own = load(given, row * WIDTH) if transposed else repeated(0.0)
            for entry in range(item(starts, row), item(starts, row + 1)):
                place, value = item(columns, entry) * WIDTH, item(values, entry) if len(values) else 1.0
                if transposed:
                    store(found, place, load(found, place) + own * value)
                else:
                    own += load(given, place) * value
            if not transposed:
                store(found, row * WIDTH, own)
        for at in range(len(found)):
            for lane in range(count):
                put(product, (first + lane) * len(found) + at, item(found, at * WIDTH + lane))
            store(found, at * WIDTH, repeated(0.0))
