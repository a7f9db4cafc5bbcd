"""Refit with some combinations of coefficients held fixed: profile intervals and penalised likelihood-ratio tests."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.inference.wald import picks
from galton.linalg.restricted import free_directions
from galton.objectives.firth import Firth
from galton.objectives.objective import Objective
from galton.solvers.ascent import ascend, whitening
from galton.solvers.estimate import Estimate
from galton.solvers.newton import Result, newton
from galton.solvers.start import valid_start


class Profile:
    """The likelihood, or Firth's penalised one. A negative binomial's theta stays as it was estimated."""

    def __init__(self, estimate: Estimate, firth: bool) -> None:
        assert estimate.information is not None
        self.estimate, self.inverse, self.units = estimate, estimate.information.solve, estimate.objective.units
        self.objective: Objective = Firth(estimate.likelihood) if firth else estimate.objective
        self.guide = self.inverse if plan.guides_profile(self.units.n_rows) and not firth else None
        best = self._minimise(estimate.parameters, None)  # with a link that isn't canonical, not quite Firth's estimate
        self.coef, self.loss, self.width = best.coef, best.loss, len(estimate.reported(best.coef))

    def _minimise(self, start: np.ndarray, held: np.ndarray | None) -> Result:
        mixture = self.estimate.likelihood.family.n_submodels and held is not None
        result = newton(self.objective, start, self.units, 1e-5, 15 if mixture else 500, self.guide, False, held)
        return self._ascended(start, held) if mixture and not result.converged else result

    def _ascended(self, start: np.ndarray, held: Any) -> Result:
        """With some held, the others may have their best at infinity."""
        root = whitening(self.estimate.likelihood)
        assert root is not None
        root = root[: len(start), : len(start)]
        ascent = ascend(self.objective, start, self.units, root @ free_directions(held @ root), lambda *_: False)
        return Result(ascent.point, np.zeros(len(start)), ascent.settled, None, [])

    def deviance_without(self, combinations: np.ndarray) -> float:
        """How much the deviance rises when these combinations of coefficients are zero."""
        held = self.estimate.pulled_back(combinations)
        across = self.inverse(held.T)
        for start in self._starts():
            result = self._minimise(start - across @ np.linalg.solve(held @ across, held @ start), held)
            if result.converged:
                return 2 * (result.loss - self.loss)
        raise ConvergenceError("The model without a term did not converge. Use test='wald'.")

    def _starts(self) -> Iterator[np.ndarray]:
        """The optimum, once constrained, may lie outside the link's domain."""
        yield self.coef
        yield np.append(valid_start(self.estimate.likelihood), self.coef[len(self.estimate.working) :])

    def limit(self, column: int, root: float) -> float:
        """Where the signed square root of the rise in deviance reaches `root`; NaN if it never does."""
        held = self.estimate.pulled_back(picks([column], self.width))
        across = self.inverse(held[0])
        variance = float(held[0] @ across)
        along, coef = across / variance, self.coef
        move, reached, distance = root * variance**0.5, 0.0, 0.0
        for _ in range(100):
            result = self._minimise(coef + move * along, held)
            if not result.converged:  # outside the domain, or too far to reach at once
                move /= 2
                if abs(move) < 1e-9 * variance**0.5:
                    break
                continue
            before, last = reached, distance
            coef, reached = result.coef, np.copysign(np.sqrt(2 * max(result.loss - self.loss, 0.0)), root)
            distance = float(held[0] @ (coef - self.coef))
            if abs(distance) > 1.5 * abs(last) > 10 * variance**0.5 and abs(reached - before) < 1e-6:
                break  # it has levelled off
            slope = float(result.point.gradient @ along) / reached if reached else 0.0  # else on higher ground
            bound = 0.8 * abs(distance)
            move = float(np.clip((root - reached) / slope, -bound, bound)) if slope > 0 else distance
            if abs(root - reached) < 1e-4 * abs(root):  # Newton's next step leaves the square of this
                return float(held[0] @ coef) + move
        return np.nan
