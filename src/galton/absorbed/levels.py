"""Each row's level of several factors: sums by level, tables of two factors, and which levels rows connect."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from galton import plan


@dataclass(frozen=True, eq=False)
class Cells:
    """Each row's place in the table of two factors, which is sparse unless it is small."""

    shape: tuple[int, int]
    places: np.ndarray
    pattern: tuple[np.ndarray, np.ndarray] | None = None

    @staticmethod
    def of(down: np.ndarray, across: np.ndarray, shape: tuple[int, int]) -> Cells:
        if plan.tabulates_densely(shape[0] * shape[1], len(down)):
            return Cells(shape, down * shape[1] + across)
        if plan.compiles_levels(len(down)):
            from galton.absorbed import loops

            places, *pattern = loops.cells(down, across, *shape)
            return Cells(shape, places, tuple(pattern))
        keys, places = np.unique(down * shape[1] + across, return_inverse=True)
        rows, columns = np.divmod(keys, shape[1])
        starts = np.append(0, np.bincount(rows, minlength=shape[0]).cumsum())
        return Cells(shape, places, (columns.astype(np.int32), starts.astype(np.int32)))

    def table(self, weights: np.ndarray | None) -> Any:
        if self.pattern is None:
            return (
                np.bincount(self.places, weights, self.shape[0] * self.shape[1])
                .reshape(self.shape)
                .astype(float, copy=False)
            )
        # A copy, since SciPy may sort a pattern in place.
        return sparse.csr_array(
            (np.bincount(self.places, weights).astype(float, copy=False), *self.pattern), self.shape, copy=True
        )


@dataclass(frozen=True, eq=False)
class Levels:
    """The factor with most levels is first, and every level occurs. Effects are levels x columns, factor by factor."""

    codes: Sequence[np.ndarray]
    sizes: Sequence[int]

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(int(end - size), int(end)) for size, end in zip(self.sizes, np.cumsum(self.sizes), strict=True)]

    @cached_property
    def cells(self) -> dict[tuple[int, int], Cells]:
        codes, sizes = self.codes, self.sizes
        return {
            (a, b): Cells.of(codes[a], codes[b], (sizes[a], sizes[b])) for a, b in combinations(range(len(sizes)), 2)
        }

    @cached_property
    def _unsigned(self) -> tuple[Any, Any]:
        starts = tuple(np.uint64(span.start) for span in self.spans)
        return tuple(codes.astype(np.uint32) for codes in self.codes), starts

    def sums(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        if plan.compiles_levels(len(values)):
            from galton.absorbed import loops

            loops.sums(*self._unsigned, values, weights, totals := np.zeros(self.spans[-1].stop))
            return totals
        values = values if weights is None else values * weights
        return np.concatenate([np.bincount(codes, values) for codes in self.codes])

    def add(self, effects: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each row's effects, in place."""
        if plan.compiles_levels(len(rows)):
            from galton.absorbed import loops

            loops.add(*self._unsigned, effects, rows)
            return rows
        for codes, span in zip(self.codes, self.spans, strict=True):
            rows += effects[span].take(codes)
        return rows


def components(table: Any) -> np.ndarray:
    """A label for each column, shared by those that a chain of rows joins."""
    from scipy.sparse.csgraph import connected_components

    if isinstance(table, np.ndarray):
        return np.asarray(connected_components(sparse.csr_array(table.T @ table), directed=False)[1])
    first = np.repeat(table.indices[table.indptr[:-1]], np.diff(table.indptr))
    moves = first != table.indices
    links = sparse.coo_array((table.data[moves], (first[moves], table.indices[moves])), (table.shape[1],) * 2)
    return np.asarray(connected_components(links, directed=False)[1])
