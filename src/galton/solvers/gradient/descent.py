"""Run a gradient solver, and say honestly where it ended: at the optimum, short of it, or with none to reach."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from galton import plan
from galton.errors import ConvergenceError, OptionError, Remedy
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point
from galton.solvers.ancillary import maximise_fully
from galton.solvers.conditioning import require_room
from galton.solvers.estimate import Estimate, Trace, traced
from galton.solvers.exact import expected_information
from galton.solvers.gradient import batch
from galton.solvers.gradient.recipes import SGD, GradientDescent
from galton.solvers.newton import Solve
from galton.solvers.separation import Separated
from galton.solvers.start import fit_sample, valid_start

TOLERANCE = 1e-7
CLOSE_ENOUGH = 5e-4  # where epochs are long, automatic SGD stops within this share of the least loss


@dataclass(frozen=True, eq=False)
class Goal:
    """What the exact solver knows, from all rows or from a sample. It measures the descent, and never steers it."""

    likelihood: Likelihood  # in a well-conditioned basis
    inverse_curvature: Solve | None = None
    loss: float = math.nan
    separated: bool = False

    def remaining(self, point: Point) -> tuple[np.ndarray, float]:
        """The step to the optimum and the loss still to lose, judged by the gradient."""
        if self.inverse_curvature is None:
            return np.full_like(point.coef, np.inf), point.loss - self.loss
        basis = self.likelihood.basis
        gradient = np.zeros(basis.layout.width)
        gradient[basis.kept] = point.gradient
        step = -basis.to_original(self.inverse_curvature(basis.pull_back(gradient)))[basis.kept]
        return step, -float(point.gradient @ step) / 2 if math.isnan(self.loss) else point.loss - self.loss


def require_descendable(likelihood: Likelihood) -> None:
    if not (family := likelihood.family).exponential:
        raise OptionError(f"The gradient solvers are for generalized linear models, not the {family.label} model.")


def descend(likelihood: Likelihood, recipe: GradientDescent, information: bool) -> Estimate:
    require_descendable(likelihood)
    goal = _goal(likelihood)
    basis, raw = goal.likelihood.basis, goal.likelihood
    if len(basis.mixed):
        raw = replace(raw, basis=replace(basis, mixed=basis.mixed[:0], mix=basis.mix[:, :0]))
    point, trace = _run(raw, goal, recipe)
    coef = raw.basis.to_original(point.coef)
    if len(basis.mixed):
        trace = [(loss, basis.to_working(raw.basis.to_original(c)) if len(c) else c) for loss, c in trace]
    estimate = Estimate(goal.likelihood, basis.to_working(coef), max(point.loss, 0.0), None, trace, refined=coef)
    if _converged(raw, goal, point):
        estimate.information = (
            expected_information(goal.likelihood, estimate.working, raw.family) if information else None
        )
    else:
        estimate.converged, estimate.remarks = False, (_shortfall(raw, goal, point, len(trace) - 1),)
    return estimate


def _goal(likelihood: Likelihood) -> Goal:
    require_room(likelihood)
    for rows in () if likelihood.family.ancillary else filter(None, (likelihood.sample, likelihood)):  # smallest first
        if (guess := fit_sample(rows)) and guess.has_maximum:
            share = guess.share * rows.totals.weight / likelihood.totals.weight
            return Goal(likelihood, replace(guess, share=share).solve)
    try:
        exact = maximise_fully(likelihood)
    except Separated as separated:
        return Goal(separated.likelihood, separated=True)
    return Goal(exact.likelihood, exact.information.solve if exact.information else None, exact.loss)


def _epochs(likelihood: Likelihood, point: Point, recipe: GradientDescent) -> Iterator[Point]:
    step = recipe.fixed_step
    if not isinstance(recipe, SGD):
        return batch.textbook_epochs(likelihood, point, step) if step else batch.automatic_epochs(likelihood, point)
    from galton.solvers.gradient import stochastic

    if step is None:
        return stochastic.automatic_epochs(likelihood, point, recipe)
    return stochastic.textbook_epochs(likelihood, point, recipe, step)


def _run(likelihood: Likelihood, goal: Goal, recipe: GradientDescent) -> tuple[Point, Trace]:
    point = likelihood.first_point(np.full(likelihood.width, float(recipe.start)))
    if not point.is_valid and not recipe.start:
        point = likelihood.at(valid_start(likelihood))  # zero is outside the domain of a link such as the inverse
    if not point.is_valid:
        raise ConvergenceError(
            f"With every coefficient at {recipe.start:g}, some means are not valid. Leave start out."
        )
    trace, n_rows = [traced(point.loss, point.coef)], likelihood.totals.n_rows
    most = recipe.epochs or plan.most_epochs(n_rows)
    for point in _epochs(likelihood, point, recipe) if likelihood.width else ():  # noqa: B020
        trace.append(traced(point.loss, point.coef))
        if not point.is_valid:
            raise _divergence(likelihood, recipe, len(trace) - 1)
        if len(trace) > most or (recipe.epochs is None and _finished(likelihood, goal, recipe, point, trace)):
            break
    # A binomial's gradient is bounded, so too long a step makes it bounce about, but not run away.
    allowed = (1000 if likelihood.family.classifies else 10) * trace[0][0] + likelihood.units.rounding(0.0)
    if point.loss > allowed:
        raise _divergence(likelihood, recipe, len(trace) - 1)
    return point, trace


def _converged(likelihood: Likelihood, goal: Goal, point: Point) -> bool:
    step, gap = goal.remaining(point)
    units = likelihood.units
    return units.size(step, point.coef) <= TOLERANCE and gap <= 1e-9 * point.loss + units.rounding(point.loss)


def _finished(likelihood: Likelihood, goal: Goal, recipe: GradientDescent, point: Point, trace: Trace) -> bool:
    if goal.separated and point.loss < 1 and _all_on_their_side(likelihood, point):
        return True
    in_a_hurry = isinstance(recipe, SGD) and recipe.fixed_step is None and likelihood.totals.n_rows >= plan.LONG_EPOCH
    if in_a_hurry and goal.remaining(point)[1] <= CLOSE_ENOUGH * point.loss:
        return True
    if _converged(likelihood, goal, point):
        return True
    if len(trace) % 100:
        return False
    # No progress over the whole second half of the run. Near the optimum, progress is a share of what is left.
    earlier, later = (min(loss for loss, _ in half) for half in (trace[: len(trace) // 2], trace[len(trace) // 2 :]))
    left = (
        later - goal.loss if math.isfinite(goal.loss) else 1e-3 * later if goal.separated else goal.remaining(point)[1]
    )
    return earlier - later <= 0.01 * left


def _all_on_their_side(likelihood: Likelihood, point: Point) -> bool:
    family, coef = likelihood.family, point.coef
    return family.classifies and not likelihood.blocks.reduce(
        lambda block: np.count_nonzero(np.abs(block.y - family.mean(block.predictor(coef))) >= 0.5)
    )


def _shortfall(likelihood: Likelihood, goal: Goal, point: Point, epochs: int) -> str:
    if goal.separated:
        whole = _all_on_their_side(likelihood, point)
        return (
            "The data is separable, so no optimum exists: the loss keeps falling as the coefficients grow. These are "
            f"where the run stopped{', and their boundary separates the classes' * whole}. For an estimate with "
            "standard errors, leave solver out and use firth=True."
        )
    gap = max(goal.remaining(point)[1], 0.0)
    share = f" ({float(f'{100 * gap / (point.loss - gap):.2g}'):g}%)" if 0 < gap < 10 * (point.loss - gap) else ""
    about = "about " if math.isnan(goal.loss) else ""
    return (
        f"After {epochs:,} epoch{'s' * (epochs != 1)} the run is short of the optimum: its deviance is {about}"
        f"{2 * gap:.4g}{share} above the minimum. The default solver finds the optimum exactly."
    )


def _divergence(likelihood: Likelihood, recipe: GradientDescent, epochs: int) -> ConvergenceError:
    """One over the curvature's trace is a stable step: that of all rows together, or for SGD of the largest row."""
    curvature = likelihood.units.information / likelihood.typical.step**2 / likelihood.totals.n_rows
    if isinstance(recipe, SGD):
        squares = np.square(likelihood.magnitudes).sum()
    else:
        squares = likelihood.blocks.reduce(lambda block: block.design.squares().sum())
    step = recipe.fixed_step or math.inf
    suggested = 10 ** math.floor(math.log10(min(1 / (curvature * squares), step / 2)))
    automatic = "leave the step out to have it chosen on scaled columns."
    return ConvergenceError(
        f"The run diverged by epoch {epochs:,}: a step of {step:g} is too long for these columns.",
        Remedy(f"Try step={suggested:g}{{flags}}, or {automatic}", ("solver",), f"--step {suggested:g}"),
    )
