"""A Newton step for a ridge on more sparse columns than rows, solved for a number in each row.

Raw counts and a weak penalty make the curvature too ill-conditioned for conjugate gradients. But rows are nearly
orthogonal once their commonest columns are taken out, which Woodbury's identity does exactly.
"""

from __future__ import annotations

import numpy as np

from galton import plan
from galton.linalg.block import stack
from galton.linalg.design import Design
from galton.objectives.objective import Point
from galton.objectives.penalty import Penalty
from galton.objectives.standardised import Standardised
from galton.solvers.penalised.conjugate import MOST_STEPS
from galton.solvers.penalised.preconditioner import Product

LOOSE = 1e6  # the variance of a coefficient with no penalty, over what the rows leave it


def suits_woodbury(problem: Standardised, penalty: Penalty) -> bool:
    likelihood, n_free = problem.likelihood, np.count_nonzero(penalty.l2 == 0)
    suits = likelihood.family.exponential and not penalty.l1.any() and 2 * n_free < plan.COMMONEST_COLUMNS
    sizes = likelihood.totals.n_rows, problem.width, problem.entries[1], likelihood.memory
    return bool(suits) and likelihood.source.in_memory and plan.sweeps_rows(*sizes)


def woodbury_step(problem: Standardised, penalty: Penalty, point: Point, share: float) -> np.ndarray | None:
    """With V the inverse of the ridge and S the roots of the rows' curvature, solve (I + S X V X' S) u = S X V g."""
    likelihood, weight = problem.likelihood, problem.likelihood.totals.weight
    rows, free = stack(list(likelihood.source)), penalty.l2 == 0
    design, roots = rows.design, np.sqrt(rows.weighted(likelihood.kernel.hessian(problem.stored(point.coef)[0], rows)))
    variances, squares = np.where(free, 0.0, 1 / (weight * penalty.l2 * problem.scales**2)), design.apply(np.square)
    sizes = squares.transposed_times(np.square(roots) / (1 + np.square(roots) * squares.times(variances)))
    variances[free] = LOOSE / (sizes[free] + 1e-300)
    common = np.sort(np.lexsort((variances * sizes, free))[-plan.COMMONEST_COLUMNS :])
    if (inverse := _near_inverse(design, squares, roots, variances, common[variances[common] > 0])) is None:
        return None
    slope = penalty.slope(point)
    gradient = weight * (slope * np.where(variances > 0, problem.scales, 0.0) + slope[0] * problem.centres)

    def product(vector: np.ndarray) -> np.ndarray:
        return vector + roots * design.times(variances * design.transposed_times(roots * vector))

    pulls = _solved(product, roots * design.times(variances * gradient), inverse, share)
    return point.coef + problem.from_stored(variances * (design.transposed_times(roots * pulls) - gradient))


def _near_inverse(
    design: Design, squares: Design, roots: np.ndarray, variances: np.ndarray, common: np.ndarray
) -> Product | None:
    """As if no two rows shared any but the common columns."""
    others, few = variances.copy(), design.compact(common)
    others[common] = 0.0
    diagonal = 1 + np.square(roots) * squares.times(others)
    factor = few.gram(np.square(roots) / diagonal).plus_diagonal(1 / variances[common]).factorise()
    if factor is None:
        return None
    return lambda rows: (
        (rows - roots * few.times(factor.solve(few.transposed_times(roots * rows / diagonal)))) / diagonal
    )


def _solved(product: Product, right: np.ndarray, inverse: Product, share: float) -> np.ndarray:
    """By conjugate gradients. The residual measures the step's error, and the solution its size."""
    solution, residual, direction = np.zeros_like(right), right.copy(), inverse(right)
    size = residual @ direction
    for _ in range(MOST_STEPS):
        if not residual @ residual > share * share * (solution @ solution) or not size > 0:
            break
        length = size / (direction @ (image := product(direction)))
        solution += length * direction
        residual -= length * image
        size, last = residual @ (steepest := inverse(residual)), size
        direction = steepest + size / last * direction
    return solution
