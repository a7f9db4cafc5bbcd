"""Safeguarded Newton. On many rows an old or sampled curvature, mended by BFGS, steers; only exact gradients decide."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from galton import plan
from galton.families.family import Information
from galton.linalg.curvature import Factorisation
from galton.objectives.objective import Objective, Point, Units
from galton.solvers.estimate import Trace, traced

Solve = Callable[[np.ndarray], np.ndarray]
LEAP = 2.5  # a longer step for a level is not to be trusted
FAR = 0.1  # for a first step
SLOW = 0.2  # a step that is not this much shorter than the last calls for a fresh curvature


@dataclass(slots=True, eq=False)
class Result:
    point: Point  # the last one evaluated
    step: np.ndarray  # from there
    converged: bool
    factor: Factorisation | None  # of the curvature at `point`, if it was computed there and is positive definite
    trace: Trace

    @property
    def coef(self) -> np.ndarray:
        return self.point.coef + self.step if self.converged else self.point.coef

    @property
    def loss(self) -> float:
        return self.point.loss + (self.point.gradient.dot(self.step) / 2 if self.converged else 0.0)


def newton(
    objective: Objective,
    start: np.ndarray | Point,
    units: Units,
    tolerance: float | None = None,
    max_steps: int = 100,
    guide: Solve | None = None,
    finish: bool = True,
    held: np.ndarray | None = None,
) -> Result:
    """Stop once a step would change no mean by more than about `tolerance` of its size; by default the plan's.

    `guide` applies an approximate inverse curvature, to be used while it works; `finish` then asks for an exact one at
    the end. The combinations of coefficients in the rows of `held` keep their starting values.
    """
    point = start if isinstance(start, Point) else objective.at(start, None if guide else "observed")
    metric = Metric(guide, held) if guide else None
    progress = Progress(units, tolerance or plan.newton_tolerance(units.n_rows), finish, eager=guide is None)
    trace, step = [traced(point.loss, point.coef)], np.zeros(len(point.coef))
    for _ in range(max_steps if point.is_valid else 0):
        factor = None
        if point.curvature is not None:
            factor, usable = _factorise(objective, point)
            metric = Metric(usable.solve, held) if usable else None
        if metric is None:
            break
        step = -metric.solve(point.gradient)
        progress.measure(point, step, exact=factor is not None)
        if progress.done and (factor is not None or (point.curvature is None and not finish)):
            return Result(point, step, True, factor, trace)
        fresh = progress.wants_curvature
        if factor and held is None and progress.is_early_leap:
            step = _tempered(point, step, factor, units)
        following = line_search(objective, point, step, units, "observed" if fresh else None)
        if following is None:
            break
        if not fresh:
            metric.learn(following.coef - point.coef, following.gradient - point.gradient)
        point = following
        trace.append(traced(point.loss, point.coef))
    return Result(point, step, False, None, trace)


@dataclass(slots=True)
class Progress:
    """What the steps so far say: whether to stop, and whether the next point needs its own curvature."""

    units: Units
    tolerance: float
    finish: bool
    eager: bool
    n_steps: int = 0
    size: float = math.inf
    decrement: float = math.inf  # twice what the step should gain
    rate: float = 1.0  # by which the next step should be shorter
    stalls: int = 0
    done: bool = False

    def measure(self, point: Point, step: np.ndarray, exact: bool) -> None:
        units, self.n_steps = self.units, self.n_steps + 1
        size, decrement = units.size(step, point.coef if self.n_steps > 8 else None), -float(point.gradient.dot(step))
        self.stalls = self.stalls + 1 if exact and decrement >= 0.9 * self.decrement and size < 1e-4 else 0
        if exact and units.levels is not None and point.curvature:  # long steps of columns that cancel change no weight
            self.rate = min(size / 2, units.size(point.gradient / point.curvature.diagonal()))
        elif exact or self.size == math.inf:  # a sample has few rows of each level, so it steers those badly
            self.rate = size if exact or units.levels is not None else 0.1
        else:
            self.rate = size / self.size
        settled = decrement * units.n_rows <= (1e4 * self.tolerance) ** 2 * abs(point.loss) + 1e-22 * units.information
        at_rounding = self.stalls >= 3 and decrement < units.rounding(point.loss)
        self.done = (size <= self.tolerance and settled) or at_rounding
        self.size, self.decrement = size or math.inf, decrement

    @property
    def wants_curvature(self) -> bool:
        if self.done or (self.eager and plan.curvature_is_cheap(self.units.n_rows)):
            return True
        rate = self.rate if self.units.levels is None else max(self.rate, 0.03)  # some rare level always lags
        next_is_last = self.finish and self.size * rate <= 0.8 * self.tolerance
        if plan.curvature_is_costly(self.units.n_dense):  # the first steps are slow while BFGS learns
            return next_is_last or (self.rate > 3 * SLOW and (self.n_steps > 6 or self.eager))
        if self.n_steps == 1 and self.size > FAR and plan.curvature_is_narrow(len(self.units.reach)):
            return True  # the guide is from so few rows that BFGS would take three more steps
        is_patient = self.units.levels is not None and self.size < 0.05  # levels' curvature takes four gradients
        return next_is_last or self.rate > SLOW * (1 + is_patient)

    @property
    def is_early_leap(self) -> bool:
        return self.n_steps < 8 and LEAP < self.size < math.inf


def _factorise(objective: Objective, point: Point) -> tuple[Factorisation | None, Factorisation | None]:
    """The factor of a true curvature if there is one, and a factor to step with."""
    if factor := point.factorised():
        return factor, factor
    larger = objective.at(point.coef, "larger").curvature
    assert larger is not None
    if factor := larger.factorise():
        return factor, factor
    return None, larger.plus_diagonal(1e-10 * larger.diagonal() + 1e-300).factorise()


def _tempered(point: Point, step: np.ndarray, factor: Factorisation, units: Units) -> np.ndarray:
    """A rare level can overshoot without raising the total loss. Damping by its own gradient bounds its step by 2."""
    if units.levels is None or units.size(step * units.levels) <= LEAP:
        return step
    damped = factor.curvature.plus_diagonal(np.abs(point.gradient) * units.reach * units.levels / 2).factorise()
    return step if damped is None else -damped.solve(point.gradient)


def line_search(
    objective: Objective, point: Point, step: np.ndarray, units: Units, information: Information
) -> Point | None:
    """Shorten the step until it stays in the domain and lowers the loss."""
    slope, allowance, length = float(point.gradient.dot(step)), units.rounding(point.loss), 1.0
    for attempt in range(40):
        trial = objective.at(point.coef + (length * step if attempt else step), None if attempt else information)
        rise = trial.loss - point.loss
        # Where rounding hides the change in the loss, the slope still shows progress.
        if trial.is_valid and (
            rise <= 1e-4 * length * slope + allowance
            or (rise <= 1e-9 * abs(point.loss) and abs(trial.gradient @ step) <= -0.5 * slope)
        ):
            return objective.at(trial.coef, information) if information and trial.curvature is None else trial
        length *= 0.5 if attempt < 4 else 0.1
        if length * units.size(step) < 1e-15:
            break
    return None


class Metric:
    """An inverse curvature, with the BFGS updates made since it was computed."""

    def __init__(self, inverse: Solve, held: np.ndarray | None) -> None:
        self.inverse = inverse if held is None else restricted(inverse, held)
        self.updates: list[tuple[np.ndarray, np.ndarray, float]] = []

    def learn(self, step: np.ndarray, change: np.ndarray) -> None:
        if (product := float(step @ change)) > 0:
            self.updates.append((step, change, product))

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        if not self.updates:
            return self.inverse(gradient)
        shares = []
        for step, change, product in reversed(self.updates):
            shares.append(step @ gradient / product)
            gradient = gradient - shares[-1] * change
        direction = self.inverse(gradient)
        for (step, change, product), share in zip(self.updates, reversed(shares), strict=True):
            direction = direction + (share - change @ direction / product) * step
        return direction


def restricted(inverse: Solve, held: np.ndarray) -> Solve:
    """The inverse curvature within the subspace where `held @ step` is zero."""
    across = inverse(held.T)
    pull = np.linalg.solve(held @ across, across.T)
    return lambda gradient: inverse(gradient) - across @ (pull @ gradient)
