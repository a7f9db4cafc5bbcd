"""Safeguarded Newton. On many rows an old or sampled curvature, mended by BFGS, steers; only exact gradients decide."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from galton.families.family import Curvature
from galton.linalg.gram import Cholesky
from galton.objectives.objective import Objective, Point, Scale
from galton.solvers.estimate import Trace, traced

Solve = Callable[[np.ndarray], np.ndarray]
MANY_ROWS = 15_000
LEAP = 2.5  # a longer step for a level is not to be trusted
SLOW = 0.2  # a step that is not this much shorter than the last calls for a fresh curvature


@dataclass(slots=True, eq=False)
class Result:
    point: Point  # the last one evaluated
    step: np.ndarray  # from there
    converged: bool
    cholesky: Cholesky | None  # of the curvature at `point`, if it was computed there and is positive definite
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
    scale: Scale,
    tolerance: float,
    max_steps: int = 100,
    guide: Solve | None = None,
    finish: bool = True,
    held: np.ndarray | None = None,
) -> Result:
    """Stop once a step would change no mean by more than about `tolerance` of its size.

    `guide` applies an approximate inverse curvature, to be used while it works; `finish` then asks for an exact one at
    the end. The combinations of coefficients in the rows of `held` keep their starting values.
    """
    point = start if isinstance(start, Point) else objective.at(start, None if guide else "observed")
    trace, step, cholesky = [traced(point.loss, point.coef)], np.zeros(len(point.coef)), None
    metric = _Metric(guide, held) if guide else None
    eager = guide is None and scale.n_rows < MANY_ROWS  # on few rows a curvature costs little more than a gradient
    last_size, last_decrement, stalls = math.inf, math.inf, 0
    for _ in range(max_steps if point.is_valid else 0):
        cholesky = None
        if point.curvature is not None:
            cholesky, usable = _factorise(objective, point)
            metric = _Metric(usable.solve, held) if usable else None
        if metric is None:
            break
        step = -metric.solve(point.gradient)
        size, decrement = scale.size(step, point.coef if len(trace) > 8 else None), -float(point.gradient.dot(step))
        settled = decrement * scale.n_rows <= (1e4 * tolerance) ** 2 * abs(point.loss) + 1e-22 * scale.information
        stalls = stalls + 1 if cholesky and decrement >= 0.9 * last_decrement and size < 1e-4 else 0
        small = (size <= tolerance and settled) or (stalls >= 3 and decrement < scale.rounding(point.loss))
        if small and (cholesky is not None or (point.curvature is None and not finish)):
            return Result(point, step, True, cholesky, trace)
        if cholesky or last_size == math.inf:  # a sample has few rows of each level, so it steers those badly
            rate = size if cholesky or scale.levels is not None else 0.1
        else:
            rate = size / last_size
        fresh = (
            eager or small or rate > (3 * SLOW if scale.costly else SLOW) or (finish and size * rate <= tolerance / 2)
        )
        if cholesky and held is None and len(trace) < 8 and size > LEAP:
            step, fresh = _tempered(point, step, cholesky, scale), True
        following = _line_search(objective, point, step, scale, "observed" if fresh else None)
        if following is None:
            break
        if not fresh:
            metric.learn(following.coef - point.coef, following.gradient - point.gradient)
        point, last_size, last_decrement = following, size or math.inf, decrement
        trace.append(traced(point.loss, point.coef))
    return Result(point, step, False, None, trace)


def _factorise(objective: Objective, point: Point) -> tuple[Cholesky | None, Cholesky | None]:
    """The factor of a true curvature if there is one, and a factor to step with."""
    assert point.curvature is not None
    if cholesky := point.curvature.cholesky():
        return cholesky, cholesky
    larger = objective.at(point.coef, "larger").curvature
    assert larger is not None
    if cholesky := larger.cholesky():
        return cholesky, cholesky
    return None, larger.damped(1e-10 * larger.diagonal() + 1e-300).cholesky()


def _tempered(point: Point, step: np.ndarray, cholesky: Cholesky, scale: Scale) -> np.ndarray:
    """A rare level can overshoot without raising the total loss. Damping by its own gradient bounds its step by 2."""
    if scale.levels is None or scale.size(step * scale.levels) <= LEAP:
        return step
    damped = cholesky.gram.damped(np.abs(point.gradient) * scale.reach * scale.levels / 2).cholesky()
    return step if damped is None else -damped.solve(point.gradient)


def _line_search(
    objective: Objective, point: Point, step: np.ndarray, scale: Scale, curvature: Curvature
) -> Point | None:
    """Shorten the step until it stays in the domain and lowers the loss."""
    slope, allowance, length = float(point.gradient.dot(step)), scale.rounding(point.loss), 1.0
    for attempt in range(40):
        trial = objective.at(point.coef + (length * step if attempt else step), None if attempt else curvature)
        rise = trial.loss - point.loss
        # Where rounding hides the change in the loss, the slope still shows progress.
        if trial.is_valid and (
            rise <= 1e-4 * length * slope + allowance
            or (rise <= 1e-9 * abs(point.loss) and abs(trial.gradient @ step) <= -0.5 * slope)
        ):
            return objective.at(trial.coef, curvature) if curvature and trial.curvature is None else trial
        length *= 0.5 if attempt < 4 else 0.1
        if length * scale.size(step) < 1e-15:
            break
    return None


class _Metric:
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
