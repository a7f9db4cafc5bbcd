"""A proximal Newton step without a Gram matrix: conjugate gradients, within the orthant of the current signs."""

from __future__ import annotations

import numpy as np

from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.solvers.penalised.preconditioner import Preconditioner, Product

MOST_STEPS = 500


def conjugate_step(steering: Preconditioner, penalty: Penalty, point: Point, share: float, limit: float) -> np.ndarray:
    """Coefficients at which the quadratic model leaves about `share` of the slope, or no more than `limit`."""
    curved, typical = steering.problem.curvature_product(point.coef)
    slope, coef = penalty.slope(point), point.coef
    signs = np.where(coef == 0, -np.sign(slope), np.sign(coef)) * (penalty.l1 > 0)
    active = (signs != 0) | (penalty.l1 == 0)
    # A lasso can hold more columns than the rows determine. The damping fades with the slope.
    ridge = penalty.l2 + np.abs(signs) * min(np.abs(slope).max() / (np.abs(coef).max() + 1e-300), typical)

    def product(vector: np.ndarray) -> np.ndarray:
        return curved(vector) + ridge * vector

    inverse = steering.at(coef, typical, ridge, active)
    step = _conjugate_gradients(product, -slope, inverse, active, share, limit)
    crossing = (coef + step) * signs < 0
    if not crossing.any():
        return coef + step
    return _within_orthant(product, slope, coef, step, signs, inverse, active, share, limit)


def _within_orthant(
    product: Product,
    slope: np.ndarray,
    coef: np.ndarray,
    step: np.ndarray,
    signs: np.ndarray,
    inverse: Product,
    active: np.ndarray,
    share: float,
    limit: float,
) -> np.ndarray:
    """Pin the coefficients that cross zero, and let the others make up for them."""
    first, pinned = step, np.zeros(len(coef), bool)
    for turn in range(5):
        crossing = (coef + step) * signs < 0
        pinned |= crossing
        step = np.where(crossing, -coef, step)
        image = product(step)
        if turn and (slope + image / 2) @ step < 0 and (turn > 1 or not crossing.any()):
            return coef + step
        step = step + _conjugate_gradients(product, -slope - image, inverse, active & ~pinned, max(share, 0.1), limit)
    for length in 0.25 ** np.arange(20):
        step = np.where((coef + length * first) * signs < 0, -coef, length * first)
        if (slope + product(step) / 2) @ step < 0:
            break
    return coef + step


def _conjugate_gradients(
    product: Product, right: np.ndarray, inverse: Product, moving: np.ndarray, share: float, limit: float
) -> np.ndarray:
    solution, residual = np.zeros_like(right), right * moving
    direction = inverse(residual) * moving
    first = size = residual @ direction
    for _ in range(MOST_STEPS):
        if size <= share * share * first or np.abs(residual).max() <= limit:
            break
        image = product(direction) * moving
        if not (curvature := direction @ image) > 0:
            break
        solution += size / curvature * direction
        residual -= size / curvature * image
        steepest = inverse(residual) * moving
        size, last = residual @ steepest, size
        direction = steepest + size / last * direction
    return solution
