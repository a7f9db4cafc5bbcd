"""Fisher scoring as R's glm runs it. Where a likelihood has several peaks, it may find a higher one than Newton."""

import numpy as np

from galton.families.exponential import ExponentialFamily
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point

MOST_STEPS = 25  # as in R
SAME_PEAK = 0.1


def best_scoring_point(likelihood: Likelihood, known: np.ndarray | None) -> Point | None:
    """The best point on the way, which is cut short once it nears the `known` peak. Steps may well go downhill."""
    coef, point, best = _first_step(likelihood), None, None
    for _ in range(MOST_STEPS if coef is not None else 0):
        assert coef is not None
        if known is not None and likelihood.units.size(coef - known) < SAME_PEAK:
            break
        trial = likelihood.at(coef, "expected")
        for _ in range(MOST_STEPS):
            if trial.is_valid or point is None:
                break
            trial = likelihood.at((trial.coef + point.coef) / 2, "expected")
        if not trial.is_valid:
            break
        settled = point is not None and abs(trial.loss - point.loss) <= 1e-8 * trial.loss
        point, best = trial, trial if best is None or trial.loss < best.loss else best
        if settled or not (factor := point.factorised()):
            break
        coef = point.coef - factor.solve(point.gradient)
    return best


def _first_step(likelihood: Likelihood) -> np.ndarray | None:
    """From means that are all but equal to the responses."""
    family = likelihood.family
    assert isinstance(family, ExponentialFamily)

    def summarise(block: Block) -> tuple[np.ndarray, Curvature]:
        mean = family.initial_mean(block)
        eta = family.link.link(mean)
        slope = family.link.derivative(eta)
        weights = block.weighted(np.square(slope) / family.variance(mean))
        target = eta + (block.y - mean) / slope - (0.0 if block.offset is None else block.offset)
        usable = np.isfinite(weights * target)
        moments = block.design.transposed_times(np.where(usable, weights * target, 0))
        return moments, block.design.gram(np.where(usable, weights, 0))

    moments, gram = likelihood.blocks.reduce(summarise)
    return factor.solve(moments) if (factor := gram.factorise()) else None
