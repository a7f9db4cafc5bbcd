"""Least squares is its own quadratic, so one point and the curvature give every other point without a pass."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.objectives.objective import Point

LOSS_PRECISION = 1e-11


@dataclass(frozen=True, eq=False)
class Quadratic:
    origin: Point  # from a pass
    gram: np.ndarray
    rounding: float  # of the Gram matrix's entries

    def at(self, coef: np.ndarray, tolerance: float) -> Point | None:
        """None if so far from the origin that rounding would show in the loss, or pass `tolerance` in the gradient."""
        origin = self.origin
        step = coef - origin.coef
        change, squares = self.gram.dot(step), float(step.dot(step))
        loss = origin.loss + float(step.dot(origin.gradient + 0.5 * change))
        if self.rounding * squares <= LOSS_PRECISION * loss and self.rounding * squares**0.5 <= 0.1 * tolerance:
            return Point(coef, loss, origin.gradient + change)
        return None
