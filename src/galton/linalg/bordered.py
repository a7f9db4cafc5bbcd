"""The curvature of a design with one large factor, whose own block is diagonal and is eliminated first."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from galton import plan
from galton.linalg.curvature import Cholesky, Curvature, Dense, Factorisation
from galton.linalg.dense import cached_gram
from galton.linalg.threads import by_pieces


@dataclass(slots=True, eq=False)
class Bordered(Curvature):
    absorbed: np.ndarray  # marks the factor's columns
    own: np.ndarray  # their diagonal
    border: Any  # their products with the free columns: an array, or CSR if few are not zero
    corner: Dense  # the free columns' own

    def joined(self, free: np.ndarray, absorbed: np.ndarray) -> np.ndarray:
        whole = np.empty((len(self.absorbed), *free.shape[1:]))
        whole[~self.absorbed], whole[self.absorbed] = free, absorbed
        return whole

    def __iadd__(self, other: Bordered) -> Bordered:
        self.own += other.own
        self.border += other.border
        self.corner += other.corner
        return self

    def __matmul__(self, vectors: np.ndarray) -> np.ndarray:
        free, absorbed = vectors[~self.absorbed], vectors[self.absorbed]
        return self.joined(
            self.corner @ free + self.border.T @ absorbed, self.border @ free + (self.own * absorbed.T).T
        )

    def diagonal(self) -> np.ndarray:
        return self.joined(self.corner.diagonal(), self.own)

    def select(self, keep: np.ndarray) -> Bordered:
        if keep.all():
            return self
        free, absorbed = keep[~self.absorbed], keep[self.absorbed]
        border = self.border[absorbed] if free.all() else self.border[absorbed][:, free]
        return Bordered(self.absorbed[keep], self.own[absorbed], border, self.corner.select(free))

    def plus_diagonal(self, extra: np.ndarray) -> Bordered:
        return replace(
            self, own=self.own + extra[self.absorbed], corner=self.corner.plus_diagonal(extra[~self.absorbed])
        )

    def extended(self, across: np.ndarray, own: np.ndarray) -> Bordered:
        from scipy import sparse

        parts = [self.border, across[self.absorbed]]
        border = sparse.hstack(parts, format="csr") if sparse.issparse(self.border) else np.hstack(parts)
        absorbed = np.append(self.absorbed, np.zeros(len(own), bool))
        return Bordered(absorbed, self.own, border, self.corner.extended(across[~self.absorbed], own))

    def factorise(self) -> Factorisation | None:
        rest = Dense(self.reduced()).factorise() if (self.own > 0).all() else None
        return rest and _Eliminated(self, Cholesky(self.corner, rest.upper))  # growth counts what elimination cancels

    @property
    def free(self) -> np.ndarray:
        return np.flatnonzero(~self.absorbed)

    def reduced(self) -> np.ndarray:
        if isinstance(self.border, np.ndarray):
            return self.corner.matrix - cached_gram(self.border, 1 / self.own)
        scaled = self.border * self.own[:, None] ** -0.5
        return self.corner.matrix - scaled.T @ scaled

    def completed(self, free: np.ndarray) -> np.ndarray:
        whole, places = np.empty((len(self.absorbed), free.shape[1])), np.flatnonzero(self.absorbed)
        whole[~self.absorbed] = free

        def fill(rows: slice) -> int:
            whole[places[rows]] = self.border[rows] @ free / -self.own[rows, None]
            return 0

        by_pieces(fill, max, len(places), plan.piece_rows(free.shape[1]))
        return whole


@dataclass(eq=False)
class _Eliminated(Factorisation):
    curvature: Bordered
    rest: Cholesky

    def solve(self, right: np.ndarray) -> np.ndarray:
        whole = self.curvature
        alone = (right[whole.absorbed].T / whole.own).T
        free = self.rest.solve(right[~whole.absorbed] - whole.border.T @ alone)
        return whole.joined(free, alone - ((whole.border @ free).T / whole.own).T)

    def inverse(self) -> tuple[np.ndarray, np.ndarray]:
        whole, root = self.curvature, self.rest.inverse()[0]
        return whole.completed(root), whole.joined(np.zeros(len(root)), 1 / whole.own)

    @property
    def log_determinant(self) -> float:
        return self.rest.log_determinant + float(np.log(self.curvature.own).sum())

    @property
    def growth(self) -> float:
        return self.rest.growth
