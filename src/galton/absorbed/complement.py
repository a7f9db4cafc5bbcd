"""The normal equations of the factors' dummies, once the largest factor is eliminated: their Schur complement."""

from __future__ import annotations

from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from galton import plan
from galton.absorbed.levels import Levels, tally


class Complement:
    """Vectors of levels are the rows of a matrix."""

    def __init__(self, levels: Levels, weights: np.ndarray | None) -> None:
        self.levels, self.weights, first = levels, weights, levels.sizes[0]
        tasks = [partial(cells.table, weights) for cells in levels.cells.values()]
        tasks += [partial(tally, codes, weights, size) for codes, size in zip(levels.codes, levels.sizes, strict=True)]
        found = levels.each(lambda task: task(), tasks)
        self.tables = dict(zip(levels.cells, found, strict=False))
        self.first, self.totals = np.split(np.concatenate(found[len(self.tables) :]), [first])
        self.spans = {at: slice(s.start - first, s.stop - first) for at, s in enumerate(levels.spans) if at}

    def averaged(self, rest: np.ndarray) -> np.ndarray:
        return np.asarray(
            sum(self._product(self.tables[0, at], rest[:, span]) for at, span in self.spans.items()) / self.first
        )

    def gathered(self, own: np.ndarray) -> np.ndarray:
        return np.hstack([self._product(self.tables[0, at].T, own) for at in self.spans])

    def _product(self, matrix: Any, vectors: np.ndarray) -> np.ndarray:
        if isinstance(matrix, np.ndarray):
            return vectors @ matrix.T
        if matrix.format != "csr" or not self.levels.is_large:
            return np.asarray((matrix @ vectors.T).T)
        from galton.absorbed import loops

        product = np.empty((len(vectors), matrix.shape[0]))
        loops.product(matrix.indptr, matrix.indices, matrix.data, np.ascontiguousarray(vectors), product)
        return product

    def block(self, a: int, b: int) -> Any:
        table, size = self.tables[0, a], self.levels.sizes[a]
        if a == b and sparse.issparse(table) and self.levels.is_large:
            from galton.absorbed import laplacian

            entries = table.indptr, table.indices, table.data
            most = min(self.n_products, size * size)
            return sparse.csr_array(laplacian.of_table(*entries, self.first, size, most), (size, size))
        through = _scaled(table, 1 / self.first).T @ self.tables[0, b]
        if a != b:
            return self.tables[a, b] - through
        # A factor's own block is a Laplacian, so its diagonal can be summed from the rest, where nothing cancels.
        block = sparse.csr_array(through.T)
        rows = np.arange(block.shape[0]).repeat(np.diff(block.indptr))
        block.data[own := np.flatnonzero(rows == block.indices)] = 0.0
        block.data[own] = -np.bincount(rows, block.data)[rows[own]]
        return -block

    @cached_property
    def n_products(self) -> int:
        """That forming the blocks would take, apart from the dense ones."""
        tables = [self.tables[0, at] for at in self.spans]
        entries = sum(np.diff(table.indptr).astype(np.int64) for table in tables if sparse.issparse(table))
        return int(np.sum(entries * entries))

    @cached_property
    def blocks(self) -> dict[tuple[int, int], Any]:
        if not plan.forms_complement(len(self.totals), self.n_products, len(self.levels.codes[0])):
            return {}
        pairs = list(combinations_with_replacement(self.spans, 2))
        return dict(zip(pairs, self.levels.each(lambda pair: self.block(*pair), pairs), strict=True))

    @cached_property
    def diagonal(self) -> np.ndarray:
        if self.blocks:
            return np.concatenate([self.blocks[at, at].diagonal() for at in self.spans])
        through = np.concatenate([(self.tables[0, at] ** 2).T @ (1 / self.first) for at in self.spans])
        return np.maximum(self.totals - through, 1e-14 * self.totals)

    def times(self, rest: np.ndarray) -> np.ndarray:
        blocks = self.blocks or {pair: table for pair, table in self.tables.items() if pair[0]}
        product = np.zeros(rest.shape) if self.blocks else rest * self.totals - self.gathered(self.averaged(rest))
        for (a, b), block in blocks.items():
            product[:, self.spans[a]] += self._product(block, rest[:, self.spans[b]])
            if a != b:
                product[:, self.spans[b]] += self._product(block.T, rest[:, self.spans[a]])
        return product


def _scaled(table: Any, factors: np.ndarray) -> Any:
    if isinstance(table, np.ndarray):
        return table * factors[:, None]
    return sparse.csr_array(
        (table.data * factors.repeat(np.diff(table.indptr)), table.indices, table.indptr), table.shape
    )
