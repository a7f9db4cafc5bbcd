"""A block of rows beside Z, the columns of their groups' effects. Every row has the same number of entries in Z."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from galton.linalg.block import Block
from galton.linalg.design import Csr, csr, transposed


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
        return self.block.predictor(coef) + self.matrix @ effects

    @cached_property
    def _transposed(self) -> Csr:
        return transposed(self.matrix)

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        return self._transposed @ rows

    def gram(self, weights: np.ndarray, shape: tuple[int, int]) -> tuple[np.ndarray, Csr | None]:
        """Z' W Z: the first grouping's blocks, as effects x effects x levels; and the other groupings' columns."""
        (levels, effects), values, weighted = shape, self.values, self.values * weights
        own, codes = (
            np.empty((effects, effects, levels)),
            self.columns[0] // effects if effects > 1 else self.columns[0],
        )
        for a, b in combinations_with_replacement(range(effects), 2):
            own[a, b] = own[b, a] = np.bincount(codes, weighted[a] * values[b], levels)
        if len(values) == effects:
            return own, None
        places, pattern = self._crossings(shape)
        sums = np.bincount(places, (weighted[:, None] * values[effects:]).ravel(), pattern.nnz)
        return own, csr(sums, pattern.indices, pattern.indptr, pattern.shape[1])

    def _crossings(self, shape: tuple[int, int]) -> tuple[np.ndarray, Csr]:
        """Where each product of a row's entries goes. It is found once, as it takes a sort."""
        if self._pattern is None:
            rest = self.width - shape[0] * shape[1]
            keys = self.columns[:, None] * np.int64(rest) + (self.columns[shape[1] :] - (self.width - rest))
            keys, places = np.unique(keys.ravel(), return_inverse=True)
            starts = keys.searchsorted(np.arange(self.width + 1) * rest).astype(np.int32)
            self._pattern = places, csr(np.ones(len(keys)), (keys % rest).astype(np.int32), starts, rest)
        return self._pattern
