"""Rows of a design matrix, stored as dense columns beside sparse ones and never expanded."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from galton import plan
from galton.devices import on_host
from galton.linalg.bordered import Bordered
from galton.linalg.curvature import Curvature, Dense
from galton.linalg.dense import column_sums, dense_gram, row_sums
from galton.linalg.layout import Layout

Csr = Any  # scipy.sparse.csr_array, which small fits never import


@dataclass(slots=True, eq=False)
class Design:
    layout: Layout
    dense: np.ndarray
    sparse: Csr = None

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: slice | np.ndarray) -> Design:
        dense = self.dense
        if isinstance(rows, slice) or rows.dtype == bool or not dense.flags.forc:
            dense = dense[rows]
        else:  # `take` is quicker, and can keep columns together, as later passes like them
            dense = dense.take(rows, axis=0) if dense.flags.c_contiguous else dense.T.take(rows, axis=1).T
        return Design(self.layout, dense, None if self.sparse is None else self._sparse_rows(rows))

    def _sparse_rows(self, rows: slice | np.ndarray) -> Csr:
        """Factors put as many ones in every row, so their codes are a table, which is far quicker to take rows of."""
        sparse, n_rows = self.sparse, len(self)
        each = len(sparse.indices) // max(n_rows, 1)
        if not (self.layout.indicators and each and np.array_equal(sparse.indptr, _even_starts(n_rows, each))):
            return sparse[rows]
        table = sparse.indices.reshape(n_rows, each)
        codes = table[rows] if isinstance(rows, slice) or rows.dtype == bool else table.take(rows, axis=0)
        return indicators(codes, self.layout.n_sparse)

    def times(self, coef: np.ndarray) -> np.ndarray:
        """X b, for a vector or a matrix b."""
        layout = self.layout
        coef = layout.spread(coef)
        if not layout.ones and self.sparse is None:
            return row_sums(self.dense, coef)
        end = layout.ones + layout.n_dense
        if layout.ones and not coef[1:].any():  # the null model needs no pass over memory
            product = np.zeros((len(self), *coef.shape[1:]), like=self.dense)
        elif self.sparse is None:
            product = row_sums(self.dense, coef[1:])
        else:
            product = self._sparse_product(coef[end:], False)
            if coef[layout.ones : end].any():
                product += self.dense @ coef[layout.ones : end]
        if layout.ones:
            product += coef[0]
        return product

    def transposed_times(self, rows: np.ndarray) -> np.ndarray:
        """X' r, for a vector or a matrix r."""
        parts = [column_sums(self.dense, rows)]
        if self.layout.ones:
            parts.insert(0, rows.sum(axis=0, keepdims=True))
        if self.sparse is not None:
            parts.append(self._sparse_product(rows, True))
        product = parts[0] if len(parts) == 1 else np.concatenate(parts)
        product = product if type(product) is np.ndarray else on_host(product)
        return product if self.layout.take is None else product[self.layout.take]

    def _sparse_product(self, other: np.ndarray, turned: bool) -> np.ndarray:
        if other.ndim == 2 and plan.multiplies_in_strips(
            len(self.sparse.indices), other.shape[1], self.layout.n_sparse
        ):
            from galton.linalg.strips import by_strips

            return by_strips(self.sparse, self.layout, other, turned)
        return (transposed(self.sparse) if turned else self.sparse) @ other

    def predictor(self, coef: np.ndarray, offset: np.ndarray | None = None) -> np.ndarray:
        """Rows, or rows x predictors. An offset belongs to the first of those."""
        eta = self.times(coef if self.layout.feeds is None or coef.ndim > 1 else self.layout.runs(coef))
        if offset is not None:
            (eta if eta.ndim == 1 else eta[:, 0])[:] += offset
        return eta

    def pulled(self, scores: np.ndarray) -> np.ndarray:
        """The transpose of `predictor`, for one set of scores, or for several along a last axis."""
        if self.layout.feeds is None:
            return self.transposed_times(scores)
        product = self.transposed_times(scores.reshape(len(scores), math.prod(scores.shape[1:])))
        return self.layout.flat(product.reshape(-1, *scores.shape[1:]))

    def feeding(self, predictor: int) -> Design:
        """The columns of one linear predictor, which follow those of the one before."""
        if (feeds := self.layout.feeds) is None:
            return self
        return Design(replace(self.layout.select(feeds[:, predictor]), feeds=None), self.dense, self.sparse)

    def paired_gram(self, weights: Callable[[int, int], np.ndarray | None], diagonal: bool = False) -> Dense:
        """X_a' W_ab X_b, for each pair of the predictors that the columns feed, or only for each with itself."""
        matrix = np.zeros((self.layout.width, self.layout.width))
        for (a, b), (layout, within, place) in self.layout.pairings.items():
            if a == b or not diagonal:
                gram = Design(layout, self.dense, self.sparse).gram(weights(a, b)).reduced()
                matrix[place] = matrix.T[place] = gram[within]
        return Dense(matrix)

    def gram(self, weights: np.ndarray | None) -> Curvature:
        """X' W X. Weights may be negative."""
        layout = self.layout
        if layout.feeds is not None:
            return self.paired_gram(lambda a, b: weights, diagonal=True)
        if layout.take is not None and self.sparse is None and layout.width < layout.n_stored / 2:
            return self.compact(np.arange(layout.width)).gram(weights)
        matrix = dense_gram(self.dense, weights, layout.ones)
        if self.sparse is None:
            return Dense(matrix if layout.take is None else matrix[np.ix_(layout.take, layout.take)])
        weights = np.ones(len(self)) if weights is None else weights
        if layout.has_dense_border:
            return self._with_sparse(matrix, weights)
        free, absorbed = (self.compact(np.flatnonzero(marks)) for marks in (~layout.absorbed, layout.absorbed))
        border = (absorbed.to_csr() * weights[:, None]).T.tocsr() @ free.to_csr()
        return Bordered(layout.absorbed, absorbed.squares(weights), border, Dense(free.gram(weights).reduced()))

    def _with_sparse(self, front: np.ndarray, weights: np.ndarray) -> Curvature:
        from galton.linalg.scatter import Entries, Scattered

        sums = Scattered.zeros(self.layout)
        sums.add(self.dense, Entries.of(self.sparse, self.layout), weights)
        return sums.curvature(self.layout, front)

    def compact(self, columns: np.ndarray) -> Design:
        """A copy that stores only these columns."""
        layout, dense, sparse = self.layout.compact(columns)
        copied = self.dense.take(dense, axis=1) if self.dense.flags.c_contiguous else self.dense[:, dense]
        return Design(layout, copied, self.sparse[:, sparse] if len(sparse) else None)

    def apply(self, function: Callable[[np.ndarray], np.ndarray]) -> Design:
        """An elementwise function that keeps 0 and 1 as they are, such as abs or square."""
        sparse = self.sparse
        if sparse is not None and not self.layout.indicators:
            sparse = with_values(sparse, function(sparse.data))
        return Design(self.layout, function(self.dense), sparse)

    def squares(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The diagonal of X' W X."""
        if weights is None:
            weights, dense = np.ones(len(self), like=self.dense), np.einsum("ij,ij->j", self.dense, self.dense)
        else:
            dense = np.einsum("i,ij,ij->j", weights, self.dense, self.dense)
        parts = [np.full(int(self.layout.ones), weights.sum()), on_host(dense)]
        if self.sparse is not None:
            sparse = self.sparse
            parts.append(
                transposed(sparse if self.layout.indicators else with_values(sparse, sparse.data**2)) @ weights
            )
        return np.concatenate(parts)[self.layout.stored]

    def magnitudes(self) -> np.ndarray:
        """The largest absolute value in each column."""
        layout = self.layout
        largest = on_host(np.abs(self.dense).max(axis=0, initial=0.0))
        if layout.ones or self.sparse is not None:
            coded = np.zeros(layout.n_sparse)
            if layout.indicators:
                coded[:] = 1.0  # the bound is as good, and free
            elif self.sparse is not None:
                np.maximum.at(coded, self.sparse.indices, np.abs(self.sparse.data))
            largest = np.concatenate([np.ones(int(layout.ones)), largest, coded])
        return largest if layout.take is None else largest[layout.take]

    def with_explicit_ones(self) -> Design:
        if not self.layout.ones:
            return self
        dense = np.empty((len(self), 1 + self.layout.n_dense), order="F", like=self.dense)
        dense[:, 0], dense[:, 1:] = 1.0, self.dense
        return Design(self.layout.with_explicit_ones, dense, self.sparse)

    def to_array(self) -> np.ndarray:
        """The plain matrix, for a few rows."""
        dense = self.with_explicit_ones().dense
        if self.sparse is not None:
            dense = np.hstack([dense, self.sparse.toarray()])
        return dense if self.layout.take is None else dense[:, self.layout.take]

    def to_csr(self) -> Csr:
        from scipy import sparse

        stored = sparse.csr_array(self.with_explicit_ones().dense)
        if self.sparse is not None:
            stored = sparse.hstack([stored, self.sparse], format="csr")
        return stored if self.layout.take is None else stored[:, self.layout.take]

    @staticmethod
    def of(matrix: np.ndarray) -> Design:
        return Design(Layout(False, matrix.shape[1]), matrix)

    @staticmethod
    def stack(designs: Sequence[Design]) -> Design:
        dense = np.concatenate([design.dense for design in designs])
        if designs[0].sparse is None:
            return Design(designs[0].layout, dense)
        from scipy import sparse

        coded = sparse.vstack([design.sparse for design in designs], format="csr")
        return Design(designs[0].layout, np.asfortranarray(dense), coded)


def csr(values: np.ndarray, columns: np.ndarray, starts: np.ndarray, width: int) -> Csr:
    return _sharing("csr_array", (len(starts) - 1, width), values, columns, starts.astype(columns.dtype, copy=False))


def indicators(codes: np.ndarray, width: int) -> Csr:
    """A one in each of a row's columns. All such matrices share their ones."""
    return csr(_ones(1 << codes.size.bit_length())[: codes.size], codes.ravel(), _even_starts(*codes.shape), width)


@lru_cache(maxsize=4)
def _ones(size: int) -> np.ndarray:
    return np.ones(size)


def _even_starts(n_rows: int, each: int) -> np.ndarray:
    return np.arange(0, n_rows * each + 1, each, dtype=np.int32)


def transposed(matrix: Csr) -> Any:
    return _sharing("csc_array", matrix.shape[::-1], matrix.data, matrix.indices, matrix.indptr)


def _sharing(kind: str, shape: tuple[int, int], values: np.ndarray, indices: np.ndarray, starts: np.ndarray) -> Any:
    """A sparse matrix on these very arrays. SciPy's constructor would scan them, and copy a slice."""
    matrix = copy(_empty(kind, shape))
    matrix.data, matrix.indices, matrix.indptr = values, indices, starts
    return matrix


@lru_cache(maxsize=8)
def _empty(kind: str, shape: tuple[int, int]) -> Any:
    """Blocks share their shapes, and the constructor would hold the GIL for each."""
    from scipy import sparse

    return getattr(sparse, kind)(shape)


def with_values(matrix: Csr, values: np.ndarray) -> Csr:
    return csr(values, matrix.indices, matrix.indptr, matrix.shape[1])
