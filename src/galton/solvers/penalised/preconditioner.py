"""A cheap stand-in for the inverse of the curvature, which steers conjugate gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from galton import plan
from galton.linalg.block import Block
from galton.linalg.rows import RowHessian
from galton.objectives.standardised import Standardised

Product = Callable[[np.ndarray], np.ndarray]


class Preconditioner:
    """A diagonal at first. Whenever products have cost as much, each predictor's own Gram matrix is inverted anew."""

    def __init__(self, problem: Standardised) -> None:
        likelihood, self.problem = problem.likelihood, problem
        runs, n_columns = likelihood.family.n_predictors, len(problem.scales)
        self.price = plan.class_grams_price(
            likelihood.totals.n_rows, *problem.entries, n_columns, runs, likelihood.memory
        )
        self.spent = 0  # products
        self.inverses: np.ndarray | None = None

    def at(self, coef: np.ndarray, typical: float, ridge: np.ndarray, active: np.ndarray) -> Product:
        if self.spent >= self.price:
            self.inverses, self.spent = self._inverted(coef, typical, ridge, active), 0
        # Less than the whole diagonal, since the many directions that the rows barely see have the ridge's curvature.
        runs, inverses, diagonal = self.problem.runs, self.inverses, 1 / (0.3 * typical + ridge)
        # A move that all classes share meets no curvature but the ridge's, which no class's own matrix can tell.
        shared = np.flatnonzero(runs(active).all(axis=0)) if inverses is not None and len(inverses) > 1 else None

        def product(residual: np.ndarray) -> np.ndarray:
            self.spent += 1
            if inverses is None:
                return diagonal * residual
            if shared is None:
                return (inverses @ runs(residual)[:, :, None]).ravel()
            apart, alone = runs(residual).copy(), runs(ridge)[:, shared].mean(axis=0)
            apart[:, shared] -= (mean := apart[:, shared].mean(axis=0))
            image = (inverses @ apart[:, :, None])[:, :, 0]
            image[:, shared] += mean / np.where(alone > 1e-10 * typical, alone, typical) - image[:, shared].mean(axis=0)
            return image.ravel()

        return product

    def _inverted(self, coef: np.ndarray, typical: float, ridge: np.ndarray, active: np.ndarray) -> np.ndarray:
        problem, likelihood = self.problem, self.problem.likelihood
        shaped = likelihood.family.shaped(problem.stored(coef).ravel())

        def own_grams(block: Block) -> np.ndarray:
            hessian = likelihood.kernel.hessian(shaped, block)
            rows = (hessian.entry(a, a) for a in range(hessian.size)) if isinstance(hessian, RowHessian) else [hessian]
            return np.array([block.design.gram(block.weighted(each)).reduced() for each in rows])

        grams, used = likelihood.source.reduce(own_grams), problem.runs(active)
        grams -= grams[:, :, :1] * problem.centres
        grams -= grams[:, :1] * problem.centres[:, None]
        factors = used / problem.scales / np.sqrt(likelihood.totals.weight)
        grams *= factors[:, :, None] * factors[:, None]
        np.einsum("kjj->kj", grams)[:] += problem.runs(ridge) + typical * np.where(used, 1e-8, 1.0)
        return np.linalg.inv(grams)
