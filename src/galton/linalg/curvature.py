"""A loss's matrix of second derivatives, such as X' W X, in whatever form suits it; and its plainest form."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy  # which loads scipy.linalg on first use


class Curvature(ABC):
    """A form may eliminate some columns cheaply. The others are `free`, and few enough for a dense matrix."""

    @abstractmethod
    def __iadd__(self, other: Any) -> Curvature:
        """`other` is of the same form, from other rows."""

    @abstractmethod
    def __matmul__(self, vectors: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def diagonal(self) -> np.ndarray: ...

    @abstractmethod
    def select(self, keep: np.ndarray) -> Curvature:
        """Among the marked columns."""

    @abstractmethod
    def plus_diagonal(self, extra: np.ndarray) -> Curvature: ...

    @abstractmethod
    def extended(self, across: np.ndarray, own: np.ndarray) -> Curvature:
        """With more columns at the end."""

    @abstractmethod
    def factorise(self) -> Factorisation | None:
        """None unless positive definite."""

    @property
    @abstractmethod
    def free(self) -> np.ndarray: ...

    @abstractmethod
    def reduced(self) -> np.ndarray:
        """The Schur complement: the free columns' matrix once the others are projected out."""

    @abstractmethod
    def completed(self, free: np.ndarray) -> np.ndarray:
        """Combinations of the free columns, with what makes them orthogonal to the others."""


class Factorisation(ABC):
    curvature: Curvature

    @abstractmethod
    def solve(self, right: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def inverse(self) -> tuple[np.ndarray, np.ndarray | None]:
        """As root @ root.T + diag(extra), where only eliminated columns have an extra."""

    @property
    @abstractmethod
    def log_determinant(self) -> float: ...

    @property
    @abstractmethod
    def growth(self) -> float:
        """About the condition number of the design with its columns scaled to unit length."""


@dataclass(slots=True, eq=False)
class Dense(Curvature):
    matrix: np.ndarray

    def __iadd__(self, other: Dense) -> Dense:
        self.matrix += other.matrix
        return self

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        return self.matrix @ vectors

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def select(self, keep: np.ndarray) -> Dense:
        return self if keep.all() else Dense(self.matrix[np.ix_(keep, keep)])

    def plus_diagonal(self, extra: np.ndarray) -> Dense:
        return Dense(self.matrix + np.diag(extra))

    def extended(self, across: np.ndarray, own: np.ndarray) -> Dense:
        return Dense(np.block([[self.matrix, across], [across.T, own]]))

    def factorise(self) -> Cholesky | None:
        upper, failed = scipy.linalg.lapack.dpotrf(self.matrix)
        return None if failed or (len(upper) and not math.isfinite(upper[-1, -1])) else Cholesky(self, upper)

    @property
    def free(self) -> np.ndarray:
        return np.arange(len(self.matrix))

    def reduced(self) -> np.ndarray:
        return self.matrix

    def completed(self, free: np.ndarray) -> np.ndarray:
        return free


@dataclass(eq=False)
class Cholesky(Factorisation):
    curvature: Curvature
    upper: np.ndarray

    def solve(self, right: np.ndarray) -> np.ndarray:
        return scipy.linalg.lapack.dpotrs(self.upper, right)[0] if len(right) else right

    @cached_property
    def _inverse_upper(self) -> np.ndarray:
        return scipy.linalg.lapack.dtrtri(self.upper)[0] if len(self.upper) else self.upper

    def inverse(self) -> tuple[np.ndarray, None]:
        return self._inverse_upper, None

    @property
    def log_determinant(self) -> float:
        return float(2 * np.log(self.upper.diagonal()).sum())

    @cached_property
    def growth(self) -> float:
        squares = self.curvature.diagonal().dot(np.square(self._inverse_upper))
        return math.sqrt(max(squares.item(squares.argmax()), 1.0)) if len(squares) else 1.0
