"""A covariance matrix kept as a square root, so that variances of combinations don't cancel away."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from galton import plan
from galton.errors import DataError
from galton.linalg.curvature import Factorisation
from galton.linalg.design import Design

MAX_CELLS = 10**8


@dataclass(slots=True, eq=False)
class Covariance:
    """root @ diag(signs) @ root.T + diag(extra). Only two-way clustering gives negative signs.

    `inexact` marks the coefficients whose variances are right, but whose covariances with others would take a dense
    matrix. `exact` gives C V C' all the same, unless the model was saved.
    """

    root: np.ndarray
    extra: np.ndarray | None = None
    signs: np.ndarray | None = None
    inexact: np.ndarray | None = None
    exact: Callable[[np.ndarray], np.ndarray] | None = None

    @staticmethod
    def inverse_of(factor: Factorisation) -> Covariance:
        root, extra = factor.inverse()
        return Covariance(np.ascontiguousarray(root), extra)  # as a loaded model has it, so that sums match

    def scaled(self, factor: float) -> Covariance:
        if factor == 1:
            return self
        extra = None if self.extra is None else self.extra * factor
        return replace(self, root=self.root * np.sqrt(factor), extra=extra)

    def leading(self, count: int) -> Covariance:
        extra, inexact = (None if values is None else values[:count] for values in (self.extra, self.inexact))
        return replace(self, root=self.root[:count], extra=extra, inexact=inexact)

    def _norms(self, rooted: np.ndarray) -> np.ndarray:
        return np.vecdot(rooted, rooted if self.signs is None else rooted * self.signs)

    def variances(self) -> np.ndarray:
        return self._norms(self.root) if self.extra is None else self._norms(self.root) + self.extra

    def of_rows(self, design: Design) -> np.ndarray:
        """The variance of each row's linear predictor."""
        step = max(256, plan.TILE_CELLS // max(self.root.shape[1], 1))
        if self.inexact is not None:
            rows = (design[at : at + 256].to_array() for at in range(0, max(len(design), 1), 256))
            return np.concatenate([self._exactly(piece).diagonal() for piece in rows])
        pieces = [design] if len(design) <= step else [design[at : at + step] for at in range(0, len(design), step)]
        variances = np.concatenate([self._norms(piece.times(self.root)) for piece in pieces])
        return variances if self.extra is None else variances + design.apply(np.square).times(self.extra)

    def of(self, combinations: np.ndarray) -> Covariance:
        """Of the combination in each row, as a root alone."""
        if self.inexact is not None and combinations[:, self.inexact].any():
            lengths = np.sqrt(np.abs((matrix := self._exactly(combinations)).diagonal())) + 1e-150
            values, vectors = np.linalg.eigh(matrix / lengths / lengths[:, None])
            values[np.abs(values) < 1e-12] = 0.0
            signs = np.sign(values + (values == 0)) if (values < 0).any() else None
            return Covariance(lengths[:, None] * vectors * np.sqrt(np.abs(values)), None, signs)
        if self.extra is None or not (used := combinations.any(axis=0) & (self.extra != 0)).any():
            return Covariance(combinations @ self.root, None, self.signs)
        return Covariance(np.hstack([combinations @ self.root, combinations[:, used] * np.sqrt(self.extra[used])]))

    def matrix(self) -> np.ndarray:
        if len(self.root) ** 2 > MAX_CELLS:
            raise DataError(f"A covariance matrix of {len(self.root):,} coefficients is too large to form. Use se.")
        if self.inexact is not None:
            return self._exactly(np.eye(len(self.root)))
        matrix = (self.root if self.signs is None else self.root * self.signs) @ self.root.T
        return matrix if self.extra is None else matrix + np.diag(self.extra)

    def _exactly(self, combinations: np.ndarray) -> np.ndarray:
        if self.exact is None:
            raise DataError(
                "This needs covariances that the model doesn't keep: a very large saved model keeps only the standard "
                "errors. Fit it again."
            )
        return self.exact(combinations)
