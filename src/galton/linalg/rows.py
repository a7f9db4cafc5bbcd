"""Each row's second derivatives when a model has several linear predictors, and the curvature that they sum to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from galton.devices import ARRAYS
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature, Dense


class RowHessian(ABC):
    """A symmetric matrix of `size` for each row. One with some structure can override the products."""

    size: int

    @abstractmethod
    def entry(self, a: int, b: int) -> np.ndarray: ...

    def curvature(self, block: Block) -> Curvature:
        if block.design.layout.feeds is not None:
            return block.design.paired_gram(lambda a, b: block.weighted(self.entry(a, b)))
        pairs = ((a, b) for b in range(self.size) for a in range(b + 1))
        upper = {pair: block.design.gram(block.weighted(self.entry(*pair))).reduced() for pair in pairs}
        return Dense(np.block([[upper[min(a, b), max(a, b)] for b in range(self.size)] for a in range(self.size)]))

    def times(self, moves: np.ndarray) -> np.ndarray:
        """Rows x predictors."""
        every = range(self.size)
        return np.column_stack([sum(self.entry(a, b) * moves[:, b] for b in every) for a in every])


@dataclass(slots=True, eq=False)
class Outer(RowHessian):
    """Each row's scores times themselves."""

    size: int
    scores: np.ndarray

    def entry(self, a: int, b: int) -> np.ndarray:
        return self.scores[:, a] * self.scores[:, b]


@dataclass(slots=True, eq=False)
class Pair(RowHessian):
    """For two predictors, entry by entry. None is zero."""

    first: np.ndarray
    across: np.ndarray | None
    second: np.ndarray
    size: int = 2

    def entry(self, a: int, b: int) -> np.ndarray:
        entry = (self.first, self.across, self.second)[a + b]
        return np.zeros(len(self.first)) if entry is None else entry

    def curvature(self, block: Block) -> Curvature:
        return block.design.paired_gram(lambda a, b: block.weighted(self.entry(a, b)), self.across is None)


def curvature_of(block: Block, hessian: Any) -> Curvature:
    return block.design.gram(block.weighted(hessian)) if isinstance(hessian, ARRAYS) else hessian.curvature(block)


def mean_diagonal(hessian: Any) -> np.ndarray:
    if isinstance(hessian, ARRAYS):
        return hessian
    return sum(hessian.entry(a, a) for a in range(hessian.size)) / hessian.size
