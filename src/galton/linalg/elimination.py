"""Products with a sparse border B, whose rows come in blocks: one for each level of an eliminated grouping.

Each level's columns must be sorted. The square matrix is taken a band of rows at a time, which then stays in cache, and
threads share the bands.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from galton import plan
from galton.linalg.compiled import compiled
from galton.tables.threads import map_ahead

BAND_CELLS = 131_072


def less_products(corner: np.ndarray, border: Any, blocks: np.ndarray, threads: int) -> np.ndarray:
    """corner - B' P B, where P is block diagonal."""
    reduced = np.empty_like(corner)
    _in_stripes(partial(_less_products, corner, reduced, blocks), border, threads)
    return reduced


def sampled_products(inner: np.ndarray, border: Any, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """B C where B has entries, and the diagonal blocks of B C B'."""
    products = np.empty(border.data.shape[:2])
    return products, np.sum(_in_stripes(partial(_sampled_products, inner, products), border, threads), axis=0)


def _in_stripes(loop: Callable[..., Any], border: Any, threads: int) -> list[Any]:
    edges = np.linspace(border.shape[1], 0, plan.n_stripes(border.shape[1]) + 1).astype(int)  # the longest rows first
    work = partial(loop, border.indptr, border.indices, border.data[:, :, 0])
    stripes = list(zip(edges[1:], edges, strict=False))
    return list(map_ahead(work, stripes, threads) if stripes[1:] else map(work, stripes))


@compiled
def _first_from(starts: np.ndarray, columns: np.ndarray, least: int) -> np.ndarray:
    entries = starts[:-1].astype(np.uint64)
    for level in range(len(entries)):
        below = 0
        for entry in range(np.uint64(starts[level]), np.uint64(starts[level + 1])):
            below += columns[entry] < least
        entries[level] += np.uint64(below)
    return entries


@compiled
def _less_products(
    corner: np.ndarray,
    reduced: np.ndarray,
    blocks: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    stripe: tuple[int, int],
) -> None:
    n_effects, band = values.shape[1], BAND_CELLS // stripe[1] + 1
    next_entries = _first_from(starts, columns, stripe[0])
    for top in range(stripe[0], stripe[1], band):
        bottom = min(top + band, stripe[1])
        for at in range(top, bottom):
            for column in range(at + 1):
                reduced[at, column] = corner[at, column]
        for level in range(len(next_entries)):
            first, entry, end = np.uint64(starts[level]), next_entries[level], np.uint64(starts[level + 1])
            while entry < end and columns[entry] < bottom:
                row = reduced[columns[entry]]
                for a in range(n_effects):
                    weighted = 0.0
                    for b in range(n_effects):
                        weighted += blocks[a, b, level] * values[entry, b]
                    for earlier in range(first, entry + np.uint64(1)):
                        row[np.uint32(columns[earlier])] -= weighted * values[earlier, a]
                entry += np.uint64(1)
            next_entries[level] = entry
        for column in range(bottom):
            for at in range(max(top, column + 1), bottom):
                reduced[column, at] = reduced[at, column]


@compiled
def _sampled_products(
    inner: np.ndarray,
    products: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    stripe: tuple[int, int],
) -> np.ndarray:
    n_effects, band = values.shape[1], BAND_CELLS // len(inner) + 1
    next_entries = _first_from(starts, columns, stripe[0])
    blocks = np.zeros((n_effects, n_effects, len(starts) - 1))
    for top in range(stripe[0], stripe[1], band):
        for level in range(len(next_entries)):
            first, entry, end = np.uint64(starts[level]), next_entries[level], np.uint64(starts[level + 1])
            while entry < end and columns[entry] < min(top + band, stripe[1]):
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
    return blocks
