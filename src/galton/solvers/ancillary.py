"""Estimate a family's ancillary parameters, such as theta, along with the coefficients."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.families.family import Ancillary, Family
from galton.linalg.block import Block
from galton.linalg.curvature import Dense
from galton.objectives.joint import Joint
from galton.objectives.likelihood import Likelihood
from galton.solvers.edge import rows_on_edge
from galton.solvers.estimate import Estimate
from galton.solvers.exact import expected_information, maximise
from galton.solvers.newton import newton
from galton.solvers.peaks import highest

T = TypeVar("T")
Refit = Callable[[Ancillary], tuple[T, Likelihood, np.ndarray]]  # some result, with its likelihood and coefficients


def maximise_fully(likelihood: Likelihood, information: bool = True) -> Estimate:
    """`maximise`, with nothing held."""
    if (ancillary := likelihood.family.ancillary) is None:
        return maximise(likelihood, information)
    if ancillary.n_submodels:
        return highest(likelihood)[0]
    pilot = maximise(likelihood.with_family(ancillary.pilot), information=ancillary.orthogonal)
    family = _matched(ancillary, pilot.likelihood, pilot.working)
    estimate = _in_turns(pilot, family) if ancillary.orthogonal else _jointly(pilot, family)
    likelihood = estimate.likelihood
    if not information or rows_on_edge(likelihood, estimate.working):
        return replace(estimate, information=None)
    return replace(estimate, information=expected_information(estimate.objective, estimate.parameters, family))


def _matched(family: Ancillary, likelihood: Likelihood, coef: np.ndarray) -> Ancillary:
    sums = likelihood.blocks.reduce(lambda block: family.moments(block, family.mean(block.predictor(coef))))
    return family.matching(*sums)


def _jointly(pilot: Estimate, family: Ancillary) -> Estimate:
    joint = Joint(pilot.likelihood.with_family(family), family)
    result = newton(joint, np.append(pilot.working, family.values), joint.units, max_steps=200)
    if not result.converged:
        raise _unsettled(family)
    coef, values = np.split(result.coef, [len(pilot.working)])
    likelihood = joint.likelihood.with_family(family.with_values(values))
    loss = likelihood.at(coef).loss
    trace = [(value - result.loss + loss, point[: len(coef)]) for value, point in result.trace]
    return Estimate(likelihood, coef, loss, None, trace)


def _in_turns(pilot: Estimate, family: Ancillary) -> Estimate:
    """The last curvature usually steers the few steps that each turn takes."""
    last = replace(pilot, likelihood=pilot.likelihood.with_family(family), remarks=pilot.remarks + family.remarks)

    def refit(family: Ancillary) -> tuple[Estimate, Likelihood, np.ndarray]:
        nonlocal last
        likelihood, factor = last.likelihood.with_family(family), None if family.edges else last.information
        steered = factor and newton(likelihood, last.working, likelihood.units, None, 30, factor.solve, finish=False)
        if steered and steered.converged:
            last = Estimate(likelihood, steered.coef, steered.loss, steered.factor or factor, last.trace)
        else:
            last = maximise(likelihood, start=None if family.edges else last.coef)
        return replace(last, remarks=last.remarks + family.remarks), last.likelihood, last.working

    return last if family.at_limit else take_turns(family, refit, plan.newton_tolerance(pilot.likelihood.totals.n_rows))


def take_turns(family: Ancillary, refit: Refit[T], tolerance: float) -> T:
    """Fit the coefficients with the ancillary values held, and step those with the means held, until both settle."""
    last_values = last_step = np.array(np.nan)
    for _ in range(200):
        result, likelihood, coef = refit(family)
        if family.at_limit:  # where it stays, if steps led there or the moments point there
            if np.isfinite(last_step).all() or (family := _matched(family, likelihood, coef)).at_limit:
                return result
            continue
        step = _step(family, likelihood, coef)
        if (np.abs(step) * family.reach).max() <= tolerance:
            return result
        # With few rows the coefficients give back much of each step, so that turns crawl. A secant allows for that.
        slope, last_values, last_step = (step - last_step) / (family.values - last_values), family.values, step
        step = np.where((slope > -1) & (np.abs(step) < 0.1), step / np.maximum(-slope, 0.02), step)
        family = family.with_values(family.values + step.clip(-1.5, 1.5))
    raise _unsettled(family)


def _step(ancillary: Ancillary, likelihood: Likelihood, coef: np.ndarray) -> np.ndarray:
    def summarise(block: Block) -> tuple[np.ndarray, np.ndarray]:
        scores, _, own = ancillary.ancillary_derivatives(block, block.predictor(coef), "observed")
        return block.weighted(scores).sum(axis=0), own

    score, hessian = likelihood.blocks.reduce(summarise)
    return factor.solve(score) if (factor := Dense(hessian).factorise()) else np.sign(score)


def _unsettled(family: Family) -> ConvergenceError:
    return ConvergenceError(
        f"The {family.name} family's {' and '.join(family.settings)} did not settle, as when the model fits every row "
        "exactly. Try the family's default link, or a quasi family."
    )
