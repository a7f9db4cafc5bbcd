"""Newton's method on many small fits at once. It vouches only for the plain ones, and gives NaN for any in doubt."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from galton import plan
from galton.families.family import Family, Information
from galton.linalg.rank import GROWTH_LIMIT

MOST_STEPS, MOST_ROUGH_STEPS = 15, 6
ROUGH = 3e-3  # after a step of this size, the next is near the rounding of single precision


@dataclass(frozen=True, eq=False)
class Stack:
    """Fits x rows, with rows of weight zero as padding."""

    design: np.ndarray  # fits x columns x rows
    y: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None

    def _each(self, function: Any) -> Stack:
        parts = (self.design, self.y, self.weights, self.offset)
        return Stack(*(None if part is None else function(part) for part in parts))  # type: ignore[arg-type]

    def __getitem__(self, fits: np.ndarray) -> Stack:
        return self._each(lambda part: part[fits])

    def rough(self) -> Stack:
        return self._each(lambda part: part.astype(np.float32))

    def weighted(self, values: np.ndarray) -> np.ndarray:
        values = values.reshape(self.y.shape)
        return values if self.weights is None else values * self.weights

    def times(self, coef: np.ndarray) -> np.ndarray:
        return (coef.astype(self.y.dtype)[:, None] @ self.design)[:, 0]

    def predictor(self, coef: np.ndarray) -> np.ndarray:
        return self.times(coef) if self.offset is None else self.times(coef) + self.offset

    def system(self, hessian: np.ndarray, score: np.ndarray) -> np.ndarray:
        """Each fit's curvature, with its score as one more row: (columns + 1) x columns x fits."""
        columns = self.design.transpose(1, 0, 2)
        weighted = np.empty(((width := len(columns)) + 1, *self.y.shape), self.y.dtype)
        np.multiply(columns, self.weighted(hessian), out=weighted[:width])
        weighted[width], system = self.weighted(score), np.empty((width + 1, width, len(self.y)))
        for at, column in enumerate(columns):  # at this size, twice as quick as a product of matrices
            system[at:, at] = np.vecdot(weighted[at:], column)
            system[at, at:] = system[at:width, at]
        return system


def fit_many(family: Family, stack: Stack, start: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fits x columns of coefficients and of their variances for a dispersion of 1; and Pearson's statistics.

    `start` is a mean for each row. Pearson's statistic is left at 0 for single trials, of which it says nothing.
    """
    coef = _steered(family, stack, start)
    found, variances = np.full((2, *coef.shape), np.nan)
    fits, part, tolerance = np.arange(len(coef)), stack, plan.newton_tolerance(0)
    for _ in range(MOST_STEPS):
        loss, system = _evaluate(family, part, coef, "observed")
        step, inverse, growth = _solve(system)
        if family.escapes:  # under separation the steps gain ever less, but stay long
            size = np.abs(part.times(step)).max(axis=1)
        else:
            size = np.sqrt(np.vecdot(step, system[-1].T) / part.weighted(loss).sum(axis=1))
        coef, done = coef + step, (size < tolerance) & (growth < GROWTH_LIMIT)
        found[fits[done]], variances[fits[done]] = coef[done], inverse.diagonal()[done]
        if not (going := size >= tolerance).any():
            break
        if not going.all():
            fits, part, coef = fits[going], part[going], coef[going]
    if not family.canonical:
        variances = _solve(_evaluate(family, stack, found, "expected")[1])[1].diagonal()
    single_trials = family.fixed_dispersion and family.classifies and family.saturated_loss(stack.y.ravel()) is None
    return found, variances, np.zeros(len(found)) if single_trials else _pearson(family, stack, found)


def _steered(family: Family, stack: Stack, start: np.ndarray) -> np.ndarray:
    """Near the optimum, by steps in single precision, which take half the time. They steer, and decide nothing."""
    part = stack.rough() if family.escapes else stack
    eta = family.link.link(start.astype(part.y.dtype).ravel())
    _, score, hessian = family.derivatives(part.y.ravel(), eta, "expected")
    linear = eta if part.offset is None else eta - part.offset.ravel()
    coef, inverse, _ = _solve(part.system(hessian, score + hessian * linear))
    if not family.escapes:
        return coef
    for _ in range(MOST_ROUGH_STEPS):
        system = _evaluate(family, part, coef, "observed")[1]
        step, inverse, _ = _solve(system)
        coef += np.where(np.isfinite(step), step, 0.0)
        if np.mean(np.vecdot(step, system[-1].T) > ROUGH**2 * part.y.shape[1]) < 0.1:
            break
    # The last curvature serves once more, with an exact score, so that most fits then need only one exact curvature.
    score = stack.weighted(family.derivatives(stack.y.ravel(), stack.predictor(coef).ravel(), None)[1])
    step = np.einsum("ijf,fj->fi", inverse, (stack.design @ score[:, :, None])[:, :, 0])
    return np.nan_to_num(coef + np.where(np.isfinite(step), step, 0.0), nan=0.0)


def _evaluate(family: Family, stack: Stack, coef: np.ndarray, kind: Information) -> tuple[np.ndarray, np.ndarray]:
    loss, score, hessian = family.derivatives(stack.y.ravel(), stack.predictor(coef).ravel(), kind)
    return loss, stack.system(hessian, score)


def _solve(system: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each fit's step, its inverse curvature (with fits last) and how far collinearity inflates that.

    By the sweep operator: LAPACK is slower on matrices this small, and would refuse all for one that is singular.
    """
    swept, width = system.copy(), system.shape[1]
    for at in range(width):
        reciprocal = 1 / np.where(swept[at, at] > 0, swept[at, at], np.nan)
        row, column = swept[at] * reciprocal, swept[:, at].copy()
        swept -= column[:, None] * row
        swept[at], swept[:, at] = row, column * reciprocal
        swept[at, at] = -reciprocal
    inverse = -swept[:width]
    return swept[width].T, inverse, np.sqrt((inverse.diagonal() * system.diagonal()).max(axis=1))


def _pearson(family: Family, stack: Stack, coef: np.ndarray) -> np.ndarray:
    """NaN for a fit that is nearly exact, whose residuals may be rounding error."""
    y, eta = stack.y.ravel(), stack.predictor(coef).ravel()
    squares = np.square(family.pearson(y, eta)), y * y / family.variance(family.valid_mean(eta))
    statistic, size = (stack.weighted(values).sum(axis=1) for values in squares)
    return np.where(statistic > 1e-14 * size, statistic, np.nan)
