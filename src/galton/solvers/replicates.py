"""Newton's method for many reweightings of the same rows at once, from the optimum under the original weights."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton import plan
from galton.families.family import Family
from galton.linalg.block import Block, stack
from galton.solvers.estimate import Estimate

MOST_STEPS = 12


@dataclass(frozen=True, eq=False)
class Replicator:
    """It works where the fit's own curvature is the identity, so a resample that loses a column shows at once."""

    family: Family
    block: Block
    eta: np.ndarray
    columns: np.ndarray  # whitened
    products: np.ndarray  # of each pair of those
    working: np.ndarray
    to_working: np.ndarray
    reach: np.ndarray

    @staticmethod
    def of(estimate: Estimate) -> Replicator | None:
        """None unless there is one plain predictor with one peak, and few enough rows and columns."""
        likelihood, family = estimate.likelihood, estimate.likelihood.family
        if not family.is_plain or not plan.batches_replicates(likelihood.totals.n_rows, likelihood.width):
            return None
        block = stack(likelihood.blocks.gather(lambda block: block))
        eta, matrix = block.predictor(estimate.working), block.design.to_array()
        hessian = block.weighted(family.working_weights(block.y, eta) * np.ones(len(block)))
        to_working = np.linalg.inv(np.linalg.qr(matrix * np.sqrt(hessian)[:, None], "r"))
        columns, (left, right) = matrix @ to_working, np.tril_indices(likelihood.width)
        products = columns[:, left] * columns[:, right]
        return Replicator(family, block, eta, columns, products, estimate.working, to_working, likelihood.units.reach)

    def solve(self, multipliers: np.ndarray) -> np.ndarray:
        """Working coefficients for each row of multipliers; NaN where plain steps don't settle."""
        weights = multipliers if self.block.weights is None else multipliers * self.block.weights
        moves, solved = np.zeros((2, len(weights), len(self.working)))
        active, eta, solved[:] = np.arange(len(weights)), self.eta[None], np.nan
        for _ in range(MOST_STEPS):
            moves += (steps := self._steps(eta, weights))
            sizes = np.abs(steps @ self.to_working.T * self.reach).max(axis=1)
            # Each of Newton's steps leaves about the square of its size.
            done = (sizes**2 <= plan.EXACT / 20) | (self.family.least_squares & np.isfinite(sizes))
            solved[active[done]] = self.working + moves[done] @ self.to_working.T
            if not (going := ~done & np.isfinite(sizes)).all():
                active, moves, weights = active[going], moves[going], weights[going]
            if not len(active):
                break
            eta = moves @ self.columns.T + self.eta
        return solved

    def _steps(self, eta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        _, scores, hessians = self.family.derivatives(self.block.y, eta, "observed")
        curvatures = np.zeros((len(weights), width := len(self.working), width))
        curvatures[:, *np.tril_indices(width)] = np.nan_to_num((hessians * weights) @ self.products, posinf=0, neginf=0)
        sizes, axes = np.linalg.eigh(curvatures)
        along = np.einsum("rji,rj->ri", axes, (scores * weights) @ self.columns)
        return np.einsum("rij,rj->ri", axes, along / np.where(sizes > 1e-6, sizes, np.nan))
