"""Estimate a family's ancillary parameters, such as theta, along with the coefficients."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from galton import plan
from galton.devices import on_host
from galton.errors import GaltonError
from galton.families.family import Ancillary
from galton.families.tweedie import EstimatedTweedie
from galton.linalg.block import Block
from galton.linalg.curvature import Dense
from galton.objectives.likelihood import Likelihood
from galton.solvers.edge import rows_on_edge
from galton.solvers.estimate import Estimate
from galton.solvers.exact import expected_information, maximise
from galton.solvers.joint import matched, maximise_jointly, unsettled
from galton.solvers.newton import newton
from galton.solvers.peaks import highest
from galton.solvers.power import settle_power

T = TypeVar("T")
Refit = Callable[[Ancillary], tuple[T, Likelihood, np.ndarray]]  # some result, with its likelihood and coefficients


def maximise_fully(likelihood: Likelihood, information: bool = True) -> Estimate:
    """`maximise`, with nothing held."""
    if (ancillary := likelihood.family.ancillary) is None:
        return maximise(likelihood, information)
    if ancillary.n_submodels:
        return highest(likelihood)[0]
    if not ancillary.orthogonal:
        return maximise_jointly(likelihood, ancillary, information)
    if not ancillary.fixed_dispersion and likelihood.sample is not None:  # which spares passes of a costly density
        with suppress(GaltonError):
            ancillary = maximise_fully(likelihood.sample, False).likelihood.family.ancillary or ancillary
    assert ancillary.pilot is not None
    pilot = maximise(likelihood.with_family(ancillary.pilot), information=False)
    estimate = _in_turns(pilot, family := matched(ancillary, pilot.likelihood, pilot.working))
    if not information or rows_on_edge(estimate.likelihood, estimate.working):
        return replace(estimate, information=None)
    return replace(estimate, information=expected_information(estimate.likelihood, estimate.working, family))


def _in_turns(pilot: Estimate, family: Ancillary) -> Estimate:
    """The last curvature usually steers the few steps that each turn takes. The pilot's may be far too large."""
    last = replace(pilot, likelihood=pilot.likelihood.with_family(family), remarks=pilot.remarks + family.remarks)
    if not (family.at_limit or family.edges):
        last.information = last.likelihood.at(last.working, "expected").factorised()

    def refit(family: Ancillary) -> tuple[Estimate, Likelihood, np.ndarray]:
        nonlocal last
        likelihood, factor = last.likelihood.with_family(family), None if family.edges else last.information
        foreign = factor is pilot.information  # its steps are too short to judge by, so end with the family's own
        steered = factor and newton(likelihood, last.working, likelihood.units, None, 30, factor.solve, finish=foreign)
        if steered and steered.converged:
            last = Estimate(likelihood, steered.coef, steered.loss, steered.factor or factor, last.trace)
        else:
            last = maximise(likelihood, start=None if family.edges else last.coef)
        return replace(last, remarks=last.remarks + family.remarks), last.likelihood, last.working

    return last if family.at_limit else take_turns(family, refit, plan.newton_tolerance(pilot.likelihood.totals.n_rows))


def take_turns(family: Ancillary, refit: Refit[T], tolerance: float) -> T:
    """Fit the coefficients with the ancillary values held, and step those with the means held, until both settle."""
    if isinstance(family, EstimatedTweedie):
        return settle_power(family, refit, tolerance)
    turns: list[tuple[np.ndarray, np.ndarray]] = []
    for _ in range(200):
        result, likelihood, coef = refit(family)
        if family.at_limit:  # where it stays, if steps led there or the moments point there
            if turns or (family := matched(family, likelihood, coef)).at_limit:
                return result
            continue
        step = _step(family, likelihood, coef)
        if family.limit_name and step.max() > 0.5 and (limit := matched(family, likelihood, coef)).at_limit:
            family, turns = limit, []  # which steps would near for ever
            continue
        if (np.abs(step) * family.reach).max(initial=0.0) <= tolerance:
            return result
        turns = [*turns[-len(step) :], (family.values, step)]
        step = _hastened(turns) if turns[1:] and np.abs(step).max() < 0.1 else step
        step = step * min(1.0, 1.5 / np.abs(step).max())
        while not family.with_values(family.values + step).is_valid:
            step /= 2
        family = family.with_values(family.values + step)
    raise unsettled(family)


def _hastened(turns: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The coefficients give back much of each step, so that turns crawl. Anderson's secant allows for that."""
    (moves, changes), step = np.diff(turns, axis=0).transpose(1, 2, 0), turns[-1][1]
    secant = step - (moves + changes) @ np.linalg.lstsq(changes, step, 1e-8)[0]
    if secant @ step <= 0:  # it curves the wrong way, which one value alone can stride past
        return step * (50 if len(step) == 1 else 1)
    return secant * min(1.0, 50 * np.abs(step).max() / np.abs(secant).max())


def _step(ancillary: Ancillary, likelihood: Likelihood, coef: np.ndarray) -> np.ndarray:
    def summarise(block: Block) -> tuple[np.ndarray, np.ndarray]:
        scores, _, own = ancillary.ancillary_derivatives(block, block.predictor(coef), "observed")
        return on_host(block.weighted(scores).sum(axis=0)), own

    score, hessian = likelihood.blocks.reduce(summarise)
    return factor.solve(score) if (factor := Dense(hessian).factorise()) else np.sign(score)
