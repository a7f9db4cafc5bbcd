"""The scaling that automatic gradient solvers work in: columns centred, and of about unit variance."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import sums_and_squares


@dataclass(frozen=True, eq=False)
class Scaling:
    centres: np.ndarray  # all zero unless the first coefficient is an intercept
    variances: np.ndarray

    @staticmethod
    def of(likelihood: Likelihood, centre_sparse: bool) -> Scaling:
        """A sample's moments serve, if it holds every column."""
        sample, layout = likelihood.sample, likelihood.basis.working_layout
        rows = sample if sample is not None and sample.rough_magnitudes.all() else likelihood
        means, squares = (total / rows.totals.weight for total in rows.blocks.reduce(sums_and_squares))
        centred = (layout.stored < layout.ones + layout.n_dense) | centre_sparse
        centred[:1] = False
        centres = np.where(centred & likelihood.intercept, means, 0.0)
        variances = np.maximum(squares - centres**2, 1e-14 * squares)
        return Scaling(centres, np.where(variances > 0, variances, 1.0))

    def centred_gradient(self, gradient: np.ndarray) -> np.ndarray:
        return gradient - self.centres * gradient[0]

    def to_centred(self, coef: np.ndarray) -> np.ndarray:
        return np.concatenate([coef[:1] + self.centres @ coef, coef[1:]])

    def to_raw(self, centred: np.ndarray) -> np.ndarray:
        return np.concatenate([centred[:1] - self.centres @ centred, centred[1:]])

    def steepness(self, gradient: np.ndarray) -> float:
        return -float(gradient @ self.direction(gradient))

    def direction(self, gradient: np.ndarray) -> np.ndarray:
        """Steepest descent in the scaled columns, as a change in the raw coefficients."""
        return self.to_raw(-self.centred_gradient(gradient) / self.variances)
