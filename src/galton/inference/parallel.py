"""A score test of proportional odds, or for another link of parallel slopes: that one slope suits every threshold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.families.family import Derivatives, Family, Information
from galton.families.ordinal import Ordinal
from galton.inference.wald import MOST_JOINTLY
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature, Dense
from galton.linalg.rows import RowHessian
from galton.solvers.estimate import Estimate


def freed(estimate: Estimate) -> tuple[Estimate, np.ndarray]:
    """The same fit, in the model with a run of coefficients for each threshold; and a scoring step from there."""
    ordinal = estimate.likelihood.family
    assert isinstance(ordinal, Ordinal)
    if (width := ordinal.n_thresholds * len(estimate.working)) > MOST_JOINTLY:
        raise DataError(f"A slope for each threshold makes {width:,} coefficients; the limit is {MOST_JOINTLY:,}.")
    family = _Freed(ordinal.name, ordinal.link, ordinal, ordinal.n_thresholds)
    likelihood = estimate.likelihood.with_family(family, same_totals=True)
    point = likelihood.at(np.tile(estimate.working, ordinal.n_thresholds), "expected")
    if not (factor := point.factorised()):
        raise DataError("Some terms have no rows near some threshold, so their slopes there can't be compared.")
    step = likelihood.basis.to_original(-factor.solve(point.gradient))
    return replace(estimate, likelihood=likelihood, working=point.coef, information=factor), step


def differences(columns: list[int], width: int, n_thresholds: int) -> np.ndarray:
    """Rows of combinations: these columns' coefficients at each threshold, less those at the one before."""
    return np.kron(np.diff(np.eye(n_thresholds), axis=0), np.eye(width)[columns])


@dataclass(frozen=True, eq=False)
class _Freed(Family):
    """Known only where the slopes are still equal, so the first predictor tells them all."""

    ordinal: Ordinal
    n_predictors: int

    def shaped(self, coef: np.ndarray) -> np.ndarray:
        return coef.reshape(self.n_predictors, -1).T

    def variance(self, mean: Any) -> Any:
        return self.ordinal.variance(mean)

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        ordinal, eta = self.ordinal, eta[:, 0]
        loss, scores = ordinal.threshold_scores(y, eta)
        if not information:
            return loss, -scores, None
        density = self.link.derivative(np.array(ordinal.thresholds)[:, None] - eta)
        return loss, -scores, _Neighbours(self.n_predictors, density, np.maximum(ordinal.mean(eta).T, 1e-300))


@dataclass(slots=True, eq=False)
class _Neighbours(RowHessian):
    """The expected information, in which thresholds meet only through the class between them."""

    size: int
    density: np.ndarray  # thresholds x rows
    probabilities: np.ndarray  # classes x rows

    def entry(self, a: int, b: int) -> np.ndarray:
        density, between = self.density, self.probabilities[max(a, b)]
        if a == b:
            return density[a] * (density[a] / between + density[a] / self.probabilities[a + 1])
        return -density[a] * density[b] / between * (abs(a - b) == 1)

    def curvature(self, block: Block) -> Curvature:
        matrix = np.zeros((self.size, width := block.design.layout.width) * 2)
        for a, b in (*enumerate(range(self.size)), *pairwise(range(self.size))):
            matrix[a, :, b] = matrix[b, :, a] = block.design.gram(block.weighted(self.entry(a, b))).reduced()
        return Dense(matrix.reshape(self.size * width, -1))
