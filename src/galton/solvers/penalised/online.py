"""Proximal stochastic gradient descent, for rows that arrive in batches and are seen once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from galton.errors import ConvergenceError
from galton.families.family import Family
from galton.families.links import IDENTITY
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import Moments
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.penalised.elastic_net import Shape
from galton.solvers.start import null_start
from galton.sources.local import in_memory

HANDFUL = 32  # the fewest rows in a step
MOST_STEPS = 256  # in one call
PATIENCE = 20  # steps before the rate has fallen by much


@dataclass(eq=False)
class Learner:
    """Columns are scaled by their moments so far, and steps by the curvature so far, so there is no rate to tune."""

    family: Family
    intercept: bool
    random: np.random.Generator
    start: np.ndarray | None = None  # for the design's own columns
    moves: np.ndarray | None = None  # from there, on the standardised columns: the latest, and the running average
    scales: np.ndarray | float = np.inf
    weight: float = 0.0
    means: np.ndarray | float = 0.0
    variances: np.ndarray | float = 0.0
    steps: float = 0.0
    curvature: float = 0.0

    def resume(self, coef: np.ndarray, n_rows: int) -> None:
        self.start, self.steps = coef, n_rows / HANDFUL

    def learn(self, block: Block, shape: Shape, alpha: float) -> np.ndarray:
        """One shuffled pass over these rows. Gives the averaged coefficients, which are far less noisy."""
        likelihood = Likelihood.of(in_memory([block]), self.family, block.design.layout, self.intercept)
        moments = self._absorb(likelihood)
        problem = Standardised.of(likelihood, moments)
        if self.start is None:
            self.start = np.nan_to_num(null_start(likelihood), posinf=0.0, neginf=0.0)
        origin, penalty = problem.working(self.start), shape.penalty(problem, moments) * alpha
        coef, average = origin + self._rescaled(problem)
        reach = np.inf if self.family.link is IDENTITY else 0.5 * likelihood.typical.step
        n_steps = min(-(-len(block) // max(HANDFUL, problem.width // 100)), MOST_STEPS)
        for rows in np.array_split(self.random.permutation(len(block)), n_steps):
            part = replace(problem, likelihood=likelihood.over(in_memory([block[rows]])))
            share = part.likelihood.totals.weight * len(block) / len(rows) / likelihood.totals.weight
            size = min(len(rows) / HANDFUL, 1.0)
            coef, self.steps = self._step(part, penalty, coef, share * size, reach), self.steps + size
            average += (coef - average) * 4 * size / (self.steps + 3 * size)  # recent steps count for more
        self.moves = np.array([coef, average]) - origin
        dropped = (coef == 0) & (penalty.l1 > 0) & (self.scales < np.inf)
        return np.where(dropped, 0.0, self.start + problem.original(np.where(dropped, 0.0, average) - origin))

    def _rescaled(self, problem: Standardised) -> np.ndarray:
        """A column whose spread has grown keeps its effect, since a coefficient learnt on too little of it is wild."""
        earlier, self.scales = self.scales, np.tile(problem.scales, self.family.n_predictors)
        if self.moves is None:
            return np.zeros((2, problem.width))
        return self.moves * np.where(earlier < np.inf, np.minimum(self.scales / earlier, 1.0), 1.0)

    def _absorb(self, likelihood: Likelihood) -> Moments:
        new, self.weight = Moments.of(likelihood), self.weight + likelihood.totals.weight
        share, gap = likelihood.totals.weight / self.weight, new.means - self.means
        self.variances = (1 - share) * (self.variances + share * gap * gap) + share * np.square(new.deviations)
        means = self.means = self.means + share * gap
        deviations = np.sqrt(self.variances)
        return Moments(means, deviations * (deviations > 1e-14 * np.abs(means)), np.zeros_like(means), means)

    def _step(self, part: Standardised, penalty: Penalty, coef: np.ndarray, share: float, reach: float) -> np.ndarray:
        (point,) = part.at([coef])
        if not np.isfinite(point.loss + (size := point.gradient @ point.gradient)):
            raise ConvergenceError(
                f"SGD left the domain of the {self.family.link.name} link. Use the log link (logit for a probability)."
            )
        curvature = point.gradient @ part.curvature_product(coef)[0](point.gradient) / size if size else 0.0
        self.curvature += (curvature - self.curvature) / (min(self.steps + 1, PATIENCE) if self.curvature else 1)
        if not self.curvature > 0:
            return coef
        rate = share * (1 + self.steps / PATIENCE) ** -0.6 / self.curvature
        rate = min(
            rate, 1 / max(curvature, 1e-300), reach / np.sqrt(max(size, 1e-300))
        )  # never overshoot on these rows
        moved = coef - rate * point.gradient
        return np.sign(moved) * np.maximum(np.abs(moved) - rate * penalty.l1, 0.0) / (1 + rate * penalty.l2)
