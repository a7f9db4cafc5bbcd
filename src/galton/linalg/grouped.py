"""A block of rows beside Z, the columns of their groups' effects. Every row has the same number of entries in Z."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from galton.linalg.block import Block
from galton.linalg.design import Csr, csr
from galton.linalg.group_loops import add_by_place, add_effects, entries_at, level_blocks


@dataclass(eq=False)
class Grouped:
    block: Block
    columns: np.ndarray  # entries x rows
    values: np.ndarray
    width: int
    _pattern: tuple[np.ndarray, Csr] | None = field(default=None, repr=False)

    @cached_property
    def matrix(self) -> Csr:
        starts = np.arange(0, self.columns.size + 1, len(self.columns))
        return csr(self.values.T.ravel(), self.columns.T.ravel(), starts, self.width)

    def predictor(self, coef: np.ndarray, effects: np.ndarray) -> np.ndarray:
        add_effects(self.columns, self.values, effects, eta := self.block.predictor(coef))
        return eta

    def transposed_times(self, rows: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
        """Z' r, for a vector, a matrix or a list of columns."""
        vectors = np.atleast_2d(rows.T) if isinstance(rows, np.ndarray) else rows
        sums = np.zeros((len(vectors), self.width))
        for vector, own in zip(map(np.ascontiguousarray, vectors), sums, strict=True):
            for columns, values in zip(self.columns, self.values, strict=True):
                add_by_place(columns, values, vector, own)
        return sums[0] if isinstance(rows, np.ndarray) and rows.ndim == 1 else sums.T

    def gram(self, weights: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, Csr | None]:
        """Z' W Z: the first grouping's blocks, as effects x effects x levels; and the other groupings' columns."""
        own, effects = level_blocks(self.columns, self.values, weights, *shape), shape[1]
        if len(self.values) == effects:
            return own, None
        places, pattern = self._crossings(shape)
        sums = np.zeros(pattern.nnz)
        for some, weighted in zip(places, self.values * weights, strict=True):
            for each, values in zip(some, self.values[effects:], strict=True):
                add_by_place(each, weighted, values, sums)
        return own, csr(sums, pattern.indices, pattern.indptr, pattern.shape[1])

    def _crossings(self, shape: tuple[int, int]) -> tuple[np.ndarray, Csr]:
        """Where each product of a row's entries goes. It is found once, as it takes a sort."""
        if self._pattern is None:
            rest = self.width - shape[0] * shape[1]
            keys = self.columns[:, None] * np.int64(rest) + (self.columns[shape[1] :] - (self.width - rest))
            cells = np.sort(keys, axis=None)
            cells = cells[np.diff(cells, prepend=-1) != 0]
            starts = cells.searchsorted(np.arange(self.width + 1) * rest).astype(np.int32)
            pattern = csr(np.ones(len(cells)), (cells % rest).astype(np.int32), starts, rest)
            others = self.columns[shape[1] :] - (self.width - rest)
            places = [[entries_at(starts, pattern.indices, rows, each) for each in others] for rows in self.columns]
            self._pattern = np.array(places, np.int32), pattern
        return self._pattern
