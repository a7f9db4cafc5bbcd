"""A penalised negative binomial: the coefficients and the unpenalised theta take turns."""

from __future__ import annotations

from functools import partial

import numpy as np

from galton.errors import ConvergenceError
from galton.families.choice import make_family
from galton.families.family import Family
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.penalised.descent import Tolerance
from galton.solvers.penalised.screening import Follower
from galton.solvers.theta import LARGEST_THETA, _histogram, _merged, _newton_step, _overdispersion


def settle_theta(
    problem: Standardised, penalty: Penalty, tolerance: Tolerance, coef: np.ndarray
) -> tuple[Point, Family]:
    """Starts from the theta of the problem's own family."""
    source, family = problem.likelihood.source, problem.likelihood.family
    histogram = source.reduce(lambda block: _histogram(block.y, block.weighted(np.ones(len(block)))), _merged)
    theta, gave_up = getattr(family, "theta", np.inf), False
    for _ in range(200):
        family = make_family("negative_binomial", family.link, theta=theta)
        problem = problem.with_family(family)
        (point,) = Follower(problem, penalty, tolerance, [(1.0, problem.at([coef])[0])]).follow([1.0])
        coef, stored = point.coef, problem.stored(point.coef)[0]
        if theta == np.inf:
            excess, squares = source.reduce(partial(_overdispersion, family, stored))
            if gave_up or squares >= LARGEST_THETA * excess:
                return point, family
            theta = squares / excess
            continue
        change = _newton_step(problem.likelihood, stored, histogram, theta)
        if abs(change) <= max(10 * tolerance.share, 1e-10, 1e-14 * theta * theta):
            return point, family
        theta *= np.exp(change)
        if gave_up := theta > LARGEST_THETA:
            theta = np.inf
    raise ConvergenceError("The negative binomial's theta did not settle. Try the log link, or family='quasipoisson'.")
