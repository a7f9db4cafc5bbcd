"""The restricted likelihood of a model with smooths: of a working linear model, and by Laplace's approximation.

The parameters are any groups' theta, one for each penalty, and the family's ancillary values. A penalty's is the
asinh of an SD. So it is a logarithm for a rough curve, yet zero is an ordinary point, where the curve is a line.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from galton.families.family import Family
from galton.mixed.problem import Evaluation, Problem
from galton.mixed.response import Conditional
from galton.mixed.smooth.dispersion import Dispersion
from galton.mixed.smooth.posterior import Posterior
from galton.mixed.smooth.rows import Passes, Sums

ROUGHEST = 40.0  # a parameter beyond which there is no penalty left


@dataclass(frozen=True, eq=False)
class Smoothing:
    problem: Problem  # whose last groupings are the penalties
    passes: Passes
    penalties: np.ndarray  # their diagonals, scaled so that a curve starts to bend at a parameter of one
    dispersion: Dispersion

    @cached_property
    def penalised(self) -> np.ndarray:
        return self.penalties.any(axis=0).astype(float)

    @cached_property
    def places(self) -> slice:
        """Of the penalties' parameters."""
        return slice(len(self.problem.unit_theta) - len(self.penalties), len(self.problem.unit_theta))

    def _precisions(self, parameters: np.ndarray) -> np.ndarray:
        return self.penalties / np.maximum(np.sinh(parameters[self.places]) ** 2, 1e-200)[:, None]

    def posterior(self, sums: Sums, parameters: np.ndarray) -> Posterior | None:
        if not np.abs(parameters[self.places]).max() < ROUGHEST or not np.isfinite(sums.loss):
            return None
        precisions = self._precisions(parameters).sum(axis=0) + (1 - self.penalised)
        roots = self.problem.roots(parameters)[: len(self.passes.shapes)] if self.passes.shapes else []
        found = Posterior(sums, self.penalised, np.where(precisions < 1e150, precisions**-0.5, 0.0), roots)
        return found if np.isfinite(found.log_determinant) else None

    def profiled(self, posterior: Posterior, family: Family) -> tuple[float, float]:
        dispersion, loss = self.dispersion.profiled(posterior.loss + np.dot(*posterior.mode) / 2, family)
        return dispersion, loss + posterior.log_determinant / 2 + posterior.sums.drift @ posterior.step

    def loss(self, posterior: Posterior | None, family: Family) -> float:
        return self.profiled(posterior, family)[1] if posterior else np.inf

    def choice_df(self, posterior: Posterior, point: Fitted) -> float:
        """What doubt over the log penalties adds to the edf (Wood, Pya and Säfken, 2016), through the mean and the root
        of the covariance. That root is symmetric where the covariance is the identity, so no basis is special."""
        shares = self._precisions(point.parameters) * posterior.sds**2  # of each coefficient's penalty
        shares, inverse, scaled = shares[shares.any(axis=1)], posterior.inverse, posterior.scaled
        normals = point.coef / np.maximum(posterior.sds, 1e-300) / np.sqrt(point.dispersion)
        moves, squares = inverse @ (shares * normals).T, shares @ normals**2
        hessian = (shares @ shares.T - shares @ inverse**2 @ shares.T) / 2 - (shares * normals) @ moves
        hessian -= np.outer(squares, squares) / (2 * self.dispersion.df)
        values, vectors = np.linalg.eigh(hessian)
        values, vectors = values[values > 1e-9], vectors[:, values > 1e-9]
        of_mean = np.diag(vectors.T @ moves.T @ scaled @ moves @ vectors)
        of_root = np.diag(vectors.T @ shares @ (inverse * (inverse @ scaled @ inverse)) @ shares.T @ vectors) / 4
        return float(of_mean @ (1 / values) + of_root @ (1 / (values + 0.1)))

    def evaluation(self, posterior: Posterior, parameters: np.ndarray, family: Family) -> Fitted | None:
        vector, (dispersion, loss) = posterior.mode[0], self.profiled(posterior, family)
        of_sds, of_roots = posterior.slopes(dispersion)
        own = parameters[self.places]
        gradient = self._precisions(parameters) @ (of_sds * posterior.sds**2) / np.where(own, np.tanh(own), np.inf)
        if of_roots:
            gradient = self.problem.theta([*of_roots, *gradient[:, None, None]])
        parts = vector[: posterior.width], vector[posterior.width :], posterior.shrinkage, posterior.reduced
        found = Fitted(parameters, loss, gradient, *parts, family, dispersion, dispersion, posterior=posterior)  # type: ignore[arg-type]
        return found if np.isfinite(loss) else None


@dataclass(eq=False, kw_only=True)
class Fitted(Evaluation):
    posterior: Posterior


class WorkingMarginal:
    """It sees no rows. It is exact for least squares, and otherwise has the exact gradient where its sums were made."""

    def __init__(self, smoothing: Smoothing, sums: Sums, family: Family) -> None:
        self.smoothing, self.sums, self.family, self.problem = smoothing, sums, family, smoothing.problem
        self.n_searched, self.rest = len(self.problem.unit_theta), np.empty(0)

    def at(self, parameters: np.ndarray) -> Fitted | None:
        posterior = self.smoothing.posterior(self.sums, parameters)
        return self.smoothing.evaluation(posterior, parameters, self.family) if posterior else None


class SmoothMarginal:
    def __init__(self, smoothing: Smoothing, sums: Sums, family: Family, safe: np.ndarray) -> None:
        """`sums` are where the next search for the mode begins. `safe` is in the domain, and has no penalty."""
        self.smoothing, self.sums, self.family, self.safe, self.problem = (
            smoothing,
            sums,
            family,
            safe,
            smoothing.problem,
        )
        self.rest = family.ancillary.values if family.ancillary and not family.ancillary.at_limit else np.empty(0)
        self.n_searched = len(self.problem.unit_theta) + len(self.rest)

    def at(self, parameters: np.ndarray) -> Fitted | None:
        smoothing, passes, family = self.smoothing, self.smoothing.passes, self.family
        if len(values := parameters[len(self.problem.unit_theta) :]) and family.ancillary:
            family = family.ancillary.with_values(values)
            if family.with_values(values + 1).at_limit or not family.is_valid:
                return None
        if (posterior := self.mode(parameters, family)) is None:
            return None
        self.sums = posterior.sums
        response = Conditional(family, smoothing.profiled(posterior, family)[0])
        drift, own, scores = passes.slopes(response, self.sums.vector, posterior.variances(passes.mix))
        posterior.sums = self.sums._replace(drift=drift)
        if (point := smoothing.evaluation(posterior, parameters, family)) is None or not family.ancillary:
            return point
        constant = passes.rows.reduce(lambda rows: response.constant(rows.block)) if family.fixed_dispersion else 0.0
        slopes = own + (posterior.times(drift) - posterior.step / response.dispersion) @ scores
        return replace(point, loss=point.loss - constant, gradient=np.append(point.gradient, slopes))

    def mode(self, parameters: np.ndarray, family: Family, tolerance: float = 1e-17) -> Posterior | None:
        """By Newton's method, until the means move by the tolerance's root, as a share of their size."""
        smoothing, passes, last = self.smoothing, self.smoothing.passes, np.inf
        best, size = (np.inf, self.safe, 0 * self.safe), passes.likelihood.typical.information
        vector, pull = guess.mode if (guess := smoothing.posterior(self.sums, parameters)) else best[1:]
        for _ in range(100):
            sums = passes.sums(family, vector, "observed")
            loss, exact, posterior = sums.loss + vector @ pull / 2, None, None
            if loss <= best[0] + 1e-11 * abs(best[0]) + 1e-14 * size and np.isfinite(loss):
                exact = smoothing.posterior(sums, parameters)
                posterior = exact or smoothing.posterior(passes.sums(family, vector, "larger"), parameters)
            if posterior is None:
                if np.array_equal(vector, best[1]):
                    return None
                vector, pull = (vector + best[1]) / 2, (pull + best[2]) / 2
                continue
            move = abs(posterior.decrement) / size
            if exact and (move <= tolerance or last / 4 < move < 1e-13):
                return exact
            best, (vector, pull), last = (loss, vector, pull), posterior.mode, move
        return None
