"""A linear mixed model's likelihood, with the coefficients and the residual variance profiled out.

One pass makes every cross-product, so the search for the variances never sees a row.
"""

from functools import partial
from typing import Any

import numpy as np

from galton.linalg.curvature import Dense
from galton.linalg.dense import dense_gram
from galton.linalg.grouped import Grouped
from galton.linalg.shrinkage import GroupGram, Shrinkage, by_grouping, each_times
from galton.mixed.problem import Evaluation, Problem


class LinearMarginal:
    def __init__(self, problem: Problem, pilot: np.ndarray, restricted: bool) -> None:
        """`pilot` is the least-squares fit. Its residuals stand in for the response, whose squares would cancel."""
        self.problem, self.pilot, self.restricted = problem, pilot, restricted
        self.n_searched, self.rest = len(problem.unit_theta), np.empty(0)
        likelihood = problem.likelihood

        def summarise(rows: Grouped) -> tuple[Any, ...]:
            block, weights = rows.block, rows.block.weighted(np.ones(len(rows.block)))
            columns = np.vstack([block.design.to_array().T, block.y - block.predictor(pilot)]).T
            weighted, own = block.weighted(columns), dense_gram(columns, block.weights, ones=False)
            return (
                rows.gram(weights, problem.shapes[0]),
                rows.transposed_times(weighted),
                own,
                likelihood.family.likelihood_constant(block),
            )

        gram, self.across, self.own, self.constant = problem.rows.reduce(summarise)
        self.gram, self.df = (
            GroupGram(gram[0], gram[1], problem.shapes, problem.rows.threads),
            likelihood.totals.n_obs - restricted * len(pilot),
        )
        basis = likelihood.basis  # REML's value depends on the columns' scale, so it is given for the user's own
        self.constant += restricted * np.log(np.abs(basis.mix[basis.kept[basis.mixed], range(len(basis.mixed))])).sum()

    def at(self, parameters: np.ndarray) -> Evaluation | None:
        problem, roots = self.problem, self.problem.roots(parameters)
        shrinkage = Shrinkage(self.gram, roots)
        effects = shrinkage.times(self.across)
        reduced, left = self.own - self.across.T @ effects, self.across - self.gram @ effects
        if not (factor := Dense(reduced).factorise()):
            return None
        # The inverse's last column is the residual; the others are the fixed columns, made orthonormal.
        whitened, pivots = factor.inverse()[0], np.square(factor.upper.diagonal())
        residual, root = whitened[:, -1] / whitened[-1, -1], whitened[:-1, :-1]
        move = problem.into_region(self.pilot - residual[:-1], root @ root.T)
        residual[:-1] -= move
        variance = (pivots[-1] + move @ reduced[:-1, :-1] @ move) / self.df
        twice = shrinkage.log_determinant + self.restricted * np.log(pivots[:-1]).sum()
        twice += self.df * (1 + np.log(2 * np.pi * variance))
        pulls = left @ np.column_stack([whitened[:, :-1] * self.restricted, residual / np.sqrt(variance)])
        parts = zip(shrinkage.log_determinant_slopes(), by_grouping(pulls, problem.shapes), roots, strict=True)
        gradient = problem.theta(
            [slope / 2 - np.tensordot(pull, pull, ((0, 2), (0, 2))) @ root for slope, pull, root in parts]
        )
        fitted = self.pilot - residual[:-1], effects @ residual, shrinkage, reduced[:-1, :-1] / variance
        loss = twice / 2 - self.constant
        rough = partial(self._average_information, shrinkage, left @ residual, variance)
        return Evaluation(parameters, loss, gradient, *fitted, problem.likelihood.family, variance, variance, rough)

    def _average_information(self, shrinkage: Shrinkage, pull: np.ndarray, variance: float) -> np.ndarray:
        """The mean of the observed and expected ones, in which the costly traces cancel. It holds the coefficients."""
        problem, moves = self.problem, []
        for direction in np.eye(self.n_searched):
            pairs = zip(problem.roots(direction), shrinkage.roots, strict=True)
            moves.append(each_times([step @ root.T + root @ step.T for step, root in pairs], pull, problem.shapes))
        spread, along = self.gram @ np.array(moves).T, np.array(moves) @ pull
        inner = np.array(moves) @ spread - spread.T @ shrinkage.times(spread)
        return (inner - np.outer(along, along) / (variance * self.df)) / (2 * variance)
