"""A curvature's inverse, within the directions that leave some combinations of coefficients as they are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from galton.linalg.curvature import Curvature, Factorisation


def explicit_inverse(factor: Factorisation, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """`factor.inverse()`, with a root that holds all there is to say about these combinations."""
    root, extra = factor.inverse()
    if extra is None:
        return root, None
    touched = np.flatnonzero(combinations.any(axis=0) & (extra != 0))
    own, extra = np.zeros((len(root), len(touched))), extra.copy()
    own[touched, range(len(touched))], extra[touched] = np.sqrt(extra[touched]), 0.0
    return np.hstack([root, own]), extra


def free_directions(normals: np.ndarray, tolerance: float = 1e-9) -> np.ndarray:
    """Orthonormal columns that are orthogonal to these rows."""
    if not len(normals):
        return np.eye(normals.shape[1])
    return scipy.linalg.null_space(normals / (np.linalg.norm(normals, axis=1)[:, None] + 1e-300), tolerance)


@dataclass(eq=False)
class Restricted(Factorisation):
    curvature: Curvature
    whole: Factorisation
    root: np.ndarray
    extra: np.ndarray | None
    n_held: int  # independent combinations

    @staticmethod
    def of(factor: Factorisation, held: np.ndarray) -> Restricted:
        root, extra = explicit_inverse(factor, held)
        free = free_directions(held @ root)
        return Restricted(factor.curvature, factor, root @ free, extra, len(free) - free.shape[1])

    def solve(self, right: np.ndarray) -> np.ndarray:
        solved = self.root @ (self.root.T @ right)
        return solved if self.extra is None else solved + (right.T * self.extra).T

    def inverse(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.root, self.extra

    @property
    def log_determinant(self) -> float:
        return self.whole.log_determinant

    @property
    def growth(self) -> float:
        return self.whole.growth
