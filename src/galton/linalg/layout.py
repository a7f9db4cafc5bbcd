"""Which of a design's stored columns have coefficients, and which linear predictor each feeds."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from galton import plan


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each coefficient's column is stored. All blocks of one design share it.

    Storage runs [ones][dense][sparse]. A factor stores every level, and `take` leaves its reference out. The last
    `n_absorbed` sparse columns are one large factor, whose product with itself is diagonal.

    Where linear predictors have formulas of their own, each column `feeds` one of them, and they may share storage.
    """

    ones: bool
    n_dense: int
    n_sparse: int = 0
    n_absorbed: int = 0
    take: np.ndarray | None = None  # None: every stored column, in order
    indicators: bool = False  # whether every sparse value is known to be 1
    feeds: np.ndarray | None = None  # columns x predictors, with one mark in each row

    @property
    def n_stored(self) -> int:
        return self.ones + self.n_dense + self.n_sparse

    @cached_property
    def width(self) -> int:
        return self.n_stored if self.take is None else len(self.take)

    @cached_property
    def stored(self) -> np.ndarray:
        return np.arange(self.n_stored) if self.take is None else self.take

    @cached_property
    def absorbed(self) -> np.ndarray:
        return self.stored >= self.n_stored - self.n_absorbed

    @cached_property
    def n_free(self) -> int:
        """Coefficients that are not absorbed."""
        return self.width - int(self.absorbed.sum()) if self.n_absorbed else self.width

    @property
    def has_dense_border(self) -> bool:
        """Whether the absorbed columns' products with the others are few enough, or full enough, for an array."""
        return self.n_absorbed * self.n_free <= plan.SPARSE_BORDER_ABOVE or self.n_dense > self.n_free / 4

    @cached_property
    def slots(self) -> np.ndarray:
        """Each stored column's place in a Gram matrix, absorbed columns last; -1 if it has no coefficient."""
        slots = np.full(self.n_stored, -1, np.int32)
        slots[self.stored[np.argsort(self.absorbed, kind="stable")]] = np.arange(self.width)
        return slots

    @cached_property
    def with_explicit_ones(self) -> Layout:
        return replace(self, ones=False, n_dense=1 + self.n_dense)

    @property
    def expanded(self) -> Layout:
        """Of the plain matrix."""
        return Layout(False, self.width, feeds=self.feeds)

    def select(self, coefficients: np.ndarray) -> Layout:
        feeds = None if self.feeds is None else self.feeds[coefficients]
        return replace(self, take=self.stored[coefficients], feeds=feeds)

    def runs(self, coef: np.ndarray) -> np.ndarray:
        """Flat coefficients as columns x predictors."""
        return coef.reshape(-1, self.width).T if self.feeds is None else coef[:, None] * self.feeds

    def flat(self, gradient: np.ndarray) -> np.ndarray:
        """From columns x predictors x anything, to coefficients x the same."""
        if self.feeds is None:
            return gradient.swapaxes(0, 1).reshape(-1, *gradient.shape[2:])
        return gradient[self.feeds]

    @cached_property
    def pairings(self) -> dict[tuple[int, int], tuple[Layout, Any, Any]]:
        """For two predictors: the columns that either uses; and their block's place in its Gram matrix, and in ours."""
        assert self.feeds is not None
        fed, pairings = [np.flatnonzero(marks) for marks in self.feeds.T], {}
        for a, b in combinations_with_replacement(range(len(fed)), 2):
            if len(left := self.stored[fed[a]]) and len(right := self.stored[fed[b]]):
                union = np.union1d(left, right)
                within = np.ix_(union.searchsorted(left), union.searchsorted(right))
                layout = replace(self, take=None if len(union) == self.n_stored else union, feeds=None)
                pairings[a, b] = layout, within, np.ix_(fed[a], fed[b])
        return pairings

    def compact(self, columns: np.ndarray) -> tuple[Layout, np.ndarray, np.ndarray]:
        """The layout of these columns alone, and the dense and the sparse ones that it stores."""
        stored, end = self.stored[columns], self.ones + self.n_dense
        ordered = np.sort(stored)
        dense, sparse = ordered[(ordered >= self.ones) & (ordered < end)] - self.ones, ordered[ordered >= end] - end
        take = None if np.array_equal(ordered, stored) else np.searchsorted(ordered, stored)
        return Layout(self.ones and 0 in ordered[:1], len(dense), len(sparse), 0, take, self.indicators), dense, sparse

    @property
    def block_rows(self) -> int:
        free = self.width - self.n_absorbed
        return plan.block_rows(self.n_dense, self.width * free if self.n_sparse and free <= plan.MAX_FREE else 0)

    def spread(self, coef: np.ndarray) -> np.ndarray:
        """Coefficients in storage order."""
        if self.take is None:
            return coef
        stored = np.zeros((self.n_stored, *coef.shape[1:]))
        if self.feeds is None:
            stored[self.take] = coef
        else:
            np.add.at(stored, self.take, coef)
        return stored
