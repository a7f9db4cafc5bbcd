"""Least squares: one pass, refined when digits are cheap or in doubt."""

from functools import partial

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.linalg import precise
from galton.linalg.block import Block
from galton.linalg.curvature import Factorisation
from galton.linalg.rank import GROWTH_LIMIT, soundly_factorised
from galton.objectives.likelihood import Likelihood
from galton.solvers.conditioning import conditioned
from galton.solvers.estimate import Estimate, traced
from galton.solvers.start import null_start


def least_squares(likelihood: Likelihood) -> Estimate:
    few = plan.refines_least_squares(likelihood.totals.n_rows * likelihood.width)
    limit = 20.0 if few else GROWTH_LIMIT
    point = likelihood.at(null_start(likelihood), "expected")
    assert point.curvature is not None
    if not (factor := soundly_factorised(point.curvature, limit)):
        likelihood = conditioned(likelihood, limit, point.curvature)
        point = likelihood.at(null_start(likelihood), "expected")
        factor = point.curvature.factorise() if point.curvature else None
    if factor is None or not np.isfinite(point.loss):
        raise ConvergenceError("The response is too large to square. Rescale it.")
    at_null_model = not len(likelihood.basis.mixed) and likelihood.intercept == likelihood.keeps_intercept
    trace = [traced(point.loss, point.coef)]
    for attempt in range(3):
        step = -factor.solve(point.gradient)
        working, loss = point.coef + step, max(point.loss + point.gradient @ step / 2, 0.0)
        if few or (loss >= 1e-4 * point.loss and (attempt or factor.growth < 100)):
            break
        point = likelihood.at(working)
    estimate = Estimate(likelihood, working, loss, factor, null_deviance=2 * trace[0][0] if at_null_model else None)
    if few:
        estimate.refined, estimate.loss = _refine(likelihood, factor, estimate.coef)
    estimate.trace = [*trace, traced(estimate.loss, working)]
    return estimate


def _refine(likelihood: Likelihood, factor: Factorisation, coef: np.ndarray) -> tuple[np.ndarray, float]:
    """Iterative refinement on the design's own columns, with residuals and gradient in extra precision."""
    splits, basis = likelihood.source.map(lambda block: (block, precise.Split(block.design))).cache(), likelihood.basis
    for _ in range(4):
        squares, score = splits.reduce(
            partial(_precise_score, coef), lambda a, b: (a[0] + b[0], precise.add(a[1], b[1]))
        )
        working_score = basis.pull_back(score[0] + score[1])
        step = factor.solve(working_score)
        gain, coef = working_score @ step, coef + basis.to_original(step)
        if gain <= 1e-16 * squares:
            break
    return coef, max(squares - gain, 0.0) / 2


def _precise_score(coef: np.ndarray, pair: tuple[Block, precise.Split]) -> tuple[float, precise.Pair]:
    block, split = pair
    head, tail = split.times(coef)
    target = (block.y, np.zeros(1)) if block.offset is None else precise.two_sum(block.y, -block.offset)
    residual = precise.two_sum(*precise.add(target, (-head, -tail)))
    score = split.transposed_times((block.weighted(residual[0]), block.weighted(residual[1])))
    return block.total(np.square(residual[0])), score
