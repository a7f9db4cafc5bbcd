"""The maximum likelihood estimate, or the reason why there is none."""

from __future__ import annotations

from contextlib import suppress
from functools import partial

import numpy as np

from galton import plan
from galton.errors import ConvergenceError, GaltonError, Remedy
from galton.families.family import Family
from galton.linalg.block import Block
from galton.linalg.curvature import Factorisation
from galton.linalg.rank import GROWTH_LIMIT
from galton.linalg.rows import mean_diagonal
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Objective, Point, Units
from galton.solvers.conditioning import conditioned, is_wide, reconditioned, require_room, without_empty_columns
from galton.solvers.edge import follow_barrier, rows_on_edge
from galton.solvers.estimate import Estimate
from galton.solvers.far_rows import FarRowsOverflow, without_far_rows
from galton.solvers.least_squares import least_squares
from galton.solvers.newton import Result, newton
from galton.solvers.peaks import highest
from galton.solvers.scoring import best_scoring_point
from galton.solvers.separation import Separated, find_separation
from galton.solvers.start import (
    Guess,
    discriminant_start,
    fit_sample,
    level_start,
    valid_start,
)
from galton.solvers.wide import approach

FIRST_STEPS = 30  # after these, look for a reason before trying harder


def maximise(likelihood: Likelihood, information: bool = True, start: np.ndarray | None = None) -> Estimate:
    """With ancillary values held. Raises Separated if there is no maximum. `start` is in the design's own columns."""
    if plan.may_lack_room(likelihood.width):
        require_room(likelihood)
        likelihood = conditioned(likelihood) if is_wide(likelihood) else likelihood
    if likelihood.family.n_submodels:
        return highest(likelihood, free=False)[0]
    if likelihood.family.least_squares:
        return least_squares(likelihood)
    if likelihood.family.convex:
        return _climb(likelihood, information, start)
    found, least = _as_high_as_scoring(likelihood, information, start), np.inf
    for near in without_far_rows(likelihood):
        with suppress(GaltonError):
            start = _as_high_as_scoring(near, False, None).coef
            least = min(least, likelihood.at(likelihood.basis.to_working(start)).loss)
            other = _climb(likelihood, information, start)
            found = other if _is_higher(other.loss, found) else found
    if _is_higher(least, found):
        raise FarRowsOverflow
    return found


def _is_higher(loss: float, peak: Estimate) -> bool:
    return loss < peak.loss - 1e3 * peak.likelihood.units.rounding(peak.loss)


def _as_high_as_scoring(likelihood: Likelihood, information: bool, start: np.ndarray | None) -> Estimate:
    try:
        found = _climb(likelihood, information, start)
    except ConvergenceError:
        likelihood = conditioned(likelihood)
        if (rival := best_scoring_point(likelihood, None)) is None:
            raise
    else:
        likelihood = found.likelihood
        rival = best_scoring_point(likelihood, found.working)
        if rival is None or not _is_higher(rival.loss, found):
            return found
    return _climb(likelihood, information, likelihood.basis.to_original(rival.coef))


def _climb(likelihood: Likelihood, information: bool, start: np.ndarray | None) -> Estimate:
    """To the nearest peak."""
    family = likelihood.family
    likelihood, result, has_maximum = _first_attempt(likelihood, information, start)
    in_doubt = not has_maximum and not proves_maximum(result, likelihood.units)
    if in_doubt and (separation := find_separation(likelihood, result.step)):
        if separation.doubtful:
            result = newton(likelihood, result.point.coef, likelihood.units)
        if not proves_maximum(result, likelihood.units):
            raise Separated(likelihood, separation)
    if family.edges and (not result.converged or rows_on_edge(likelihood, result.coef)):
        result = _towards_edge(likelihood, result)
        if on_edge := rows_on_edge(likelihood, result.point.coef):
            remarks = (_edge_remark(family, on_edge),)
            return Estimate(likelihood, result.point.coef, result.point.loss, None, result.trace, remarks=remarks)
    if not result.converged or (result.factor and result.factor.growth > 10 * GROWTH_LIMIT):
        likelihood, result = _persevere(likelihood, result)
    factor = result.factor if family.canonical else None
    if information and factor is None:
        factor = expected_information(likelihood, result.coef, family)
    return Estimate(likelihood, result.coef, max(result.loss, 0.0), factor if information else None, result.trace)


def proves_maximum(result: Result, units: Units) -> bool:
    """Under separation every Newton step moves some row's predictor by about 1, so a tiny step rules it out.

    That is, unless those rows' residuals have sunk below the rounding error of the gradient.
    """
    if result.factor is None:
        return False
    rounding = 1e-16 * result.factor.growth**2 * np.sqrt(units.information / result.factor.curvature.diagonal())
    return units.size(rounding, result.point.coef) < 1e-5


def expected_information(objective: Objective, coef: np.ndarray, family: Family) -> Factorisation:
    curvature = objective.at(coef, "expected").curvature
    if not (factor := curvature and curvature.factorise()):
        raise _no_convergence(family)
    return factor


def _first_attempt(
    likelihood: Likelihood, information: bool, start: np.ndarray | None
) -> tuple[Likelihood, Result, bool]:
    """The curvature that Newton needs anyway shows whether the design needs another basis."""
    if near := approach(likelihood, proving=not information) if start is None else None:
        if near.converged:
            return likelihood, near, True
        start = likelihood.basis.to_original(near.point.coef)
    guess, first = _begin(likelihood, start)
    factor, at_null = first.soundly_factorised(), guess is None
    if first.curvature and not factor:
        if trimmed := without_empty_columns(likelihood, first):
            (likelihood, first), guess = trimmed, None
        else:
            likelihood = conditioned(likelihood)
            guess, first = _begin(likelihood, start)
            at_null = guess is None
    if start is None or not first.is_valid:
        better = _better_start(likelihood, first, at_null, factor)
        guess, first = guess if better is first else None, better
    has_maximum = guess is not None and guess.has_maximum
    finish = not has_maximum or (information and likelihood.family.canonical)
    guide = None if guess is None else guess.solve
    result = newton(likelihood, first, likelihood.units, None, FIRST_STEPS, guide, finish)
    result.trace[:0] = [] if near is None or len(first.coef) < len(near.step) else near.trace[:-1]
    return likelihood, result, has_maximum


def _begin(likelihood: Likelihood, start: np.ndarray | None) -> tuple[Guess | None, Point]:
    """The point has a curvature, unless the sample has shown the design to be sound."""
    if start is not None:
        return None, likelihood.at(likelihood.basis.to_working(start), "observed")
    if guess := fit_sample(likelihood):
        first = likelihood.first_point(guess.coef, None if guess.full_rank else "observed")
        if first.loss * guess.share <= 2 * guess.loss + 1e-3 * likelihood.units.information * guess.share:
            return guess, first  # otherwise rows outside the sample, such as outliers, are far off
    return None, likelihood.first_point(level_start(likelihood), "expected")


def _better_start(likelihood: Likelihood, first: Point, at_null: bool, factor: Factorisation | None) -> Point:
    if not first.is_valid or (at_null and not likelihood.keeps_intercept):
        first, at_null = likelihood.at(valid_start(likelihood), "observed"), False
    other = discriminant_start(likelihood, first, factor) if at_null and factor else None
    if other is not None and (point := likelihood.at(other, "observed")).loss < first.loss:
        first = point
    if not first.is_valid:
        raise ConvergenceError("The likelihood overflows at the start. Rescale the response, weights or offset.")
    return first


def _towards_edge(likelihood: Likelihood, stalled: Result) -> Result:
    coef = follow_barrier(likelihood, valid_start(likelihood))
    if coef is None:
        raise _no_convergence(likelihood.family)
    result = newton(likelihood, coef, likelihood.units, max_steps=15)
    result.trace[:0] = stalled.trace
    return result


def _persevere(likelihood: Likelihood, result: Result) -> tuple[Likelihood, Result]:
    """Means of very different sizes can spoil a sound design. Choose the basis again under their weights."""
    for _ in range(4):
        coefs = [likelihood.basis.to_original(coef) for coef in (result.coef, *(c for _, c in result.trace if len(c)))]
        if likelihood.family.n_predictors == 1 and np.isfinite(result.point.loss):
            with suppress(ConvergenceError):
                likelihood = reconditioned(likelihood, partial(_working_weights, likelihood.family, coefs[0]))
        start, *earlier = map(likelihood.basis.to_working, coefs)
        trace = [(loss, coef) for (loss, _), coef in zip(result.trace[:-1], earlier, strict=False)]
        result = newton(likelihood, start, likelihood.units)
        result.trace[:0] = trace
        if result.factor and result.factor.growth < 100 * GROWTH_LIMIT:
            return likelihood, result
    raise _no_convergence(likelihood.family)


def _working_weights(family: Family, coef: np.ndarray, block: Block) -> np.ndarray:
    return block.weighted(mean_diagonal(family.derivatives(block.y, block.predictor(coef), "expected")[2]))


def _edge_remark(family: Family, n_rows: int) -> str:
    ends = " or ".join(f"{family.mean(np.array([edge.eta]))[0]:g}" for edge in family.edges)
    return (
        f"The maximum lies on the edge of the {family.link.name} link's domain: {n_rows:,} fitted "
        f"{'mean is' if n_rows == 1 else 'means are'} {ends}. Wald standard errors don't hold there, so none are given."
    )


def _no_convergence(family: Family) -> ConvergenceError:
    return ConvergenceError(
        f"No finite optimum was found for the {family.name} family with the {family.link.name} link. Some means run "
        "to the end of what the link can give, as when a whole group's responses lie outside its range, or a "
        "predictor is very skewed. Write such a predictor as log(x).",
        Remedy("Try another link, or a small penalty (alpha=).", ("link", "alpha")),
    )
