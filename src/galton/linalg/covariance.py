"""A covariance matrix kept as a square root, so that variances of combinations don't cancel away."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from galton.errors import DataError
from galton.linalg.design import Design
from galton.linalg.gram import Cholesky

MAX_CELLS = 10**8


@dataclass(slots=True, eq=False)
class Covariance:
    """root @ diag(signs) @ root.T + diag(extra). Only two-way clustering gives negative signs.

    `inexact` marks the coefficients whose variances are right, but whose covariances with others are not kept.
    """

    root: np.ndarray
    extra: np.ndarray | None = None
    signs: np.ndarray | None = None
    inexact: np.ndarray | None = None

    @staticmethod
    def inverse_of(cholesky: Cholesky) -> Covariance:
        root, extra = cholesky.inverse()
        return Covariance(np.ascontiguousarray(root), extra)  # as a loaded model has it, so that sums match

    def scaled(self, factor: float) -> Covariance:
        if factor == 1:
            return self
        extra = None if self.extra is None else self.extra * factor
        return replace(self, root=self.root * np.sqrt(factor), extra=extra)

    def _norms(self, rooted: np.ndarray) -> np.ndarray:
        return np.vecdot(rooted, rooted if self.signs is None else rooted * self.signs)

    def variances(self) -> np.ndarray:
        return self._norms(self.root) if self.extra is None else self._norms(self.root) + self.extra

    def of_rows(self, design: Design) -> np.ndarray:
        """The variance of each row's linear predictor."""
        self._require_exact(np.ones(len(self.root), bool))
        step = max(256, 2_000_000 // max(self.root.shape[1], 1))
        pieces = [design] if len(design) <= step else [design[at : at + step] for at in range(0, len(design), step)]
        variances = np.concatenate([self._norms(piece.times(self.root)) for piece in pieces])
        return variances if self.extra is None else variances + design.apply(np.square).times(self.extra)

    def of_combinations(self, combinations: np.ndarray) -> np.ndarray:
        """C V C', for one combination in each row of C."""
        self._require_exact(np.asarray(combinations.any(axis=0)))
        rooted = combinations @ self.root
        matrix = (rooted if self.signs is None else rooted * self.signs) @ rooted.T
        return matrix if self.extra is None else matrix + (combinations * self.extra) @ combinations.T

    def matrix(self) -> np.ndarray:
        if len(self.root) ** 2 > MAX_CELLS:
            raise DataError(f"A covariance matrix of {len(self.root):,} coefficients is too large to form. Use se.")
        self._require_exact(np.ones(len(self.root), bool))
        matrix = (self.root if self.signs is None else self.root * self.signs) @ self.root.T
        return matrix if self.extra is None else matrix + np.diag(self.extra)

    def _require_exact(self, used: np.ndarray) -> None:
        if self.inexact is not None and (used & self.inexact).any():
            raise DataError(
                "This needs covariances that the model doesn't keep: a very large saved model, and a robust fit with "
                "a factor of over 1,000 levels, keep only the standard errors. Refit with the classical covariance."
            )
