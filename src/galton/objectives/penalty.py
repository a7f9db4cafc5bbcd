"""The elastic net penalty, and the KKT conditions that prove an optimum."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.objectives.objective import Point


@dataclass(frozen=True, slots=True, eq=False)
class Penalty:
    """l1 @ abs(coef) + l2 @ coef ** 2 / 2"""

    l1: np.ndarray
    l2: np.ndarray

    def __mul__(self, alpha: float) -> Penalty:
        return Penalty(self.l1 * alpha, self.l2 * alpha)

    def __getitem__(self, places: np.ndarray) -> Penalty:
        return Penalty(self.l1[places], self.l2[places])

    @property
    def free(self) -> np.ndarray:
        return (self.l1 == 0) & (self.l2 == 0)

    def value(self, coef: np.ndarray) -> float:
        return float(self.l1 @ np.abs(coef) + self.l2 @ (coef * coef) / 2)

    def slope(self, point: Point) -> np.ndarray:
        """The smallest subgradient of loss plus penalty. The KKT conditions say that it is zero."""
        smooth = point.gradient + self.l2 * point.coef
        if not self.l1.any():
            return smooth
        at_zero = smooth - np.minimum(np.maximum(smooth, -self.l1), self.l1)
        return np.where(point.coef == 0, at_zero, smooth + np.copysign(self.l1, point.coef))

    def violation(self, point: Point) -> float:
        return float(np.abs(self.slope(point)).max(initial=0.0))
