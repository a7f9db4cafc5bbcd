"""Refit with some combinations of coefficients held fixed: profile intervals and penalised likelihood-ratio tests."""

import numpy as np

from galton.errors import ConvergenceError
from galton.inference.wald import picks
from galton.objectives.firth import Firth
from galton.objectives.objective import Objective
from galton.solvers.estimate import Estimate
from galton.solvers.newton import Result, newton


class Profile:
    """The likelihood, or Firth's penalised one. A negative binomial's theta stays as it was estimated."""

    def __init__(self, estimate: Estimate, firth: bool) -> None:
        assert estimate.information is not None
        self.likelihood, self.inverse = estimate.likelihood, estimate.information.solve
        self.objective: Objective = Firth(self.likelihood) if firth else self.likelihood
        # On few rows a curvature costs little more than a gradient. Firth's needs one anyway.
        self.guide = None if firth or self.likelihood.totals.n_rows < 2_000 else self.inverse
        best = self._minimise(estimate.working, None)  # with a link that isn't canonical, not quite Firth's estimate
        self.coef, self.loss = best.coef, best.loss

    def _minimise(self, start: np.ndarray, held: np.ndarray | None) -> Result:
        return newton(self.objective, start, self.likelihood.scale, 1e-5, 500, self.guide, False, held)

    def _rows(self, columns: list[int]) -> np.ndarray:
        """The combinations of working coefficients that are these coefficients of the design."""
        basis, family = self.likelihood.basis, self.likelihood.family
        return basis.pull_back(picks(columns, basis.layout.width * family.n_predictors).T).T

    def deviance_without(self, columns: list[int]) -> float:
        """How much the deviance rises when these coefficients are zero."""
        held = self._rows(columns)
        across = self.inverse(held.T)
        result = self._minimise(self.coef - across @ np.linalg.solve(held @ across, held @ self.coef), held)
        if not result.converged:
            raise ConvergenceError("The model without a term did not converge. Use test='wald'.")
        return 2 * (result.loss - self.loss)

    def limit(self, column: int, root: float) -> float:
        """Where the signed square root of the rise in deviance reaches `root`; NaN if it never does."""
        held = self._rows([column])
        across = self.inverse(held[0])
        variance = float(held[0] @ across)
        along, coef = across / variance, self.coef
        move = root * variance**0.5
        for _ in range(100):
            result = self._minimise(coef + move * along, held)
            if not result.converged:  # outside the domain, or too far to reach at once
                move /= 2
                if abs(move) < 1e-9 * variance**0.5:
                    break
                continue
            coef, reached = result.coef, np.copysign(np.sqrt(2 * max(result.loss - self.loss, 0.0)), root)
            distance = float(held[0] @ (coef - self.coef))
            slope = float(result.point.gradient @ along) / reached
            bound = 0.8 * abs(distance)
            move = float(np.clip((root - reached) / slope, -bound, bound)) if slope > 0 else distance
            if abs(root - reached) < 1e-4 * abs(root):  # Newton's next step leaves the square of this
                return float(held[0] @ coef) + move
        return np.nan
