"""A generalized mixed model's likelihood by Laplace's approximation, with its exact gradient.

The parameters are theta, the response's own values, and the coefficients.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from galton.linalg.grouped import Grouped
from galton.linalg.shrinkage import GroupGram, Shrinkage, by_grouping, each_times
from galton.mixed.problem import Evaluation, Problem
from galton.mixed.response import NUDGE, Conditional


@dataclass(eq=False)
class Mode:
    """The likeliest effects, with the sums over rows there."""

    response: Conditional
    coef: np.ndarray
    effects: np.ndarray
    pull: np.ndarray  # the effects over their covariance, which at the mode is their score
    loss: float  # with their penalty
    shrinkage: Shrinkage


class LaplaceMarginal:
    def __init__(self, problem: Problem, pilot: np.ndarray, response: Conditional) -> None:
        self.problem, self.response, self.rest = problem, response, np.append(response.values, pilot)
        self.n_searched = len(problem.unit_theta) + len(response.values)
        self.last_effects, self.last_pull = np.zeros((2, problem.width))  # where the next search begins
        self.constants: dict[bytes, float] = {}

    def at(self, parameters: np.ndarray) -> Evaluation | None:
        theta, values, coef = np.split(parameters, [len(self.problem.unit_theta), self.n_searched])
        response = self.response.with_values(values)
        if len(self.response.with_values(values + 1).values) < len(values) or not response.is_valid:  # past a limit
            return None
        if (mode := self._mode(response, coef, self.problem.roots(theta))) is None:
            return None
        loss, gradient, information = self._integrated(mode)
        slopes = [(self._constant(above) - self._constant(below)) / (2 * NUDGE) for above, below in response.nudged()]
        gradient[len(theta) : self.n_searched] -= slopes
        fitted = coef, mode.effects, mode.shrinkage, information, response.family, response.dispersion
        return Evaluation(parameters, loss - self._constant(response), gradient, *fitted)

    def _constant(self, response: Conditional) -> float:
        if (key := response.values.tobytes()) not in self.constants:
            self.constants[key] = self.problem.rows.reduce(lambda rows: response.constant(rows.block))
        return self.constants[key]

    def _mode(self, response: Conditional, coef: np.ndarray, roots: list[np.ndarray]) -> Mode | None:
        """By Newton's method. The first step is from the last mode, which the new covariance may rule out."""
        shapes = self.problem.shapes

        def summarise(effects: np.ndarray, rows: Grouped) -> tuple[Any, ...]:
            loss, score, weights = response.derivatives(rows.block, rows.predictor(coef, effects), "observed")
            return loss.sum(), rows.transposed_times(score), *rows.gram(weights, shapes[0])

        inverses = [np.linalg.pinv(root @ root.T, 1e-12, hermitian=True) for root in roots]
        pull = each_times(inverses, self.last_effects, shapes)
        effects = each_times([root @ root.T for root in roots], pull, shapes)
        best = np.inf, 0 * effects, 0 * pull
        for _ in range(200):
            loss, score, own, rest = self.problem.rows.reduce(partial(summarise, effects))
            loss += effects @ pull / 2
            shrinkage = None
            if loss <= best[0] + 1e-11 * abs(best[0]):
                shrinkage = Shrinkage(GroupGram(own, rest, shapes, self.problem.rows.threads), roots)
            if shrinkage is None or not np.isfinite(shrinkage.log_determinant):
                if not effects.any():
                    return None
                effects, pull = (effects + best[1]) / 2, (pull + best[2]) / 2
                continue
            step = shrinkage.times(score - pull)
            best, effects, pull = (loss, effects, pull), effects + step, score - shrinkage.gram @ step
            if np.abs(step).max() < 1e-9 * self.problem.likelihood.typical.step:
                self.last_effects = effects
                return Mode(response, coef, effects, pull, loss, shrinkage)
        return None

    def _integrated(self, mode: Mode) -> tuple[float, np.ndarray, np.ndarray]:
        """The loss, its gradient, and the coefficients' information."""
        shrinkage, roots, shapes = mode.shrinkage, mode.shrinkage.roots, self.problem.shapes
        direct, indirect, information = self._through_mode(
            mode, lambda rows: shrinkage.of_rows(rows.columns, rows.values)
        )
        pairs = zip(by_grouping(indirect, shapes), by_grouping(mode.pull, shapes), roots, strict=True)
        slopes = [(moved.T @ pull + pull.T @ moved - pull.T @ pull) @ root for moved, pull, root in pairs]
        own = [slope + half / 2 for slope, half in zip(slopes, shrinkage.log_determinant_slopes(), strict=True)]
        return mode.loss + shrinkage.log_determinant / 2, np.append(self.problem.theta(own), direct), information

    def _through_mode(
        self, mode: Mode, variances_of: Any, on_effects: Any = 0.0, with_loss: bool = True
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The slopes of the loss plus half of each row's weight times its variance, allowing for the mode's moving.

        They are for the response's values and the coefficients. Also what is left of the slope for the effects once
        the mode has moved, and the coefficients' information.
        """
        response, nudge = mode.response, NUDGE * self.problem.likelihood.typical.step

        def summarise(rows: Grouped) -> tuple[np.ndarray, ...]:
            block, eta, halves = rows.block, rows.predictor(mode.coef, mode.effects), variances_of(rows) / 2
            _, score, weights = response.derivatives(block, eta, "observed")
            rise = response.derivatives(block, eta + nudge, "observed")[2]
            rise = halves * (rise - response.derivatives(block, eta - nudge, "observed")[2]) / (2 * nudge)
            columns, own, scores = block.design.to_array(), [], []
            for pair in response.nudged():
                above, below = (np.array(each.derivatives(block, eta, "observed")) for each in pair)
                slopes = (above - below) / (2 * NUDGE)
                own.append(with_loss * slopes[0].sum() + halves @ slopes[2])
                scores.append(-slopes[1])
            weighted = columns * weights[:, None]
            across = rows.transposed_times([rise, *scores, *weighted.T])
            return np.append(own, (rise - with_loss * score) @ columns), across, weighted.T @ columns

        direct, across, information = self.problem.rows.reduce(summarise)
        rise, across = across[:, 0] + on_effects, across[:, 1:]
        moved, fixed = mode.shrinkage.times(rise), across[:, len(response.values) :]
        information -= fixed.T @ mode.shrinkage.times(fixed)
        return direct - moved @ across, rise - mode.shrinkage.gram @ moved, information
