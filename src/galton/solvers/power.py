"""The tweedie power and dispersion: Newton on the exact likelihood, in turns with the coefficients."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from galton.errors import ConvergenceError, DataError
from galton.families.tweedie import EstimatedTweedie
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood

T = TypeVar("T")
LOWEST, HIGHEST = 1.005, 1.9995


def settle_power(
    family: EstimatedTweedie, refit: Callable[[EstimatedTweedie], tuple[T, Likelihood, np.ndarray]], tolerance: float
) -> T:
    """The dispersion is eliminated from each step, so the steps don't depend on the response's units."""
    reach, last = 0.5, 0.0
    for _ in range(200):
        result, likelihood, coef = refit(family)
        score, hessian = likelihood.blocks.reduce(partial(_sums, family, coef))
        if not (family.dispersion > 0 and np.isfinite(hessian).all()):
            break
        own = max(abs(hessian[1, 1]), abs(score[1]))
        tilt = -hessian[0, 1] / own
        slope, curvature = score[0] + tilt * score[1], hessian[0, 0] + tilt * hessian[0, 1]
        move, shift = slope / abs(curvature), score[1] / own
        if curvature > 0 and max(abs(move), abs(shift)) <= tolerance + 1e-7 / np.sqrt(curvature):
            return result
        reach = reach / 2 if move * last < 0 and abs(move) > abs(last) / 2 else min(1.5 * reach, 0.5)
        move = float(np.clip(move, reach * (1 - family.power), reach * (2 - family.power))) * (abs(shift) < 0.5)
        if not LOWEST < (power := float(family.power + move)) < HIGHEST:
            raise _at_end(power)
        dispersion, last = float(family.dispersion * np.exp(shift + tilt * move)), move
        family = replace(family, power=power, dispersion=dispersion, tilt=float(tilt))
    raise ConvergenceError(
        "The tweedie power did not settle, as when the model fits every row exactly or nearly. Give it as a number."
    )


def _sums(family: EstimatedTweedie, coef: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
    scores, hessian = family.power_derivatives(block, block.predictor(coef))
    return np.array([block.total(score) for score in scores]), hessian


def _at_end(power: float) -> DataError:
    if power < 1.5:
        return DataError(
            "The tweedie power runs to 1, as it does for counts, for multiples of one amount, and where the variance "
            'grows no faster than the mean. Use family="quasipoisson", which is that limit, or give power as a number.'
        )
    return DataError(
        "The tweedie power runs to 2, as it can for amounts that are never zero, and is estimated only between 1 and "
        '2. Use family="gamma" with link="log", which is that limit, or give power as a number.'
    )
