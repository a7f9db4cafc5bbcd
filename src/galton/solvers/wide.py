"""On very many dense columns, a curvature of all the rows costs as much as fifty gradients. Get there without one."""

from __future__ import annotations

from functools import partial

import numpy as np

from galton import plan
from galton.linalg.block import Block
from galton.linalg.curvature import Factorisation
from galton.linalg.rank import soundly_factorised
from galton.objectives.likelihood import Likelihood
from galton.objectives.moments import sums_and_squares
from galton.objectives.objective import Point
from galton.solvers.estimate import traced
from galton.solvers.newton import Metric, Progress, Result, Solve, line_search
from galton.solvers.start import null_start
from galton.sources.source import Source

STEERING_ROWS, PROVING_ROWS = 12, 3  # for each coefficient
MOST_STEPS, MOST_SAMPLES = 40, 2
SLOW = 0.6  # the share of its length that a step may keep, on average, before a better guide repays its cost


def approach(likelihood: Likelihood, proving: bool) -> Result | None:
    """BFGS, from the columns' spreads and, if those are too little to go by, from a sample's curvature.

    It has `converged` only if `proving` shows that, and also the rank, and that a maximum exists.
    """
    n_dense = likelihood.basis.layout.n_dense * likelihood.family.n_predictors
    if not plan.approaches(likelihood.totals.n_rows, likelihood.width, n_dense):
        return None
    point = likelihood.first_point(null_start(likelihood))
    if not point.is_valid:
        return None
    spreads = _by_spreads(likelihood, point) if likelihood.family.n_predictors == 1 else None
    if (guide := spreads or _by_sample(likelihood, point)) is None:
        return None
    units, metric, trace, decrements = likelihood.units, Metric(guide, None), [traced(point.loss, point.coef)], []
    n_samples = int(spreads is None)
    tolerance = plan.newton_tolerance(units.n_rows) / (1 if proving else 5)  # so that one exact step is the last
    progress = Progress(units, tolerance, finish=False, eager=False)
    for _ in range(MOST_STEPS):
        progress.measure(point, step := -metric.solve(point.gradient), exact=False)
        decrements.append(progress.decrement)
        if progress.done:
            return Result(point, step, proving and _is_proved(likelihood, point, tolerance), None, trace)
        if len(decrements) > 5 and decrements[-1] > SLOW**8 * decrements[-5]:
            if n_samples == MOST_SAMPLES or (guide := _by_sample(likelihood, point)) is None:
                break
            metric.inverse, decrements, n_samples = guide, [], n_samples + 1
            step = -metric.solve(point.gradient)
        if (following := line_search(likelihood, point, step, units, None)) is None:
            break
        metric.learn(following.coef - point.coef, following.gradient - point.gradient)
        trace.append(traced((point := following).loss, point.coef))
    return Result(point, step, False, None, trace)


def _thinned(likelihood: Likelihood, rows_each: int) -> tuple[Source[Block], int]:
    stride = max(likelihood.totals.n_rows // (rows_each * likelihood.width), 1)
    parts = likelihood.blocks.in_at_most(4 if rows_each < 8 else 8)  # each makes a whole curvature
    return parts.transform(partial(likelihood.family.thinned, stride=stride)), stride


def _by_spreads(likelihood: Likelihood, point: Point) -> Solve | None:
    """As if the columns were uncorrelated, unless the first step shows them to be far from that."""
    rows, typical = _thinned(likelihood, 1)[0].cache(), likelihood.typical
    weight, (sums, squares) = rows.reduce(lambda block: (block.total(np.ones_like(block.y)), sums_and_squares(block)))
    means = sums / weight * likelihood.keeps_intercept
    means[0] = 0.0
    if not ((variances := squares / weight - means**2) > 1e-8 * squares / weight).all():
        return None
    scale = typical.information / typical.step**2

    def solve(gradient: np.ndarray) -> np.ndarray:
        step = (gradient - means * gradient[0]) / (scale * variances)
        step[0] -= means @ step
        return step

    step = solve(point.gradient)
    curved = scale * rows.reduce(lambda block: block.total(np.square(block.design.times(step)))) / weight
    return solve if curved < 1.8 * step @ point.gradient else None


def _factor(likelihood: Likelihood, point: Point, rows_each: int) -> tuple[Factorisation | None, int]:
    """Of the curvature of one row in so many, if that is sound."""
    rows, stride = _thinned(likelihood, rows_each)
    curvature = rows.reduce(partial(likelihood.kernel.curvature, likelihood.family.shaped(point.coef)))
    return soundly_factorised(curvature), stride


def _by_sample(likelihood: Likelihood, point: Point) -> Solve | None:
    factor, stride = _factor(likelihood, point, STEERING_ROWS)
    return None if factor is None else lambda gradient: factor.solve(gradient) / stride


def _is_proved(likelihood: Likelihood, point: Point, tolerance: float) -> bool:
    """By a few rows' curvature. BFGS may have missed a direction in which the loss is nearly flat, but that can't.

    If a direction v separates, v'Hv is at most |g'v| times the largest x'v, and these rows bound H from below.
    """
    family = likelihood.family
    if family.n_predictors > 1 or not (family.canonical if family.attainable_ends else family.convex):
        return False
    factor, stride = _factor(likelihood, point, PROVING_ROWS)
    if factor is None or likelihood.units.size(factor.solve(point.gradient) / stride) > 3 * tolerance:
        return False
    root, eliminated = factor.inverse()
    bound = np.linalg.norm(likelihood.magnitudes @ np.abs(root)) * np.linalg.norm(point.gradient @ root)
    return eliminated is None and bool(bound < 0.5 or not family.attainable_ends)
