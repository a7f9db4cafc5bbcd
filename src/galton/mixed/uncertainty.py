"""The errors that follow from an optimum's curvature: of the coefficients, of the variances, and of standard errors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton.mixed.problem import Evaluation
from galton.mixed.search import Optimum


@dataclass(frozen=True, eq=False)
class Uncertainty:
    optimum: Optimum
    residual_df: float = np.inf  # of a residual variance that was profiled out

    @cached_property
    def covariance(self) -> np.ndarray:
        """Of the parameters. On a boundary some directions are flat, and change nothing."""
        hessian = self.optimum.hessian
        lengths = np.sqrt(np.abs(hessian.diagonal()) + 1e-8 / self.optimum.scales**2)
        values, vectors = np.linalg.eigh(hessian / lengths / lengths[:, None])
        vectors = vectors[:, values > 1e-7] / lengths[:, None]
        return vectors / values[values > 1e-7] @ vectors.T

    def moves(self, figure: Callable[[Evaluation], np.ndarray], per_log_sigma: np.ndarray) -> np.ndarray:
        """How a figure changes with each of some independent errors of variance one, which run along the first axis."""
        point, own = self.optimum.point, figure(self.optimum.point)
        slopes = [
            (figure(near) - own) / (np.abs(near.parameters - point.parameters).max() or 1.0)
            for near in self.optimum.neighbours
        ]
        values, vectors = np.linalg.eigh(self.covariance)
        moves = np.tensordot((vectors * np.sqrt(np.maximum(values, 0))).T, np.array(slopes), 1)
        return np.concatenate([moves, [per_log_sigma / np.sqrt(2 * self.residual_df)]])


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    """Degrees of freedom, from how the coefficients' covariance varies with the estimated variances."""

    covariance: np.ndarray
    moves: np.ndarray

    @staticmethod
    def of(uncertainty: Uncertainty, held: np.ndarray) -> Satterthwaite:
        """With these combinations of the coefficients held."""

        def inverse(at: Evaluation) -> np.ndarray:
            whole = np.linalg.inv(at.information)
            return whole - whole @ held.T @ np.linalg.pinv(held @ whole @ held.T, 1e-12, hermitian=True) @ held @ whole

        covariance = inverse(uncertainty.optimum.point)
        return Satterthwaite(covariance, uncertainty.moves(inverse, 2 * covariance))

    def each(self, rows: np.ndarray) -> np.ndarray:
        variances, moves = (((rows @ matrix) * rows).sum(axis=-1) for matrix in (self.covariance, self.moves))
        return 2 * variances**2 / np.square(moves).sum(axis=0)

    def joint(self, rows: np.ndarray) -> float:
        """Fai and Cornelius's, along directions that don't depend on how the hypothesis is written."""
        if len(rows) > 1:
            values, vectors = np.linalg.eigh(
                (unit := rows / np.linalg.norm(rows, axis=1)[:, None]) @ self.covariance @ unit.T
            )
            kept = values > 1e-12 * values.max()
            rows = (vectors[:, kept] / np.sqrt(values[kept])).T @ unit
            moves = rows @ self.moves @ rows.T
            rows = np.linalg.eigh((moves @ moves).sum(axis=0))[1].T @ rows
        if len(dfs := self.each(rows)) == 1 or not dfs.min(initial=np.inf) > 2:
            return float(dfs.min())
        return float(2 * (mean := (dfs / (dfs - 2)).mean()) / (mean - 1))
