"""Smooths within a region. The smoothness stays as REML chose it without the constraints."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.linalg.restricted import free_directions
from galton.mixed.constrained import ConstrainedProblem
from galton.mixed.smooth.marginal import Fitted, Smoothing, SmoothMarginal
from galton.mixed.smooth.posterior import Posterior
from galton.mixed.smooth.rows import Sums
from galton.mixed.smooth.smoothness import Smoothness
from galton.mixed.uncertainty import Uncertainty
from galton.solvers.constrained.newton import Unsettled


class ConstrainedPosterior(Posterior):
    """Its mode is the likeliest point of the region, and its covariance is given the constraints that bind there."""

    def __init__(self, free: Posterior, problem: ConstrainedProblem) -> None:
        super().__init__(free.sums, free.penalised, free.sds, free.shrinkage.roots if free.shrinkage else [])
        self.free, self.problem = free, problem

    @cached_property
    def mode(self) -> tuple[np.ndarray, np.ndarray]:
        vector, root = self.free.mode[0], self.sds[:, None] * self.free._root
        move = self.problem.least_move(vector[: self.width], root)
        vector = vector + np.append(move, -self.lifted @ move)
        pull = self.sums.score - self.sums.times(vector - self.sums.vector)
        pull[: self.width] = self.penalised * vector[: self.width] / np.maximum(self.sds**2, 1e-300)
        return vector, pull

    @cached_property
    def _root(self) -> np.ndarray:
        held = self.problem.held(self.mode[0][: self.width])
        return self.free._root @ free_directions((held * self.sds) @ self.free._root)

    @cached_property
    def edf(self) -> np.ndarray:
        return np.einsum("ij,ij->i", self.scaled, self.inverse)


@dataclass(frozen=True, eq=False)
class ConstrainedSmoothing(Smoothing):
    constrained: ConstrainedProblem

    def posterior(self, sums: Sums, parameters: np.ndarray) -> Posterior | None:
        free = super().posterior(sums, parameters)
        return free and ConstrainedPosterior(free, self.constrained)

    def entrance(self, point: Fitted, start: np.ndarray) -> Sums:
        """Sums whose mode is in the link's domain. Until a point is in the region, its loss is no guide."""
        sums, length = self.passes.sums(point.family, start, "larger"), 1.0
        for _ in range(200):
            if (posterior := self.posterior(sums, point.parameters)) is None:
                break
            moved = self.passes.sums(point.family, sums.vector + length * posterior.step, "larger")
            if not np.isfinite(moved.loss):
                length /= 2
            elif length == 1:
                return sums
            else:
                sums, length = moved, 1.0
        raise Unsettled


@dataclass(frozen=True, eq=False)
class ConstrainedSmoothness(Smoothness):
    free: Smoothness

    @staticmethod
    def of(free: Smoothness, problem: ConstrainedProblem) -> Smoothness:
        if problem.programme.region.holds(problem.view @ free.point.coef):
            return free
        return ConstrainedSmoothness.reached(free, free.marginal.smoothing, problem, free.point.posterior.mode[0])

    @staticmethod
    def reached(free: Smoothness, own: Smoothing, problem: ConstrainedProblem, start: np.ndarray) -> Smoothness:
        """On the rows of `own`, from any point in the link's domain."""
        point = free.point
        smoothing = ConstrainedSmoothing(own.problem, own.passes, own.penalties, own.dispersion, problem)
        marginal = SmoothMarginal(smoothing, smoothing.entrance(point, start), point.family, start)
        if (posterior := marginal.mode(point.parameters, point.family)) is None:
            raise Unsettled
        coef, effects = np.split(posterior.mode[0], [posterior.width])
        found = replace(point, coef=coef, effects=effects, posterior=posterior)
        return ConstrainedSmoothness(marginal, found, free.scales, free)

    def choice_df(self, posterior: Posterior) -> float:
        """The free fit's, for the share of its bending that the constraints leave."""
        free = self.free.point.posterior
        bent, freely = (float(each.edf @ each.penalised) for each in (posterior, free))
        return self.free.choice_df(free) * min(bent / freely, 1.0) if freely else 0.0

    @property
    def uncertainty(self) -> Uncertainty:
        found = self.free.uncertainty
        point = replace(found.optimum.point, effects=self.point.effects)
        return replace(found, optimum=replace(found.optimum, point=point))
