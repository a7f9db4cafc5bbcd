"""A mixed model whose coefficients must stay within a region."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.mixed.problem import Problem
from galton.solvers.constrained.programme import Programme


@dataclass(frozen=True, eq=False, kw_only=True)
class ConstrainedProblem(Problem):
    programme: Programme
    view: np.ndarray  # the region's coefficients, as combinations of the working ones

    def into_region(self, parameters: np.ndarray, covariance: np.ndarray) -> np.ndarray:
        lengths = np.sqrt(covariance.diagonal())
        values, vectors = np.linalg.eigh(covariance / lengths / lengths[:, None])
        return self.least_move(parameters, lengths[:, None] * vectors * np.sqrt(np.maximum(values, 1e-16)))

    def least_move(self, parameters: np.ndarray, root: np.ndarray) -> np.ndarray:
        """`into_region`, from a root of the covariance."""
        view = self._widened(len(parameters))
        return root @ self.programme.solve(view @ parameters, view @ root, np.zeros(len(root)), np.empty(0))

    def held(self, parameters: np.ndarray) -> np.ndarray:
        view = self._widened(len(parameters))
        return self.programme.region.binding(view @ parameters, self.programme.scales[: len(view)])[0] @ view

    def _widened(self, size: int) -> np.ndarray:
        return np.pad(self.view, ((0, 0), (size - self.view.shape[1], 0)))
