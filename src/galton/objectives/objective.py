"""What a solver sees of a problem."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy

from galton.families.family import Curvature
from galton.linalg.gram import Gram


@dataclass(slots=True, eq=False)
class Point:
    coef: np.ndarray
    loss: float  # not finite outside the model's domain
    gradient: np.ndarray
    curvature: Gram | None = None

    @property
    def is_valid(self) -> bool:
        return math.isfinite(self.loss + scipy.linalg.blas.dasum(self.gradient) if len(self.gradient) else self.loss)


class Objective(Protocol):
    def at(self, coef: np.ndarray, curvature: Curvature = None) -> Point: ...


@dataclass(slots=True, eq=False)
class Scale:
    """The problem's own units, so that no stopping rule depends on those of the response, columns or weights."""

    reach: np.ndarray  # how much a unit of each coefficient can change a mean, as a share of that mean
    information: float  # twice the loss if every mean were off by its own size
    n_rows: int
    levels: np.ndarray | None = None  # which coefficients belong to a column of zeros and ones
    costly: bool = False  # as in Likelihood.is_costly

    def size(self, step: np.ndarray, coef: np.ndarray | None = None) -> float:
        """Given `coef`, a column with a far outlier, whose mean is long since saturated, counts relative to itself."""
        moves = step * self.reach if coef is None else step / (1 / self.reach + 1e-3 * np.abs(coef))
        return abs(moves.item(scipy.linalg.blas.idamax(moves))) if len(moves) else 0.0

    def rounding(self, loss: float) -> float:
        """Changes in the loss below this mean nothing."""
        return 1e-13 * (abs(loss) + self.information)


@dataclass(frozen=True, eq=False)
class Ridged:
    """An objective plus sum(precision * (coef - centre) ** 2) / 2."""

    inner: Objective
    precision: np.ndarray
    centre: np.ndarray

    def at(self, coef: np.ndarray, curvature: Curvature = None) -> Point:
        return self._shifted(self.inner.at(coef, curvature), self.precision)

    def without_ridge(self, point: Point) -> Point:
        return self._shifted(point, -self.precision)

    def _shifted(self, point: Point, precision: np.ndarray) -> Point:
        away = point.coef - self.centre
        curvature = point.curvature.damped(precision) if point.curvature else None
        return Point(
            point.coef, point.loss + precision @ np.square(away) / 2, point.gradient + precision * away, curvature
        )
