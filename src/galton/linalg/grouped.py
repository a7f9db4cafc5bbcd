"""A block of rows beside Z, the columns of their groups' effects. Every row has the same number of entries in Z."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton.linalg.block import Block
from galton.linalg.design import Csr, csr, transposed


@dataclass(eq=False)
class Grouped:
    block: Block
    columns: np.ndarray  # entries x rows
    values: np.ndarray
    width: int

    @cached_property
    def matrix(self) -> Csr:
        starts = np.arange(0, self.columns.size + 1, len(self.columns))
        return csr(self.values.T.ravel(), self.columns.T.ravel(), starts, self.width)

    def predictor(self, coef: np.ndarray, effects: np.ndarray) -> np.ndarray:
        return self.block.predictor(coef) + self.matrix @ effects

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        return transposed(self.matrix) @ rows

    def gram(self, weights: np.ndarray, n_leading: int) -> Csr:
        """Z' W Z. The first `n_leading` entries of a row are one level's, so their products need no sorting."""
        from scipy import sparse

        columns, values, width = self.columns, self.values, self.width
        rows, cells, sums = [], [], []
        for a, weighted in enumerate(values * weights):
            for b in range(a, len(values)):
                products = weighted * values[b] * (0.5 if a == b else 1.0)
                if b < n_leading or a == b:
                    totals = np.bincount(columns[a], products, width)
                    rows.append(used := np.flatnonzero(totals))
                    cells.append(used + (b - a))
                    sums.append(totals[used])
                else:
                    rows.append(columns[a])
                    cells.append(columns[b])
                    sums.append(products)
        places = np.concatenate(rows, dtype=np.int32), np.concatenate(cells, dtype=np.int32)
        half = sparse.csr_array((np.concatenate(sums), places), (width, width))
        return half + half.T
