"""Solve Firth's adjusted score equations. The estimate is finite even under separation."""

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.objectives.firth import Firth
from galton.objectives.likelihood import Likelihood
from galton.solvers.conditioning import conditioned, require_room
from galton.solvers.estimate import Estimate
from galton.solvers.exact import expected_information
from galton.solvers.newton import newton
from galton.solvers.start import fit_sample, valid_start


def reduce_bias(likelihood: Likelihood) -> Estimate:
    require_room(likelihood)
    likelihood = conditioned(likelihood)
    guess, tolerance = fit_sample(likelihood), plan.newton_tolerance(likelihood.totals.n_rows) / 1000
    result = newton(
        Firth(likelihood), guess.coef if guess else valid_start(likelihood), likelihood.units, tolerance, 3000
    )
    coef = result.coef if result.converged else None
    if coef is not None and not likelihood.family.canonical:
        coef = _solve_adjusted_score(likelihood, coef, tolerance)
    if coef is None:
        raise ConvergenceError(
            f"Firth's estimate was not found with the {likelihood.family.link.name} link. "
            "Try the family's default link, or a penalty (alpha=)."
        )
    information = expected_information(likelihood, coef, likelihood.family)
    return Estimate(likelihood, coef, likelihood.at(coef).loss, information, result.trace)


def _solve_adjusted_score(likelihood: Likelihood, coef: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Scoring steps from the nearby penalised optimum, shortened whenever one turns back on the last."""
    adjusted, length, last = Firth(likelihood, unbiased=True), 1.0, np.zeros_like(coef)
    for _ in range(3000):
        point = adjusted.at(coef, "expected")
        if point.curvature is None or (factor := point.curvature.factorise()) is None:
            return None
        step = -factor.solve(point.gradient)
        if likelihood.units.size(step) <= tolerance:
            return coef + length * step
        length = length / 2 if last @ point.gradient > 0 else min(1.0, 1.2 * length)
        coef, last = coef + length * step / max(likelihood.units.size(step), 1.0), step
    return None
