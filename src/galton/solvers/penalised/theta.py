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
from galton.solvers.theta import LARGEST_THETA, histogram_of, log_theta_step, overdispersion


def settle_theta(
    problem: Standardised, penalty: Penalty, tolerance: Tolerance, coef: np.ndarray
) -> tuple[Point, Family]:
    """Starts from the theta of the problem's own family."""
    source, family = problem.likelihood.source, problem.likelihood.family
    histogram = histogram_of(source)
    theta, gave_up = getattr(family, "theta", np.inf), False
    last = np.nan, np.nan  # log theta and its step, a turn ago
    for _ in range(200):
        family = make_family("negative_binomial", family.link, theta=theta)
        problem = problem.with_family(family)
        (point,) = Follower(problem, penalty, tolerance, [(1.0, problem.at([coef])[0])]).follow([1.0])
        coef, stored = point.coef, problem.stored(point.coef)[0]
        if theta == np.inf:
            excess, squares = source.reduce(partial(overdispersion, family, stored))
            if gave_up or squares >= LARGEST_THETA * excess:
                return point, family
            theta = squares / excess
            continue
        change = log_theta_step(problem.likelihood, stored, histogram, theta)
        if abs(change) <= max(10 * tolerance.share, 1e-10, 1e-14 * theta * theta):
            return point, family
        slope, last = (change - last[1]) / (np.log(theta) - last[0]), (np.log(theta), change)
        theta *= np.exp(_stretched(change, slope))
        if gave_up := theta > LARGEST_THETA:
            theta = np.inf
    raise ConvergenceError("The negative binomial's theta did not settle. Try the log link, or family='quasipoisson'.")


def _stretched(change: float, slope: float) -> float:
    """With few rows the coefficients give back much of each step, so that turns crawl. A secant allows for that."""
    return float(np.clip(change / max(-slope, 0.02), -1.5, 1.5)) if slope > -1 and abs(change) < 0.1 else change
