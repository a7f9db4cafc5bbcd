"""Gram matrices and their Cholesky factors. One large factor is kept as a diagonal, and eliminated first."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy  # which loads scipy.linalg on first use


@dataclass(slots=True, eq=False)
class Border:
    """The absorbed columns: where they stand, their products with the others, and their own diagonal."""

    where: np.ndarray
    cross: np.ndarray
    diagonal: np.ndarray

    def join(self, free: np.ndarray, absorbed: np.ndarray) -> np.ndarray:
        whole = np.empty((len(self.where), *free.shape[1:]))
        whole[~self.where], whole[self.where] = free, absorbed
        return whole

    def extend(self, free: np.ndarray) -> np.ndarray:
        """Complete combinations of the free columns, so that they are orthogonal to the absorbed ones."""
        return self.join(free, -(self.cross @ free) / self.diagonal[:, None])


@dataclass(slots=True, eq=False)
class Gram:
    matrix: np.ndarray  # among the columns that are not absorbed
    border: Border | None = None

    def __iadd__(self, other: Gram) -> Gram:
        self.matrix += other.matrix
        if self.border and other.border:
            self.border.cross += other.border.cross
            self.border.diagonal += other.border.diagonal
        return self

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        if (border := self.border) is None:
            return self.matrix @ vectors
        free, absorbed = vectors[~border.where], vectors[border.where]
        return border.join(
            self.matrix @ free + border.cross.T @ absorbed, border.cross @ free + (border.diagonal * absorbed.T).T
        )

    def diagonal(self) -> np.ndarray:
        free = self.matrix.diagonal()
        return free if self.border is None else self.border.join(free, self.border.diagonal)

    def select(self, keep: np.ndarray) -> Gram:
        """The Gram matrix of the columns marked in `keep`."""
        if keep.all():
            return self
        if (border := self.border) is None:
            return Gram(self.matrix[np.ix_(keep, keep)])
        free, absorbed = keep[~border.where], keep[border.where]
        kept = Border(border.where[keep], border.cross[np.ix_(absorbed, free)], border.diagonal[absorbed])
        return Gram(self.matrix[np.ix_(free, free)], kept)

    def damped(self, extra: np.ndarray) -> Gram:
        """With `extra` added to the diagonal."""
        if (border := self.border) is None:
            return Gram(self.matrix + np.diag(extra))
        raised = Border(border.where, border.cross, border.diagonal + extra[border.where])
        return Gram(self.matrix + np.diag(extra[~border.where]), raised)

    def reduced(self) -> np.ndarray:
        """The Schur complement: the free columns' Gram matrix once the absorbed ones are projected out."""
        if self.border is None:
            return self.matrix
        scaled = self.border.cross / np.sqrt(self.border.diagonal)[:, None]
        return self.matrix - scaled.T @ scaled

    def cholesky(self) -> Cholesky | None:
        """None unless positive definite."""
        if self.border is not None and not (self.border.diagonal > 0).all():
            return None
        upper, failed = scipy.linalg.lapack.dpotrf(self.reduced())
        return None if failed or (len(upper) and not math.isfinite(upper[-1, -1])) else Cholesky(self, upper)


@dataclass(eq=False)
class Cholesky:
    gram: Gram
    upper: np.ndarray

    def solve(self, right: np.ndarray) -> np.ndarray:
        if (border := self.gram.border) is None:
            return self._solve_reduced(right)
        alone = (right[border.where].T / border.diagonal).T
        free = self._solve_reduced(right[~border.where] - border.cross.T @ alone)
        return border.join(free, alone - ((border.cross @ free).T / border.diagonal).T)

    def _solve_reduced(self, right: np.ndarray) -> np.ndarray:
        return scipy.linalg.lapack.dpotrs(self.upper, right)[0] if len(right) else right

    @cached_property
    def _inverse_upper(self) -> np.ndarray:
        return scipy.linalg.lapack.dtrtri(self.upper)[0] if len(self.upper) else self.upper

    @cached_property
    def growth(self) -> float:
        """About the condition number of the design with its columns scaled to unit length."""
        squares = self.gram.matrix.diagonal().dot(np.square(self._inverse_upper))
        return math.sqrt(max(squares.item(squares.argmax()), 1.0)) if len(squares) else 1.0

    @property
    def log_determinant(self) -> float:
        absorbed = 0.0 if self.gram.border is None else np.log(self.gram.border.diagonal).sum()
        return float(2 * np.log(self.upper.diagonal()).sum() + absorbed)

    def inverse(self) -> tuple[np.ndarray, np.ndarray | None]:
        """The inverse as root @ root.T + diag(extra), where only absorbed columns have an extra."""
        if (border := self.gram.border) is None:
            return self._inverse_upper, None
        return border.extend(self._inverse_upper), border.join(np.zeros(len(self.upper)), 1 / border.diagonal)
